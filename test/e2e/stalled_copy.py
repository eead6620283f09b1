"""Stops a copy between two of its snapshots."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline
from localbq.client import Fault

BIG = "public.big"
ROW_COUNT = 12000
# Random text, so that 12 MB of it is over 6 MB when compressed. A table of these rows is two chunks.
BIG_ROWS = f"""
    SELECT g, (SELECT string_agg(md5(g || '-' || i), '') FROM generate_series(1, 30) i)
    FROM generate_series(1, {ROW_COUNT}) g
"""
BIG_TABLE = f"""
    CREATE TABLE big (id int PRIMARY KEY, payload text);
    ALTER TABLE big REPLICA IDENTITY FULL;
    INSERT INTO big {BIG_ROWS};
"""
SHIPPER_BACKENDS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'wal2bq'"


def count_snapshots(pipeline: Pipeline, min_age: str = "0") -> int:
    """The shipper's transactions and temporary slots that hold back vacuum. A catalog poll is one, but only briefly."""
    return int(
        pipeline.source.fetch_value(f"""
            SELECT (SELECT count(*) {SHIPPER_BACKENDS} AND backend_type = 'client backend'
                    AND backend_xmin IS NOT NULL AND xact_start < now() - interval '{min_age}')
                 + (SELECT count(*) FROM pg_replication_slots WHERE temporary AND database = current_database()
                    AND (xmin IS NOT NULL OR catalog_xmin IS NOT NULL))""")
    )


def count_locks(pipeline: Pipeline) -> int:
    return int(
        pipeline.source.fetch_value(
            f"SELECT count(*) FROM pg_locks WHERE relation = 'big'::regclass AND pid IN (SELECT pid {SHIPPER_BACKENDS})"
        )
    )


def await_detail(pipeline: Pipeline, text: str, name: str = BIG) -> str:
    def check() -> str:
        detail = pipeline.get_table(name).detail or ""
        assert text in detail
        return detail

    return pipeline.wait_until_passes(check)


def await_release(pipeline: Pipeline) -> None:
    pipeline.wait_until(
        lambda: (count_snapshots(pipeline), count_locks(pipeline)) == (0, 0), "the snapshot's release", timeout=25
    )


def stall_copy(pipeline: Pipeline, bigquery: BigQueryFixture) -> None:
    """
    Starts the service, or resyncs big if it is running. Returns once the copy waits for BigQuery and has released its
    snapshot. If it can be resumed, it has read only its first chunk. bigquery.control.release() ends the wait.
    """
    operation = "append" if pipeline.settings.get("mode") == "upsert" else "jobs.load"
    stall_fault = bigquery.control.inject(Fault("stall", op=operation, table="*big*", count=None))
    if pipeline.service is None:
        pipeline.configure(spool_mb=1, copy_workers=1)
        pipeline.start()
    else:
        pipeline.run_command("resync", BIG)
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the copy's first request")
    await_release(pipeline)


@contextmanager
def suspend_copy(pipeline: Pipeline, bigquery: BigQueryFixture) -> Iterator[None]:
    """Within it the journal has the first pass, and the next waits for a transaction to end before its snapshot."""
    stall_copy(pipeline, bigquery)
    with pipeline.source.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT pg_current_xact_id()")
        bigquery.control.release()
        await_detail(pipeline, "% copied, waiting for a transaction to end")
        yield
