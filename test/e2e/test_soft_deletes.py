"""A rule with "deletes": "soft" keeps each deleted key's last values."""

from dataclasses import replace

import pytest
from harness.shipper import EXIT_NOT_CURRENT

from e2e.row_versions import SOFT_DELETES, RowVersions
from e2e.test_query_complexity import count_table_scans

DAY = 86400
TABLE = "public.orders"
RULE = {"table": TABLE, "deletes": "soft"}
HASH_KEY = "a key of thirty-two bytes or more"
ORDERS = """
    CREATE SCHEMA internal;
    CREATE TABLE orders (id int PRIMARY KEY, state text, body text) PARTITION BY RANGE (id);
    ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE internal.low PARTITION OF orders FOR VALUES FROM (0) TO (100);
    CREATE TABLE internal.middle PARTITION OF orders FOR VALUES FROM (100) TO (200);
    CREATE TABLE internal.high PARTITION OF orders FOR VALUES FROM (200) TO (300);
    INSERT INTO orders SELECT g, 'copied ' || g, repeat(md5(g::text), 100)
    FROM unnest(ARRAY[1, 2, 3, 4, 5, 6, 101, 102, 201, 202]) g;
"""
DELETIONS = (
    "UPDATE orders SET state = 'superseded' WHERE id IN (1, 101)",
    "UPDATE orders SET state = 'paid ' || id WHERE id IN (1, 101)",
    "DELETE FROM orders WHERE id IN (1, 2)",
    "UPDATE orders SET id = 13 WHERE id = 3",
    "TRUNCATE internal.middle",
)
DECODERS = ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)]


def replicate_orders(pipeline, **settings):
    pipeline.configure(**{"rules": [RULE], **settings})
    pipeline.source.run_script(ORDERS)
    orders = RowVersions(pipeline, TABLE)
    pipeline.run_once()
    return orders


def apply_changes(orders, *statements, has_gaps=False):
    orders.execute(*statements)
    orders.pipeline.run_once()
    orders.assert_replicated(has_gaps)


def assert_rebuild_changes_nothing(orders):
    pipeline, table = orders.pipeline, orders.pipeline.get_table(TABLE)
    expected = orders.read_deleted_rows("replica")
    pipeline.bigquery.delete_table(table.replica)
    pipeline.catch_up(TABLE, expectation=SOFT_DELETES)
    assert orders.read_deleted_rows("replica") == expected
    assert pipeline.get_table(TABLE).copies == table.copies


@pytest.mark.parametrize("decoder", DECODERS)
def test_deleted_rows_are_kept_through_merges_copies_and_rebuilds(pipeline, decoder):
    orders = replicate_orders(pipeline, decoder=decoder)
    apply_changes(orders, *DELETIONS, "DROP TABLE internal.high")
    first_deletions = orders.read_deleted_rows("replica")

    # The range has only inserts, and must still remove the deleted rows with those keys.
    apply_changes(orders, "INSERT INTO orders VALUES (2, 'again', ''), (102, 'again', '')")
    apply_changes(orders, "DELETE FROM orders WHERE id = 2", "TRUNCATE orders", "INSERT INTO orders VALUES (4, 'new')")
    pipeline.run_command("resync", TABLE)
    apply_changes(orders)
    for row_id in ("1", "3", "101", "201"):
        assert orders.read_deleted_rows("replica")[row_id] == first_deletions[row_id]
    assert_rebuild_changes_nothing(orders)


@pytest.mark.emulated
@pytest.mark.parametrize("mode", ["merge", pytest.param("append", marks=pytest.mark.slow)])
def test_the_live_view_shows_unmerged_deletions_at_their_commit_time(pipeline, bigquery, mode):
    orders = replicate_orders(pipeline, mode=mode, freshness="1h")
    apply_changes(orders, "DELETE FROM orders WHERE id IN (5, 6)")
    pipeline.start()
    orders.execute(*DELETIONS, "INSERT INTO orders VALUES (5, 'again')")
    end_time = pipeline.source.fetch_value("SELECT clock_timestamp()")
    orders.execute("TRUNCATE internal.middle", "TRUNCATE internal.high")
    pipeline.wait_until_passes(lambda: orders.assert_replicated(relations=("live_view",)))
    deleted_rows = orders.read_deleted_rows("live_view")
    assert {row_id for row_id, (_, deleted_at) in deleted_rows.items() if deleted_at > end_time} == {"201", "202"}
    assert count_table_scans(bigquery, pipeline.get_table(TABLE).live_view) <= 23


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_rows_deleted_in_a_gap_are_kept(pipeline, decoder):
    orders = replicate_orders(pipeline, decoder=decoder)
    apply_changes(orders, "UPDATE orders SET state = 'paid' WHERE id = 1")
    pipeline.source.execute(f"SELECT pg_drop_replication_slot('{pipeline.slot}')")
    orders.execute("DELETE FROM orders WHERE id IN (1, 101)")
    pipeline.run_command("resync", "--all")
    apply_changes(orders)
    assert_rebuild_changes_nothing(orders)


