import signal

import pytest
from harness.polling import wait_until
from harness.proxy import Proxy

from source.client import SourceError, filter_rows

TABLE = "CREATE TABLE t (id int PRIMARY KEY)"


def test_only_what_is_confirmed_moves_the_slot(database, open_source, decoder):
    database.execute(TABLE)
    source = open_source(decoder=decoder).start()
    start = source.call("get_slot_info")["confirmed_lsn"]
    database.execute("INSERT INTO t VALUES (1)")
    source.catch_up()
    after_first = source.position
    database.execute("INSERT INTO t VALUES (2)")
    source.catch_up()
    source.call("close_stream")
    slot = source.call("get_slot_info")
    assert (slot["confirmed_lsn"], slot["is_active"]) == (start, False)

    source.call("open_stream", after_first)
    assert [row["id"] for row in filter_rows(source.catch_up())] == [2]
    source.call("confirm_lsn", after_first)
    source.call("close_stream")
    assert source.call("get_slot_info")["confirmed_lsn"] == after_first


def test_position_covers_an_asynchronous_commit_and_is_reachable(new_cluster, open_source, decoder):
    database = new_cluster({"wal_writer_delay": "500ms"}).create_database()
    database.execute(TABLE)
    source = open_source(database, decoder=decoder).start()
    with database.connect() as writer:
        writer.execute("SET synchronous_commit = off")
        for number in range(5):
            writer.execute("INSERT INTO t VALUES (%s)", [number])
            assert [row["id"] for row in filter_rows(source.catch_up())] == [number]
        writer.execute("SELECT pg_switch_wal()")
        assert source.catch_up() == []
        with writer.transaction():
            writer.execute("INSERT INTO t VALUES (9)")
            assert source.catch_up() == []


def test_a_slot_in_use_is_busy(database, open_source):
    open_source().start()
    second = open_source()
    for call in (["open_stream", 0], ["create_slot"]):
        with pytest.raises(SourceError, match=r"^busy"):
            second.call(*call)


def test_slot_creation_names_its_blocker_and_can_be_stopped(database, open_source):
    source = open_source()
    with database.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT pg_current_xact_id()")
        assert source.check() == ([], [])
        source.send("create_slot")
        wait_until(lambda: f"pg_terminate_backend({blocker.info.backend_pid})" in source.read_log(), "the warning")
        source.process.send_signal(signal.SIGTERM)
        with pytest.raises(SourceError, match=r"^stopped"):
            source.receive_result()
        slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"
        wait_until(lambda: database.fetch_value(slots) == 0, "the unfinished slot to be dropped")


def test_a_pause_survives_wal_sender_timeout_and_a_stalled_server_times_out(database, open_source):
    database.execute(f"{TABLE}; ALTER DATABASE {database.name} SET wal_sender_timeout = '4s'")
    with Proxy(database.cluster.port) as proxy:
        source = open_source(source=database.conninfo(port=proxy.port)).start()
        source.call("pause_stream", 5)
        database.execute("INSERT INTO t VALUES (1)")
        assert len(filter_rows(source.catch_up())) == 1
        proxy.stall()
        with pytest.raises(SourceError, match=r"^retry.*silent"):
            source.call("read_stream", 2**63)


@pytest.mark.parametrize(
    ("call", "mode"),
    [
        (["read_stream", 2**63], "fast"),
        (["pause_stream", 60], "fast"),
        pytest.param(["read_stream", 2**63], "smart", marks=pytest.mark.slow),
    ],
)
def test_a_shutdown_is_not_blocked(new_cluster, open_source, call, mode):
    database = new_cluster().create_database()
    database.execute(TABLE)
    source = open_source(database).start()
    source.call("discard_lines")
    source.call("confirm_lsn", source.call("get_slot_info")["confirmed_lsn"])
    database.execute("INSERT INTO t SELECT generate_series(1, 100000)")
    source.send(*call)
    database.cluster.stop(mode, timeout=30)
    with pytest.raises(SourceError, match=r"^retry"):
        source.receive_result()
    source.call("close_stream")
    database.cluster.start()
    source.call("open_stream", 0)
    source.catch_up()


def test_an_invalidated_slot_reports_the_reason(new_cluster, open_source):
    database = new_cluster({"max_slot_wal_keep_size": "1MB"}, initdb=["--wal-segsize=1"]).create_database()
    source = open_source(database)
    start = source.call("create_slot")
    database.run_script("CREATE TABLE t AS SELECT generate_series(1, 100000); SELECT pg_switch_wal(); CHECKPOINT")
    assert "max_slot_wal_keep_size" in source.call("get_slot_info")["invalidation_reason"]
    with pytest.raises(SourceError, match=r"^repair.*resync --all"):
        source.call("open_stream", start)


def test_a_foreign_slot_is_rejected(cluster, database, open_source):
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [database.name])
    assert open_source().call("get_slot_info")["uses_pgoutput"]
    with pytest.raises(SourceError, match="made for pgoutput"):
        open_source(decoder="wal2bq").call("get_slot_info")
    with pytest.raises(SourceError, match=f"decodes database {database.name}"):
        open_source(cluster.admin, slot=database.name)


def test_promotion_starts_a_timeline(new_cluster, open_source):
    primary = new_cluster()
    with primary.create_standby() as standby:
        source = open_source(standby.admin)
        before = source.call("get_server_info")
        standby.promote()
        with pytest.raises(SourceError, match=r"^retry.*timeline 2"):
            source.call("open_stream", 0)
        after = source.call("get_server_info")
        assert [(server["is_standby"], server["timeline"]) for server in (before, after)] == [(True, 1), (False, 2)]
        assert before["position"] <= source.call("get_timeline_end", 1) < after["position"]
        assert source.call("get_timeline_end", 3) == 0
