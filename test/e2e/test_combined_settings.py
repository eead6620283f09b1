"""Combinations of "union", "where", "types", soft deletes, hashed columns, erase and recovery by difference."""

from dataclasses import replace

import pytest
from harness.compare import Expectation
from localbq.client import Fault

from e2e.test_difference import lose_slot
from e2e.union_model import UNION, UNION_RULE, assert_union

pytestmark = [pytest.mark.slow, pytest.mark.emulated]

HASH_KEY = "a key of thirty-two bytes or more"
TYPES = {"price": "NUMERIC", "duration": "INTERVAL"}
EU_FILTER = "region = 'eu'"
EXPECTATION = Expectation(hashed=("email",), hash_key=HASH_KEY, types=TYPES)
SWAP_REGIONS = "UPDATE {0} SET region = CASE region WHEN 'eu' THEN 'us' ELSE 'eu' END WHERE id <= 2;"
COLUMN_SETTINGS = {"hash_columns": ["email"], "types": TYPES}


def format_orders(schema, row_count=4):
    """The rows with an odd id are in the region "eu"."""
    return f"""
        CREATE SCHEMA {schema};
        CREATE TABLE {schema}.orders (
            id int PRIMARY KEY, region text, email text, price numeric, duration interval, note text);
        ALTER TABLE {schema}.orders REPLICA IDENTITY FULL;
        INSERT INTO {schema}.orders
        SELECT g, CASE g % 2 WHEN 1 THEN 'eu' ELSE 'us' END, g || '@example.com', g / 3.0, g * interval '25 hours',
               repeat(md5(g::text), 40)
        FROM generate_series(1, {row_count}) AS g;
    """


def count_log_rows(pipeline, table, condition):
    return pipeline.select(table, "log_table", "COUNT(*)", f"WHERE {condition}")[0][0]


@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_a_union_gains_a_row_filter_type_overrides_and_a_hashed_column(pipeline, decoder):
    rule = UNION_RULE | {"cluster": ["_source", "id"]}
    pipeline.configure(decoder=decoder, hash_key=HASH_KEY, tables=["tenant_*.*"], rules=[rule | COLUMN_SETTINGS])
    pipeline.source.run_script(format_orders("tenant_1") + format_orders("tenant_2"))
    pipeline.run_once()
    assert_union(pipeline, expectation=EXPECTATION)
    assert count_log_rows(pipeline, UNION, "region = 'us'") == 4

    types = TYPES | {"price": "FLOAT64"}
    filtered = replace(EXPECTATION, where=EU_FILTER, types=types)
    pipeline.configure(rules=[rule | COLUMN_SETTINGS, {"table": "*.orders", "where": EU_FILTER, "types": types}])
    pipeline.run_once()
    assert_union(pipeline, expectation=filtered)
    assert count_log_rows(pipeline, UNION, "region = 'us'") == 0

    copy_count = pipeline.get_table("tenant_1.orders").copies
    pipeline.source.run_script(format_orders("tenant_3") + SWAP_REGIONS.format("tenant_1.orders"))
    pipeline.run_once()
    assert_union(pipeline, expectation=filtered)
    assert pipeline.get_table("tenant_1.orders").copies == copy_count
    assert count_log_rows(pipeline, UNION, "region = 'us' OR email LIKE '%@%'") == 0

    pipeline.run_command("erase", "tenant_1.orders", "--key", '{"id": 1}')
    assert pipeline.select(UNION, "log_table", "DISTINCT _source", "WHERE id = 1 ORDER BY 1") == [
        ("tenant_2.orders",),
        ("tenant_3.orders",),
    ]
    pipeline.run_command("verify")


def test_recovery_by_difference_with_overrides_and_a_row_filter_or_soft_deletes(pipeline):
    expectations = {
        "filtered.orders": replace(EXPECTATION, where=EU_FILTER),
        "soft.orders": replace(EXPECTATION, has_soft_deletes=True),
    }
    rules = [
        {"table": "*.orders", **COLUMN_SETTINGS},
        {"table": "filtered.orders", "where": EU_FILTER},
        {"table": "soft.orders", "deletes": "soft"},
    ]
    pipeline.configure(hash_key=HASH_KEY, tables=list(expectations), min_difference_mb=1, rules=rules)
    pipeline.source.run_script(format_orders("filtered", 1000) + format_orders("soft", 1000))
    pipeline.run_once()
    changes = (
        SWAP_REGIONS
        + """
        DELETE FROM {0} WHERE id = 3;
        UPDATE {0} SET duration = '5 days 5 hours' WHERE id = 5;
    """
    )
    lose_slot(pipeline, "".join(changes.format(name) for name in expectations))
    pipeline.run_command("resync", "--all")

    for name, expectation in expectations.items():
        pipeline.assert_replicated(name, expectation=expectation)
        assert pipeline.get_table(name).rows_repaired == 4
    assert count_log_rows(pipeline, "filtered.orders", "region = 'us'") == 0
    assert pipeline.select("soft.orders", "replica", "id, price", "WHERE _is_deleted") == [(3, 1)]


