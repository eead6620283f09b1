"""The benchmark sections and their targets."""

import bisect
import dataclasses
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from harness.pipeline import Pipeline
from harness.processes import get_peak_memory
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

from benchmarks import peers, workloads
from benchmarks.backlog import Backlog
from benchmarks.environment import BenchmarkEnvironment, wait_for_confirmation
from benchmarks.peers import PGOUTPUT, WAL2BQ, WAL2JSON_1, WAL2JSON_2
from benchmarks.report import MEGABYTE, Report
from benchmarks.resource_monitor import Measurement, ResourceMonitor, read_cpu_seconds
from benchmarks.sink import decode_appended_rows
from benchmarks.workloads import Workload

# How many times faster than the peer, by load.
PLUGIN_OVER_PGOUTPUT = {"bulk": 3, "oltp": 2.2, "docs": 3}
FUNCTION_OVER_PGOUTPUT = {"bulk": 2, "oltp": 1, "docs": 1}
SHIPPER_OVER_DEBEZIUM = {"bulk": 5, "oltp": 3, "docs": 3}
PGOUTPUT_SHIPPER_OVER_DEBEZIUM = {"bulk": 2, "oltp": 1.7, "docs": 2}

ROUND_TRIP_SECONDS = 0.05
LATENCY_SECONDS = 10
LATENCY_LOAD = "1,000 commits a second"
IDLE_TABLES = 2000
IDLE_SECONDS = 15


@dataclasses.dataclass(frozen=True)
class BenchmarkContext:
    """Each reader runs `repeat` times, and its fastest run counts."""

    environment: BenchmarkEnvironment
    report: Report
    loads: list[str]
    repeat: int
    scale: float
    baseline_revision: str | None

    def measure_fastest(
        self, load: str, reader: str, measure: Callable[..., Measurement], *arguments: object
    ) -> Measurement:
        runs = [measure(*arguments) for _ in range(self.repeat)]
        return self.report.add_measurement(load, reader, min(runs, key=lambda measurement: measurement.wall_seconds))

    def measure_stream(self, load: str, backlog: Backlog, plugin: peers.Plugin) -> float:
        return self.measure_fastest(
            load, f"{plugin.label}, streamed", peers.measure_stream, backlog, plugin
        ).wall_seconds

    def prepare_pipelines(self, backlog: Backlog, **settings: Any) -> Callable[[], Pipeline]:
        """Returns a function that gives an unused pipeline on each of `repeat` calls."""
        return [self.environment.prepare_pipeline(backlog, **settings) for _ in range(self.repeat)].pop

    def measure_drain(
        self, load: str, reader: str, backlog: Backlog, *pipeline_factories: Callable[[], Pipeline]
    ) -> Measurement:
        return self.measure_fastest(
            load,
            reader,
            lambda: self.environment.measure_drain(backlog, *(factory() for factory in pipeline_factories)),
        )

    def filter_workloads(self, candidates: list[Workload]) -> list[Workload]:
        return [load.scale_rows(self.scale) for load in candidates if not self.loads or load.name in self.loads]


def run_plugin_section(context: BenchmarkContext) -> None:
    """The plugin alone, beside pgoutput and wal2json."""
    for load in context.filter_workloads(workloads.REFERENCE):
        with Backlog(context.environment.cluster, load) as backlog:
            backlog.write()
            compare_plugins(context, backlog)


def compare_plugins(context: BenchmarkContext, backlog: Backlog) -> tuple[float, float]:
    """Returns the streaming times of the wal2bq plugin and of pgoutput."""
    name, report = backlog.workload.name, context.report
    wal2bq_seconds, pgoutput = (context.measure_stream(name, backlog, candidate) for candidate in (WAL2BQ, PGOUTPUT))
    report.add_minimum(name, "plugin: speed against pgoutput", pgoutput / wal2bq_seconds, PLUGIN_OVER_PGOUTPUT[name])
    for peer in WAL2JSON_1, WAL2JSON_2:
        report.add_minimum(
            name, f"plugin: speed against {peer.label}", context.measure_stream(name, backlog, peer) / wal2bq_seconds, 2
        )
    wal2bq_function_seconds, pgoutput_function_seconds = (
        context.measure_fastest(
            name, f"{candidate.label}, by SQL function", peers.measure_sql_function, backlog, candidate
        ).wall_seconds
        for candidate in (WAL2BQ, PGOUTPUT)
    )
    metric = "plugin by SQL function: speed against pgoutput"
    report.add_minimum(name, metric, pgoutput_function_seconds / wal2bq_function_seconds, FUNCTION_OVER_PGOUTPUT[name])
    return wal2bq_seconds, pgoutput