@pytest.mark.emulated
@pytest.mark.parametrize("decoder", DECODERS)
def test_retention_keeps_deleted_rows_and_erase_still_traces_them(pipeline, bigquery, decoder):
    orders = replicate_orders(pipeline, decoder=decoder)
    orders.execute(
        "UPDATE orders SET state = 'forget-me' WHERE id = 4",
        "UPDATE orders SET id = 14 WHERE id = 4",
        "UPDATE orders SET id = 204 WHERE id = 14",
        "UPDATE orders SET state = 'forget-me too' WHERE id = 204",
        "DELETE FROM orders WHERE id = 204",
    )
    apply_changes(orders, *DELETIONS)
    bigquery.control.advance(40 * DAY)
    pipeline.configure(log_retention_days=30)
    apply_changes(orders, "UPDATE orders SET id = 23 WHERE id = 13")
    assert pipeline.select(TABLE, "log_table", "id", "WHERE state IN ('superseded', 'copied 1', 'copied 101')") == []
    assert_rebuild_changes_nothing(orders)

    pipeline.run_command("erase", TABLE, "--key", '{"id": 204}')
    assert bigquery.find_tables_containing("forget-me") == []
    assert set(orders.read_deleted_rows("replica")) == {"1", "2", "3", "13", "101", "102"}
    assert "rebuilt" not in pipeline.catch_up(TABLE, expectation=SOFT_DELETES).log


@pytest.mark.parametrize(
    "loss", ["table", pytest.param("copied_rows", marks=pytest.mark.slow), pytest.param("all", marks=pytest.mark.slow)]
)
def test_deleted_rows_survive_the_loss_of_the_log(pipeline, bigquery, loss):
    orders = replicate_orders(pipeline)
    apply_changes(orders, *DELETIONS)
    expected = orders.read_deleted_rows("replica")
    log_table = pipeline.get_table(TABLE).log_table
    if loss == "table":
        bigquery.delete_table(log_table)
    else:
        condition = "_op = 'copy'" if loss == "copied_rows" else "TRUE"
        bigquery.query(f"DELETE FROM {bigquery.quote(log_table)} WHERE {condition}")
    apply_changes(orders, "DELETE FROM orders WHERE id = 4", "ALTER TABLE orders RENAME state TO status")
    assert expected.items() <= orders.read_deleted_rows("replica").items()
    assert_rebuild_changes_nothing(orders)


@pytest.mark.slow
def test_erase_reports_that_a_lost_log_may_have_held_key_changes(pipeline, bigquery):
    orders = replicate_orders(pipeline)
    apply_changes(orders, "UPDATE orders SET state = 'forget-me' WHERE id = 3", *DELETIONS)
    bigquery.delete_table(pipeline.get_table(TABLE).log_table)
    apply_changes(orders, "TRUNCATE internal.low")
    erase = pipeline.run_command("erase", TABLE, "--key", '{"id": 13}', expected_exit_code=EXIT_NOT_CURRENT)
    assert "under a former key" in erase.output
    pipeline.run_command("erase", TABLE, "--key", '{"id": 3}', expected_exit_code=EXIT_NOT_CURRENT)
    assert bigquery.find_tables_containing("forget-me") == []
    assert_rebuild_changes_nothing(orders)


@pytest.mark.slow
@pytest.mark.parametrize("partition", ["auto", {"column": "id", "start": 0, "end": 300, "interval": 1}])
def test_merges_that_list_partitions_find_the_deleted_rows(pipeline, partition):
    """A merge lists the partitions that it changes only in a replica of over 32 MiB."""
    orders = replicate_orders(pipeline, rules=[{**RULE, "partition": partition}])
    pipeline.source.run_script("""
        ALTER TABLE orders ADD padding text;
        INSERT INTO orders SELECT g, 'large', '', repeat('x', 1000000) FROM generate_series(50, 89) g;
    """)
    pipeline.run_once()
    for statements in (
        DELETIONS,
        ["INSERT INTO orders VALUES (2, 'again'), (7, 'new')"],
        ["INSERT INTO orders VALUES (8, 'new')", "TRUNCATE internal.high"],
    ):
        pipeline.source.run_script(";".join(statements))
        pipeline.run_once()
    assert int(pipeline.bigquery.get_table(pipeline.get_table(TABLE).replica)["numBytes"]) > 32 << 20
    pipeline.assert_replicated(TABLE, expectation=SOFT_DELETES)
    assert set(orders.read_deleted_rows("replica")) == {"1", "3", "101", "102", "201", "202"}
    assert_rebuild_changes_nothing(orders)


