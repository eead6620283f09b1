"""The catalog poll reads only what has changed, and yields what a read of the whole catalog would."""

import pytest
from harness.polling import wait_until
from harness.postgres import Database

SCHEMA = """
CREATE SCHEMA other;
CREATE TYPE mood AS ENUM ('calm');
CREATE TYPE pair AS (a int, m mood);
CREATE DOMAIN pairs AS pair[];
CREATE TABLE template (a int);
CREATE TABLE typed (id int PRIMARY KEY, p pairs, t template);
CREATE TABLE plain (id int PRIMARY KEY, note text NOT NULL);
CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE other.branch PARTITION OF tree FOR VALUES IN (1, 2) PARTITION BY LIST (id);
CREATE TABLE other.leaf PARTITION OF other.branch FOR VALUES IN (1);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE other.child (PRIMARY KEY (id)) INHERITS (parent);
CREATE TABLE other.outside (id int PRIMARY KEY);
CREATE UNIQUE INDEX by_note ON plain (note);
"""
CHANGES = [
    "ALTER TABLE plain RENAME note TO remark",
    "ALTER TABLE plain REPLICA IDENTITY USING INDEX by_note",
    "DROP INDEX by_note",
    "ALTER TABLE plain REPLICA IDENTITY FULL",
    "ALTER TABLE plain DROP CONSTRAINT plain_pkey",
    "ALTER TABLE plain ADD PRIMARY KEY (id)",
    "VACUUM FULL plain",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
    "ALTER TYPE pair ADD ATTRIBUTE b int",
    "ALTER TABLE template ADD b int",
    "CREATE TABLE other.twig PARTITION OF other.branch FOR VALUES IN (2)",
    "TRUNCATE other.twig",
    "DROP TABLE other.twig",
    "ALTER TABLE other.branch DETACH PARTITION other.leaf CONCURRENTLY",
    "ALTER TABLE other.branch ATTACH PARTITION other.leaf FOR VALUES IN (1)",
    "ALTER TABLE other.child NO INHERIT parent",
    "ALTER TABLE other.child INHERIT parent",
    "DROP TABLE other.child",
    "ALTER TABLE other.outside SET SCHEMA public",
    "CREATE TABLE created (id int PRIMARY KEY)",
    "ALTER TABLE created RENAME TO renamed",
    "DROP TABLE renamed",
    "ALTER SCHEMA public RENAME TO former",
    "ALTER SCHEMA other RENAME TO public",
]


class Poller:
    """Does what the shipper's catalog poller does."""

    def __init__(self, source):
        self.source = source
        self.fingerprint = None
        self.tables = {}
        self.poll_until_stable()

    def poll(self):
        previous, self.fingerprint = self.fingerprint, self.source.call("get_fingerprint")
        if self.fingerprint != previous:
            self.source.call("get_server_info")
            self.tables = {table["name"]: table for table in self.source.call("refresh_tables")}
        return self.fingerprint != previous

    def poll_until_stable(self):
        while self.poll():
            pass


def test_one_poll_finds_each_change(database, open_source, decoder):
    database.execute(SCHEMA)
    poller = Poller(open_source(decoder=decoder, tables=["public.*"]))
    for statement in CHANGES:
        before = poller.tables
        database.execute(statement)
        poller.poll()
        assert poller.tables == poller.source.read_tables(), statement
        assert poller.tables != before, statement
        poller.poll_until_stable()


