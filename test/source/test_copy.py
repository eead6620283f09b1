import signal

import pytest
from harness.polling import wait_until

from source.client import filter_rows, get_oid, parse_lsn

# Three chunks or more.
BIG_ROWS = 24_000
BIG = f"""
CREATE TABLE big (id int PRIMARY KEY, a text, b text, at timestamp);
INSERT INTO big SELECT g, repeat('a', 900), 'b' FROM generate_series(1, {BIG_ROWS}) g;
"""


def count_shipper_locks(database):
    return database.fetch_value("""
        SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'wal2bq' AND relation = 'big'::regclass AND datname = current_database()""")


def test_copy_and_stream_have_no_gap_or_overlap(database, open_source, decoder):
    database.execute(BIG)
    source = open_source(decoder=decoder).start()
    database.execute("DELETE FROM big WHERE id = 1")
    events = source.copy_events([get_oid(database, "big")])
    begin = next(events)
    database.execute(f"DELETE FROM big WHERE id = {BIG_ROWS}; INSERT INTO big VALUES (0)")
    temporary = "SELECT count(*) FROM pg_replication_slots WHERE temporary AND database = current_database()"
    wait_until(lambda: database.fetch_value(temporary) == 0, "the temporary slot to be dropped")
    assert list(events)[-1]["failure"] is None

    copied = source.lines
    assert sorted(row["id"] for row in copied) == list(range(2, BIG_ROWS + 1))
    assert len({row["_pos"] for row in copied}) == len(copied)
    assert begin["prefix"].startswith(f"{begin['position'] - 1:016x}")
    assert all(row["_pos"][:24] == begin["prefix"] and int(row["_pos"][24:], 16) > 0 for row in copied)
    assert len({row["_pos"][24:36] for row in copied}) >= 3
    assert database.fetch_value("SELECT now() - %s::timestamptz BETWEEN '0' AND '1 min'", [copied[0]["_commit_time"]])
    assert [parse_lsn(row["_lsn"]) < begin["position"] for row in filter_rows(source.catch_up())] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE big",
        "VACUUM FULL big",
        "ALTER TABLE big RENAME a TO c; ALTER TABLE big RENAME b TO a; ALTER TABLE big RENAME c TO b",
        "ALTER TABLE big DROP b; ALTER TABLE big ADD b text",
        "ALTER TABLE big DROP b",
        "ALTER TABLE big ALTER at TYPE timestamptz",
        "ALTER TABLE big RENAME TO old; CREATE TABLE big (LIKE old)",
        "DROP TABLE big",
    ],
)
def test_ddl_during_the_copy_is_detected(database, open_source, change):
    database.execute("CREATE TABLE big (id int, a text, b text, at timestamp); INSERT INTO big VALUES (1, 'a', 'b')")
    events = open_source().copy_events([get_oid(database, "big")])
    next(events)
    database.execute(change)
    assert [(event["event"], event["failure"]["kind"]) for event in events] == [("end", "retry")]


def test_a_rewrite_waits_for_one_chunk_only(database, open_source):
    database.execute(BIG)
    source = open_source(copy_workers=1)
    events = source.copy_events([get_oid(database, "big")])
    next(events), next(events)
    assert count_shipper_locks(database) == 1
    with database.connect() as rewriter:
        rewriter.pgconn.send_query(b"VACUUM FULL big")
        wait_until(
            lambda: database.fetch_value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the rewrite to queue"
        )
        assert list(events)[-1]["failure"]["kind"] == "retry"
        assert rewriter.pgconn.get_result().command_status == b"VACUUM"
        rewriter.close()
    assert len(source.lines) < BIG_ROWS / 2


def test_an_added_column_does_not_invalidate_the_copy(database, open_source):
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    source = open_source()
    events = source.copy_events([get_oid(database, "t")])
    next(events)
    database.execute("ALTER TABLE t ADD later int DEFAULT 3")
    assert list(events)[-1]["failure"] is None
    assert [row.members for row in source.lines] == [{"_key": "1", "id": 1}]


