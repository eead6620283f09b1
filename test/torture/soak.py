"""Runs for a long time under filtered traffic and DDL, and asserts that neither process leaks memory."""

import argparse
import random
import statistics
import sys
import time

from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline, list_source_tables
from harness.postgres import Cluster
from harness.processes import get_private_memory
from harness.writers import Connection, Writers
from localbq.client import Server

from torture import workload

FILTERED_SCHEMA = "CREATE SCHEMA other; CREATE TABLE other.noise (id int PRIMARY KEY, body text);"
SAMPLE_COUNT = 60
MEGABYTE = 1 << 20
MAX_GROWTH = 2 * MEGABYTE


def write_filtered_changes(connection: Connection, rng: random.Random) -> None:
    connection.execute("INSERT INTO other.noise SELECT g, repeat('noise', 20) FROM generate_series(1, 200) g")
    connection.execute("DELETE FROM other.noise")
    if rng.random() < 0.1:
        connection.execute("CREATE TABLE other.brief AS SELECT 1 AS n; DROP TABLE other.brief")


def sample_memory(pipeline: Pipeline, seconds: float) -> dict[str, list[int]]:
    schema, steps = workload.build_workload("merge")
    pipeline.source.run_script(schema + FILTERED_SCHEMA)
    service = pipeline.start()
    pipeline.await_replicated(*(f"public.{name}" for name in ("ticker", "scratch")))
    pids = {"shipper": service.pid, "walsender": pipeline.get_slot_value("active_pid")}
    samples: dict[str, list[int]] = {name: [] for name in pids}
    with Writers(pipeline.source, *steps, write_filtered_changes, delay=0.03) as writers:
        for _ in range(SAMPLE_COUNT):
            time.sleep(seconds / SAMPLE_COUNT)
            service.require_running()
            assert pipeline.get_slot_value("active_pid") == pids["walsender"], "a new connection would hide a leak"
            for name, pid in pids.items():
                samples[name].append(get_private_memory(pid))
    print(f"{writers.commit_count} transactions in {seconds:.0f} s")
    pipeline.stop()
    pipeline.run_once()
    pipeline.assert_replicated(*(name for name in list_source_tables(pipeline.source) if name.startswith("public.")))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = parser.parse_args().minutes * 60
    with (
        Cluster(workload.SETTINGS) as cluster,
        Server() as server,
        Pipeline(cluster.create_database(), BigQueryFixture.create_local(server), freshness="30s") as pipeline,
    ):
        samples = sample_memory(pipeline, seconds)

    grown = []
    quarter = SAMPLE_COUNT // 4
    for name, sizes in samples.items():
        # The first quarter is cache warm-up.
        early, late = statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])
        print(f"{name:10} {early / MEGABYTE:6.1f} MB in the second quarter, {late / MEGABYTE:6.1f} MB in the last")
        if late > early + MAX_GROWTH:
            grown.append(name)
    if grown:
        sys.exit(f"Memory grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