def run_shipper_section(context: BenchmarkContext) -> None:
    """The plugin section, and then the shipper on the same backlog, beside Debezium."""
    for load in context.filter_workloads(workloads.REFERENCE):
        with Backlog(context.environment.cluster, load) as backlog:
            measure_reference_load(context, backlog)


def measure_reference_load(context: BenchmarkContext, backlog: Backlog) -> None:
    name, report = backlog.workload.name, context.report
    by_transport = {
        transport: context.prepare_pipelines(backlog, transport=transport) for transport in ("stream", "load")
    }
    with_pgoutput = context.prepare_pipelines(backlog, decoder="pgoutput")
    backlog.write()
    plugin_seconds, pgoutput = compare_plugins(context, backlog)
    debezium = context.measure_fastest(name, "Debezium", peers.measure_debezium, backlog).wall_seconds

    for transport, factory in by_transport.items():
        reader = f"shipper, {transport}"
        measurement = context.measure_drain(name, reader, backlog, factory)
        report.add_maximum(
            name, f"{reader}: time against the plugin alone", measurement.wall_seconds / plugin_seconds, 1.25
        )
        report.add_minimum(
            name, f"{reader}: speed against Debezium", debezium / measurement.wall_seconds, SHIPPER_OVER_DEBEZIUM[name]
        )
        report.add_maximum(name, f"{reader}: peak memory", measurement.client_memory / MEGABYTE, 64, " MB")

    reader = "shipper on pgoutput"
    wall_seconds = context.measure_drain(name, reader, backlog, with_pgoutput).wall_seconds
    report.add_maximum(name, f"{reader}: time against pg_recvlogical", wall_seconds / pgoutput, 1.1)
    report.add_minimum(
        name, f"{reader}: speed against Debezium", debezium / wall_seconds, PGOUTPUT_SHIPPER_OVER_DEBEZIUM[name]
    )


def run_functions_section(context: BenchmarkContext) -> None:
    """What catching up through the SQL functions would cost, beside the stream."""
    temp_bytes_query = "SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()"
    for load in context.filter_workloads(workloads.REFERENCE):
        with Backlog(context.environment.cluster, load) as backlog:
            backlog.write()
            stream_seconds = context.measure_stream(load.name, backlog, WAL2BQ)
            for steps, reader in (1, "catching up by SQL function, at once"), (10, "the same, in ten steps"):
                before = backlog.database.fetch_value(temp_bytes_query)
                wall_seconds = context.measure_fastest(
                    load.name, reader, peers.measure_catch_up_by_function, backlog, steps
                ).wall_seconds
                temporary = (backlog.database.fetch_value(temp_bytes_query) - before) / context.repeat
                context.report.add_figure(
                    load.name, f"{reader}: time against the stream", wall_seconds / stream_seconds
                )
                context.report.add_figure(
                    load.name, f"{reader}: the server's temporary files", temporary / MEGABYTE, " MB"
                )


def run_network_section(context: BenchmarkContext) -> None:
    """The shipper with 50 ms of round trip to BigQuery."""

    def drain_with_latency(backlog: Backlog, factory: Callable[[], Pipeline]) -> Measurement:
        pipeline = factory()
        with context.environment.add_network_latency(pipeline, ROUND_TRIP_SECONDS):
            measurement = context.environment.measure_drain(backlog, pipeline)
        # The sink's timestamp excludes the delay of the last response.
        return dataclasses.replace(measurement, wall_seconds=measurement.wall_seconds + ROUND_TRIP_SECONDS)

    # Opening the connections takes four round trips, once, which is much of a one-second run.
    longer = dataclasses.replace(workloads.BULK, name="bulk, 4 times", rows=4 * workloads.BULK.rows)
    for load in context.filter_workloads([workloads.BULK, longer]):
        with Backlog(context.environment.cluster, load) as backlog:
            loopback_factory, delayed_factory = context.prepare_pipelines(backlog), context.prepare_pipelines(backlog)
            backlog.write()
            loopback = context.measure_drain(load.name, "shipper, on loopback", backlog, loopback_factory).wall_seconds
            wall_seconds = context.measure_fastest(
                load.name, "shipper, 50 ms away", drain_with_latency, backlog, delayed_factory
            ).wall_seconds
            context.report.add_minimum(
                load.name, "rate 50 ms away against loopback", 100 * loopback / wall_seconds, 80, "%"
            )


def run_split_section(context: BenchmarkContext) -> None:
    """Two shippers with a table each, beside one with both."""
    name = workloads.TWO_TABLES.name
    with Backlog(context.environment.cluster, workloads.TWO_TABLES.scale_rows(context.scale)) as backlog:
        single_factory = context.prepare_pipelines(backlog)
        split_factories = [context.prepare_pipelines(backlog, tables=[table]) for table in backlog.tables]
        backlog.write()
        single_seconds = context.measure_drain(name, "one shipper", backlog, single_factory).wall_seconds
        split_seconds = context.measure_drain(name, "two shippers", backlog, *split_factories).wall_seconds
        context.report.add_figure(name, "two shippers: speed against one", single_seconds / split_seconds)


