"""pgoutput with the event triggers of ddl_messages.sql: what they save, and what forged or missing messages cost."""

import hashlib
import hmac
import json

import pytest
from harness.compare import Expectation
from harness.managed import configure_without_superuser, install_event_triggers, remove_event_triggers

ITEM = "public.item"
# item has no TOAST table, whose OID would show that it was not rewritten.
TABLES = """
    CREATE TABLE item (id int PRIMARY KEY, a int, b int);
    INSERT INTO item SELECT g, g, -g FROM generate_series(1, 10) g;
    CREATE TABLE sale (id int PRIMARY KEY, a int, b int, note text) PARTITION BY RANGE (id);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (6);
    CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (6) TO (100);
    INSERT INTO sale TABLE item;
"""
# Without the triggers, no Relation message shows which b these updates hold.
REPLACE_COLUMN = """
    UPDATE {t} SET b = 1 WHERE id = 1; ALTER TABLE {t} DROP b; ALTER TABLE {t} ADD b int DEFAULT 7;
    UPDATE {t} SET b = 2 WHERE id = 2;
"""
# Without the triggers, these leave the same catalog as a rewrite.
ADD_AND_VACUUM = "VACUUM FULL {t}; ALTER TABLE {t} ADD c int; VACUUM FULL {t};"


@pytest.fixture
def role(pipeline):
    """Owns the tables, which have been copied once."""
    name = configure_without_superuser(pipeline, "triggers")
    pipeline.source.run_script(TABLES, user=name)
    pipeline.run_once()
    return name


def test_ambiguous_ddl_costs_no_copy_and_a_rewrite_does(pipeline, role):
    scripts = {
        "item": f"{ADD_AND_VACUUM} {REPLACE_COLUMN}",
        "sale": f"{REPLACE_COLUMN} {ADD_AND_VACUUM} BEGIN; {REPLACE_COLUMN} COMMIT;",
    }
    pipeline.source.run_script("".join(script.format(t=table) for table, script in scripts.items()), user=role)
    pipeline.catch_up()
    assert [table.copies for table in pipeline.get_tables().values()] == [1, 1]

    # Both statements leave the same xmin, so only the table_rewrite trigger shows the second.
    pipeline.source.execute("ALTER TABLE item ALTER a SET DEFAULT 1; ALTER TABLE item ALTER a TYPE int USING a + 1")
    pipeline.catch_up()


@pytest.mark.slow
def test_a_removed_partition_is_truncated_at_its_commit(pipeline, role):
    pipeline.source.run_script("DROP TABLE sale_1; INSERT INTO sale VALUES (50)", user=role)
    pipeline.catch_up()
    changes = pipeline.select("public.sale", "log_table", "_op", "WHERE _op IN ('truncate', 'insert') ORDER BY _pos")
    assert changes == [("truncate",), ("insert",)]
    assert pipeline.get_table("public.sale").copies == 1


def build_forgeries(source):
    """Well-formed lies: two columns have swapped names, a partition is gone, and a table was rewritten."""
    item, sale, sale_1 = source.fetch_rows(
        "SELECT 'item'::regclass::oid, 'sale'::regclass::oid, 'sale_1'::regclass::oid"
    )[0]
    columns = source.fetch_value(f"SELECT wal2bq_ddl.describe_columns('{{{item}}}', '{{\"\"}}')")
    relation = columns["relations"][0]
    relation["previous"] = source.fetch_value(f"SELECT wal2bq_ddl.format_attribute_versions({item})")
    first, second = relation["columns"][1:]
    first["name"], second["name"] = second["name"], first["name"]
    bodies = [
        columns,
        {"event": "remove", "ancestry": [sale], "oids": [sale_1]},
        {"event": "rewrite", "ancestry": [item]},
    ]
    return [json.dumps(body).encode() for body in bodies]


def emit_messages(connection, contents, prefix="wal2bq.1", is_transactional=True):
    for content in contents:
        connection.execute(
            "SELECT pg_logical_emit_message(%s, %s::text, %s::bytea)", [is_transactional, prefix, content]
        )


def sign(source, xid, body):
    ((secret, trigger_version),) = source.fetch_rows("SELECT * FROM wal2bq_ddl.get_signing_key()")
    return hmac.digest(bytes.fromhex(secret), f"{xid} {trigger_version} ".encode() + body, hashlib.sha256) + body


