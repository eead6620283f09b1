"""Histories in which pgoutput omits a change of rows, and the catalog keeps only an indirect trace of it."""

import threading

import pytest
from harness.managed import install_event_triggers

from e2e.stalled_copy import BIG, BIG_ROWS, suspend_copy

slow = pytest.mark.slow

STAGED_TABLES = """
    CREATE SCHEMA unselected;
    CREATE TABLE unselected.root (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
    CREATE TABLE plain (LIKE unselected.root INCLUDING ALL);
    CREATE TABLE tree (LIKE unselected.root INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE tree_all PARTITION OF tree DEFAULT;
    CREATE TABLE unselected.parent (LIKE unselected.root INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE leaf PARTITION OF unselected.parent DEFAULT;
    CREATE TABLE bystander (LIKE unselected.root INCLUDING ALL);
    INSERT INTO plain VALUES (1); INSERT INTO tree VALUES (1); INSERT INTO leaf VALUES (1);
    CREATE PUBLICATION shared FOR TABLE unselected.root, plain, tree, leaf, bystander WITH (publish_via_partition_root);
"""


@pytest.mark.parametrize(
    "statement",
    ["INSERT INTO unselected.root VALUES (2)", pytest.param("TRUNCATE unselected.root", marks=slow)],
    ids=["insert", "truncate"],
)
def test_a_table_that_was_briefly_published_via_another_root_is_copied(pipeline, statement):
    pipeline.source.run_script(STAGED_TABLES)
    pipeline.configure(decoder="pgoutput", publication="shared")
    pipeline.run_once()
    for table in ("plain", "tree", "unselected.parent"):
        pipeline.source.run_script(f"""
            ALTER TABLE unselected.root ATTACH PARTITION {table} DEFAULT;
            {statement};
            ALTER TABLE unselected.root DETACH PARTITION {table};
        """)
    pipeline.source.execute("ALTER TABLE bystander RENAME note TO remark")
    pipeline.catch_up("public.plain", "public.tree", "public.leaf", "public.bystander")
    assert pipeline.get_table("public.bystander").copies == 1


@slow
def test_a_reported_partition_that_was_unlogged_without_a_report_is_copied(pipeline):
    pipeline.source.execute("CREATE TABLE event (id int PRIMARY KEY, note text) PARTITION BY RANGE (id)")
    install_event_triggers(pipeline.source)
    pipeline.configure(decoder="pgoutput")
    pipeline.run_once()
    pipeline.source.run_script("""
        CREATE TABLE event_all PARTITION OF event DEFAULT;
        SET default_transaction_isolation = 'repeatable read';
        ALTER TABLE event_all SET UNLOGGED; INSERT INTO event VALUES (1); ALTER TABLE event_all SET LOGGED;
    """)
    pipeline.catch_up("public.event")


@slow
@pytest.mark.parametrize("decoder", ["pgoutput", "wal2bq"])
def test_a_new_generation_expression_of_one_leaf_is_replicated(pipeline, cluster, decoder):
    if cluster.major < 18:
        pytest.skip("needs PostgreSQL 18")
    pipeline.source.run_script("""
        CREATE SCHEMA leaves;
        CREATE TABLE parent (id int PRIMARY KEY, n int GENERATED ALWAYS AS (id) STORED);
        CREATE TABLE leaves.child (PRIMARY KEY (id)) INHERITS (parent);
        CREATE TABLE root (LIKE parent INCLUDING ALL) PARTITION BY RANGE (id);
        CREATE TABLE leaves.part PARTITION OF root DEFAULT;
        INSERT INTO leaves.child VALUES (1); INSERT INTO root VALUES (1);
        CREATE PUBLICATION shared FOR TABLE parent, root
            WITH (publish_via_partition_root, publish_generated_columns = stored);
    """)
    pipeline.configure(decoder=decoder, publication="shared")
    pipeline.run_once()
    for leaf in ("child", "part"):
        pipeline.source.execute(f"ALTER TABLE leaves.{leaf} ALTER n SET EXPRESSION AS (-id)")
    pipeline.run_once()
    for name in ("public.parent", "public.root"):
        assert pipeline.select(name, "live_view", "id, n") == [(1, -1)], name


