"""DDL under pgoutput with no event trigger, which the shipper infers from Relation messages and the catalog."""

import pytest
from harness.compare import Expectation
from localbq.client import Fault

slow = pytest.mark.slow

ROW_COUNT = 20
TABLE = f"""
    CREATE TYPE {{t}}_size AS ENUM ('s', 'm');
    CREATE TYPE {{t}}_pair AS (x int, y int);
    CREATE TABLE {{t}} (id int PRIMARY KEY, a text, n int, size {{t}}_size, pair {{t}}_pair, at timestamp, b text);
    INSERT INTO {{t}} SELECT g, 'a' || g, g, 's', (g, g)::{{t}}_pair, '2027-01-01', 'b' || g
    FROM generate_series(1, {ROW_COUNT}) g;
"""
BEFORE = "UPDATE {t} SET n = -n WHERE id = 2;"
AFTER = "UPDATE {t} SET n = n + 100 WHERE id = 3;"

FOLLOWED = {
    "added": "ALTER TABLE {t} ADD c int; UPDATE {t} SET c = 1 WHERE id = 1; ALTER TABLE {t} ADD d text DEFAULT 'd';",
    "added_with_rows": """BEGIN; UPDATE {t} SET a = 'x' WHERE id = 1; ALTER TABLE {t} ADD c int NOT NULL DEFAULT 3;
        UPDATE {t} SET c = 4 WHERE id = 4; ALTER TABLE {t} ALTER c DROP DEFAULT; COMMIT;""",
    "swapped": """ALTER TABLE {t} RENAME a TO x; UPDATE {t} SET x = 'x' WHERE id = 1; ALTER TABLE {t} RENAME b TO a;
        ALTER TABLE {t} RENAME x TO b;""",
    "restored": "ALTER TABLE {t} RENAME a TO x; UPDATE {t} SET x = 'x' WHERE id = 1; ALTER TABLE {t} RENAME x TO a;",
    "dropped": "ALTER TABLE {t} DROP a, DROP at;",
    "replaced": "ALTER TABLE {t} DROP b, ADD b int DEFAULT 7;",
    "transient": "ALTER TABLE {t} ADD c int; UPDATE {t} SET c = 1 WHERE id = 1; ALTER TABLE {t} DROP c;",
    "truncated": "TRUNCATE {t}; INSERT INTO {t} (id, n) VALUES (3, 3);",
    "clustered": "ALTER TABLE {t} RENAME a TO x; VACUUM FULL {t}; CLUSTER {t} USING {t}_pkey;",
    "identity": """ALTER TABLE {t} REPLICA IDENTITY FULL; UPDATE {t} SET id = 0 WHERE id = 1;
        ALTER TABLE {t} REPLICA IDENTITY DEFAULT; REINDEX TABLE CONCURRENTLY {t};""",
    "labelled": "ALTER TYPE {t}_size ADD VALUE 'l'; UPDATE {t} SET size = 'l' WHERE id = 1;",
}

# Each looks harmless in the catalog afterwards, and leaves the replica wrong unless it is copied.
UNDONE = {
    "converted": "ALTER TABLE {t} ALTER n TYPE int USING n * 2;",
    "retyped": "ALTER TABLE {t} ALTER at TYPE date; ALTER TABLE {t} ALTER at TYPE timestamp USING at + 1;",
    "zoned": """SET timezone = 'UTC'; ALTER TABLE {t} ALTER at TYPE timestamptz; UPDATE {t} SET at = now() WHERE id = 1;
        ALTER TABLE {t} ALTER at TYPE timestamp;""",
    "relabelled": """ALTER TYPE {t}_size RENAME VALUE 's' TO 'small'; UPDATE {t} SET a = 'x' WHERE id = 1;
        ALTER TYPE {t}_size RENAME VALUE 'small' TO 's';""",
    "mislabelled": """ALTER TYPE {t}_size ADD VALUE 'x'; UPDATE {t} SET size = 'x' WHERE id = 1;
        ALTER TYPE {t}_size RENAME VALUE 'x' TO 'xl';""",
    "extended": """ALTER TYPE {t}_pair ADD ATTRIBUTE z int; UPDATE {t} SET pair = (1, 2, 3) WHERE id = 1;
        ALTER TYPE {t}_pair DROP ATTRIBUTE z;""",
    "readded": "ALTER TABLE {t} DROP b; ALTER TABLE {t} ADD b text;",
    "rekeyed": """ALTER TABLE {t} REPLICA IDENTITY FULL, DROP CONSTRAINT {t}_pkey; INSERT INTO {t} (id) VALUES (1);
        DELETE FROM {t} WHERE n IS NULL; ALTER TABLE {t} ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT;""",
    "unlogged": "ALTER TABLE {t} SET UNLOGGED; DELETE FROM {t} WHERE id = 1; ALTER TABLE {t} SET LOGGED;",
}


