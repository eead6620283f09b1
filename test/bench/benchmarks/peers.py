"""The readers that need no BigQuery: output plugins drained to /dev/null, COPY, and Debezium."""

import functools
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from harness import ROOT
from harness.postgres import SUPERUSER

from benchmarks.backlog import PUBLICATION, Backlog
from benchmarks.resource_monitor import Measurement, ResourceMonitor, measure_command, run_process

DEBEZIUM_SOURCES = Path(__file__).resolve().parents[1] / "debezium"
DEBEZIUM_BUILD = ROOT / ".build" / "bench" / "debezium"


@dataclass(frozen=True)
class Plugin:
    label: str
    name: str
    options: dict[str, str]


WAL2BQ = Plugin("wal2bq plugin", "wal2bq", {"include-tables": "public.*"})
PGOUTPUT = Plugin("pgoutput", "pgoutput", {"proto_version": "1", "publication_names": PUBLICATION})
WAL2JSON_1 = Plugin("wal2json format 1", "wal2json", {"format-version": "1", "add-tables": "public.*"})
WAL2JSON_2 = Plugin("wal2json format 2", "wal2json", {"format-version": "2", "add-tables": "public.*"})


def measure_stream(backlog: Backlog, plugin: Plugin) -> Measurement:
    options = [f"--option={name}={value}" for name, value in plugin.options.items()]
    source = ["--dbname", backlog.database.conninfo(), "--slot", backlog.copy_slot(plugin.name), *options]
    drain = ["--start", "--no-loop", "--endpos", backlog.end_lsn, "--file=/dev/null", "--fsync-interval=0"]
    return measure_command(backlog.cluster, [backlog.cluster.bindir / "pg_recvlogical", *source, *drain])


def measure_statements(backlog: Backlog, *statements: str) -> Measurement:
    commands = [f"--command={statement}" for statement in statements]
    psql: list[str | Path] = [backlog.cluster.bindir / "psql", "-X", "--set=ON_ERROR_STOP=1"]
    return measure_command(backlog.cluster, [*psql, *commands, backlog.database.conninfo()])


def format_peek_call(slot: str, end: str, plugin: Plugin) -> str:
    arguments = [argument for option in plugin.options.items() for argument in option]
    return f"pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL, VARIADIC ARRAY{arguments})"


def measure_sql_function(backlog: Backlog, plugin: Plugin) -> Measurement:
    return measure_statements(
        backlog, f"SELECT count(*) FROM {format_peek_call(backlog.copy_slot(plugin.name), backlog.end_lsn, plugin)}"
    )


def measure_catch_up_by_function(backlog: Backlog, steps: int) -> Measurement:
    """Peeks and then advances the slot, since a shipper may advance it only after it has flushed the lines."""
    slot = backlog.copy_slot(WAL2BQ.name)
    end_lsns = backlog.database.fetch_rows(
        """SELECT (confirmed_flush_lsn + ceil((%(end)s - confirmed_flush_lsn) * step / %(steps)s))::text
        FROM pg_replication_slots, generate_series(1, %(steps)s) step WHERE slot_name = %(slot)s ORDER BY step""",
        {"end": backlog.end_lsn, "steps": steps, "slot": slot},
    )
    statements = []
    for (end,) in end_lsns:
        statements.append(f"COPY (SELECT data FROM {format_peek_call(slot, end, WAL2BQ)}) TO STDOUT (FORMAT binary)")
        statements.append(f"SELECT pg_replication_slot_advance('{slot}', '{end}')")
    return measure_statements(backlog, *statements)


def measure_copy(backlog: Backlog) -> Measurement:
    (table,) = backlog.tables
    return measure_statements(backlog, f"COPY {table} TO STDOUT")


@functools.cache
def build_debezium_class_path() -> str:
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
    maven = ["mvn", "-q", "-B", "-f", str(DEBEZIUM_SOURCES / "pom.xml"), f"-DoutputDirectory={DEBEZIUM_BUILD}"]
    class_path = f"{DEBEZIUM_BUILD}:{DEBEZIUM_BUILD}/*"
    shutil.rmtree(DEBEZIUM_BUILD, ignore_errors=True)  # The class path must not have the jars of an earlier version.
    fetched = subprocess.run([*maven, goal], capture_output=True, text=True)
    if fetched.returncode != 0:
        raise RuntimeError(f"could not fetch Debezium: {fetched.stdout}{fetched.stderr}")
    subprocess.run(
        ["javac", "--release", "25", "-cp", class_path, "-d", DEBEZIUM_BUILD, DEBEZIUM_SOURCES / "Drain.java"],
        check=True,
    )
    return class_path


def measure_debezium(backlog: Backlog, snapshot: bool = False) -> Measurement:
    """Extrapolates from the second half of the records, to exclude JVM startup and JIT compilation."""
    settings = {
        "name": "bench",
        "topic.prefix": "bench",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": backlog.cluster.port,
        "database.user": SUPERUSER,
        "database.dbname": backlog.database.name,
        "plugin.name": "pgoutput",
        "slot.name": backlog.copy_slot("pgoutput"),
        "publication.name": PUBLICATION,
        "publication.autocreate.mode": "disabled",
        "snapshot.mode": "initial_only" if snapshot else "no_data",
        "max.batch.size": 8192,
        "max.queue.size": 32768,
        "poll.interval.ms": 10,
        "record.processing.threads": 1,
    }
    java = ["java", "-cp", build_debezium_class_path(), "Drain", str(backlog.workload.changes)]
    monitor = ResourceMonitor(backlog.cluster)
    with run_process([*java, *(f"{name}={value}" for name, value in settings.items())]) as process:
        monitor.clients.append(process.pid)
        warmup_count = read_record_count(monitor, process)
        monitor.exclude_startup()
        total_count = read_record_count(monitor, process)
        run = monitor.read()
    scale = total_count / (total_count - warmup_count)
    return replace(run, wall_seconds=run.wall_seconds * scale, client_cpu=run.client_cpu * scale)


def read_record_count(monitor: ResourceMonitor, process: subprocess.Popen[bytes]) -> int:
    assert process.stdout is not None
    monitor.sample_until_readable(process.stdout.fileno())
    if not (count := process.stdout.readline()):
        raise RuntimeError("Debezium exited before it had read every record")
    return int(count)
