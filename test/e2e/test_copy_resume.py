"""A copy continues under a later snapshot, whatever happens to its table or to the shipper in between."""

import pytest
from harness.compare import Expectation

from e2e.stalled_copy import BIG, BIG_ROWS, BIG_TABLE, ROW_COUNT, SHIPPER_BACKENDS, stall_copy, suspend_copy

pytestmark = pytest.mark.emulated

slow = pytest.mark.slow

# Every payload is stored out of line. The first pages have free space, so updated rows move there.
TOAST_TABLE = """
    CREATE TABLE big (region text COLLATE "C", id uuid, number int, note int, payload text, PRIMARY KEY (region, id));
    ALTER TABLE big ALTER payload SET STORAGE EXTERNAL;
    INSERT INTO big SELECT 'r' || g % 7, md5(g::text)::uuid, g, 0,
        (SELECT string_agg(md5(g || '-' || i), '') FROM generate_series(1, 90) i)
    FROM generate_series(1, 3600) g;
    DELETE FROM big WHERE number <= 400;
"""
ROW_CHANGES = f"""
    UPDATE big SET payload = 'updated' WHERE id IN (1, {ROW_COUNT});
    UPDATE big SET id = -id WHERE id IN (2, {ROW_COUNT - 1});
    DELETE FROM big WHERE id IN (3, {ROW_COUNT - 2});
    INSERT INTO big VALUES (0, 'inserted');
"""
KEYLESS_TREES = {
    "partitions": """
        CREATE TABLE big (id int, payload text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF big FOR VALUES FROM (MINVALUE) TO (4000);
        CREATE TABLE middle PARTITION OF big FOR VALUES FROM (4000) TO (8000);
        CREATE TABLE high PARTITION OF big DEFAULT;
        CREATE TEMPORARY TABLE rows AS {rows}; INSERT INTO big TABLE rows;
    """,
    "inheritance": """
        CREATE TABLE big (id int, payload text);
        CREATE TABLE low () INHERITS (big); CREATE TABLE middle () INHERITS (big); CREATE TABLE high () INHERITS (big);
        CREATE TEMPORARY TABLE rows AS {rows};
        INSERT INTO big SELECT * FROM rows WHERE g < 10;
        INSERT INTO low SELECT * FROM rows WHERE g >= 10 AND g < 4000;
        INSERT INTO middle SELECT * FROM rows WHERE g >= 4000 AND g < 8000;
        INSERT INTO high SELECT * FROM rows WHERE g >= 8000;
    """,
}


def count_copy_prefixes(pipeline):
    return pipeline.select(BIG, "log_table", "COUNT(DISTINCT SUBSTR(_pos, 1, 28))", "WHERE _op = 'copy'")[0][0]


def restart(pipeline):
    pipeline.start()
    pipeline.await_replicated(BIG, expectation=Expectation(includes_children=True))


@pytest.mark.parametrize(
    ("mode", "decoder"),
    [("merge", "wal2bq"), pytest.param("append", "pgoutput", marks=slow), pytest.param("upsert", "wal2bq", marks=slow)],
)
def test_a_killed_copy_resumes_and_reads_no_flushed_row_again(pipeline, bigquery, mode, decoder):
    pipeline.source.run_script(BIG_TABLE + "ANALYZE big")
    pipeline.configure(mode=mode, decoder=decoder)
    with suspend_copy(pipeline, bigquery):
        status = pipeline.run_command("status", expected_exit_code=None).output
        assert "50% copied, waiting for a transaction to end: backend" in status
        pipeline.kill()
    pipeline.source.run_script(ROW_CHANGES)
    restart(pipeline)
    table = pipeline.get_table(BIG)
    assert table.copies == 1
    assert table.rows_copied == pytest.approx(ROW_COUNT, abs=5)
    assert "incomplete" not in pipeline.service.log


@pytest.mark.parametrize(
    ("decoder", "is_killed"),
    [("wal2bq", False), pytest.param("wal2bq", True, marks=slow), pytest.param("pgoutput", True, marks=slow)],
)
def test_rows_that_move_to_flushed_pages_keep_their_unchanged_toast_values(pipeline, bigquery, decoder, is_killed):
    pipeline.source.run_script(TOAST_TABLE)
    pipeline.source.execute("VACUUM big")
    pipeline.configure(decoder=decoder)
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script("""
            UPDATE big SET note = 1 WHERE number BETWEEN 3001 AND 3050;
            UPDATE big SET region = 'moved' WHERE number BETWEEN 3051 AND 3100;
            INSERT INTO big VALUES ('r' || 3051 % 7, md5('3051')::uuid, 0, 0, 'another row with the old key');
        """)
        assert pipeline.source.fetch_value(
            "SELECT bool_and(ctid < '(9,0)') FROM big WHERE number BETWEEN 3001 AND 3100"
        )
        lsn = pipeline.get_wal_lsn()
        if is_killed:
            pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the updates to be flushed")
            pipeline.kill()
    if is_killed:
        pipeline.start()
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).rows_copied < 3200 + 200
    pipeline.source.run_script("UPDATE big SET note = 2 WHERE number BETWEEN 3001 AND 3100")
    pipeline.await_replicated()
    pipeline.run_command("verify")