def test_small_tables_finish_first_and_one_failure_does_not_affect_the_others(database, open_source):
    database.execute(BIG + "CREATE TABLE small AS SELECT 1 AS id; CREATE TABLE rejected AS SELECT 1 AS id")
    big, small, rejected = (get_oid(database, name) for name in ("big", "small", "rejected"))
    ended = {}
    for event in open_source(copy_workers=1).copy_events([big, rejected, 1, small]):
        if event["table"] == rejected and event["event"] == "write":
            event["reply"] = "no"
        if event["event"] == "end":
            ended[event["table"]] = event["failure"] and event["failure"]["kind"]
    assert ended == {1: "not_found", rejected: "stopped", small: None, big: None}
    assert list(ended)[-1] == big


@pytest.mark.parametrize("grant", ["SELECT", "SELECT (id, a)"])
def test_privileges_on_the_root_are_enough(cluster, database, open_source, grant):
    role = cluster.create_role("REPLICATION")
    database.execute(f"""
        CREATE TABLE tree (id int PRIMARY KEY, a text, secret text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF tree FOR VALUES FROM (0) TO (9); CREATE TABLE rest PARTITION OF tree DEFAULT;
        INSERT INTO tree SELECT g, repeat('a', 900) FROM generate_series(1, 12000) g;
        GRANT {grant} ON tree TO {role}""")
    source = open_source(user=role, rules=[{"table": "public.tree", "exclude_columns": ["secret"]}])
    copied = source.copy(get_oid(database, "tree"))
    assert copied.failure is None
    assert sorted((r["id"], r["_leaf"]) for r in copied.rows) == database.fetch_rows(
        "SELECT id, tableoid FROM tree ORDER BY 1"
    )
    assert len(source.copy(get_oid(database, "tree"), leaf=get_oid(database, "low")).rows) == 8


def test_row_security_that_starts_during_the_copy_fails_it(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute(f"CREATE TABLE t AS SELECT 1 AS id; GRANT SELECT ON t TO {role}")
    events = open_source(user=role).copy_events([get_oid(database, "t")])
    next(events)
    database.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert "row-level security" in next(events)["failure"]["message"]


def test_a_lost_connection_ends_every_table(database, open_source):
    database.execute("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 1 AS id")
    events = open_source().copy_events([get_oid(database, "a"), get_oid(database, "b")])
    next(events)
    database.execute("""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                        WHERE application_name = 'wal2bq' AND datname = current_database()""")
    assert [event["failure"]["kind"] for event in events if event["event"] == "end"] == ["retry", "retry"]


def test_sigterm_cancels_the_wait_for_a_lock(database, open_source):
    database.execute("CREATE TABLE big AS SELECT 1 AS id")
    source = open_source()
    events = source.copy_events([get_oid(database, "big")])
    next(events)
    with database.connect() as holder, holder.transaction():
        holder.execute("LOCK big")
        source.write("yes")
        wait_until(lambda: count_shipper_locks(database), "the copy to queue")
        source.process.send_signal(signal.SIGTERM)
        assert source.receive()["failure"]["kind"] == "stopped"
        wait_until(lambda: not count_shipper_locks(database), "the server to cancel the statement", timeout=20)


def test_every_worker_inherits_the_cancellation_token(database, open_source):
    names = ["a", "b", "c"]
    database.execute(";".join(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in names))
    source = open_source(copy_workers=3)
    kinds = []
    for event in source.copy_events([get_oid(database, name) for name in names], new_token=True):
        event["reply"] = "cancel"
        if event["event"] == "end":
            kinds.append(event["failure"] and event["failure"]["kind"])
    assert kinds == ["stopped"] * 3
    assert source.copy(get_oid(database, "a")).failure is None
