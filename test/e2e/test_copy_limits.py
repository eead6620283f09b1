"""--copy-rate and --copy-window, and the order in which tables are copied."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from harness.polling import TIMEOUT_FACTOR
from harness.shipper import EXIT_NOT_CURRENT, EXIT_USAGE

from e2e.stalled_copy import (
    BIG,
    BIG_ROWS,
    BIG_TABLE,
    ROW_COUNT,
    SHIPPER_BACKENDS,
    await_detail,
    await_release,
    count_snapshots,
)

pytestmark = pytest.mark.emulated

slow = pytest.mark.slow

WINDOW_DETAIL = "waiting for the copy window"
SMALL_TABLE = "CREATE TABLE small (id int PRIMARY KEY); INSERT INTO small VALUES (1);"
KEYLESS_TABLE = f"CREATE TABLE big AS {BIG_ROWS}; ALTER TABLE big REPLICA IDENTITY FULL;"
# 12 MB when it is read, and a fiftieth of that on disk.
COMPRESSED_TABLE = """
    CREATE TABLE big (id int PRIMARY KEY, payload text);
    INSERT INTO big SELECT g, repeat('x', 40000) FROM generate_series(1, 300) g;
"""


def make_window(start_seconds: float, end_seconds: float) -> str:
    """Both are relative to the present time."""
    now = datetime.now(UTC)
    return "-".join(f"{now + timedelta(seconds=seconds):%H:%M:%S}" for seconds in (start_seconds, end_seconds))


def make_closed_window() -> str:
    return make_window(3600, 7200)


def count_copy_bytes(pipeline) -> int:
    with pipeline.source.connect() as connection, connection.cursor().copy("COPY big TO STDOUT") as copy:
        return sum(len(data) for data in copy)


def is_copying(pipeline, name: str = "big") -> bool:
    return bool(pipeline.source.fetch_value(f"SELECT true {SHIPPER_BACKENDS} AND query ~ 'COPY .* public.{name} '"))


@pytest.mark.parametrize(("table", "worker_count"), [(BIG_TABLE, 3), pytest.param(COMPRESSED_TABLE, 1, marks=slow)])
def test_the_rate_holds_over_all_workers_and_status_shows_it(pipeline, table, worker_count):
    pipeline.source.run_script(table)
    rate = 1_500_000
    expected_seconds = count_copy_bytes(pipeline) / rate
    pipeline.configure(copy_rate="1500kB/s", copy_workers=worker_count)
    pipeline.start()
    pipeline.wait_until(lambda: is_copying(pipeline), "the copy to start")
    start_time = time.monotonic()
    detail = await_detail(pipeline, " left")
    assert re.fullmatch(r"[1-9]\d% copied, [\d,]+ rows/s \([\d.]+ [kM]B/s\), about \d+s left", detail)
    pipeline.wait_until(lambda: count_snapshots(pipeline, min_age="1 s") == 0, "the copy to end")
    assert 0.85 * expected_seconds < time.monotonic() - start_time < 1.25 * TIMEOUT_FACTOR * expected_seconds
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).detail is None


@slow
@pytest.mark.parametrize("table", [BIG_TABLE, COMPRESSED_TABLE])
def test_a_rate_limited_copy_holds_its_lock_for_seconds(pipeline, table):
    pipeline.source.run_script(table)
    pipeline.configure(copy_rate="100kB/s")
    pipeline.start()
    await_detail(pipeline, "% copied")
    pipeline.source.execute("SET lock_timeout = '10s'; LOCK big")


@slow
@pytest.mark.parametrize(("mode", "decoder"), [("merge", "wal2bq"), ("upsert", "pgoutput")])
def test_a_copy_suspends_when_the_window_closes_and_resumes_inside_it(pipeline, mode, decoder):
    pipeline.source.run_script(BIG_TABLE)
    # The window is closed for 12 seconds of the day.
    pipeline.configure(mode=mode, decoder=decoder, copy_rate="700kB/s", copy_window=make_window(22, 10))
    pipeline.start()
    await_detail(pipeline, f"% copied, {WINDOW_DETAIL}")
    await_release(pipeline)
    assert WINDOW_DETAIL in pipeline.run_command("status", expected_exit_code=EXIT_NOT_CURRENT).output
    pipeline.source.execute(f"UPDATE big SET payload = 'updated' WHERE id IN (1, {ROW_COUNT})")
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).rows_copied == pytest.approx(ROW_COUNT, abs=2)


def test_once_ships_changes_outside_the_window_and_leaves_copies_for_later(pipeline):
    pipeline.source.run_script(SMALL_TABLE)
    pipeline.catch_up()
    pipeline.source.run_script("INSERT INTO small VALUES (2); CREATE TABLE new AS TABLE small")
    pipeline.configure(copy_window=make_closed_window())
    assert WINDOW_DETAIL in pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT).log
    pipeline.assert_replicated("public.small")
    table = pipeline.get_table("public.new")
    assert (table.state, table.rows_copied) == ("copying", 0) and WINDOW_DETAIL in table.detail

    pipeline.configure(copy_window=make_window(-60, 3600))
    pipeline.catch_up("public.small", "public.new")
    assert pipeline.get_table("public.new").detail is None


@slow
def test_once_saves_its_progress_when_the_window_closes(pipeline):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(copy_rate="300kB/s", copy_window=make_window(-60, 10))
    assert f"% copied, {WINDOW_DETAIL}" in pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT).log
    pipeline.configure(copy_rate=None, copy_window=None)
    pipeline.catch_up()
    assert pipeline.get_table(BIG).rows_copied == ROW_COUNT


@slow
def test_a_copy_that_cannot_resume_continues_after_the_window_closes(pipeline):
    pipeline.source.run_script(KEYLESS_TABLE)
    pipeline.configure(copy_rate="1MB/s", copy_window=make_window(-60, 9))
    pipeline.catch_up()
    assert pipeline.get_table(BIG).rows_copied == ROW_COUNT


@slow
def test_the_wait_for_a_snapshot_ends_with_the_window(pipeline):
    pipeline.source.run_script(SMALL_TABLE)
    pipeline.catch_up()
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(copy_window=make_window(-60, 12))
    with pipeline.source.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT pg_current_xact_id()")
        pipeline.start()
        await_detail(pipeline, f"waiting for a transaction to end: backend {blocker.info.backend_pid} ")
        await_detail(pipeline, WINDOW_DETAIL)
        await_release(pipeline)


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_an_empty_partition_and_a_dropped_table_do_not_wait_for_the_window(pipeline, decoder):
    pipeline.source.run_script(f"""
        {SMALL_TABLE}
        CREATE TABLE big (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF big FOR VALUES IN (1); INSERT INTO big VALUES (1);
        CREATE TABLE two (LIKE big INCLUDING ALL);
        CREATE TABLE three (LIKE big INCLUDING ALL); INSERT INTO three VALUES (3);
    """)
    pipeline.configure(decoder=decoder, tables=[BIG, "public.small"])
    pipeline.run_once()
    pipeline.configure(copy_window=make_closed_window())
    pipeline.start()
    pipeline.source.run_script("DROP TABLE small; ALTER TABLE big ATTACH PARTITION two FOR VALUES IN (2)")
    pipeline.await_state("public.small", "not_followed")
    pipeline.wait_until(lambda: pipeline.get_table(BIG).copies == 2, "the copy of the empty partition")
    pipeline.source.execute("INSERT INTO big VALUES (2)")
    pipeline.await_replicated(BIG)

    pipeline.source.execute("ALTER TABLE big ATTACH PARTITION three FOR VALUES IN (3)")
    await_detail(pipeline, WINDOW_DETAIL)
    assert pipeline.get_table(BIG).rows_copied == 1


@slow
def test_a_small_table_is_copied_while_large_ones_occupy_every_worker(pipeline):
    pipeline.source.run_script(SMALL_TABLE + "CREATE SCHEMA staging")
    for name in ("first", "second", "third"):
        pipeline.source.execute(f"""
            CREATE TABLE staging.{name} (id int PRIMARY KEY, payload text) WITH (fillfactor = 10);
            INSERT INTO staging.{name} SELECT g, repeat('x', 700) FROM generate_series(1, 9000) g
        """)
    pipeline.configure(copy_rate="20kB/s")
    pipeline.start()
    pipeline.await_replicated("public.small")
    for name in ("first", "second"):
        pipeline.source.execute(f"ALTER TABLE staging.{name} SET SCHEMA public")
        await_detail(pipeline, "% copied", f"public.{name}")
    pipeline.source.execute("ALTER TABLE staging.third SET SCHEMA public; CREATE TABLE late AS TABLE small")
    pipeline.await_replicated("public.late")
    assert {pipeline.get_table(f"public.{name}").state for name in ("first", "second", "third")} == {"copying"}
    assert pipeline.get_table("public.third").rows_copied == 0


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--copy-rate", "20", "such as 20MB/s"),
        ("--copy-rate", "20Mb/s", "such as 20MB/s"),
        ("--copy-rate", "0MB/s", "at least 1kB/s"),
        ("--copy-window", "22:00-25:00", "such as 22:00-06:00"),
        ("--copy-window", "06:00-06:00", "starts and ends at the same time"),
    ],
)
def test_an_invalid_limit_is_rejected(pipeline, flag, value, message):
    assert message in pipeline.run_once(flag, value, expected_exit_code=EXIT_USAGE).log


@slow
def test_a_cancelled_copy_does_not_read_the_rest_of_a_leaf_that_cannot_be_split(pipeline, cluster):
    """With column privileges alone, the table is one chunk, which takes two minutes at this rate."""
    role = cluster.create_role("REPLICATION")
    pipeline.source.run_script(BIG_TABLE + f"GRANT SELECT (id, payload) ON big TO {role}")
    pipeline.configure(copy_rate="100kB/s", copy_workers=1, source=pipeline.source.conninfo(user=role))
    pipeline.start()
    reader_sql = f"SELECT pid {SHIPPER_BACKENDS} AND query ~ 'COPY .* public.big '"
    pipeline.wait_until(lambda: is_copying(pipeline), "the copy to start")
    first_pid = pipeline.source.fetch_value(reader_sql)
    pipeline.run_command("resync", BIG)
    pipeline.wait_until(
        lambda: pipeline.source.fetch_value(reader_sql) not in (None, first_pid), "the next copy to start", timeout=45
    )