@slow
@pytest.mark.parametrize(
    ("decoder", "statement"),
    [
        ("wal2bq", "TRUNCATE big; INSERT INTO big VALUES (1, 'after')"),
        ("wal2bq", "DELETE FROM big WHERE id < 3000; CLUSTER big USING big_pkey"),
        ("wal2bq", "ALTER TABLE big ADD added int DEFAULT 7; UPDATE big SET added = 8 WHERE id % 1000 = 0"),
        ("wal2bq", "ALTER TABLE big ALTER id TYPE bigint USING -id"),
        ("pgoutput", "TRUNCATE big; INSERT INTO big VALUES (1, 'after')"),
        ("pgoutput", "ALTER TABLE big ALTER payload TYPE text USING upper(payload)"),
    ],
)
def test_ddl_between_two_passes(pipeline, bigquery, decoder, statement):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(decoder=decoder)
    with suspend_copy(pipeline, bigquery):
        pipeline.kill()
    pipeline.source.run_script(statement)
    restart(pipeline)


@slow
@pytest.mark.parametrize(
    ("tree", "decoder"), [("partitions", "wal2bq"), ("inheritance", "wal2bq"), ("inheritance", "pgoutput")]
)
def test_a_keyless_tree_resumes_by_leaf(pipeline, bigquery, tree, decoder):
    pipeline.source.run_script(KEYLESS_TREES[tree].format(rows=BIG_ROWS))
    for name in ("big", "low", "middle", "high"):
        pipeline.source.execute(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
    pipeline.configure(tables=[BIG], decoder=decoder)
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script(ROW_CHANGES + f"INSERT INTO high SELECT * FROM high WHERE id = {ROW_COUNT - 5}")
        pipeline.kill()
    restart(pipeline)
    assert count_copy_prefixes(pipeline) > 1
    assert pipeline.get_table(BIG).rows_copied == pytest.approx(ROW_COUNT, abs=5)
    assert "incomplete" not in pipeline.service.log


@slow
def test_a_partition_that_is_attached_between_two_passes_does_not_restart_the_copy(pipeline, bigquery):
    pipeline.source.run_script(f"""
        CREATE TABLE big (id int PRIMARY KEY, payload text) PARTITION BY RANGE (id);
        CREATE TABLE old PARTITION OF big FOR VALUES FROM (1) TO (MAXVALUE);
        INSERT INTO big {BIG_ROWS};
        CREATE TABLE new (LIKE big); INSERT INTO new VALUES (0, 'attached');
    """)
    pipeline.configure(tables=[BIG])
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script("ALTER TABLE big ATTACH PARTITION new FOR VALUES FROM (MINVALUE) TO (1)")
    pipeline.await_replicated(BIG)
    assert pipeline.get_table(BIG).rows_copied == pytest.approx(ROW_COUNT, abs=5)


@slow
def test_children_that_are_readable_only_through_their_parent_resume_by_range(pipeline, bigquery, cluster):
    role = cluster.create_role("REPLICATION")
    pipeline.source.run_script(KEYLESS_TREES["inheritance"].format(rows=BIG_ROWS) + f"GRANT SELECT ON big TO {role}")
    for name in ("big", "low", "middle", "high"):
        pipeline.source.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
    pipeline.configure(tables=[BIG], source=pipeline.source.conninfo(user=role))
    with suspend_copy(pipeline, bigquery):
        pipeline.kill()
    restart(pipeline)
    assert (count_copy_prefixes(pipeline), pipeline.get_table(BIG).rows_copied) == (1, ROW_COUNT)


@slow
def test_a_copy_resumes_after_its_connections_are_lost(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    with suspend_copy(pipeline, bigquery):
        is_waiting = f"SELECT true {SHIPPER_BACKENDS} AND wait_event = 'transactionid'"
        pipeline.wait_until(lambda: pipeline.source.fetch_value(is_waiting), "the next pass")
        pipeline.source.execute(f"SELECT pg_terminate_backend(pid) {SHIPPER_BACKENDS}")
    pipeline.await_replicated()
    assert (count_copy_prefixes(pipeline), pipeline.get_table(BIG).rows_copied) == (1, ROW_COUNT)


@slow
def test_a_new_column_rule_restarts_a_suspended_copy(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE + "ALTER TABLE big ADD secret text DEFAULT 'marker'")
    with suspend_copy(pipeline, bigquery):
        pipeline.kill()
    pipeline.configure(rules=[{"table": BIG, "exclude_columns": ["secret"]}])
    pipeline.run_once()
    assert pipeline.select(BIG, "log_table", "COUNT(secret)") == [(0,)]
    assert pipeline.select(BIG, "replica", "COUNT(payload)") == [(ROW_COUNT,)]


@slow
def test_readers_keep_the_old_rows_until_the_last_pass(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(mode="append")
    stall_copy(pipeline, bigquery)
    bigquery.control.release()
    pipeline.await_replicated()
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script(ROW_CHANGES)
        pipeline.wait_until_passes(lambda: pipeline.assert_table(pipeline.get_table(BIG), state="copying"))
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).copies == 2