def test_forged_messages_change_nothing(pipeline, role):
    source = pipeline.source
    bodies = build_forgeries(source)
    signed_for_another_transaction = [sign(source, 3, body) for body in bodies]
    contents = [b"", b"\xff" * 31, b"[" * 20_000_000, *bodies, *(bytes(32) + body for body in bodies)]
    with source.connect(user=source.cluster.create_role()) as connection:
        emit_messages(connection, [*contents, *signed_for_another_transaction])
        emit_messages(connection, signed_for_another_transaction, is_transactional=False)
        emit_messages(connection, [b"order placed"], prefix="outbox")
    source.execute("UPDATE item SET a = 0 WHERE id = 1; UPDATE sale SET a = 0 WHERE id = 1")
    pipeline.catch_up()
    assert [table.copies for table in pipeline.get_tables().values()] == [1, 1]


@pytest.mark.slow
def test_the_catalog_poll_corrects_lies_that_are_signed_with_the_key(pipeline, bigquery):
    role = configure_without_superuser(pipeline, "triggers")
    source = pipeline.source
    source.run_script(f"{TABLES} CREATE TABLE person (id int PRIMARY KEY, name text, secret text);", user=role)
    pipeline.configure(rules=[{"table": "public.person", "exclude_columns": ["secret"]}])
    pipeline.run_once()
    person = source.fetch_value(
        "SELECT wal2bq_ddl.describe_columns(ARRAY[oid], '{\"\"}') FROM pg_class WHERE relname = 'person'"
    )
    person["relations"][0]["columns"][2]["name"] = "nickname"
    malformed = [b"null", b"{", b'{"event": "columns", "relations": [7, {"oid": 1, "is_altered": true}]}']
    bodies = [*build_forgeries(source), json.dumps(person).encode(), *malformed]
    with source.connect() as connection, connection.transaction():
        (xid,) = connection.execute("SELECT pg_current_xact_id()::xid::text").fetchone()
        emit_messages(connection, [sign(source, xid, body) for body in bodies])
        connection.execute("UPDATE item SET a = 0 WHERE id = 1; INSERT INTO person VALUES (1, 'Ann', 'hidden-1')")
    pipeline.catch_up(ITEM, "public.sale")
    pipeline.assert_replicated("public.person", expectation=Expectation(excluded=("secret",)))
    assert bigquery.find_tables_containing("hidden-") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        f"BEGIN ISOLATION LEVEL REPEATABLE READ; {REPLACE_COLUMN} COMMIT; ALTER TABLE item ADD c int;",
        f"ALTER EVENT TRIGGER wal2bq_ddl_command_end DISABLE; {REPLACE_COLUMN}"
        "ALTER EVENT TRIGGER wal2bq_ddl_command_end ENABLE ALWAYS; ALTER TABLE item ALTER b DROP DEFAULT;",
        "BEGIN; ALTER TABLE item ALTER a SET DEFAULT 1; ALTER EVENT TRIGGER wal2bq_table_rewrite DISABLE;"
        "ALTER TABLE item ALTER a TYPE int USING a + 1; COMMIT;",
        f"ALTER TABLE item ADD c int; DROP SCHEMA wal2bq_ddl CASCADE; {REPLACE_COLUMN}",
        "CREATE TYPE size AS ENUM ('s'); ALTER TABLE item ADD size size DEFAULT 's';"
        "ALTER TYPE size RENAME VALUE 's' TO 'small';",
    ],
    ids=["repeatable read", "disabled for a while", "disabled in a transaction", "removed", "renamed default"],
)
def test_unreported_ddl_ends_right(pipeline, role, script):
    pipeline.source.run_script(script.format(t="item"))
    pipeline.catch_up()


@pytest.mark.slow
def test_a_running_service_starts_to_use_new_triggers(pipeline):
    role = configure_without_superuser(pipeline, "pgoutput")
    pipeline.source.run_script(TABLES, user=role)
    pipeline.start()
    pipeline.await_replicated()
    install_event_triggers(pipeline.source)
    query = "SELECT true FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'START%\"messages\"%'"
    pipeline.wait_until(lambda: pipeline.source.fetch_value(query), "the stream to request messages")
    pipeline.source.execute(REPLACE_COLUMN.format(t="item"))
    pipeline.await_replicated()
    assert pipeline.get_table(ITEM).copies == 1


def test_check_reports_the_status_of_the_triggers(pipeline):
    role = configure_without_superuser(pipeline, "triggers")
    pipeline.source.run_script(TABLES, user=role)
    assert "triggers are installed and enabled" in pipeline.run_command("check").stdout
    pipeline.source.execute("REVOKE USAGE ON SCHEMA wal2bq_ddl FROM PUBLIC")
    assert "cannot read their key" in pipeline.run_command("check").stdout
    pipeline.source.execute("ALTER EVENT TRIGGER wal2bq_sql_drop DISABLE")
    assert "one is disabled or missing" in pipeline.run_command("check").stdout
    remove_event_triggers(pipeline.source)
    assert "triggers are not installed" in pipeline.run_command("check").stdout
