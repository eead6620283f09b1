"""--copy-source: copies read from a physical standby, while the stream comes from the primary."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from harness.polling import wait_until
from harness.postgres import Database
from harness.shipper import EXIT_NOT_CURRENT, EXIT_USAGE

from e2e.stalled_copy import BIG, BIG_TABLE, ROW_COUNT, await_detail

pytestmark = pytest.mark.emulated

slow = pytest.mark.slow

LOG_STATEMENTS = {"log_statement": "all"}
SMALL_TABLE = "CREATE TABLE big (id int PRIMARY KEY); INSERT INTO big VALUES (1);"


@pytest.fixture
def primary(new_cluster):
    return new_cluster(LOG_STATEMENTS)


@pytest.fixture
def pipeline(new_pipeline, primary):
    return new_pipeline(primary.create_database())


@pytest.fixture
def standby(pipeline, primary):
    with primary.create_standby({**LOG_STATEMENTS, "max_standby_streaming_delay": 0}) as cluster:
        pipeline.configure(copy_source=Database(cluster, pipeline.source.name).conninfo())
        yield cluster


def count_chunks(cluster) -> int:
    return cluster.read_log().count("enable_tidscan = on")


def await_replay(pipeline, standby) -> None:
    is_replayed = f"SELECT pg_last_wal_replay_lsn() >= '{pipeline.get_wal_lsn()}'"
    wait_until(lambda: standby.admin.fetch_value(is_replayed), "the standby to catch up")


@contextmanager
def commit_continuously(database: Database, statement: str) -> Iterator[None]:
    is_stopping = threading.Event()

    def commit() -> None:
        with database.connect() as connection:
            while not is_stopping.is_set():
                connection.execute(statement)

    thread = threading.Thread(target=commit)
    thread.start()
    try:
        yield
    finally:
        is_stopping.set()
        thread.join()


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_a_snapshot_on_a_busy_standby_holds_exactly_the_commits_below_its_lsn(pipeline, primary, standby, decoder):
    """With no key, a commit on the wrong side of the snapshot's LSN is a missing or a duplicated row."""
    pipeline.source.execute("CREATE TABLE big (id serial); ALTER TABLE big REPLICA IDENTITY FULL")
    pipeline.configure(decoder=decoder)
    pipeline.start()
    pipeline.await_replicated()
    for copy_count in (2, 3):
        with commit_continuously(pipeline.source, "INSERT INTO big DEFAULT VALUES"):
            pipeline.run_command("resync", BIG)
            pipeline.wait_until(lambda count=copy_count: pipeline.get_table(BIG).copies == count, "the copy")
        pipeline.await_replicated()
    pipeline.run_command("verify")
    assert count_chunks(primary) == 0 and count_chunks(standby) >= 4


@slow
def test_a_copy_waits_for_a_lagging_standby(pipeline, standby):
    pipeline.source.run_script(SMALL_TABLE + "CREATE PUBLICATION shop FOR TABLE big")
    await_replay(pipeline, standby)
    standby.admin.execute("SELECT pg_wal_replay_pause()")
    pipeline.source.execute("INSERT INTO big VALUES (2)")
    pipeline.configure(decoder="pgoutput", publication="shop", tables=None)
    pipeline.start()
    await_detail(pipeline, "waiting for the standby in --copy-source to catch up")
    standby.admin.execute("SELECT pg_wal_replay_resume()")
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).copies == 1


@slow
def test_a_copy_resumes_after_a_recovery_conflict(pipeline, primary, standby):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(copy_rate="1MB/s")
    pipeline.start()
    await_detail(pipeline, "% copied")
    pipeline.source.run_script("UPDATE big SET payload = 'updated' WHERE id % 100 = 0; VACUUM big")
    pipeline.await_replicated()
    assert "conflict with recovery" in standby.read_log() and "trying again" in pipeline.service.log
    assert pipeline.select(BIG, "log_table", "COUNT(DISTINCT SUBSTR(_pos, 1, 28))", "WHERE _op = 'copy'") == [(1,)]
    assert pipeline.get_table(BIG).rows_copied < 1.25 * ROW_COUNT
    assert count_chunks(primary) == 0


@slow
def test_a_server_that_is_not_the_sources_standby_is_never_read(pipeline, primary, standby, new_cluster):
    def assert_rejected(conninfo: str, message: str) -> None:
        pipeline.configure(copy_source=conninfo)
        assert message in pipeline.run_command("check").output
        assert message in pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT).log
        assert pipeline.get_table(BIG).rows_copied == 0

    pipeline.source.run_script(SMALL_TABLE)
    role = primary.create_role("SUPERUSER")
    await_replay(pipeline, standby)
    standby_database = Database(standby, pipeline.source.name)
    assert_rejected(pipeline.source.conninfo(), "it is not a standby")
    assert_rejected(standby_database.conninfo(user=role), "its database or user differs")

    unrelated = new_cluster({})
    unrelated.create_database(pipeline.source.name).run_script(SMALL_TABLE)
    with unrelated.create_standby() as other:
        assert_rejected(Database(other, pipeline.source.name).conninfo(), "its system identifier differs")

    standby.promote()
    standby.admin.execute("CHECKPOINT")
    with standby.create_standby() as other:
        assert_rejected(Database(other, pipeline.source.name).conninfo(), "it is on timeline 2")


@slow
def test_the_stream_runs_without_the_standby_and_no_log_has_its_password(pipeline, standby):
    password = "standby-password"
    pipeline.source.run_script(SMALL_TABLE)
    pipeline.catch_up()
    standby.stop()
    # The server's error quotes the database's name, which is also the password.
    pipeline.configure(copy_source=Database(standby, password).conninfo(password=password))
    pipeline.start("--verbose")
    pipeline.source.run_script("CREATE TABLE other AS TABLE big; INSERT INTO big VALUES (2)")
    pipeline.await_replicated(BIG)
    await_detail(pipeline, "--copy-source: could not connect", "public.other")
    standby.start()
    assert password not in await_detail(pipeline, "does not exist", "public.other")
    pipeline.run_once("--copy-source", f"postgresql://me:{password}@x@127.0.0.1/db", expected_exit_code=EXIT_USAGE)
    assert not any(password in shipper.output for shipper in pipeline.shippers)
