"""A rule with "union" puts the rows of several tables in one."""

import random

import pytest
from harness.compare import Expectation

from e2e.union_model import UNION, UNION_RULE, assert_union, assert_union_equal, read_members

for_each_decoder = pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
LARGE_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) AS n)"


def format_tenant(number, columns="id int PRIMARY KEY, amount int, note text"):
    return f"""
        CREATE SCHEMA tenant_{number};
        CREATE TABLE tenant_{number}.orders ({columns});
        INSERT INTO tenant_{number}.orders (id, note) VALUES (1, 'first of {number}'), (2, 'second of {number}');
    """


@pytest.fixture
def pipeline(pipeline):
    pipeline.configure(tables=["tenant_*.*"], rules=[UNION_RULE])
    pipeline.source.run_script("".join(format_tenant(number) for number in (1, 2, 3)))
    return pipeline


def catch_up(pipeline, script="", **arguments):
    if script:
        pipeline.source.run_script(script)
    pipeline.run_once(expected_exit_code=None if arguments.get("omitted") else 0)
    assert_union(pipeline, **arguments)


def get_copy_counts(pipeline):
    return {name: table.copies for name, table in pipeline.get_tables().items() if table.mode == "union"}


@for_each_decoder
def test_changes_touch_only_their_own_member(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    catch_up(pipeline)
    assert pipeline.select(UNION, "replica", "_key", "WHERE _source = 'tenant_2.orders' AND id = 1") == [
        ("tenant_2.orders,1",)
    ]
    catch_up(
        pipeline,
        f"""
        UPDATE tenant_1.orders SET id = 7, note = {LARGE_TEXT} WHERE id = 1;
        UPDATE tenant_1.orders SET amount = 3 WHERE id = 7;
        DELETE FROM tenant_2.orders WHERE id = 2;
        TRUNCATE tenant_3.orders;
        INSERT INTO tenant_3.orders VALUES (2, 5, 'after the truncation');
        ALTER TABLE tenant_2.orders ADD COLUMN region text;
        UPDATE tenant_2.orders SET region = 'eu';
        {format_tenant(4, "note text, id bigint PRIMARY KEY, paid boolean")}
        """,
    )
    assert set(get_copy_counts(pipeline).values()) == {1}
    catch_up(
        pipeline,
        """
        UPDATE tenant_1.orders SET id = 8 WHERE id = 7;
        ALTER TABLE tenant_2.orders RENAME COLUMN note TO remark;
        ALTER TABLE tenant_3.orders ADD COLUMN region text DEFAULT 'us';
        DROP SCHEMA tenant_4 CASCADE;
        """,
    )
    assert get_copy_counts(pipeline)["tenant_1.orders"] == 1
    assert pipeline.get_table("tenant_4.orders").state == "not_followed"
    pipeline.run_command("verify")


@pytest.mark.slow
@for_each_decoder
def test_type_conflict_blocks_only_its_member(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(
        "ALTER TABLE tenant_1.orders ALTER amount TYPE text; UPDATE tenant_1.orders SET amount = 'x'"
    )
    assert 'its column "amount" is STRING' in pipeline.run_command("check").output
    catch_up(pipeline, omitted=["tenant_1.orders"])
    assert pipeline.get_table("tenant_1.orders").state == "blocked"
    catch_up(
        pipeline, "ALTER TABLE tenant_1.orders ALTER amount TYPE int USING 4; UPDATE tenant_2.orders SET amount = 5"
    )
    catch_up(pipeline, "ALTER TABLE tenant_2.orders ALTER amount TYPE text", omitted=["tenant_2.orders"])
    catch_up(pipeline, "ALTER TABLE tenant_1.orders ALTER amount TYPE text", omitted=["tenant_3.orders"])
    catch_up(pipeline, "ALTER TABLE tenant_3.orders ALTER amount TYPE text")


@pytest.mark.slow
def test_large_member_is_copied_by_load_job(pipeline):
    """The fill factor gives each row a page, which makes the table 74 MB."""
    catch_up(
        pipeline,
        """
        ALTER TABLE tenant_1.orders SET (fillfactor = 10);
        INSERT INTO tenant_1.orders SELECT n, n, repeat('x', 500) FROM generate_series(3, 9000) AS n;
        """,
    )
    assert pipeline.bigquery.control.requests("jobs.load", "*orders__log")


@pytest.mark.slow
def test_member_without_a_key_is_blocked(pipeline):
    catch_up(pipeline, format_tenant(4, "id int, note text"), omitted=["tenant_4.orders"])
    assert "needs a key" in pipeline.get_table("tenant_4.orders").detail
    catch_up(pipeline, "ALTER TABLE tenant_4.orders ADD PRIMARY KEY (id)")


@pytest.mark.slow
@for_each_decoder
def test_partitioned_member(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    catch_up(
        pipeline,
        """
        CREATE SCHEMA tenant_4;
        CREATE TABLE tenant_4.orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF tenant_4.orders FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF tenant_4.orders FOR VALUES FROM (10) TO (20);
        INSERT INTO tenant_4.orders VALUES (1, 'low'), (2, 'moved'), (11, 'high');
        """,
    )
    catch_up(pipeline, "UPDATE tenant_4.orders SET id = 12 WHERE id = 2; DELETE FROM tenant_4.orders WHERE id = 12")
    pipeline.run_command("erase", "tenant_4.orders", "--key", '{"id": 12}')
    assert pipeline.select(UNION, "log_table", "_key", "WHERE note = 'moved'") == []
    catch_up(pipeline, "TRUNCATE low")
    catch_up(pipeline, "INSERT INTO low VALUES (3, 'kept'); ALTER TABLE tenant_4.orders DETACH PARTITION high")


@pytest.mark.slow
def test_turning_a_union_on_and_off(pipeline):
    pipeline.configure(rules=[])
    pipeline.catch_up()
    pipeline.configure(rules=[UNION_RULE])
    catch_up(pipeline, "UPDATE tenant_1.orders SET amount = 1")
    pipeline.configure(rules=[UNION_RULE, {"table": "tenant_2.orders", "union": False}])
    catch_up(pipeline, omitted=["tenant_2.orders"])
    pipeline.assert_replicated("tenant_2.orders")
    pipeline.configure(rules=[])
    pipeline.source.run_script("DELETE FROM tenant_1.orders WHERE id = 1")
    pipeline.catch_up()
    assert pipeline.get_table(UNION).state == "not_followed"
    pipeline.configure(rules=[UNION_RULE])
    catch_up(pipeline, "DROP SCHEMA tenant_3 CASCADE")


@pytest.mark.slow
@for_each_decoder
def test_column_policy_scrubs_the_union(pipeline, decoder):
    pipeline.configure(decoder=decoder, hash_key="0123456789abcdef0123456789abcdef")
    catch_up(pipeline, "UPDATE tenant_1.orders SET amount = 424242")
    pipeline.configure(rules=[{**UNION_RULE, "hash_columns": ["note"], "exclude_columns": ["amount"]}])
    expectation = Expectation(excluded=("amount",), hashed=("note",), hash_key=pipeline.settings["hash_key"])
    catch_up(pipeline, "INSERT INTO tenant_2.orders VALUES (3, 424242, 'third of 2')", expectation=expectation)
    log_text = repr(pipeline.select(UNION, "log_table", "* EXCEPT (_pos, _commit_time)"))
    assert "424242," not in log_text
    assert " of " not in log_text
    pipeline.run_command("verify")


@pytest.mark.slow
def test_verify_repair_erase_and_export(pipeline):
    catch_up(pipeline)
    replica = pipeline.bigquery.quote(pipeline.get_table(UNION).replica)
    pipeline.bigquery.query(f"UPDATE {replica} SET note = 'edited' WHERE _key = 'tenant_2.orders,1'")
    assert "tenant_2.orders,1" in pipeline.run_command("verify", expected_exit_code=1).output
    pipeline.run_command("verify", "tenant_1.orders")
    pipeline.run_command("verify", "--repair")
    assert_union(pipeline)

    catch_up(pipeline, "DELETE FROM tenant_2.orders WHERE id = 1; ALTER SCHEMA tenant_2 RENAME TO tenant_9")
    pipeline.run_command("erase", "tenant_9.orders", "--key", '{"id": 1}')
    assert sorted(pipeline.select(UNION, "log_table", "DISTINCT note", "WHERE note LIKE 'first%'")) == [
        ("first of 1",),
        ("first of 3",),
    ]
    catch_up(pipeline, "UPDATE tenant_9.orders SET amount = 1")

    directory = pipeline.directory / "dbt"
    assert "for 1 tables" in pipeline.run_command("export", "dbt", str(directory)).output
    assert "_source" in next(directory.rglob("*pg_union__orders.sql")).read_text()
    assert UNION in pipeline.run_command("status").output


@pytest.mark.slow
@pytest.mark.parametrize("relation", ["log_table", "replica"])
def test_deleted_object_is_restored(pipeline, relation):
    catch_up(pipeline)
    pipeline.bigquery.query(f"DROP TABLE {pipeline.bigquery.quote(pipeline.get_table(UNION).row[relation])}")
    pipeline.source.run_script("UPDATE tenant_1.orders SET amount = 1")
    pipeline.start()
    pipeline.wait_until_passes(lambda: assert_union(pipeline))


@pytest.mark.slow
def test_shards_feed_one_replica(pipeline, new_pipeline, new_cluster):
    cluster = new_cluster({})
    other = new_pipeline(
        cluster.create_database(), tables=["tenant_*.*"], rules=[UNION_RULE], source_name="us", decoder="pgoutput"
    )
    other.source.run_script(format_tenant(1, "id int PRIMARY KEY, note text, region text"))
    pipeline.configure(source_name="eu")

    def catch_up_shards():
        for shard in (pipeline, other):
            shard.run_once()
        members = read_members(pipeline) | read_members(other)
        assert_union_equal(pipeline, pipeline.get_table(UNION).replica, members, {})
        for shard in (pipeline, other):
            assert_union_equal(shard, shard.get_table(UNION).live_view, read_members(shard), {})

    catch_up_shards()
    pipeline.source.run_script("TRUNCATE tenant_1.orders; DROP SCHEMA tenant_2 CASCADE")
    other.source.run_script("UPDATE tenant_1.orders SET region = 'west' WHERE id = 1")
    catch_up_shards()
    pipeline.run_command("resync", UNION)
    catch_up_shards()
    other.run_command("verify")

    pipeline.configure(source_name="asia")
    assert "was filled with --source-name eu" in pipeline.run_expecting_failure()
    third = new_pipeline(
        cluster.create_database(),
        tables=["tenant_*.*"],
        rules=[UNION_RULE],
        source_name="us",
        changes_dataset=f"{other.changes_dataset}_2",
    )
    third.source.run_script(format_tenant(1, "id int PRIMARY KEY, note text, amount text"))
    assert "another shipper has this --source-name" in third.run_expecting_failure()
    third.configure(source_name="asia")
    assert "another type to the column amount" in third.run_expecting_failure()


def test_two_rules_with_one_name_are_refused(pipeline):
    pipeline.configure(rules=[{"table": f"tenant_{number}.orders", "name": "orders"} for number in (1, 2)])
    assert "give two tables the name orders" in pipeline.run_expecting_failure()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": [{"table": "tenant_*.orders", "union": True}]}, '"union" needs a "name"'),
        ({"mode": "append"}, "a union needs merge mode"),
        ({"no_copy": True}, "always copied"),
        ({"transport": "load"}, "quota of load jobs"),
        ({"dataset": None}, "needs a dataset"),
    ],
)
def test_unsupported_settings_are_refused(pipeline, settings, message):
    pipeline.configure(**settings)
    assert message in pipeline.run_expecting_failure()


def choose_statement(rng, source, step):
    tenants = [
        name
        for (name,) in source.fetch_rows("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'tenant%%' ORDER BY 1")
    ]
    tenant = rng.choice(tenants)
    table = f"{tenant}.orders"
    columns = [
        name
        for (name,) in source.fetch_rows(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attname LIKE 'c_' ORDER BY 1", [table]
        )
    ]
    absent = rng.choice([name for name in ("c1", "c2", "c3", "c4", "c5") if name not in columns] or [None])
    present = rng.choice(columns or [None])
    statements = [
        f"INSERT INTO {table} (id, note) VALUES ({step + 10}, {LARGE_TEXT})",
        f"UPDATE {table} SET amount = {step}",
        f"UPDATE {table} SET id = {step + 1000} WHERE id = (SELECT max(id) FROM {table})",
        f"DELETE FROM {table} WHERE id = (SELECT min(id) FROM {table})",
        f"TRUNCATE {table}; INSERT INTO {table} (id) VALUES (1)",
        f"ALTER TABLE {table} ALTER amount TYPE bigint USING amount + 1",
        f"ALTER SCHEMA {tenant} RENAME TO tenant_{step + 10}",
        format_tenant(step + 10),
    ]
    if len(tenants) > 2:
        statements.append(f"DROP SCHEMA {tenant} CASCADE")
    if absent:
        statements += [f"ALTER TABLE {table} ADD {absent} int", f"ALTER TABLE {table} ADD {absent} int DEFAULT {step}"]
    if present:
        statements += [f"ALTER TABLE {table} DROP {present}", f"UPDATE {table} SET {present} = {step}"]
    if absent and present:
        statements.append(f"ALTER TABLE {table} RENAME {present} TO {absent}")
    return rng.choice(statements)


@pytest.mark.slow
@for_each_decoder
@pytest.mark.parametrize("seed", range(3))
def test_random_ddl_and_crashes(pipeline, decoder, seed):
    rng = random.Random(seed)
    pipeline.configure(decoder=decoder)
    pipeline.start()
    for step in range(40):
        pipeline.source.run_script(choose_statement(rng, pipeline.source, step))
        if rng.random() < 0.15:
            lsn = pipeline.get_wal_lsn()
            pipeline.wait_until(lambda lsn=lsn: pipeline.is_confirmed(lsn), "the changes to be flushed")
            pipeline.kill()
            pipeline.start()
        if step % 20 == 19:
            pipeline.wait_until_passes(lambda: assert_union(pipeline), 120)
    pipeline.stop()
    pipeline.run_command("verify")
