import psycopg
import pytest

from .slot import Slot, record_changes

TABLES = """
    CREATE SCHEMA sales;
    CREATE TABLE a (id int PRIMARY KEY, secret text, at date);
    CREATE TABLE sales.a (LIKE a INCLUDING ALL);
    CREATE TABLE sales."b, c" (LIKE a INCLUDING ALL);
    CREATE TABLE p (LIKE a INCLUDING ALL) PARTITION BY HASH (id);
    CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0);
"""
ROWS = "".join(
    f"INSERT INTO {name} VALUES (1, 'sensitive', '2030-01-02');" for name in ["a", "sales.a", 'sales."b, c"', "p"]
)


def test_invalid_options_are_rejected_by_name(database):
    slot = Slot(database)
    for arguments, message in [
        (["tables", "a"], 'option "tables" is unknown'),
        (["publication", "a", "publication", "b"], '"publication" is given more than once'),
        (["include-tables", ""], '"include-tables" needs a value'),
        (["include-tables", "a.b.c"], "too many parts"),
        (["exclude-tables", "a,,b"], "empty name"),
        (["exclude-columns", 'a."b'], "quote is not closed"),
        (["readable-only", "perhaps"], 'must be true or false, not "perhaps"'),
        (["format-version", "2"], "writes format version 1, not 2"),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            database.fetch_rows(
                "SELECT pg_logical_slot_peek_changes(%s, NULL, NULL, VARIADIC %s::text[])", [slot.name, arguments]
            )
    assert slot.peek_lines(format_version="1") == []


def test_table_patterns(database):
    slot = record_changes(database, TABLES, ROWS)

    def list_tables(**options):
        return [event.removeprefix("insert ") for event in slot.peek_events(**options)]

    assert list_tables() == ["public.a", "sales.a", 'sales."b, c"', "public.p"]
    assert list_tables(include_tables="a") == ["public.a", "sales.a"]
    assert list_tables(include_tables='s*s."b, c", public.a') == ["public.a", 'sales."b, c"']
    assert list_tables(include_tables="public.*", exclude_tables="p") == ["public.a"]
    assert list_tables(include_tables="p0") == ["public.p0"]
    assert list_tables(include_tables="A") == []


def test_column_patterns(database):
    slot = record_changes(database, TABLES, ROWS)

    def list_columns(**options):
        return [" ".join(row)[len("_key ") :] for row in slot.peek_rows(include_tables="a,p0", **options)]

    assert "sensitive" not in str(slot.peek_raw_lines(exclude_columns="secret"))
    assert list_columns(exclude_columns="sales.*.s*") == ["id secret at", "id at", "id secret at"]
    assert list_columns(exclude_columns="public.p.secret")[2] == "id at"
    assert list_columns(include_columns="public.a.id,public.a.at") == ["id at", "id secret at", "id secret at"]
    schema = slot.peek_lines(include_tables="p0", text_columns="p.at")[0]["shape"]
    assert [(column["kind"], column.get("hashed")) for column in schema["columns"][1:]] == [
        ("STRING", None),
        ("STRING", True),
    ]
    assert slot.peek_events(include_tables="public.a", exclude_columns="id") == ["gone public.a"]


def test_renaming_an_excluded_column_does_not_disclose_it(database):
    slot = record_changes(database, TABLES, "ALTER TABLE a RENAME secret TO open;" + ROWS)
    (gone,) = slot.peek_lines(include_tables="public.a", exclude_columns="public.a.secret")
    assert gone["_op"] == "gone"
    assert "public.a.secret" in gone["reason"]


def test_relations_other_than_logged_tables_produce_no_output(database):
    changes = """
        CREATE TEMP TABLE scratch (n int PRIMARY KEY); INSERT INTO scratch VALUES (1); DROP TABLE scratch;
        CREATE UNLOGGED TABLE cache (n int); INSERT INTO cache VALUES (1);
        CREATE MATERIALIZED VIEW summary AS SELECT 1 AS n;
        REFRESH MATERIALIZED VIEW summary; DROP MATERIALIZED VIEW summary;
        CREATE SEQUENCE counter; CREATE VIEW v AS SELECT 1; DROP VIEW v;
    """
    assert record_changes(database, "", changes).peek_messages() == []


@pytest.mark.parametrize(
    "revocation",
    [
        "REVOKE SELECT ON s.t FROM {group}",
        "REVOKE {group} FROM {role}",
        "REVOKE USAGE ON SCHEMA s FROM PUBLIC",
        "ALTER TABLE s.t ENABLE ROW LEVEL SECURITY",
    ],
)
def test_readable_only(database, revocation):
    role, group = database.cluster.create_role("REPLICATION"), database.cluster.create_role()
    setup = f"""
        CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY);
        GRANT USAGE ON SCHEMA s TO PUBLIC; GRANT SELECT ON s.t TO {group}; GRANT {group} TO {role};
    """
    changes = f"INSERT INTO s.t VALUES (1); {revocation.format(role=role, group=group)}; INSERT INTO s.t VALUES (2);"
    slot = record_changes(database, setup, changes)
    assert [event for event in slot.peek_events(user=role, readable_only="on") if "settled" not in event] == [
        "insert s.t",
        "gone s.t",
    ]
    assert len(slot.peek_rows(user=role)) == 2


def test_a_role_granted_from_another_database_is_detected(database):
    role, group = database.cluster.create_role("REPLICATION"), database.cluster.create_role()
    slot = record_changes(
        database,
        f"CREATE TABLE t (n int); CREATE TABLE other (n int); GRANT SELECT ON t TO {group};",
        "INSERT INTO t VALUES (1);",
    )
    database.cluster.admin.execute(f"GRANT {group} TO {role}")
    database.execute("INSERT INTO other VALUES (1)")
    assert slot.peek_events(user=role, readable_only="on", include_tables="t") == ["gone public.t", "settled public.t"]


def test_column_grants_cover_the_selected_columns(database):
    role = database.cluster.create_role("REPLICATION")
    slot = record_changes(database, TABLES + f"GRANT SELECT (id, at) ON a TO {role};", ROWS)
    options = {"user": role, "readable_only": "on", "include_tables": "public.a"}
    assert slot.peek_events(**options) == ["gone public.a"]
    assert slot.peek_events(**options, exclude_columns="secret") == ["insert public.a"]