@pytest.mark.slow
@pytest.mark.emulated
def test_deleted_rows_keep_their_values_when_a_column_changes_type(pipeline, bigquery):
    orders = replicate_orders(pipeline)
    apply_changes(orders, "ALTER TABLE orders ADD rank text DEFAULT 'none'", "UPDATE orders SET rank = id WHERE id > 1")
    apply_changes(orders, *DELETIONS)
    apply_changes(
        orders,
        "ALTER TABLE orders ALTER rank DROP DEFAULT, ALTER rank TYPE int USING rank::int",
        "ALTER TABLE orders ALTER body TYPE int USING length(body)",
    )
    assert pipeline.select(TABLE, "replica", "rank, JSON_VALUE(_exact.rank)", "WHERE id <= 2 ORDER BY id") == [
        (None, "none"),
        (2, None),
    ]
    bigquery.control.advance(40 * DAY)
    pipeline.configure(log_retention_days=30)
    apply_changes(orders, "DELETE FROM orders WHERE id = 4")
    assert pipeline.select(TABLE, "log_table", "id", "WHERE state = 'superseded'") == []
    assert_rebuild_changes_nothing(orders)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["merge", "append"])
def test_turning_soft_deletes_on_and_off_needs_no_copy(pipeline, bigquery, mode):
    orders = replicate_orders(pipeline, mode=mode, rules=[])
    orders.execute(*DELETIONS)
    pipeline.catch_up(TABLE)
    pipeline.configure(rules=[RULE])
    apply_changes(orders)
    pipeline.configure(rules=[])
    pipeline.catch_up(TABLE)
    table = pipeline.get_table(TABLE)
    assert "_is_deleted" not in bigquery.get_column_types(table.replica or table.live_view)
    assert table.copies == 1


@pytest.mark.slow
def test_a_dropped_table_keeps_its_deleted_rows_when_its_rule_is_removed(pipeline):
    orders = replicate_orders(pipeline)
    apply_changes(orders, "DELETE FROM orders WHERE id = 1")
    pipeline.source.run_script("DROP TABLE orders; CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.run_once()
    pipeline.configure(rules=[])
    pipeline.run_once()
    assert pipeline.select(TABLE, "replica", "id", "WHERE _is_deleted") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize("restriction", ["exclude_columns", "hash_columns"])
def test_a_scrub_removes_a_column_from_deleted_rows(pipeline, bigquery, restriction):
    orders = replicate_orders(pipeline, hash_key=HASH_KEY)
    apply_changes(orders, *DELETIONS)
    bigquery.delete_table(pipeline.get_table(TABLE).log_table)
    pipeline.configure(rules=[{**RULE, restriction: ["state"]}])
    columns = {"excluded" if restriction == "exclude_columns" else "hashed": ("state",)}
    pipeline.catch_up(TABLE, expectation=replace(SOFT_DELETES, hash_key=HASH_KEY, **columns))
    assert bigquery.find_tables_containing("paid ") == bigquery.find_tables_containing("copied 2") == []
    deleted_ids = pipeline.select(TABLE, "replica", "id", "WHERE _is_deleted AND body != '' ORDER BY id")
    assert deleted_ids == [(1,), (2,), (3,), (101,), (102,)]


def test_hashing_a_key_removes_the_deleted_rows_that_hold_it(pipeline, bigquery):
    pipeline.configure(rules=[RULE], hash_key=HASH_KEY)
    pipeline.source.run_script(
        "CREATE TABLE orders (email text PRIMARY KEY); INSERT INTO orders VALUES ('clear-1'), ('clear-2')"
    )
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM orders WHERE email = 'clear-1'")
    pipeline.configure(rules=[{**RULE, "hash_columns": ["email"]}])
    pipeline.catch_up(TABLE, expectation=replace(SOFT_DELETES, hashed=("email",), hash_key=HASH_KEY))
    assert bigquery.find_tables_containing("clear-") == []


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_verify_ignores_deleted_rows_and_repairs_wrong_flags(pipeline, bigquery, decoder):
    orders = replicate_orders(pipeline, decoder=decoder)
    apply_changes(orders, *DELETIONS)
    pipeline.run_command("verify")
    replica = bigquery.quote(pipeline.get_table(TABLE).replica)
    bigquery.query(f"UPDATE {replica} SET _is_deleted = NOT _is_deleted WHERE id IN (1, 4)")
    pipeline.run_command("verify", expected_exit_code=EXIT_NOT_CURRENT)
    pipeline.run_command("verify", "--repair")
    apply_changes(orders)


@pytest.mark.parametrize(
    ("rule", "cause", "fix"),
    [
        ({"mode": "upsert"}, "upsert mode has none", "Use merge mode"),
        ({"partition": {"column": "day", "expiry_days": 7}}, "soft deletes keep every row", 'Remove "expiry_days"'),
        ({"table": "public.*"}, "public.visit: soft deletes keep one row for each key", "Give it a primary key"),
        ({"deletes": "logical"}, '"logical" is not one of', "hard|soft"),
    ],
)
def test_unsupported_tables_are_refused_at_the_start(pipeline, rule, cause, fix):
    pipeline.source.run_script("""
        CREATE TABLE orders (id int PRIMARY KEY, day date);
        CREATE TABLE visit (page text); ALTER TABLE visit REPLICA IDENTITY FULL;
    """)
    pipeline.configure(rules=[RULE | rule])
    check = pipeline.run_command("check", expected_exit_code=None)
    assert check.exit_code != 0
    for output in (check.output, pipeline.run_expecting_failure()):
        assert cause in output and fix in output
    assert pipeline.get_slot_value("slot_name") is None