@slow
def test_no_poll_passes_a_commit_that_waits_for_a_synchronous_standby(new_pipeline, new_cluster):
    cluster = new_cluster({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    source = cluster.create_database()
    pipeline = new_pipeline(source, decoder="pgoutput", verbose=True)
    source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item VALUES (1, 1), (2, 2);
        CREATE TABLE price (id int PRIMARY KEY, n int); INSERT INTO price VALUES (1, 1);
    """)
    pipeline.start()
    pipeline.await_replicated()

    # The waiting transaction then has no Relation message, at which the decoder itself would wait.
    source.execute("UPDATE item SET n = 3 WHERE id = 2")
    pipeline.await_replicated()
    script = """
        SET synchronous_commit = on;
        BEGIN; UPDATE item SET n = 4 WHERE id = 1; ALTER TABLE price ALTER n TYPE int USING n * 10; COMMIT;
    """
    writer = threading.Thread(target=source.run_script, args=(script,))
    writer.start()
    waiting_backend = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    try:
        pipeline.wait_until(lambda: source.fetch_value(f"SELECT true {waiting_backend}"), "the commit to wait")
        source.execute("SELECT pg_logical_emit_message(true, 'test', '')")
        lsn = pipeline.get_wal_lsn()
        pipeline.wait_until(
            lambda: pipeline.is_confirmed(lsn) or "is not visible yet" in pipeline.service.log, "a catalog poll"
        )
        assert pipeline.select("public.item", "live_view", "id, n", "ORDER BY id") == [(1, 1), (2, 3)]
    finally:
        source.execute(f"SELECT pg_cancel_backend(pid) {waiting_backend}")
        writer.join()
    pipeline.await_replicated()


@slow
def test_a_users_publication_requires_track_counts(pipeline):
    pipeline.source.run_script("CREATE TABLE item (id int PRIMARY KEY); CREATE PUBLICATION shared FOR TABLE item")
    pipeline.configure(decoder="pgoutput", publication="shared")
    pipeline.run_once()
    pipeline.source.execute(f"ALTER DATABASE {pipeline.source.name} SET track_counts = off")
    assert "SET track_counts = on" in pipeline.run_expecting_failure()


@slow
@pytest.mark.emulated
def test_rows_via_the_root_between_two_passes_of_a_keyless_copy_are_not_duplicated(pipeline, bigquery):
    pipeline.source.run_script(f"""
        CREATE TABLE big (id int, payload text) PARTITION BY RANGE ((id + 0));
        CREATE TABLE low PARTITION OF big FOR VALUES FROM (MINVALUE) TO (4000);
        CREATE TABLE middle PARTITION OF big FOR VALUES FROM (4000) TO (8000);
        CREATE TABLE high PARTITION OF big DEFAULT;
        INSERT INTO big {BIG_ROWS};
        CREATE TABLE person (id int PRIMARY KEY, ssn text);
    """)
    rules = [{"table": BIG, "insert_only": True}]
    pipeline.configure(decoder="pgoutput", tables=[BIG], rules=rules)
    with suspend_copy(pipeline, bigquery):
        pipeline.kill()

        # A column rule makes the managed publication publish via the root.
        pipeline.configure(rules=[*rules, {"table": "public.person", "exclude_columns": ["ssn"]}])
        pipeline.start()
        is_via_root = "SELECT bool_and(pubviaroot) FROM pg_publication"
        pipeline.wait_until(lambda: pipeline.source.fetch_value(is_via_root), "publish_via_partition_root")
        pipeline.source.execute("INSERT INTO big VALUES (9000, 'via the root')")
        lsn = pipeline.get_wal_lsn()
        pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the insert to be flushed")
        pipeline.kill()
    pipeline.configure(rules=rules)
    pipeline.catch_up(BIG)