def test_a_change_is_found_after_the_connection_is_lost(database, open_source):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    poller = Poller(open_source())
    database.execute("ALTER TABLE t RENAME id TO code")
    database.execute("""SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    poller.poll()
    assert [column["name"] for column in poller.tables["t"]["columns"]] == ["code"]


def test_tables_that_commit_out_of_oid_order_are_found(database, open_source):
    poller = Poller(open_source())
    with database.connect() as earlier, database.connect() as later:
        with earlier.transaction():
            with later.transaction():
                later.execute("SELECT pg_current_xact_id()")
                earlier.execute("CREATE TABLE lower_oid (id int)")
                later.execute("CREATE TABLE higher_oid (id int)")
            poller.poll_until_stable()
            assert set(poller.tables) == {"higher_oid"}
        poller.poll()
    assert set(poller.tables) == {"lower_oid", "higher_oid"}


def test_locks_and_revoked_privileges_keep_the_poll_and_its_connection(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute(f"""GRANT CREATE ON DATABASE {database.name} TO {role}; CREATE SCHEMA other;
        CREATE TABLE other.denied (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY);
        ALTER TABLE t OWNER TO {role}""")
    source = open_source(user=role, decoder="pgoutput")
    source.call("create_slot")
    poller = Poller(source)
    database.execute(f"CREATE TABLE unpublished (id int PRIMARY KEY); ALTER TABLE unpublished OWNER TO {role}")
    backend_sql = "SELECT pid FROM pg_stat_activity WHERE usename = %s AND backend_type = 'client backend'"
    backends = database.fetch_rows(backend_sql, [role])
    with database.connect() as migration, migration.transaction():
        migration.execute("LOCK TABLE unpublished, other.denied")
        database.execute("ALTER TABLE t RENAME id TO code")
        source.call("sync_publication")
        poller.poll()
    assert poller.tables["t"]["columns"][0]["name"] == "code"
    assert set(backends) & set(database.fetch_rows(backend_sql, [role]))


@pytest.mark.slow
def test_a_standby_finds_a_commit_between_its_oldest_and_newest_transactions(new_cluster, open_source):
    primary = new_cluster()
    database = primary.create_database()
    database.execute("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
    with primary.create_standby() as standby, database.connect() as oldest, oldest.transaction():
        replica = Database(standby, database.name)
        oldest.execute("INSERT INTO t VALUES (1)")
        with database.connect() as migration, migration.transaction():
            migration.execute("ALTER TYPE mood RENAME VALUE 'calm' TO 'still'")
            database.execute("INSERT INTO t VALUES (2)")
            wait_until(lambda: replica.fetch_value("SELECT count(*) FROM t"), "the row")
            poller = Poller(open_source(replica))
        wait_until(lambda: replica.fetch_value("SELECT enumlabel = 'still' FROM pg_enum"), "the label")
        assert poller.poll()


@pytest.mark.slow
def test_the_full_scan_finds_a_comment(database, open_source):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    poller = Poller(open_source())
    database.execute("COMMENT ON COLUMN t.id IS 'the key'")
    wait_until(poller.poll, "the full scan")
    assert poller.tables["t"]["columns"][0]["comment"] == "the key"


@pytest.mark.parametrize(
    ("table_count", "pattern"),
    [
        (1000, "*"),
        pytest.param(5000, "*", marks=pytest.mark.slow),
        pytest.param(5000, "public.t1", marks=pytest.mark.slow),
    ],
)
def test_blocks_read_follow_the_changes(new_cluster, open_source, table_count, pattern):
    settings = {"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track_planning": "on"}
    cluster = new_cluster({**settings, "max_locks_per_transaction": 256}, plugin=False)
    cluster.admin.execute("CREATE EXTENSION pg_stat_statements")
    database = cluster.create_database()
    database.execute(f"""DO $$ BEGIN FOR i IN 1..{table_count} LOOP
        EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, n int)', i); IF i % 100 = 0 THEN COMMIT; END IF;
        END LOOP; END $$""")
    source = open_source(database, decoder="pgoutput", tables=[pattern])
    poller = Poller(source)

    def count_blocks(statement):
        if statement is not None:
            database.execute(statement)
        cluster.admin.execute("SELECT pg_stat_statements_reset()")
        poller.poll_until_stable()
        return cluster.admin.fetch_value(
            """SELECT sum(shared_blks_hit + shared_blks_read)::int FROM pg_stat_statements
            WHERE dbid = (SELECT oid FROM pg_database WHERE datname = %s)""",
            [database.name],
        )

    def count_blocks_without_change(statement):
        """One poll in ten seconds also opens a connection, to see whether the server is shutting down."""
        return min(count_blocks(statement) for _ in range(2))

    database.execute("VACUUM ANALYZE")
    count_blocks("ALTER TABLE t1 ADD warm_up int; CREATE TEMP TABLE warm_up ()")
    counts = {
        "idle": count_blocks_without_change(None),
        "busy": count_blocks_without_change("INSERT INTO t1 SELECT count(*) FROM t1"),
        "temporary": count_blocks_without_change("CREATE TEMP TABLE scratch (id int)"),
        "altered": count_blocks("ALTER TABLE t1 RENAME n TO renamed"),
        "created": count_blocks("CREATE TABLE created (id int PRIMARY KEY)"),
    }
    assert poller.tables["t1"]["columns"][1]["name"] == "renamed"
    assert counts["idle"] == 0 and counts["busy"] < 50 and counts["temporary"] < 50, counts
    assert counts["altered"] < 1500 and counts["created"] < 2000, counts


def test_the_decoder_reads_only_the_changed_table_again(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute(f"""CREATE TABLE granted (id int PRIMARY KEY); CREATE TABLE unchanged (id int PRIMARY KEY);
        GRANT SELECT ON unchanged TO {role}; CREATE PUBLICATION p FOR TABLE granted, unchanged""")
    source = open_source(user=role, decoder="pgoutput", publication="p").start()
    poller = Poller(source)
    database.execute("INSERT INTO granted VALUES (1); INSERT INTO unchanged VALUES (1)")
    assert [line["_op"] for line in source.catch_up()] == ["gone", "shape", "insert"]
    database.execute(f"GRANT SELECT ON granted TO {role}")
    poller.poll()
    database.execute("INSERT INTO unchanged VALUES (2); INSERT INTO granted VALUES (2)")
    assert [line["_op"] for line in source.catch_up()] == ["insert", "shape", "insert"]
