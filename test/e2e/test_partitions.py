"""With pgoutput, a change to a partition or an inheritance child copies at most that leaf."""

import pytest
from harness.compare import Expectation

slow = pytest.mark.slow
TABLE = "public.event"
ROWS_PER_LEAF = 10
WITH_CHILDREN = Expectation(includes_children=True)
PARTITIONS = f"""
    CREATE SCHEMA leaves;
    CREATE TABLE event (day int, id int, note text, PRIMARY KEY (day, id)) PARTITION BY LIST (day);
    CREATE TABLE leaves.day_1 PARTITION OF event FOR VALUES IN (1);
    CREATE TABLE leaves.day_2 (note text, id int NOT NULL, day int NOT NULL);
    ALTER TABLE event ATTACH PARTITION leaves.day_2 FOR VALUES IN (2);
    CREATE TABLE leaves.day_3 PARTITION OF event FOR VALUES IN (3) PARTITION BY RANGE (id);
    CREATE TABLE leaves.day_3_all PARTITION OF leaves.day_3 FOR VALUES FROM (MINVALUE) TO (MAXVALUE);
    INSERT INTO event SELECT day, id FROM generate_series(1, 3) day, generate_series(1, {ROWS_PER_LEAF}) id;
"""
CHILDREN = f"""
    CREATE SCHEMA leaves;
    CREATE TABLE event (day int, id int, note text, PRIMARY KEY (day, id));
    CREATE TABLE leaves.day_1 (PRIMARY KEY (day, id)) INHERITS (event);
    CREATE TABLE leaves.day_2 (PRIMARY KEY (day, id)) INHERITS (event);
    INSERT INTO leaves.day_1 SELECT 1, generate_series(1, {ROWS_PER_LEAF});
    INSERT INTO leaves.day_2 SELECT 2, generate_series(1, {ROWS_PER_LEAF});
    INSERT INTO event SELECT 3, generate_series(1, {ROWS_PER_LEAF});
"""
WRITES = "UPDATE event SET note = concat(note, '+') WHERE id < 3;"
TRANSIENT_PARTITION = """
    CREATE TABLE leaves.day_4 PARTITION OF event FOR VALUES IN (4);
    INSERT INTO event VALUES (4, 1);
    UPDATE event SET day = 4 WHERE day = 1 AND id = 2;
"""
for_each_publication = pytest.mark.parametrize("publication", ["managed", "via_root"])


def count_copied_rows(pipeline):
    return pipeline.select(TABLE, "log_table", "COUNT(DISTINCT _pos)", "WHERE _op = 'copy'")[0][0]


def create_replica(pipeline, script, publication="managed"):
    pipeline.configure(decoder="pgoutput")
    pipeline.source.run_script(script)
    if publication == "via_root":
        pipeline.source.execute("CREATE PUBLICATION shared FOR TABLE event WITH (publish_via_partition_root)")
        pipeline.configure(publication="shared")
    pipeline.catch_up(TABLE, expectation=WITH_CHILDREN)


def apply_changes(pipeline, script):
    """Returns the number of rows that the script causes to be copied. The service may be running."""
    initial_count = count_copied_rows(pipeline)
    pipeline.source.run_script(script)
    if pipeline.service is None:
        pipeline.run_once()
    else:
        lsn = pipeline.get_wal_lsn()
        pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the script to be confirmed")
    pipeline.await_replicated(TABLE, expectation=WITH_CHILDREN)
    return count_copied_rows(pipeline) - initial_count


@for_each_publication
def test_removed_and_truncated_partitions_copy_no_row(pipeline, publication):
    create_replica(pipeline, PARTITIONS, publication)
    apply_changes(pipeline, WRITES + "INSERT INTO event VALUES (1, 99), (2, 99), (3, 99);")
    script = (
        WRITES + "DROP TABLE leaves.day_1; TRUNCATE leaves.day_2;" + TRANSIENT_PARTITION + "DROP TABLE leaves.day_4;"
    )
    assert apply_changes(pipeline, script) == 0


@slow
@for_each_publication
@pytest.mark.parametrize("is_running", [False, True], ids=["once", "service"])
def test_partition_maintenance_copies_only_the_partition(pipeline, publication, is_running):
    create_replica(pipeline, PARTITIONS, publication)
    if is_running:
        pipeline.start()
    for script, max_row_count in (
        ("CREATE TABLE leaves.day_4 PARTITION OF event FOR VALUES IN (4);", 0),
        ("INSERT INTO event VALUES (4, 1);", 0),
        ("ALTER TABLE event DETACH PARTITION leaves.day_1 CONCURRENTLY; DELETE FROM leaves.day_1 WHERE id > 5;", 0),
        ("ALTER TABLE event ATTACH PARTITION leaves.day_1 FOR VALUES IN (1);", 5),
        (
            """BEGIN; ALTER TABLE event DETACH PARTITION leaves.day_1; DELETE FROM leaves.day_1 WHERE id > 3;
            ALTER TABLE event ATTACH PARTITION leaves.day_1 FOR VALUES IN (1); COMMIT;""",
            3,
        ),
        ("VACUUM FULL leaves.day_2;", ROWS_PER_LEAF if publication == "via_root" else 0),
        ("ALTER TABLE event ADD level int DEFAULT 7; UPDATE event SET level = 8 WHERE id = 1;", 0),
        ("DROP TABLE leaves.day_3;", 0),
        ("TRUNCATE event;", 0),
    ):
        assert apply_changes(pipeline, WRITES + script + WRITES) <= max_row_count, script