def create_tables(pipeline, names):
    """As a role with no privilege beyond replication and SELECT, under a publication that allows SET UNLOGGED."""
    role = pipeline.source.cluster.create_role("REPLICATION")
    pipeline.source.run_script("".join(TABLE.format(t=name) for name in names))
    pipeline.source.run_script(
        f"CREATE PUBLICATION everything FOR ALL TABLES; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};"
    )
    pipeline.configure(decoder="pgoutput", publication="everything", source=pipeline.source.conninfo(user=role))
    pipeline.run_once()


def migrate(pipeline, migrations):
    pipeline.source.run_script("".join((BEFORE + sql + AFTER).format(t=name) for name, sql in migrations.items()))


def get_recopied_tables(pipeline):
    return {table.source_table for table in pipeline.get_tables().values() if table.rows_copied != ROW_COUNT}


@pytest.mark.parametrize(
    "shipper, names",
    [
        pytest.param("stopped", ["added_with_rows", "dropped", "clustered", "converted", "relabelled"], id="sample"),
        pytest.param("stopped", [*FOLLOWED, *UNDONE], id="stopped", marks=slow),
        pytest.param("running", [*FOLLOWED, *UNDONE], id="running", marks=slow),
    ],
)
def test_only_ddl_that_changes_rows_unseen_costs_a_copy(pipeline, shipper, names):
    migrations = {name: (FOLLOWED | UNDONE)[name] for name in names}
    create_tables(pipeline, migrations)
    if shipper == "running":
        pipeline.start()
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    migrate(pipeline, migrations)
    if shipper == "running":
        pipeline.await_replicated()
        pipeline.stop()
    pipeline.catch_up()

    # A running shipper may read the catalog between the DROP and the ADD.
    assert get_recopied_tables(pipeline) - {"readded"} == (UNDONE.keys() & names) - {"readded"}
    assert ("a2",) in pipeline.select("public.dropped", "log_table", "a", "WHERE _op = 'update'")


@slow
def test_a_rewrite_that_keeps_every_value_needs_no_copy_without_a_toast_table(pipeline):
    pipeline.configure(decoder="pgoutput")
    pipeline.source.run_script(f"""
        CREATE TABLE counter (id int PRIMARY KEY, n int);
        INSERT INTO counter SELECT g, g FROM generate_series(1, {ROW_COUNT}) g;
    """)
    pipeline.run_once()
    for migration in ["VACUUM FULL counter", "ALTER TABLE counter RENAME n TO total", "TRUNCATE counter"]:
        pipeline.source.run_script(f"DELETE FROM counter WHERE id = 1; {migration}; INSERT INTO counter VALUES (1, 0)")
        pipeline.catch_up()
    assert pipeline.get_table("public.counter").copies == 1


