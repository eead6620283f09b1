"""Publications, the user's and from_pgoutput, and what pgoutput leaves unsaid."""

import psycopg
import pytest

from source.client import SourceError, filter_rows, get_oid, get_operations

TREE = """
CREATE SCHEMA other;
CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF tree FOR VALUES FROM (0) TO (10);
CREATE TABLE other.high PARTITION OF tree FOR VALUES FROM (10) TO (20);
CREATE TABLE plain (id int PRIMARY KEY, note text);
"""
VIA_ROOT = "WITH (publish_via_partition_root)"


def get_published_tables(database):
    return set(database.fetch_rows("SELECT pubname LIKE 'inserts%', tablename FROM pg_publication_tables"))


def require_version(cluster, major):
    if cluster.major < major:
        pytest.skip(f"needs PostgreSQL {major}")


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ("ALL TABLES", {"low", "high", "plain"}),
        (f"ALL TABLES {VIA_ROOT}", {"tree", "plain"}),
        ("TABLE tree", {"low", "high"}),
        (f"TABLE tree, low {VIA_ROOT}", {"tree"}),
        (f"TABLE low {VIA_ROOT}", {"low"}),
        ("TABLES IN SCHEMA other", {"high"}),
        (f"TABLES IN SCHEMA public {VIA_ROOT}", {"tree", "plain"}),
    ],
)
def test_tables_are_those_that_postgresql_publishes(cluster, database, open_source, decoder, members, expected):
    require_version(cluster, 15 if "SCHEMA" in members else 14)
    database.execute(f'{TREE} CREATE PUBLICATION "My pub" FOR {members}')
    source = open_source(decoder=decoder, publication="My pub").start()
    database.execute("INSERT INTO tree VALUES (1), (11); INSERT INTO plain VALUES (1)")
    assert set(source.read_tables()) == expected
    assert {row["_table"].split(".")[1] for row in filter_rows(source.catch_up())} == expected


def test_column_lists_and_row_filters_apply_to_the_copy(cluster, database, open_source, decoder):
    require_version(cluster, 15)
    database.execute(f"""{TREE} ALTER TABLE tree ADD secret text; INSERT INTO tree VALUES (1, 'a', 's'), (12, 'b', 's');
        CREATE PUBLICATION p FOR TABLE tree (id, note) WHERE (id % 2 = 0) {VIA_ROOT}""")
    source = open_source(decoder=decoder, publication="p").start()
    copied = source.copy(get_oid(database, "tree"))
    assert [(row["id"], row.get("secret")) for row in copied.rows] == [(12, None)]
    database.execute("UPDATE tree SET id = id + 1; ALTER TABLE tree ALTER note SET DEFAULT ''")
    lines = source.catch_up()
    assert [(row["_op"], row["id"], row.get("secret")) for row in filter_rows(lines)] == [
        ("insert", 2, None),
        ("delete", 12, None),
    ]
    if decoder == "wal2bq":
        assert source.parse_schema(lines[-1]) == source.read_tables()["tree"]


def test_a_row_that_enters_a_filter_without_its_toast_value_is_stale(cluster, database, open_source):
    require_version(cluster, 15)
    database.execute("""CREATE TABLE t (id int PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, repeat('x', 9000)); CREATE PUBLICATION p FOR TABLE t WHERE (id > 1)""")
    source = open_source(decoder="pgoutput", publication="p").start()
    database.execute("UPDATE t SET id = 2")
    assert get_operations(source.catch_up()) == ["stale"]


def test_a_publication_must_send_every_operation(database, open_source, decoder):
    database.execute("CREATE TABLE t (id int); CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')")
    [problem], _ = open_source(decoder=decoder, publication="p").check()
    assert "SET (publish = 'insert, update, delete, truncate')" in problem["hint"]
    rules = [{"table": "public.t", "insert_only": True}]
    assert open_source(decoder=decoder, publication="p", rules=rules).check() == ([], [])
    with pytest.raises(SourceError, match="could not find publication"):
        open_source(decoder=decoder, publication="absent").call("create_slot")


def test_the_managed_publication_never_breaks_the_application(database, open_source):
    database.execute(f"""{TREE} CREATE TABLE keyless (id int); CREATE TABLE events (id int);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE TABLE child () INHERITS (plain)""")
    source = open_source(decoder="pgoutput", rules=[{"table": "public.events", "insert_only": True}])
    assert len(source.check()[0]) == 3
    assert get_published_tables(database) == set()
    source.start()
    assert get_published_tables(database) == {(False, "low"), (False, "high"), (False, "plain"), (True, "events")}
    assert "REPLICA IDENTITY FULL" in source.read_tables()["keyless"]["skip_reason"]
    database.execute("INSERT INTO events VALUES (1); DELETE FROM keyless; DELETE FROM deferred; DELETE FROM plain")
    assert get_operations(source.catch_up()) == ["insert"]

    database.execute("ALTER TABLE keyless REPLICA IDENTITY FULL; ALTER TABLE low REPLICA IDENTITY NOTHING")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        database.execute("DELETE FROM tree")
    source.call("sync_publication")
    database.execute("DELETE FROM tree")
    assert get_published_tables(database) == {(False, "keyless"), (False, "plain"), (True, "events")}