@slow
@for_each_publication
@pytest.mark.parametrize("is_running", [False, True], ids=["once", "service"])
def test_transient_partitions_leave_no_rows(pipeline, publication, is_running):
    create_replica(pipeline, PARTITIONS + "CREATE TABLE leaves.other PARTITION OF event DEFAULT;", publication)
    if is_running:
        pipeline.start()
    apply_changes(pipeline, "INSERT INTO event VALUES (8, 1), (9, 1);")
    for script in (
        f"BEGIN; {TRANSIENT_PARTITION} DROP TABLE leaves.day_4; COMMIT;",
        TRANSIENT_PARTITION + "ALTER TABLE event DETACH PARTITION leaves.day_4;",
        """ALTER TABLE event ATTACH PARTITION leaves.day_4 FOR VALUES IN (4); UPDATE event SET note = 'x' WHERE day = 4;
        DROP TABLE leaves.day_4; CREATE TABLE leaves.day_4 PARTITION OF event FOR VALUES IN (4);""",
        """BEGIN; CREATE TABLE leaves.day_5 PARTITION OF event FOR VALUES IN (5); INSERT INTO event VALUES (5, 1);
        TRUNCATE leaves.day_5; COMMIT;""",
        """DELETE FROM event WHERE day = 8; CREATE TABLE leaves.day_8 PARTITION OF event FOR VALUES IN (8);
        INSERT INTO event VALUES (8, 2);""",
        "ALTER TABLE event RENAME note TO remark;",
    ):
        assert apply_changes(pipeline, script) < ROWS_PER_LEAF, script


@slow
def test_created_partition_is_not_copied(pipeline):
    create_replica(pipeline, PARTITIONS)
    assert apply_changes(pipeline, TRANSIENT_PARTITION) == 0
    assert pipeline.get_table(TABLE).copies == 1


@slow
def test_rows_from_before_an_attach_in_the_creating_transaction_are_copied(pipeline):
    create_replica(pipeline, PARTITIONS)
    script = """
        BEGIN; CREATE TABLE leaves.day_4 (LIKE event); INSERT INTO leaves.day_4 VALUES (4, 1);
        ALTER TABLE event ATTACH PARTITION leaves.day_4 FOR VALUES IN (4); COMMIT;
    """
    assert apply_changes(pipeline, script) == 1


@slow
def test_selected_table_that_is_a_partition_for_a_while_loses_no_row(pipeline):
    create_replica(pipeline, PARTITIONS + "CREATE TABLE staged (LIKE event INCLUDING ALL);")
    pipeline.start()
    pipeline.source.run_script("""
        ALTER TABLE event ATTACH PARTITION staged FOR VALUES IN (4);
        INSERT INTO event VALUES (4, 1);
        ALTER TABLE event DETACH PARTITION staged;
    """)
    pipeline.await_replicated(TABLE, "public.staged")


@slow
def test_hash_partitions_published_via_the_root_are_copied_whole(pipeline):
    script = """
        CREATE TABLE event (id int PRIMARY KEY, note text) PARTITION BY HASH (id);
        CREATE TABLE event_0 PARTITION OF event FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE event_1 PARTITION OF event FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO event SELECT generate_series(1, 10);
    """
    create_replica(pipeline, script, "via_root")
    assert apply_changes(pipeline, "UPDATE event SET note = 'new'") == 0
    assert apply_changes(pipeline, "TRUNCATE event_0") > 0
    assert apply_changes(pipeline, "UPDATE event SET note = 'newer'; DROP TABLE event_1") == 0


@slow
@pytest.mark.parametrize("is_running", [False, True], ids=["once", "service"])
def test_inheritance_children_copy_only_themselves(pipeline, is_running):
    create_replica(pipeline, CHILDREN)
    if is_running:
        pipeline.start()
    for script, max_row_count in (
        (
            """CREATE TABLE leaves.day_4 (PRIMARY KEY (day, id)) INHERITS (event);
            INSERT INTO leaves.day_4 VALUES (4, 1);""",
            1,
        ),
        ("TRUNCATE leaves.day_4;", 0),
        (
            """BEGIN; ALTER TABLE leaves.day_1 NO INHERIT event; DELETE FROM leaves.day_1 WHERE id > 5;
            ALTER TABLE leaves.day_1 INHERIT event; COMMIT;""",
            5,
        ),
        ("ALTER TABLE leaves.day_1 NO INHERIT event;", 0),
        (
            """ALTER TABLE leaves.day_1 INHERIT event; UPDATE event SET note = 'x' WHERE day = 1;
            ALTER TABLE leaves.day_1 NO INHERIT event;""",
            5,
        ),
        ("DROP TABLE leaves.day_2;", 0),
        ("TRUNCATE event;", 0),
    ):
        assert apply_changes(pipeline, WRITES + script + WRITES) <= max_row_count, script
