import pytest

from .slot import record_changes

PARTITIONED = """
    CREATE TABLE p (id int PRIMARY KEY, a text, b text) PARTITION BY RANGE (id);
    CREATE TABLE p0 (b text, a text, id int NOT NULL);
    ALTER TABLE p ATTACH PARTITION p0 DEFAULT;
    CREATE TABLE t (LIKE p INCLUDING ALL);
"""


@pytest.fixture
def database15(database):
    if database.cluster.major < 15:
        pytest.skip("needs PostgreSQL 15")
    return database


def test_membership_and_actions(database):
    publications = """
        CREATE PUBLICATION leaves FOR TABLE p;
        CREATE PUBLICATION root FOR TABLE p WITH (publish_via_partition_root);
        CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root);
        CREATE PUBLICATION deletes FOR TABLE t WITH (publish = 'delete');
    """
    changes = "INSERT INTO p VALUES (1); INSERT INTO t VALUES (1); UPDATE t SET a = 'x'; DELETE FROM t;"
    slot = record_changes(database, PARTITIONED + publications, changes)
    assert slot.peek_events(publication="leaves") == ["insert public.p0"]
    assert slot.peek_events(publication="root") == ["insert public.p"]
    assert slot.peek_events(publication="everything", exclude_tables="t") == ["insert public.p"]
    assert slot.peek_events(publication="deletes") == ["delete public.t"]
    assert slot.peek_events(publication="missing") == []


def test_changes_to_the_publication(database):
    changes = """
        ALTER PUBLICATION pub ADD TABLE t;
        ALTER PUBLICATION pub SET (publish_via_partition_root);
        ALTER PUBLICATION pub DROP TABLE t;
        INSERT INTO t VALUES (1);
        DROP PUBLICATION pub;
        INSERT INTO p VALUES (1);
    """
    slot = record_changes(database, PARTITIONED + "CREATE PUBLICATION pub FOR TABLE p;", changes)
    names = dict(database.fetch_rows("SELECT oid::int, relname::text FROM pg_class"))
    actual = [(line["_op"], names[line["_rel"]]) for line in slot.peek_lines(publication="pub")]
    assert actual == [("shape", "t"), ("gone", "p0"), ("shape", "p"), ("gone", "t"), ("gone", "p")]


def test_schemas_and_column_lists(database15):
    publications = """
        CREATE PUBLICATION listed FOR TABLE p (id, a) WITH (publish_via_partition_root);
        CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA public, TABLE t WHERE (id > 5);
    """
    slot = record_changes(
        database15, PARTITIONED + publications, "INSERT INTO p VALUES (1, 'a', 'b'); INSERT INTO t VALUES (1);"
    )
    assert [(row["a"], "b" in row) for row in slot.peek_rows(publication="listed")] == [("a", False)]
    assert slot.peek_events(publication="by_schema") == ["insert public.p0", "insert public.t"]


def test_rows_enter_and_leave_a_filter(database15):
    setup = (
        PARTITIONED
        + """
        ALTER TABLE p0 ALTER a SET STORAGE EXTERNAL;
        CREATE PUBLICATION pub FOR TABLE p WHERE (id > 10) WITH (publish_via_partition_root);
    """
    )
    changes = """
        INSERT INTO p VALUES (1, 'a', 'b'), (2, repeat('x', 5000), 'b');
        UPDATE p SET id = 11 WHERE id = 1; UPDATE p SET b = 'c';
        UPDATE p SET id = 1 WHERE id = 11; DELETE FROM p WHERE id = 1;
        UPDATE p SET id = 12 WHERE id = 2;
    """
    lines = record_changes(database15, setup, changes).peek_lines(publication="pub")[1:]
    assert [(line["_op"], line.get("_key")) for line in lines] == [
        ("insert", "11"),
        ("update", "11"),
        ("delete", "11"),
        ("stale", None),
    ]


def test_a_filter_that_fails_does_not_stop_the_slot(database15):
    setup = "CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION pub FOR TABLE t WHERE (1 / id = 1);"
    slot = record_changes(database15, setup, "INSERT INTO t VALUES (0), (1), (2);")
    assert slot.peek_events(publication="pub") == ["stale public.t", "insert public.t"]


def test_a_new_filter_is_a_new_schema_dependency(database15):
    slot = record_changes(
        database15,
        PARTITIONED + "CREATE PUBLICATION pub FOR TABLE t;",
        "ALTER PUBLICATION pub SET TABLE t WHERE (id > 1);",
    )
    (schema,) = slot.peek_commit_schemas(publication="pub")
    assert schema["facts"] == ["f:" + database15.fetch_value("SELECT prqual::text FROM pg_publication_rel")]


def test_virtual_columns_are_excluded(database):
    if database.cluster.major < 18:
        pytest.skip("needs PostgreSQL 18")
    setup = """
        CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL);
        CREATE PUBLICATION pub FOR TABLE t WHERE (twice > 2);
    """
    assert record_changes(database, setup, "INSERT INTO t VALUES (1), (2);").peek_rows(publication="pub") == [
        {"_key": "2", "id": 2}
    ]