def run_copy_section(context: BenchmarkContext) -> None:
    """The initial copy and verify's reading of the source, beside COPY and Debezium's snapshot."""
    environment, report = context.environment, context.report
    with Backlog(environment.cluster, workloads.BULK.scale_rows(context.scale)) as backlog:
        backlog.write()
        copy_seconds = context.measure_fastest("bulk", "COPY TO /dev/null", peers.measure_copy, backlog).wall_seconds
        snapshot = context.measure_fastest(
            "bulk", "Debezium's snapshot", peers.measure_debezium, backlog, True
        ).wall_seconds

        backlog.log_statement_durations()
        pipelines = [environment.create_pipeline(backlog.database) for _ in range(context.repeat)]
        unused_pipelines = iter(pipelines)
        wall_seconds = context.measure_fastest(
            "bulk", "initial copy", lambda: measure_initial_copy(environment, backlog, next(unused_pipelines))
        ).wall_seconds
        report.add_maximum("bulk", "initial copy: time against COPY", wall_seconds / copy_seconds, 1.5)
        report.add_minimum("bulk", "initial copy: speed against Debezium's snapshot", snapshot / wall_seconds, 5)
        wall_seconds = context.measure_fastest(
            "bulk", "verify, the source's side", measure_verify_source, environment, pipelines[0]
        ).wall_seconds
        report.add_maximum("bulk", "verify, the source's side: time against COPY", wall_seconds / copy_seconds, 2)


def measure_shipper_command(
    environment: BenchmarkEnvironment, pipeline: Pipeline, *arguments: str, expected_exit_code: int = 0
) -> Measurement:
    monitor = ResourceMonitor(environment.cluster)
    process = pipeline.spawn(*arguments)
    monitor.clients.append(process.pid)
    monitor.sample_until_exit(process.pid)
    measurement = monitor.read()
    if process.wait() != expected_exit_code:
        raise RuntimeError(process.describe())
    return measurement


def measure_initial_copy(environment: BenchmarkEnvironment, backlog: Backlog, pipeline: Pipeline) -> Measurement:
    """From the start of the first COPY to the last row's acknowledgement."""
    environment.sink.read_new_receipts()
    launch_time = time.time()
    measurement = measure_shipper_command(environment, pipeline, "run", "--once")
    start, _ = environment.get_copy_interval(launch_time)
    return dataclasses.replace(
        measurement, wall_seconds=environment.get_last_acknowledgement_time(backlog.workload.rows) - start
    )


def measure_verify_source(environment: BenchmarkEnvironment, pipeline: Pipeline) -> Measurement:
    """From the start of the first COPY to the end of the last. BigQuery has no rows, so its query is made to fail."""
    control = pipeline.bigquery.control
    fault_id = control.inject(Fault("error", op="jobs.query", sql="wal2bq_verify_", reason="invalid"))
    launch_time = time.time()
    measurement = measure_shipper_command(environment, pipeline, "verify", expected_exit_code=EXIT_NOT_CURRENT)
    if control.hits(fault_id) != 1:
        raise RuntimeError(f"verify did not query BigQuery: {pipeline.describe_shippers()}")
    start, end = environment.get_copy_interval(launch_time)
    return dataclasses.replace(measurement, wall_seconds=end - start)


def run_latency_section(context: BenchmarkContext) -> None:
    """From commit to BigQuery's acknowledgement, at 1,000 transactions a second."""
    append_latencies, flush_latencies = measure_commit_latencies(context.environment, LATENCY_SECONDS)
    load = LATENCY_LOAD
    context.report.add_figure(load, "rate reached", len(append_latencies) / LATENCY_SECONDS, " a second")
    context.report.add_maximum(
        load, "commit to acknowledged append: mean", statistics.mean(append_latencies), 100, " ms"
    )
    context.report.add_maximum(load, "commit to acknowledged append: p99", compute_p99(append_latencies), 250, " ms")
    context.report.add_maximum(load, "commit to flush watermark: p99", compute_p99(flush_latencies), 1000, " ms")


