"""Compares the working tree's shipper and plugin with those of a git revision, on the same server and the same WAL."""

import contextlib
import functools
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT
from harness.postgres import Cluster, get_plugin_path
from harness.shipper import get_shipper_path

from benchmarks import sections, workloads
from benchmarks.backlog import Backlog
from benchmarks.report import MEGABYTE
from benchmarks.resource_monitor import Measurement
from benchmarks.sections import BenchmarkContext

# The tolerance for noise: a median ratio above this counts as slower.
MAX_RATIO = 1.05

READER_SETTINGS: dict[str, dict[str, Any]] = {
    "shipper, stream": {},
    "shipper, load": {"transport": "load"},
    "shipper on pgoutput": {"decoder": "pgoutput"},
}
READERS_BY_LOAD = {
    "bulk": list(READER_SETTINGS),
    "oltp": ["shipper, stream", "shipper on pgoutput"],
    "docs": ["shipper, stream"],
}


@dataclass(frozen=True)
class Build:
    label: str
    shipper: Path
    plugin: Path


@dataclass(frozen=True)
class Sample:
    """One run's value of one metric. Lower is better. Only a metric with has_target is compared with MAX_RATIO."""

    metric: str
    value: float
    unit: str
    has_target: bool = False


def install_build(cluster: Cluster, build: Build) -> None:
    """Each new backend loads the plugin from its file, so the server needs no restart."""
    os.environ["WAL2BQ_SHIPPER"] = str(build.shipper)
    staged_plugin = cluster.directory / "wal2bq.so.new"
    shutil.copyfile(build.plugin, staged_plugin)
    cluster.chown(staged_plugin)
    staged_plugin.replace(cluster.directory / "wal2bq.so")


def convert_to_samples(measurement: Measurement) -> list[Sample]:
    return [
        Sample("time", measurement.wall_seconds, "s", has_target=True),
        Sample("shipper CPU", measurement.client_cpu, "s"),
        Sample("peak memory", measurement.client_memory / MEGABYTE, "MB"),
    ]


@dataclass(frozen=True)
class Comparison:
    context: BenchmarkContext
    baseline: Build
    current: Build

    @contextlib.contextmanager
    def use_build(self, build: Build) -> Iterator[None]:
        install_build(self.context.environment.cluster, build)
        try:
            yield
        finally:
            install_build(self.context.environment.cluster, self.current)

    def run_pairs(self, load: str, reader: str, measure: Callable[[Build], list[Sample]]) -> None:
        """Runs `repeat` pairs, alternating which build is first, and reports the median ratio of each metric."""
        runs: dict[Build, list[list[Sample]]] = {self.baseline: [], self.current: []}
        for pair_index in range(self.context.repeat):
            for build in reversed(runs) if pair_index % 2 else runs:
                with self.use_build(build):
                    samples = measure(build)
                runs[build].append(samples)
                print(f"{load}, {reader}, {build.label}: {samples[0].value:.2f} {samples[0].unit}", file=sys.stderr)

        for index, sample in enumerate(runs[self.current][0]):
            self.context.report.add_comparison(
                load,
                f"{reader}: {sample.metric}, {sample.unit}",
                [samples[index].value for samples in runs[self.baseline]],
                [samples[index].value for samples in runs[self.current]],
                MAX_RATIO if sample.has_target else None,
            )

    def compare_backlog(self, backlog: Backlog) -> None:
        load = backlog.workload.name
        factories = {}
        for build in self.baseline, self.current:
            with self.use_build(build):
                for reader in READERS_BY_LOAD[load]:
                    factories[reader, build] = self.context.prepare_pipelines(backlog, **READER_SETTINGS[reader])
        backlog.write()

        def measure_drain(reader: str, build: Build) -> list[Sample]:
            return convert_to_samples(self.context.environment.measure_drain(backlog, factories[reader, build]()))

        for reader in READERS_BY_LOAD[load]:
            self.run_pairs(load, reader, functools.partial(measure_drain, reader))

    def compare_copy(self, backlog: Backlog) -> None:
        environment = self.context.environment
        backlog.write()
        backlog.log_statement_durations()

        def measure_copy(_: Build) -> list[Sample]:
            pipeline = environment.create_pipeline(backlog.database)
            return convert_to_samples(sections.measure_initial_copy(environment, backlog, pipeline))

        self.run_pairs(backlog.workload.name, "initial copy", measure_copy)

    def compare_latency(self) -> None:
        seconds = max(1, round(sections.LATENCY_SECONDS * self.context.scale))

        def measure_latency(_: Build) -> list[Sample]:
            append_latencies, flush_latencies = sections.measure_commit_latencies(self.context.environment, seconds)
            return [
                Sample("mean to append", statistics.mean(append_latencies), "ms", has_target=True),
                Sample("p99 to append", sections.compute_p99(append_latencies), "ms"),
                Sample("p99 to flush watermark", sections.compute_p99(flush_latencies), "ms"),
            ]

        self.run_pairs(sections.LATENCY_LOAD, "commit latency", measure_latency)


def run_baseline_section(context: BenchmarkContext) -> None:
    """Backlog, copy and latency against the revision that --baseline names, in alternating runs."""
    revision = context.baseline_revision
    assert revision is not None
    directory = Path(subprocess.check_output([ROOT / "test/upgrade/build-revision", revision], text=True).strip())
    baseline = Build(revision, directory / "shipper/wal2bq", directory / "plugin/wal2bq.so")
    comparison = Comparison(context, baseline, Build("working tree", get_shipper_path(), get_plugin_path()))

    for load in context.filter_workloads(workloads.REFERENCE):
        with Backlog(context.environment.cluster, load) as backlog:
            comparison.compare_backlog(backlog)
    with Backlog(context.environment.cluster, workloads.BULK.scale_rows(context.scale)) as backlog:
        comparison.compare_copy(backlog)
    comparison.compare_latency()
