"""Schema changes, and how many rows each kind copies again from PostgreSQL."""

import pytest

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS, VISIT, VISITS

ROW_COUNT = 20
PLAIN = f"""
    CREATE TYPE {{t}}_size AS ENUM ('s', 'm');
    CREATE TABLE {{t}} (id int PRIMARY KEY, a varchar(9), b varchar(9), n numeric(6,2), size {{t}}_size);
    INSERT INTO {{t}} SELECT g, 'a' || g, 'b' || g, g, 's' FROM generate_series(1, {ROW_COUNT}) g;
"""
PARTITIONED = f"""
    CREATE TABLE {{t}} (id int PRIMARY KEY, a text) PARTITION BY RANGE (id);
    CREATE TABLE {{t}}_1 PARTITION OF {{t}} FOR VALUES FROM (0) TO (10);
    CREATE TABLE {{t}}_2 PARTITION OF {{t}} FOR VALUES FROM (10) TO (15);
    CREATE TABLE {{t}}_3 PARTITION OF {{t}} FOR VALUES FROM (15) TO (100);
    INSERT INTO {{t}} SELECT g, 'a' || g FROM generate_series(1, {ROW_COUNT}) g;
"""

# The table name, its setup, the migration, and the expected number of rows copied again.
MIGRATIONS = [
    ("added", PLAIN, "ALTER TABLE {t} ADD c int; ALTER TABLE {t} ADD d text NOT NULL DEFAULT 'd';", 0),
    (
        "renamed",
        PLAIN,
        """ALTER TABLE {t} RENAME a TO x; ALTER TABLE {t} RENAME b TO a; ALTER TABLE {t} RENAME x TO b;
           ALTER TABLE {t} RENAME id TO number; ALTER TABLE {t} DROP n; ALTER TABLE {t} ADD n text;""",
        0,
    ),
    (
        "widened",
        PLAIN,
        """ALTER TABLE {t} ALTER a TYPE text, ALTER n TYPE numeric(12,2); ALTER TYPE {t}_size ADD VALUE 'l';
           UPDATE {t} SET a = 'longer than nine', n = 1e9, size = 'l' WHERE id = 1;""",
        0,
    ),
    (
        "maintained",
        PLAIN,
        """VACUUM FULL {t}; CREATE INDEX {t}_a ON {t} (a); CLUSTER {t} USING {t}_a; DROP INDEX {t}_a; REINDEX TABLE {t};
           ANALYZE {t}; COMMENT ON TABLE {t} IS 'c'; ALTER TABLE {t} ALTER a SET DEFAULT 'x', ALTER a SET NOT NULL;""",
        0,
    ),
    ("truncated", PLAIN, "TRUNCATE {t}; INSERT INTO {t} VALUES (1);", 0),
    (
        "pruned",
        PARTITIONED,
        """CREATE TABLE {t}_4 PARTITION OF {t} FOR VALUES FROM (100) TO (200); INSERT INTO {t} VALUES (100, 'new');
           ALTER TABLE {t} DETACH PARTITION {t}_1; DROP TABLE {t}_1; DROP TABLE {t}_2; TRUNCATE {t}_4;""",
        0,
    ),
    (
        "attached",
        PARTITIONED,
        """CREATE SCHEMA {t}; CREATE TABLE {t}.filled (a text, id int PRIMARY KEY);
           INSERT INTO {t}.filled VALUES ('x', 100), ('y', 101), ('z', 102);
           ALTER TABLE {t} ATTACH PARTITION {t}.filled FOR VALUES FROM (100) TO (200);""",
        3,
    ),
    ("rewritten", PLAIN, "ALTER TABLE {t} ALTER n TYPE numeric(6,2) USING n * 2;", ROW_COUNT),
    ("relabelled", PLAIN, "ALTER TYPE {t}_size RENAME VALUE 's' TO 'small';", ROW_COUNT),
    ("rekeyed", PLAIN, "ALTER TABLE {t} DROP CONSTRAINT {t}_pkey, ADD PRIMARY KEY (a);", ROW_COUNT),
    ("unchanged", PLAIN, "", 0),
]


