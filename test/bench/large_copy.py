"""Copies a large table to the discarding sink under --copy-rate, with ten kills and without (make limits-copy)."""

import argparse
import contextlib
import os
import random
import sys
import time
from dataclasses import dataclass

from benchmarks.environment import BenchmarkEnvironment
from harness.pipeline import Pipeline
from harness.polling import wait_until
from harness.postgres import Database
from harness.processes import get_peak_memory

KILL_COUNT = 10
MAX_READ_RATIO = 1.2
MAX_RATE_ERROR = 0.1
MAX_XMIN_SECONDS = 300
MAX_MEMORY_BYTES = 100 << 20

# The rates follow from these. The second exceeds MAX_XMIN_SECONDS, so that copy must renew its snapshot.
KILLED_COPY_SECONDS = 220
UNINTERRUPTED_COPY_SECONDS = 330
SAMPLE_SECONDS = 0.1

# As COPY sends it: the key, a tab, the payload and a newline.
ROW_BYTES = 36 + 1 + 15 * 32 + 1
SHIPPER_BACKENDS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'wal2bq'"
OLDEST_XMIN = """
    SELECT min(xid::text::bigint) FROM (SELECT backend_xmin FROM pg_stat_activity WHERE pid <> pg_backend_pid()
                                        UNION ALL SELECT xmin FROM pg_replication_slots) AS horizons(xid)
"""


@dataclass
class CopyMeasurement:
    """The memory is the peak of one process, in bytes."""

    read_bytes: int = 0
    copy_seconds: float = 0
    max_xmin_seconds: float = 0
    early_memory: int = 0
    peak_memory: int = 0


def create_table(database: Database, row_count: int) -> None:
    """Its key is in no order on disk."""
    database.run_script(f"""
        CREATE TABLE big AS SELECT md5(g::text)::uuid AS id, repeat(md5((-g)::text), 15) AS payload
        FROM generate_series(1, {row_count}) g;
        ALTER TABLE big ADD PRIMARY KEY (id);
        VACUUM ANALYZE big;
    """)


def get_read_bytes(database: Database) -> int:
    """Counts what the server has read, which includes what a killed shipper never received."""
    wait_until(lambda: not database.fetch_value(f"SELECT count(*) {SHIPPER_BACKENDS}"), "the backends to exit")
    return ROW_BYTES * int(database.fetch_value("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'big'"))


def run_shipper(
    environment: BenchmarkEnvironment, pipeline: Pipeline, measurement: CopyMeasurement, timeout: float
) -> bool:
    """Kills it after `timeout` seconds of copying, or once the copy is committed. Returns whether it is."""
    service = pipeline.start()
    is_copying = f"SELECT true {SHIPPER_BACKENDS} AND query ~ 'COPY \\('"
    pipeline.wait_until(lambda: pipeline.source.fetch_value(is_copying), "the copy to start", timeout=120)
    start_time = time.monotonic()

    # Each sample takes a transaction ID. An xmin is at least as old as the first sample that it does not pass.
    assignment_times: dict[int, float] = {}
    with pipeline.source.connect() as connection:
        while (now := time.monotonic()) < start_time + timeout and "copied public.big" not in service.log:
            service.require_running()
            xid, xmin = connection.execute(f"SELECT txid_current(), ({OLDEST_XMIN})").fetchall()[0]
            assignment_times[xid] = now
            xmin_time = next((at for other, at in assignment_times.items() if other >= (xmin or xid)), now)
            measurement.max_xmin_seconds = max(measurement.max_xmin_seconds, now - xmin_time)
            measurement.peak_memory = max(measurement.peak_memory, get_peak_memory(service.pid))
            if measurement.copy_seconds + now - start_time < KILLED_COPY_SECONDS / KILL_COUNT:
                measurement.early_memory = measurement.peak_memory
            os.truncate(environment.sink.file, 0)
            time.sleep(SAMPLE_SECONDS)
    pipeline.kill()
    measurement.copy_seconds += now - start_time
    return "copied public.big" in service.log


def measure_copy(
    environment: BenchmarkEnvironment, database: Database, rate: float, lifetimes: list[float]
) -> CopyMeasurement:
    pipeline = environment.create_pipeline(database, copy_rate=f"{rate / 1000:.3f}kB/s")
    measurement = CopyMeasurement(read_bytes=-get_read_bytes(database))
    for lifetime in lifetimes:
        if run_shipper(environment, pipeline, measurement, lifetime):
            raise RuntimeError("the copy ended before its last kill")
    if not run_shipper(environment, pipeline, measurement, timeout=10 * UNINTERRUPTED_COPY_SECONDS):
        raise RuntimeError("the copy has not ended")
    measurement.read_bytes += get_read_bytes(database)
    return measurement


def report_measurement(title: str, measurement: CopyMeasurement, table_bytes: int, rate: float) -> bool:
    """Returns whether it is within every limit."""
    read_ratio = measurement.read_bytes / table_bytes
    actual_rate = measurement.read_bytes / measurement.copy_seconds
    results = {
        f"read {read_ratio:.3f} times": 1 <= read_ratio <= MAX_READ_RATIO,
        f"{actual_rate / 1e6:.2f} MB/s under a limit of {rate / 1e6:.2f}": abs(actual_rate / rate - 1)
        <= MAX_RATE_ERROR,
        f"oldest xmin {measurement.max_xmin_seconds:.0f} s": measurement.max_xmin_seconds <= MAX_XMIN_SECONDS,
        f"peak memory {measurement.early_memory >> 20} MB early on, and {measurement.peak_memory >> 20} MB in all": (
            measurement.peak_memory <= min(MAX_MEMORY_BYTES, 2 * measurement.early_memory)
        ),
    }
    print(f"{table_bytes / 1e6:,.0f} MB, {title}:")
    for description, is_within_limit in results.items():
        print(f"  {'ok' if is_within_limit else 'FAILED':6} {description}", flush=True)
    return all(results.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=10_000, help="the table's size as text (default 10000)")
    parser.add_argument("--seed", type=int, default=1, help="for the times of the kills")
    parser.add_argument("--only", choices=["killed", "uninterrupted"])
    arguments = parser.parse_args()
    row_count = arguments.megabytes * 1_000_000 // ROW_BYTES
    table_bytes = row_count * ROW_BYTES
    rng = random.Random(arguments.seed)
    mean_lifetime = 0.8 * KILLED_COPY_SECONDS / KILL_COUNT
    runs = {
        "killed": (KILLED_COPY_SECONDS, [mean_lifetime * rng.uniform(0.8, 1.2) for _ in range(KILL_COUNT)]),
        "uninterrupted": (UNINTERRUPTED_COPY_SECONDS, []),
    }
    is_successful = True
    with contextlib.ExitStack() as stack:
        environment = BenchmarkEnvironment(stack)
        database = environment.cluster.create_database()
        create_table(database, row_count)
        for title, (seconds, lifetimes) in runs.items():
            if arguments.only in (None, title):
                measurement = measure_copy(environment, database, table_bytes / seconds, lifetimes)
                is_successful &= report_measurement(title, measurement, table_bytes, table_bytes / seconds)
    return 0 if is_successful else 1


if __name__ == "__main__":
    sys.exit(main())
