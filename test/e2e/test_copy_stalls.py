"""A copy holds no lock and no snapshot while it waits for BigQuery, for disk space or for the stream."""

import resource
import time

import pytest
from localbq.client import Fault

from e2e.stalled_copy import (
    BIG,
    BIG_ROWS,
    BIG_TABLE,
    ROW_COUNT,
    await_release,
    count_locks,
    count_snapshots,
    stall_copy,
)

pytestmark = pytest.mark.emulated

KEYLESS_TABLE = f"CREATE TABLE big (id int, payload text); INSERT INTO big {BIG_ROWS};"


def assert_read_once(pipeline):
    assert (pipeline.get_table(BIG).copies, pipeline.get_table(BIG).rows_copied) == (1, ROW_COUNT)


def create_elsewhere_and_select(pipeline, script):
    """The stream has none of its rows, so only a copy can replicate them."""
    pipeline.source.run_script("CREATE SCHEMA staging;" + script.replace("big", "staging.big"))
    pipeline.source.run_script("ALTER TABLE staging.big SET SCHEMA public")


@pytest.mark.parametrize(
    ("mode", "script"),
    [
        pytest.param("merge", BIG_TABLE, id="merge"),
        pytest.param("upsert", BIG_TABLE, id="upsert", marks=pytest.mark.slow),
        pytest.param("append", KEYLESS_TABLE, id="keyless", marks=pytest.mark.slow),
    ],
)
def test_a_copy_that_waits_for_bigquery_releases_its_snapshot_and_reads_no_row_twice(pipeline, bigquery, mode, script):
    pipeline.source.run_script(script)
    pipeline.configure(mode=mode)
    stall_copy(pipeline, bigquery)
    bigquery.control.release()
    pipeline.await_replicated()
    assert_read_once(pipeline)


@pytest.mark.slow
def test_a_leaf_that_cannot_be_split_is_read_to_disk(pipeline, bigquery, cluster):
    """With column privileges alone, ctid cannot be read."""
    role = cluster.create_role("REPLICATION")
    pipeline.source.run_script(BIG_TABLE + f"GRANT SELECT (id, payload) ON big TO {role}")
    pipeline.configure(mode="append", source=pipeline.source.conninfo(user=role))
    stall_copy(pipeline, bigquery)
    bigquery.control.release()
    pipeline.await_replicated()
    assert_read_once(pipeline)


@pytest.mark.slow
def test_failing_load_jobs_hold_no_snapshot(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(spool_mb=1, copy_workers=1)
    error_fault = bigquery.control.inject(Fault("error", op="jobs.load", table="*big*", count=None))
    pipeline.start()
    pipeline.wait_until(lambda: count_snapshots(pipeline, "1s") > 0, "the copy's snapshot")
    await_release(pipeline)
    bigquery.control.release(error_fault)
    pipeline.await_replicated()
    assert_read_once(pipeline)


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["column_rule", "upsert"])
def test_a_copy_that_waits_for_the_stream_releases_its_snapshot(pipeline, bigquery, reason):
    """The stream pauses once it has buffered 20 MB that it cannot append."""
    pipeline.source.run_script("CREATE TABLE filler (id int PRIMARY KEY, payload text, secret text)")
    pipeline.source.run_script("ALTER TABLE filler REPLICA IDENTITY FULL")
    pipeline.configure(spool_mb=1, copy_workers=1)
    if reason == "upsert":
        pipeline.configure(mode="upsert")
    else:
        pipeline.configure(rules=[{"table": "public.filler", "exclude_columns": ["secret"]}])
    pipeline.start()
    pipeline.await_state("public.filler", "current")
    bigquery.control.inject(Fault("stall", op="append", table="*filler*", count=None))
    pipeline.source.run_script("INSERT INTO filler SELECT g, repeat('x', 1000) FROM generate_series(1, 30000) g")
    create_elsewhere_and_select(pipeline, BIG_TABLE)
    pipeline.wait_until(lambda: count_snapshots(pipeline, "1s") > 0, "the copy's snapshot")
    await_release(pipeline)
    assert pipeline.get_table(BIG).rows_copied == 0
    bigquery.control.release()
    pipeline.await_replicated(BIG)
    assert_read_once(pipeline)


def assert_no_snapshot_for(pipeline, seconds):
    deadline = time.monotonic() + seconds

    def is_past_deadline():
        if count_snapshots(pipeline, "2s") > 0:
            pytest.fail("a copy has taken a snapshot")
        return time.monotonic() > deadline

    pipeline.wait_until(is_past_deadline, "the end of the observation")


@pytest.mark.slow
def test_no_snapshot_is_taken_during_an_outage(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.configure(spool_mb=1)
    pipeline.start()
    pipeline.await_replicated()
    stall_fault = bigquery.control.inject(Fault("stall", count=None))
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "an unanswered request")
    assert_no_snapshot_for(pipeline, 8)  # Longer than the poll interval and MAX_RESPONSE_TIME together.
    pipeline.source.run_script("ALTER TABLE big ALTER id TYPE bigint")
    pipeline.wait_until(lambda: "will be copied again" in pipeline.service.log, "the gap")
    assert_no_snapshot_for(pipeline, 4)
    bigquery.control.release()
    pipeline.wait_until(lambda: pipeline.get_table(BIG).copies == 2, "the copy")
    pipeline.await_replicated()


def start_with_little_temporary_space(pipeline, mode):
    pipeline.source.run_script("CREATE TABLE small (id int PRIMARY KEY)")
    pipeline.configure(mode=mode, spool_mb=4)
    service = pipeline.start()
    pipeline.await_replicated()
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (700_000, resource.RLIM_INFINITY))
    return service


@pytest.mark.parametrize("mode", ["append", pytest.param("upsert", marks=pytest.mark.slow)])
def test_a_table_larger_than_the_temporary_space_is_copied_once(pipeline, mode):
    start_with_little_temporary_space(pipeline, mode)
    create_elsewhere_and_select(pipeline, BIG_TABLE)
    pipeline.await_replicated()
    assert_read_once(pipeline)


@pytest.mark.slow
def test_a_keyless_table_that_outgrows_the_temporary_space_releases_its_snapshot_and_restarts(pipeline, bigquery):
    service = start_with_little_temporary_space(pipeline, "append")
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.load", table="*big*", count=None))
    create_elsewhere_and_select(pipeline, KEYLESS_TABLE)
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the copy's first request")
    await_release(pipeline)
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    bigquery.control.release()
    pipeline.await_replicated()
    assert "must fit in TMPDIR" in service.log


@pytest.mark.slow
def test_a_full_disk_delays_the_snapshot(pipeline):
    pipeline.source.run_script(BIG_TABLE)
    service = pipeline.start()
    pipeline.await_replicated()
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    pipeline.run_command("resync", BIG)
    pipeline.wait_until(lambda: "could not write a temporary file" in service.log, "the copy's failure")
    assert (count_snapshots(pipeline), count_locks(pipeline)) == (0, 0)
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    pipeline.wait_until(lambda: pipeline.get_table(BIG).copies == 2, "the copy")
    pipeline.await_replicated()


@pytest.mark.slow
def test_verify_holds_no_snapshot_while_it_waits_for_bigquery(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    pipeline.run_once()
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.query", sql="wal2bq_verify_"))
    verify = pipeline.spawn("verify")
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the comparison")
    assert (count_snapshots(pipeline), count_locks(pipeline)) == (0, 0)
    bigquery.control.release()
    assert verify.wait() == 0