def test_a_shard_has_its_own_fivetran_view_and_erases_the_key_of_a_rejected_row(pipeline, bigquery):
    views = f"{bigquery.prefix}_ft"
    pipeline.configure(tables=["tenant_*.*"], rules=[UNION_RULE], source_name="eu", fivetran_views=views)
    pipeline.source.run_script(format_orders("tenant_1"))
    pipeline.run_once()
    assert bigquery.list_tables(views) == ["pg_union_eu_orders"]

    bigquery.control.inject(Fault("refuse_rows", table="*orders__log", marker="rejected", count=None))
    pipeline.source.run_script("UPDATE tenant_1.orders SET note = 'rejected' WHERE id = 1")
    pipeline.run_once(expected_exit_code=None)
    assert count_log_rows(pipeline, UNION, "_op = 'refused'") == 1
    pipeline.source.run_script("DELETE FROM tenant_1.orders WHERE id = 1")
    pipeline.run_command("erase", "tenant_1.orders", "--key", '{"id": 1}')
    assert count_log_rows(pipeline, UNION, "_key = 'eu.tenant_1.orders,1'") == 0


def test_erase_reports_the_rows_that_a_union_has_under_a_reused_name(pipeline):
    pipeline.configure(tables=["tenant_*.*"], rules=[UNION_RULE])
    pipeline.source.run_script(format_orders("tenant_1"))
    pipeline.run_once()
    pipeline.source.run_script("""
        ALTER TABLE tenant_1.orders RENAME TO archive;
        CREATE TABLE tenant_1.orders (LIKE tenant_1.archive INCLUDING ALL);
        INSERT INTO tenant_1.orders (id) VALUES (9);
    """)
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM tenant_1.archive WHERE id = 1")
    erase = pipeline.run_command("erase", "tenant_1.archive", "--key", '{"id": 1}', expected_exit_code=None)
    assert erase.exit_code != 0 and "may have the row under tenant_1.orders" in erase.output
    pipeline.run_command("erase", "tenant_1.orders", "--key", '{"id": 1}', expected_exit_code=None)
    assert count_log_rows(pipeline, UNION, "id = 1") == 0


def test_contradictory_rules_stop_only_the_tables_that_are_created_later(pipeline):
    rules = [
        {"table": "soft*.orders", "deletes": "soft"},
        {"table": "*upsert.orders", "mode": "upsert"},
        {"table": "public.filtered", "where": EU_FILTER},
        UNION_RULE,
        {"table": "tenant_2.orders", "deletes": "soft"},
    ]
    pipeline.configure(tables=["*.orders", "public.filtered"], rules=rules)
    pipeline.source.run_script(
        format_orders("soft")
        + format_orders("tenant_1")
        + """
        CREATE TABLE filtered (LIKE soft.orders INCLUDING ALL);
        ALTER TABLE filtered REPLICA IDENTITY FULL;
        """
    )
    pipeline.start()
    pipeline.await_state("soft.orders", "current")
    pipeline.source.run_script(
        format_orders("soft_upsert")
        + format_orders("tenant_2")
        + """
        DROP TABLE soft.orders;
        ALTER TABLE filtered RENAME TO orders;
        ALTER TABLE public.orders SET SCHEMA soft;
        """
    )
    assert "upsert mode has none" in pipeline.await_state("soft_upsert.orders", "set_aside").detail
    assert "combined with soft deletes" in pipeline.await_state("soft.orders", "blocked").detail
    assert "cannot keep soft deletes" in pipeline.await_state("tenant_2.orders", "blocked").detail
    assert pipeline.select("soft.orders", "replica", "COUNT(*)") == [(4,)]
    pipeline.wait_until_passes(lambda: assert_union(pipeline, omitted=["tenant_2.orders"]))
