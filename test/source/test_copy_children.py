"""A copy reads the inheritance children that the role may not read through their parent."""

import pytest

from source.client import get_oid

CHILD_COUNT = 20


@pytest.fixture
def source(cluster, database, open_source):
    """Of the children of parent, the role may read only chunks.child_1, and only chunks.child_2 has a key."""
    role = cluster.create_role("REPLICATION")
    database.execute("CREATE SCHEMA chunks; CREATE TABLE parent (id int PRIMARY KEY, note text)")
    for index in range(CHILD_COUNT):
        database.execute(
            f"CREATE TABLE chunks.child_{index} () INHERITS (parent); INSERT INTO chunks.child_{index} VALUES (0)"
        )
    database.execute(f"""
        INSERT INTO parent VALUES (0); ALTER TABLE chunks.child_2 ADD PRIMARY KEY (id);
        GRANT USAGE ON SCHEMA chunks TO {role}; GRANT SELECT ON parent, chunks.child_1 TO {role}""")
    return open_source(user=role, tables=["public.parent"])


def test_children_share_their_chunks(database, source):
    for index, row_count in ((3, 3_000), (4, 18_000)):
        database.execute(
            f"INSERT INTO chunks.child_{index} SELECT g, repeat('a', 900) FROM generate_series(1, {row_count}) g"
        )
    parent, keyed = get_oid(database, "parent"), get_oid(database, "chunks.child_2")
    copied = source.copy(parent)
    assert copied.failure is None
    rows = [row.members for row in copied.rows]
    assert sorted((row["id"], row.get("_leaf", parent)) for row in rows) == database.fetch_rows(
        "SELECT id, tableoid FROM parent ORDER BY 1, 2"
    )
    assert {row["_key"] for row in rows if "@" not in row["_key"]} == {"0", f"0,{keyed}"}
    # Each child has a row with id 0, and a batch never spans two chunks.
    assert len({row["_pos"][24:36] for row in copied.rows if row["id"] == 0}) < CHILD_COUNT / 2
    assert [row["_leaf"] for row in source.copy(parent, leaf=keyed).rows] == [keyed]


@pytest.mark.parametrize(
    "change",
    ["VACUUM FULL chunks.child_5", "ALTER TABLE chunks.child_5 NO INHERIT parent", "DROP TABLE chunks.child_5"],
)
def test_ddl_on_a_child_during_the_copy_is_detected(database, source, change):
    events = source.copy_events([get_oid(database, "parent")])
    next(events)
    database.execute(change)
    assert list(events)[-1]["failure"]["kind"] == "retry"