@slow
@pytest.mark.emulated
def test_a_replay_below_the_recorded_schema_needs_no_copy(pipeline, bigquery):
    create_tables(pipeline, ["item", "stalled"])
    migrate(pipeline, {"item": "ALTER TABLE item DROP a;"})
    pipeline.run_once()
    stall_fault = bigquery.control.inject(Fault("stall", op="append", table="*stalled__log"))
    pipeline.start()
    migrate(pipeline, {"stalled": ""})
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the append that blocks the flush watermark")
    migrate(pipeline, {"item": "ALTER TABLE item ADD c text DEFAULT 'c';"})
    journal_sql = "SELECT * FROM " + pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    pipeline.wait_until(
        lambda: any("replay_version" in row and '"name":"c"' in row for row in map(str, bigquery.query(journal_sql))),
        "a record that is ahead of the flush watermark",
    )
    pipeline.kill()
    bigquery.control.release()
    pipeline.catch_up()
    assert get_recopied_tables(pipeline) == set()


@slow
def test_the_live_view_never_mixes_rows_from_before_and_after_a_rewrite(pipeline):
    create_tables(pipeline, ["item"])
    pipeline.start()
    for factor in (10, 100, 1000):
        pipeline.source.run_script("""
            BEGIN; ALTER TABLE item ALTER n TYPE int USING n * 10; UPDATE item SET a = 'x' WHERE id = 1; COMMIT;
        """)

        def is_converted(factor=factor):
            factors = {n // row_id for row_id, n in pipeline.select("public.item", "live_view", "id, n")}
            if len(factors) != 1:
                pytest.fail(f"the live view has rows with the factors {factors}")
            return factors == {factor}

        pipeline.wait_until(is_converted, "the converted rows")


@pytest.mark.parametrize(
    "migration",
    [
        """ALTER TABLE item RENAME a TO x; ALTER TABLE item RENAME b TO a; ALTER TABLE item RENAME x TO b;
           UPDATE item SET a = 'clear-1' WHERE id = 1;
           ALTER TABLE item RENAME a TO x; ALTER TABLE item RENAME b TO a; ALTER TABLE item RENAME x TO b;""",
        pytest.param(
            """ALTER TABLE item RENAME b TO note; UPDATE item SET note = 'clear-1' WHERE id = 1;
               ALTER TABLE item DROP note, ADD note text;""",
            marks=slow,
        ),
        pytest.param(
            """ALTER TABLE item RENAME TO other; ALTER TABLE other RENAME b TO note;
               UPDATE other SET note = 'clear-1' WHERE id = 1; ALTER TABLE other DROP note;
               ALTER TABLE other RENAME TO item;""",
            marks=slow,
        ),
    ],
    ids=["swapped_and_back", "renamed_and_replaced", "renamed_with_its_table"],
)
def test_a_restricted_value_is_not_sent_under_a_transient_name(pipeline, bigquery, migration):
    pipeline.configure(rules=[{"table": "public.item", "exclude_columns": ["b"]}])
    create_tables(pipeline, ["item"])
    migrate(pipeline, {"item": migration})
    pipeline.run_once()
    replicated = pipeline.get_table("public.item").column_names
    assert {"id", "n", "size"} <= set(replicated)
    pipeline.assert_replicated(expectation=Expectation(excluded=tuple({"a", "b", "note"} - set(replicated))))
    assert bigquery.find_tables_containing("clear-") == []


@slow
def test_rows_from_before_an_attach_are_not_matched_by_position(pipeline, bigquery):
    pipeline.source.run_script("""
        CREATE TABLE event (note text, id text PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE staged (secret text, id text PRIMARY KEY);
        CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root);
    """)
    rules = [{"table": "public.staged", "exclude_columns": ["secret"]}]
    pipeline.configure(decoder="pgoutput", publication="everything", rules=rules)
    pipeline.run_once()
    pipeline.source.run_script("""
        INSERT INTO staged (id, secret) VALUES ('a', 'clear-1');
        ALTER TABLE staged DROP secret, ADD note text;
        ALTER TABLE event ATTACH PARTITION staged DEFAULT;
    """)
    pipeline.run_once()
    assert bigquery.find_tables_containing("clear-") == []
    pipeline.assert_replicated("public.event")