@pytest.mark.parametrize("shipper", ["stopped", pytest.param("running", marks=pytest.mark.slow)])
def test_a_migration_copies_no_more_than_it_must(pipeline, shipper):
    for name, start, _, _ in MIGRATIONS:
        pipeline.source.run_script(start.format(t=name))
    pipeline.run_once()
    assert {table.rows_copied for table in pipeline.get_tables().values()} == {ROW_COUNT}
    if shipper == "running":
        pipeline.start()
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    for name, _, migration, _ in MIGRATIONS:
        pipeline.source.run_script(migration.format(t=name))
    if shipper == "running":
        pipeline.await_replicated()
        pipeline.stop()
    pipeline.catch_up()

    tables = pipeline.get_tables()
    copied = {name: tables[f"public.{name}"].rows_copied - ROW_COUNT for name, _, _, _ in MIGRATIONS}
    assert copied == {name: expected_rows for name, _, _, expected_rows in MIGRATIONS}


def test_the_log_keeps_a_dropped_columns_values_and_the_replica_is_not_recreated(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    replica = pipeline.get_table(ITEM).replica
    created = bigquery.get_table(replica)["creationTime"]
    pipeline.source.run_script(
        "ALTER TABLE item DROP name; ALTER TABLE item ADD name int; ALTER TABLE item RENAME price TO cost;"
    )
    pipeline.catch_up()
    assert bigquery.get_table(replica)["creationTime"] == created
    containing_tables = bigquery.find_tables_containing("teapot")
    assert pipeline.get_table(ITEM).log_table in containing_tables and replica not in containing_tables


@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_tables_are_created_renamed_and_dropped_while_the_service_runs(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(ITEMS)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script(VISITS)
    pipeline.await_replicated()
    assert pipeline.get_table(ITEM).copies == 1

    pipeline.source.run_script(
        "ALTER TABLE item RENAME TO article; DELETE FROM article WHERE id = 1; DROP TABLE visit;"
    )
    pipeline.await_replicated("public.article")
    assert pipeline.get_table("public.article").replica == f"{bigquery.prefix}.public_article"
    pipeline.await_state(VISIT, "not_followed")
    assert pipeline.select(VISIT, "replica", "id", "ORDER BY id") == [(1,), (2,)]


def test_a_table_is_deselected_and_selected_again(pipeline):
    pipeline.source.run_script(ITEMS + VISITS)
    pipeline.run_once()
    pipeline.configure(tables=[VISIT])
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.run_once()
    assert pipeline.get_table(ITEM).state == "not_followed"
    assert pipeline.select(ITEM, "replica", "id", "ORDER BY id") == [(1,), (2,), (3,)]

    pipeline.configure(tables=["public.*"])
    pipeline.catch_up()
    assert pipeline.get_table(VISIT).copies == 1


@pytest.mark.emulated
@pytest.mark.slow
def test_many_rapid_migrations_stay_within_the_table_update_quota(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bigquery.control.configure(speed=1)
    pipeline.start()
    for index in range(15):
        pipeline.source.run_script(f"ALTER TABLE item ADD c{index} int; UPDATE item SET c{index} = id;")
    pipeline.timeout = 240
    pipeline.await_replicated()
    assert pipeline.get_table(ITEM).copies == 1


@pytest.mark.parametrize(("first", "second"), [("append", "merge"), ("merge", "append")])
def test_a_mode_change_keeps_the_table_correct(pipeline, first, second):
    pipeline.configure(mode=first)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.configure(mode=second)
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).mode == second


def test_partitions_attached_far_apart_in_a_backlog_are_all_copied(pipeline):
    """The first partition's copy is requested before the stream reports the second, but its snapshot includes both."""
    pipeline.configure(tables=["public.meter"])
    pipeline.source.run_script(
        "CREATE TABLE meter (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE noise (n int);"
    )
    pipeline.run_once()
    for index in (1, 2):
        pipeline.source.run_script(f"""
            CREATE TABLE meter_{index} (id int PRIMARY KEY); INSERT INTO meter_{index} VALUES ({index});
            ALTER TABLE meter ATTACH PARTITION meter_{index} FOR VALUES IN ({index});
            INSERT INTO noise SELECT generate_series(1, {400_000 * (2 - index)});
        """)
    pipeline.catch_up("public.meter")


def test_a_rewrite_that_is_the_first_change_after_a_restart_is_copied(pipeline):
    """Its stale line arrives before any schema of the table, and the rewrite leaves the column types unchanged."""
    pipeline.source.run_script(ITEMS)
    pipeline.catch_up()
    pipeline.source.run_script("ALTER TABLE item ALTER price TYPE numeric(8,2) USING price * 2")
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == 2
