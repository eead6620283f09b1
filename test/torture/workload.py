"""The application workload that runs during fault injection."""

import random

from harness import bank
from harness.writers import Connection, Step

SETTINGS = {"autovacuum": "on"}
DOCUMENT_COUNT = 12
MONTH_COUNT = 4
SCHEMA = f"""
    {bank.SCHEMA}
    CREATE TABLE ticker (id int PRIMARY KEY, n bigint);
    INSERT INTO ticker VALUES (1, 0);
    CREATE TABLE document (id int PRIMARY KEY, edition int, body text);
    ALTER TABLE document ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE scratch (id int PRIMARY KEY, n int);
    CREATE TABLE draft (id int PRIMARY KEY, n int);
    CREATE TABLE sale (month int, id int, n int, PRIMARY KEY (month, id)) PARTITION BY LIST (month);
    {"".join(f"CREATE TABLE sale{month} PARTITION OF sale FOR VALUES IN ({month});" for month in range(MONTH_COUNT))}
"""
KEYLESS_SCHEMA = "CREATE TABLE unkeyed (n int); ALTER TABLE unkeyed REPLICA IDENTITY FULL;"
UPSERT_SCHEMA = "ALTER TABLE document REPLICA IDENTITY FULL;"
REWRITE = "ALTER TABLE scratch ALTER n TYPE int USING (n + 1) % 1000"


def transfer_and_tick(connection: Connection, rng: random.Random) -> None:
    """The ticker counts commits, so a number missing from its log is a lost change."""
    bank.transfer(connection, rng)
    connection.execute("UPDATE ticker SET n = n + 1")


def edit_document(connection: Connection, rng: random.Random) -> None:
    arguments = {
        "id": rng.randrange(DOCUMENT_COUNT),
        "other": rng.randrange(DOCUMENT_COUNT),
        "body": rng.randbytes(1100).hex(),
    }
    statements = [
        "INSERT INTO document VALUES (%(id)s, 0, %(body)s) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        "UPDATE document SET edition = edition + 1 WHERE id = %(id)s",
        "UPDATE document SET id = %(other)s WHERE id = %(id)s AND %(other)s NOT IN (SELECT id FROM document)",
        "DELETE FROM document WHERE id = %(id)s",
    ]
    connection.execute(rng.choices(statements, [2, 4, 3, 1])[0], arguments)


def change_keyless_rows(connection: Connection, rng: random.Random) -> None:
    connection.execute("INSERT INTO unkeyed VALUES (%s)", [rng.randrange(20)])
    if rng.random() < 0.6:
        connection.execute(
            "DELETE FROM unkeyed WHERE ctid = (SELECT ctid FROM unkeyed WHERE n = %s LIMIT 1)", [rng.randrange(20)]
        )


def migrate_scratch(connection: Connection, rng: random.Random) -> None:
    upsert = "INSERT INTO scratch (id, n) VALUES (%s, 0) ON CONFLICT (id) DO UPDATE SET n = scratch.n + 1"
    connection.execute(upsert, [rng.randrange(50)])
    if rng.random() < 0.01:
        column = f"extra{rng.randrange(3)}"
        add = f"ALTER TABLE scratch ADD IF NOT EXISTS {column} int DEFAULT {rng.randrange(9)}"
        connection.execute(rng.choice([add, add, f"ALTER TABLE scratch DROP IF EXISTS {column}", "TRUNCATE scratch"]))


def migrate_partitions(connection: Connection, rng: random.Random) -> None:
    """Each migration leaves a partition for every month."""
    month, row = rng.randrange(MONTH_COUNT), rng.randrange(20)
    leaf, bounds = f"sale{month}", f"FOR VALUES IN ({month})"
    migrations = [
        f"TRUNCATE {leaf}",
        f"DROP TABLE {leaf}; CREATE TABLE {leaf} PARTITION OF sale {bounds}",
        f"""ALTER TABLE sale DETACH PARTITION {leaf}; DROP TABLE {leaf}; CREATE TABLE {leaf} (LIKE sale);
            INSERT INTO {leaf} SELECT {month}, generate_series(0, {row}), 0;
            ALTER TABLE sale ATTACH PARTITION {leaf} {bounds}""",
    ]
    if rng.random() < 0.01:
        connection.execute(rng.choice(migrations))
    connection.execute(
        "INSERT INTO sale VALUES (%s, %s, 0) ON CONFLICT (month, id) DO UPDATE SET n = sale.n + 1", [month, row]
    )


def replace_draft(connection: Connection, rng: random.Random) -> None:
    migrations = [
        "DROP TABLE draft; CREATE TABLE draft (id int PRIMARY KEY, n int)",
        """CREATE TABLE replacement (id int PRIMARY KEY, n int); INSERT INTO replacement SELECT id, n + 1 FROM draft;
           DROP TABLE draft; ALTER TABLE replacement RENAME TO draft""",
    ]
    if rng.random() < 0.004:
        connection.execute(rng.choice(migrations))
    upsert = "INSERT INTO draft VALUES (%s, 0) ON CONFLICT (id) DO UPDATE SET n = draft.n + 1"
    connection.execute(upsert, [rng.randrange(20)])


def build_workload(mode: str) -> tuple[str, list[Step]]:
    steps: list[Step] = [transfer_and_tick, edit_document, migrate_scratch, migrate_partitions, replace_draft]
    if mode == "upsert":
        return SCHEMA + UPSERT_SCHEMA, steps
    return SCHEMA + KEYLESS_SCHEMA, [*steps, change_keyless_rows]