def test_a_locked_table_is_published_later(database, open_source):
    source = open_source(decoder="pgoutput").start()
    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    with database.connect() as holder, holder.transaction():
        holder.execute("LOCK a IN SHARE MODE")
        source.call("sync_publication")
        assert get_published_tables(database) == {(False, "b")}
        fingerprint = source.call("get_fingerprint")
        source.call("sync_publication")
        assert source.call("get_fingerprint") != fingerprint
    assert source.copy(get_oid(database, "a")).failure["kind"] == "retry"
    source.call("sync_publication")
    assert source.copy(get_oid(database, "a")).failure is None


def test_the_printed_statements_work(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute(f'CREATE TABLE "A b" (id int PRIMARY KEY); GRANT pg_read_all_data TO {role}')
    source = open_source(user=role, decoder="pgoutput")
    with pytest.raises(SourceError, match=r"^repair") as failure:
        source.call("create_slot")
    database.execute(failure.value.hint.partition("run:")[2])
    source.start()
    database.execute("CREATE TABLE later (id int PRIMARY KEY)")
    source.call("sync_publication")
    [problem], _ = source.check()
    database.execute(problem["hint"])
    database.execute('INSERT INTO "A b" VALUES (1); INSERT INTO later VALUES (1)')
    assert get_operations(source.catch_up()) == ["insert", "insert"]


def test_a_slot_older_than_the_managed_publication_is_adopted(cluster, database, open_source):
    database.run_script(f"""CREATE TABLE t (id int PRIMARY KEY);
        SELECT pg_create_logical_replication_slot('{database.name}', 'pgoutput'); INSERT INTO t VALUES (1)""")
    source = open_source()
    source.call("sync_publication")
    start = source.call("get_slot_info")["confirmed_lsn"]
    source.call("open_stream", start)
    if cluster.major < 18:
        with pytest.raises(SourceError, match=r"^retry.*the publication did not exist"):
            source.catch_up()
        source.call("close_stream")
        source.call("open_stream", start)
    database.execute("INSERT INTO t VALUES (2)")
    assert [row["id"] for row in filter_rows(source.catch_up())] == [2]


def test_a_grant_resumes_a_table(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t")
    source = open_source(user=role, decoder="pgoutput", publication="p").start()
    source.call("get_fingerprint")
    database.execute("INSERT INTO t VALUES (1)")
    assert get_operations(source.catch_up()) == ["gone"]
    database.execute(f"GRANT pg_read_all_data TO {role}")
    source.call("get_fingerprint")
    database.execute("INSERT INTO t VALUES (2)")
    assert get_operations(source.catch_up()) == ["insert"]


def test_a_leaf_that_logs_another_key_is_stale(database, open_source):
    database.execute(f"""{TREE} INSERT INTO tree VALUES (1, 'a'); ALTER TABLE low ALTER note SET NOT NULL;
        CREATE UNIQUE INDEX by_note ON low (note); ALTER TABLE low REPLICA IDENTITY USING INDEX by_note""")
    source = open_source(decoder="pgoutput").start()
    database.execute("UPDATE tree SET id = 2")
    assert [line.get("mend") for line in source.catch_up()] == [None, "ALTER TABLE public.low REPLICA IDENTITY FULL;"]


def test_what_pgoutput_does_not_report_changes_a_dependency(database, open_source):
    database.execute(f"{TREE} CREATE PUBLICATION p FOR TABLE tree {VIA_ROOT}")
    source = open_source(decoder="pgoutput", publication="p")
    for statements in [
        "TRUNCATE low",
        "ALTER TABLE tree ALTER note TYPE text USING upper(note)",
        "ALTER TABLE tree DETACH PARTITION low; ALTER TABLE tree ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
        "ALTER TABLE tree ATTACH PARTITION plain DEFAULT",
        "ALTER PUBLICATION p DROP TABLE tree; ALTER PUBLICATION p ADD TABLE tree",
        "ALTER PUBLICATION p SET (publish = '');ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')",
    ]:
        before = set(source.read_tables()["tree"]["facts"])
        database.run_script(statements)
        assert before - set(source.read_tables()["tree"]["facts"]), statements


def test_generated_columns(cluster, database, open_source, decoder):
    database.execute("""CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
        CREATE TABLE keyed (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY)""")
    source = open_source(decoder=decoder).start()
    database.execute("INSERT INTO t VALUES (1); UPDATE keyed SET n = 1")
    sent = decoder == "wal2bq" or cluster.major >= 18
    [row] = filter_rows(source.catch_up())
    assert [row.body] == [copied.body for copied in source.copy(row["_rel"]).rows]
    tables = source.read_tables()
    assert row.get("twice") == (2 if sent else None)
    assert [column["name"] for column in tables["t"]["columns"]] == (["id", "twice"] if sent else ["id"])
    assert any('"twice" of table public.t is left out' in warning["message"] for warning in source.check()[1]) != sent
    assert ("skip_reason" not in tables["keyed"]) == sent


def test_a_virtual_column_in_a_full_identity_is_not_published(cluster, database, open_source):
    require_version(cluster, 18)
    database.execute("CREATE TABLE t (n int, v int GENERATED ALWAYS AS (n)); ALTER TABLE t REPLICA IDENTITY FULL")
    assert "generated column" in open_source(decoder="pgoutput").start().read_tables()["t"]["skip_reason"]
    database.execute("UPDATE t SET n = 1")
