"""sql/postgres/ddl_messages.sql by itself: what it emits, and that no statement fails because of it."""

import hashlib
import hmac
import json
import re

import psycopg
import pytest
from harness import ROOT
from harness.managed import install_event_triggers, remove_event_triggers

TABLES = """
    CREATE TABLE item (id int PRIMARY KEY, price int);
    CREATE TABLE sale (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES IN (1);
    CREATE TABLE unpublished (id int PRIMARY KEY);
    CREATE PUBLICATION shop FOR TABLE item, sale;
"""


@pytest.fixture
def owner(database):
    """An unprivileged role that owns the tables."""
    role = database.cluster.create_role()
    database.execute(f"ALTER DATABASE {database.name} OWNER TO {role}")
    database.run_script(TABLES, user=role)
    install_event_triggers(database)
    database.execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
    return role


def read_messages(database):
    """Consumes the slot. Asserts that each message has a valid MAC, and returns their bodies."""
    rows = database.fetch_rows("""
        SELECT data FROM pg_logical_slot_get_binary_changes(current_database(), NULL, NULL, 'proto_version', '1',
                                                            'publication_names', 'shop', 'messages', 'true')
    """)
    ((secret, trigger_version),) = database.fetch_rows("SELECT * FROM wal2bq_ddl.get_signing_key()")
    bodies = []
    for (data,) in rows:
        if data[:1] == b"B":
            xid = int.from_bytes(data[-4:])
        elif data[:1] == b"M":
            content = data[10:].removeprefix(b"wal2bq.1\0")[4:]
            signed = f"{xid} {trigger_version} ".encode() + content[32:]
            assert content[:32] == hmac.digest(bytes.fromhex(secret), signed, hashlib.sha256)
            bodies.append(json.loads(content[32:]))
    return bodies


def get_oid(database, name):
    return str(database.fetch_value("SELECT %s::regclass::oid", [name]))


def format_attribute_versions(relation):
    return str(relation["natts"]) + "".join(f" {column['attnum']}:{column['xmin']}" for column in relation["columns"])


def test_each_column_message_names_the_state_that_the_previous_one_left(database, owner):
    database.run_script(
        """
        SET DateStyle = German; SET TimeZone = 'Asia/Tokyo';
        ALTER TABLE item ADD added timestamptz DEFAULT '2020-01-02 03:00+00';
        BEGIN;
        ALTER TABLE item RENAME price TO cost;
        SAVEPOINT s; ALTER TABLE item DROP cost; ROLLBACK TO s;
        DO $$ BEGIN ALTER TABLE item DROP added; EXECUTE 'ALTER TABLE item ADD n int CHECK (n > 0)'; END $$;
        COMMIT;
        """,
        user=owner,
    )
    relations = [message["relations"][0] for message in read_messages(database)]
    names = [" ".join(column["name"] for column in relation["columns"]) for relation in relations]
    assert names == ["id price added", "id cost added", "id cost", "id cost n"]
    assert relations[0]["columns"][2]["missing_value"] == "2020-01-02 03:00:00+00"
    assert [r["previous"] for r in relations[1:]] == [format_attribute_versions(r) for r in relations[:-1]]


def test_partitions_and_rewrites_are_reported(database, owner):
    sale, sale_1, item = (get_oid(database, name) for name in ("sale", "sale_1", "item"))
    database.run_script("CREATE TABLE sale_2 PARTITION OF sale FOR VALUES IN (2)", user=owner)
    sale_2 = get_oid(database, "sale_2")
    database.run_script(
        "ALTER TABLE sale DETACH PARTITION sale_1; DROP TABLE sale_2; ALTER TABLE item ALTER price TYPE int8",
        user=owner,
    )
    assert [(m["event"], m.get("ancestry"), m.get("oids")) for m in read_messages(database)] == [
        ("create", [sale_2, sale], None),
        ("remove", [sale], [sale_1]),
        ("remove", [sale], [sale_2]),
        ("rewrite", [item], None),
        ("columns", None, None),
    ]


def test_unrelated_ddl_emits_nothing(database, owner):
    database.run_script(
        """
        CREATE TEMP TABLE scratch (n int); ALTER TABLE scratch ALTER n TYPE int8; DROP TABLE scratch;
        ALTER TABLE unpublished ADD n serial; DROP TABLE unpublished; CREATE TABLE other (n int);
        CREATE INDEX ON item (price); ALTER TABLE item ADD CHECK (price > 0); CREATE VIEW v AS SELECT 1 AS n;
        ALTER TABLE v RENAME n TO m; ALTER TABLE IF EXISTS absent ADD n int; DROP TABLE IF EXISTS absent;
        """,
        user=owner,
    )
    assert read_messages(database) == []


STATEMENTS = """
    CREATE TABLE public.sale_9 PARTITION OF public.sale FOR VALUES IN (9);
    ALTER TABLE public.sale DETACH PARTITION public.sale_9 CONCURRENTLY; DROP TABLE public.sale_9;
    ALTER TABLE public.item ADD n int DEFAULT 1; ALTER TABLE public.item ALTER n TYPE int8;
    ALTER TABLE public.item DROP n;
    CREATE INDEX CONCURRENTLY i ON public.item (price); DROP INDEX CONCURRENTLY public.i;
    BEGIN; ALTER TABLE public.item ADD n int; PREPARE TRANSACTION 'ddl'; ROLLBACK PREPARED 'ddl';
"""
SHADOWED_NAMES = """
    CREATE FUNCTION public.current_setting(text) RETURNS text LANGUAGE sql AS 'SELECT (1 / 0)::text';
    CREATE TEMP TABLE pg_attribute (); CREATE DOMAIN pg_temp.bytea AS int; CREATE DOMAIN pg_temp.json AS int;
    SET search_path = pg_temp, public, pg_catalog;
"""