def measure_commit_latencies(environment: BenchmarkEnvironment, seconds: int) -> tuple[list[float], list[float]]:
    """Runs pgbench for `seconds`, and returns the result of compute_commit_latencies()."""
    with Backlog(environment.cluster, workloads.make_single_rows(1)) as backlog:
        pipeline = environment.prepare_pipeline(backlog)
        environment.sink.read_new_receipts()
        pipeline.start()
        wait_for_confirmation(ResourceMonitor(environment.cluster), pipeline, pipeline.get_wal_lsn())
        options = ["--rate=1000", f"--time={seconds}", "--client=4", "--no-vacuum", "--file=-"]
        script = "INSERT INTO item VALUES (txid_current(), md5(random()::text))"
        command = [str(environment.cluster.bindir / "pgbench"), *options, backlog.database.conninfo()]
        subprocess.run(command, input=script, text=True, check=True, stdout=subprocess.DEVNULL)
        wait_for_confirmation(ResourceMonitor(environment.cluster), pipeline, pipeline.get_wal_lsn())
        pipeline.stop()
        append_latencies, flush_latencies = compute_commit_latencies(environment)
        if len(append_latencies) != backlog.database.fetch_value("SELECT count(*) FROM item"):
            raise RuntimeError("the sink's row count differs from the table's")
    return append_latencies, flush_latencies


def compute_p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100)[-1]


def compute_commit_latencies(environment: BenchmarkEnvironment) -> tuple[list[float], list[float]]:
    """For each row, the milliseconds until its append was acknowledged, and until a flush watermark above it was."""
    receipts = [receipt for receipt in environment.sink.read_new_receipts() if receipt.request]
    journal = decode_appended_rows([receipt for receipt in receipts if not receipt.is_for_log_table])
    times, watermarks = zip(
        *((acknowledged_at, getattr(row, "landed", "")) for acknowledged_at, row in journal), strict=True
    )
    highest = list(itertools.accumulate(watermarks, max))
    append_latencies, flush_latencies = [], []
    for acknowledged_at, row in decode_appended_rows([receipt for receipt in receipts if receipt.is_for_log_table]):
        committed = row._commit_time / 1e6
        append_latencies.append(1000 * (acknowledged_at - committed))
        flush_latencies.append(1000 * (times[bisect.bisect(highest, row._pos)] - committed))
    return append_latencies, flush_latencies


def run_idle_section(context: BenchmarkContext) -> None:
    """A restart with 2,000 tables, and then an idle period."""
    environment, report, load = context.environment, context.report, f"{IDLE_TABLES:,} tables"
    one_row = Workload(load, workloads.create_tables(IDLE_TABLES), "INSERT INTO t0 VALUES (lo)", 1, 1)
    with Backlog(environment.cluster, one_row) as backlog:
        pipeline = environment.prepare_pipeline(backlog)
        backlog.write()
        environment.sink.read_new_receipts()
        launch_time = time.time()
        pid = pipeline.start().pid
        wait_for_confirmation(ResourceMonitor(environment.cluster), pipeline, backlog.end_lsn)

        queries = len(pipeline.bigquery.control.requests("jobs.query"))
        monitor, before = ResourceMonitor(environment.cluster), read_cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        client, server, memory = read_cpu_seconds(pid) - before, monitor.read().server_cpu, get_peak_memory(pid)
        queries = len(pipeline.bigquery.control.requests("jobs.query")) - queries
        pipeline.stop()

    report.add_maximum(
        load, "restart to first acknowledged row", environment.get_last_acknowledgement_time(1) - launch_time, 10, " s"
    )
    report.add_maximum(load, "idle: the shipper's share of a core", 100 * client / IDLE_SECONDS, 1, "%")
    report.add_figure(load, "idle: the server's share of a core", 100 * server / IDLE_SECONDS, "%")
    report.add_maximum(load, "idle: queries", queries, 0, "")
    report.add_figure(load, "peak memory", memory / MEGABYTE, " MB")


def run_wide_section(context: BenchmarkContext) -> None:
    """Other shapes of row and of traffic, each at two sizes."""
    for shape in workloads.WIDE:
        if context.filter_workloads([shape(1)]):
            small, large = (measure_wide_load(context, shape(scale)) for scale in (1, 10))
            context.report.add_figure(shape(1).name, "shipper: time for ten times the rows", large / small)


def measure_wide_load(context: BenchmarkContext, load: Workload) -> float:
    name = f"{load.name}, {load.rows:,} rows"
    with Backlog(context.environment.cluster, load) as backlog:
        factory = context.prepare_pipelines(backlog)
        backlog.write()
        wal2bq_seconds = context.measure_stream(name, backlog, WAL2BQ)
        fastest = min(context.measure_stream(name, backlog, peer) for peer in (PGOUTPUT, WAL2JSON_1, WAL2JSON_2))
        context.report.add_minimum(name, "plugin: speed against the fastest peer", fastest / wal2bq_seconds, 1)
        return context.measure_drain(name, "shipper, stream", backlog, factory).wall_seconds