@pytest.mark.parametrize(
    ("session_setup", "has_messages"),
    [
        (SHADOWED_NAMES, True),
        ("SET search_path = ''; SET standard_conforming_strings = off; SET plpgsql.extra_errors = 'all';", True),
        ("SET default_transaction_isolation = serializable;", False),
    ],
    ids=["shadowed names", "unusual settings", "serializable"],
)
def test_no_session_makes_a_statement_fail(database, owner, session_setup, has_messages):
    log_length = len(database.cluster.read_log())
    database.run_script(session_setup + STATEMENTS, user=owner)
    assert "emit_messages failed" not in database.cluster.read_log()[log_length:]
    assert bool(read_messages(database)) == has_messages


@pytest.mark.parametrize(
    "damage",
    [
        "DROP MATERIALIZED VIEW wal2bq_ddl.signing_key",
        "DROP FUNCTION wal2bq_ddl.describe_event",
        "REVOKE ALL ON FUNCTION pg_logical_emit_message{signature} FROM PUBLIC",
    ],
)
def test_a_damaged_installation_makes_no_statement_fail(database, owner, damage):
    """As on a managed server, the functions belong to a role that is no superuser."""
    administrator = database.cluster.create_role()
    functions = database.fetch_rows(
        "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'wal2bq_ddl'::regnamespace"
    )
    objects = ["SCHEMA wal2bq_ddl", "TABLE wal2bq_ddl.signing_key", *(f"FUNCTION {name}" for (name,) in functions)]
    database.execute("".join(f"ALTER {name} OWNER TO {administrator};" for name in objects))
    database.run_script("ALTER TABLE item ADD before_damage int", user=owner)
    assert len(read_messages(database)) == 1

    signature = "(bool, text, bytea, bool)" if database.cluster.major >= 17 else "(bool, text, bytea)"
    database.execute(damage.format(signature=signature))
    database.run_script(STATEMENTS, user=owner)


def test_ddl_succeeds_in_a_security_restricted_operation(database, owner):
    database.run_script(
        """
        CREATE FUNCTION alter_item() RETURNS int LANGUAGE plpgsql AS
            'BEGIN ALTER TABLE public.item ADD restricted int; RETURN 1; END';
        CREATE MATERIALIZED VIEW altered AS SELECT alter_item() WITH NO DATA; REFRESH MATERIALIZED VIEW altered;
        """,
        user=owner,
    )
    assert database.fetch_value("SELECT count(*) FROM pg_attribute WHERE attname = 'restricted'") == 1


@pytest.mark.slow
def test_ddl_succeeds_with_wal_level_minimal_and_an_invalid_name(new_cluster):
    database = new_cluster({"wal_level": "minimal", "max_wal_senders": 0}, plugin=False).create_database(
        encoding="SQL_ASCII"
    )
    database.run_script(TABLES)
    install_event_triggers(database)
    database.run_script(STATEMENTS)
    database.execute(r"DO $$ BEGIN EXECUTE format('ALTER TABLE item ADD %I int', E'\xff'); END $$")
    assert database.fetch_value("SELECT count(*) FROM pg_attribute WHERE attname = E'\\xff'") == 1


@pytest.mark.slow
def test_the_columns_of_a_huge_tree_are_omitted(database, owner):
    columns = ", ".join(f"ADD c{index} int" for index in range(1000))
    partitions = "".join(f"CREATE TABLE sale_{n} PARTITION OF sale FOR VALUES IN ({n});" for n in range(2, 60))
    database.run_script(f"ALTER TABLE sale {columns}", user=owner)
    assert len(read_messages(database)) == 1
    database.run_script(f"{partitions} ALTER TABLE sale DROP c0", user=owner)
    assert {message["event"] for message in read_messages(database)} == {"create"}


def test_only_a_replication_role_can_read_the_key(database):
    role, replication_role = database.cluster.create_role(), database.cluster.create_role("REPLICATION")
    database.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}, PUBLIC")
    install_event_triggers(database)
    count_keys = "SELECT count(*) FROM wal2bq_ddl.get_signing_key()"
    assert database.run_script(count_keys, user=replication_role) == "1\n"
    assert database.run_script(count_keys, user=role) == "0\n"
    with database.connect(user=role) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("TABLE wal2bq_ddl.signing_key")


def test_the_script_can_be_run_again_and_undone(database, owner):
    install_event_triggers(database)
    assert database.fetch_value("SELECT count(*) FROM pg_event_trigger WHERE evtenabled = 'A'") == 3
    remove_event_triggers(database)
    assert database.fetch_value("SELECT count(*) FROM pg_event_trigger") == 0
    database.run_script(STATEMENTS, user=owner)


def test_the_trigger_prints_values_with_the_shippers_settings(database, owner):
    expected = dict(re.findall(r'\{"(\w+)", "([^"]+)"\}', (ROOT / "plugin/format/settings.c").read_text()))
    settings = database.fetch_value("SELECT proconfig FROM pg_proc WHERE proname = 'emit_messages'")
    actual = dict(setting.removesuffix(", pg_temp").split("=") for setting in settings)
    assert expected and expected.items() <= actual.items()
