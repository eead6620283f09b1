"""Replicates a busy database for some minutes, and reports what Google's documentation leaves open.

The report has no project name, account or secret, so that it can be pasted into a bug.
"""

import gzip
import io
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from typing import Any

import fastavro
import google.auth
from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery as google_bigquery
from harness import bank
from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from harness.shipper import get_shipper_path
from harness.writers import Connection, Writers

from live.probe_dataset import ProbeDataset, describe_outcome

JOIN_SIZES = (2, 5, 10)
ITEM_TABLES = [f"item{index}" for index in range(max(JOIN_SIZES))]
ITEM_COUNT = 20
MIN_STATE_COUNT = 3
MAX_ERROR_CHARACTERS = 400
LOAD_FILE_BYTES = 256 << 20
EMULATED_LOAD_FILE_BYTES = 1 << 20
MAX_AUDIT_LOG_ENTRIES = 1000
CONNECTIONS_METRIC = "bigquerystorage.googleapis.com/write/concurrent_connections"
TYPES_SCHEMA = r"""
    CREATE TABLE typed (id int8 PRIMARY KEY, flag bool, ratio float8, amount numeric(38, 9), large numeric(76, 38),
      note text, raw bytea, day date, clock time, local timestamp, instant timestamptz, document jsonb, numbers int[]);
    INSERT INTO typed VALUES
      (-9223372036854775808, false, '-Infinity', -1e28 - 1e-9, -1e37 - 1e-38, '', '', '0001-01-01', '00:00',
       '0001-01-01', '0001-01-01 00:00Z', '[]', '{}'),
      (9223372036854775807, true, 0.1, 1e28 + 1e-9, 1e37 + 1e-38, 'é', '\x00ff', '9999-12-31', '23:59:59.999999',
       '9999-12-31 23:59:59.999999', '9999-12-31 23:59:59.999999Z', '{"a": [1, null]}', '{1,-2}');
    INSERT INTO typed (id) VALUES (0);
"""
REDACTIONS = {
    r"https?://\S+": "URL",
    r"\S+@\S+": "ACCOUNT",
    r"\b(ya29\.|eyJ|1//)\S+": "TOKEN",
    r"projects/[^/\s]+": "projects/PROJECT",
    r"\b\d{9,}\b": "NUMBER",
    r"(?<![\w/])/[\w.-]+/\S+": "PATH",
}


class ProbeError(Exception):
    """BigQuery does not behave as wal2bq assumes."""


def redact_error(text: str, project: str) -> str:
    for pattern, replacement in REDACTIONS.items():
        text = re.sub(pattern, replacement, text)
    # A domain-scoped project is "domain:name", and messages may quote either part.
    for part in project.split(":"):
        text = text.replace(part, "PROJECT")
    return " ".join(text.split())[-MAX_ERROR_CHARACTERS:]


def build_schema() -> str:
    return (
        bank.SCHEMA
        + TYPES_SCHEMA
        + "".join(
            f"""
        CREATE TABLE {table} (id int PRIMARY KEY, position int, version int, body text);
        ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL;
        INSERT INTO {table} SELECT n, n, 0, repeat(md5(n::text), 100) FROM generate_series(1, {ITEM_COUNT}) n;"""
            for table in ITEM_TABLES
        )
    )


def update_item(connection: Connection, rng: random.Random) -> None:
    table, position = rng.choice(ITEM_TABLES), rng.randint(1, ITEM_COUNT)
    connection.execute(f"UPDATE {table} SET version = version + 1 WHERE position = {position}".encode())


def start_replication(pipeline: Pipeline) -> str:
    start_time = time.monotonic()
    pipeline.start()
    pipeline.await_replicated()
    return f"{len(pipeline.get_tables())} tables equal their source after {time.monotonic() - start_time:.0f} s"


def check_avro_types(pipeline: Pipeline) -> str:
    """The initial snapshot has been compared with the source, but it falls back to JSON if Avro is rejected."""
    assert pipeline.service is not None
    for line in pipeline.service.output.splitlines():
        if "will continue as JSON" in line:
            raise ProbeError(line)
    return "loaded, and equal to the source"


def make_view_recursive(pipeline: Pipeline) -> str:
    """A key change that omits an unchanged TOAST value is traced by a recursive query."""
    name = f"public.{ITEM_TABLES[0]}"
    pipeline.source.run_script(f"UPDATE {name} SET id = id + 1000")
    pipeline.await_replicated(name, relations=("live_view",))
    if "RECURSIVE" not in pipeline.bigquery.get_table(pipeline.get_table(name).live_view)["view"]["query"]:
        raise ProbeError("the live view is not recursive, so the joins do not test recursion")
    return "equals its source"


def join_live_views(pipeline: Pipeline, view_count: int) -> str:
    bigquery, tables = pipeline.bigquery, pipeline.get_tables()
    views = [bigquery.quote(tables[f"public.{name}"].live_view) for name in ITEM_TABLES[:view_count]]
    joins = "".join(f" JOIN {view} AS t{index} USING (position)" for index, view in enumerate(views[1:], 1))
    lengths = " + ".join(f"LENGTH(t{index}.body)" for index in range(view_count))
    query = {"query": f"SELECT COUNTIF({lengths} > 0) FROM {views[0]} AS t0{joins}", "useLegacySql": False}
    location = {"location": bigquery.location}
    resource = {"jobReference": {"projectId": bigquery.project, **location}, "configuration": {"query": query}}
    start_time = time.monotonic()
    job_id = bigquery.call("POST", "/jobs", json=resource)["jobReference"]["jobId"]
    result: dict[str, Any] = {}
    while not result.get("jobComplete"):
        result = bigquery.call("GET", f"/queries/{job_id}", params=location)
    seconds = time.monotonic() - start_time
    if (row_count := int(result["rows"][0]["f"][0]["v"])) != ITEM_COUNT:
        raise ProbeError(f"{row_count} complete rows, expected {ITEM_COUNT}")
    job = bigquery.call("GET", f"/jobs/{job_id}", params=location)
    usage = job["statistics"]["query"]
    warnings = sorted({warning["reason"] for warning in job["status"].get("errors", [])})
    return (
        f"{seconds:.1f} s, {int(usage['totalBytesBilled']) >> 20} MiB billed, "
        f"{usage.get('totalSlotMs', 'unknown')} slot ms, warnings: {', '.join(warnings) or 'none'}"
    )


def audit_snapshots(pipeline: Pipeline, deadline: float) -> str:
    query, durations, mismatch_count = bank.build_audit_query(pipeline), [], 0
    balances: set[int] = set()
    # Reads of a single state would prove nothing, so a slow start extends the deadline.
    extended_deadline = max(deadline, time.monotonic() + pipeline.timeout)
    while time.monotonic() < (deadline if len(balances) >= MIN_STATE_COUNT else extended_deadline):
        start_time = time.monotonic()
        ((current_count, checking, savings),) = pipeline.bigquery.fetch_rows(query)
        durations.append(time.monotonic() - start_time)
        if current_count != len(bank.TABLES):
            raise ProbeError("a table stopped being current")
        mismatch_count += checking + savings != bank.TOTAL
        balances.add(checking)
        time.sleep(1)
    summary = (
        f"{mismatch_count} of {len(durations)} reads had a wrong total, over {len(balances)} distinct states; "
        f"median {statistics.median(durations):.1f} s a read"
    )
    if mismatch_count or len(balances) < MIN_STATE_COUNT:
        raise ProbeError(summary)
    return summary


def add_dropped_column(pipeline: Pipeline) -> str:
    name = f"public.{ITEM_TABLES[1]}"
    pipeline.source.run_script(f"ALTER TABLE {name} DROP version")
    pipeline.await_replicated(name)
    start_time = time.monotonic()
    pipeline.source.run_script(f"ALTER TABLE {name} ADD version text; UPDATE {name} SET version = 'v' || id")
    pipeline.await_replicated(name)
    return f"the replica equals its source after {time.monotonic() - start_time:.0f} s"


def append_by_location(probe_dataset: ProbeDataset) -> str:
    """write_location is the only routing header, as in the shipper's calls."""
    tables = ["first", "second"]
    for table in tables:
        probe_dataset.query(f"CREATE TABLE `~.{table}` (id INT64)")
        probe_dataset.append_when_ready(table, {"id": 0})
    bigquery = probe_dataset.bigquery
    routing = f"write_location=projects/{bigquery.project}/locations/{bigquery.location}"
    probe_dataset.append_batches(routing, [(table, [{"id": 1}]) for table in tables])
    for table in tables:
        if (rows := probe_dataset.query(f"SELECT COUNT(*) FROM `~.{table}` WHERE id = 1")) != [(1,)]:
            raise ProbeError(f"the table {table} has {rows} of the rows, expected 1")
    return "accepted, and both tables have their row"


def append_both_row_kinds(probe_dataset: ProbeDataset) -> str:
    """wal2bq never does this, so either answer passes."""
    upsert = {"id": 1, "_CHANGE_TYPE": "UPSERT"}
    probe_dataset.query("CREATE TABLE `~.upserted` (id INT64, PRIMARY KEY (id) NOT ENFORCED) CLUSTER BY id")
    probe_dataset.query("CREATE TABLE `~.appended` (id INT64)")
    probe_dataset.append_when_ready("upserted", upsert)
    probe_dataset.append_when_ready("appended", {"id": 0})
    bigquery = probe_dataset.bigquery
    routing = f"write_location=projects/{bigquery.project}/locations/{bigquery.location}"
    batches: list[tuple[str, list[dict[str, Any]]]] = [("upserted", [upsert]), ("appended", [{"id": 1}])]
    outcome = describe_outcome(partial(probe_dataset.append_batches, routing, batches))
    return redact_error(outcome, bigquery.project)


def merge_streamed_rows(probe_dataset: ProbeDataset) -> str:
    probe_dataset.query("CREATE TABLE `~.streamed` (id INT64) PARTITION BY _PARTITIONDATE")
    probe_dataset.query("CREATE TABLE `~.merged` (id INT64)")
    probe_dataset.append_when_ready("streamed", {"id": 0})
    probe_dataset.append("streamed", {"id": 1})
    probe_dataset.query("""
        BEGIN TRANSACTION;
        MERGE `~.merged` AS t USING (SELECT DISTINCT id FROM `~.streamed`
          WHERE _PARTITIONTIME >= TIMESTAMP '2026-01-01' OR _PARTITIONTIME IS NULL) AS s ON t.id = s.id
        WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id);
        COMMIT TRANSACTION""")
    if (rows := probe_dataset.query("SELECT id FROM `~.merged` ORDER BY id")) != [(0,), (1,)]:
        raise ProbeError(f"it merged {rows}, expected the ids 0 and 1")
    return "sees every acknowledged row"


def time_load_job(probe_dataset: ProbeDataset, source_format: str) -> str:
    """A row's 500 hex digits compress to about 290 bytes."""
    file_bytes = EMULATED_LOAD_FILE_BYTES if probe_dataset.emulated else LOAD_FILE_BYTES
    bodies = (random.randbytes(250).hex() for _ in range(file_bytes // 290))
    table, file = f"loaded_{source_format.lower()}", io.BytesIO()
    config = google_bigquery.LoadJobConfig(source_format=source_format)
    if source_format == "AVRO":
        schema = {"type": "record", "name": "Row", "fields": [{"name": "body", "type": ["null", "string"]}]}
        fastavro.writer(file, schema, ({"body": body} for body in bodies), codec="deflate", sync_interval=1 << 20)
        config.use_avro_logical_types = True
    else:
        with gzip.open(file, "wt", compresslevel=1) as lines:
            lines.writelines(f'{{"body":"{body}"}}\n' for body in bodies)
        config.schema = [google_bigquery.SchemaField("body", "STRING")]
    probe_dataset.query(f"CREATE TABLE `~.{table}` (body STRING)")
    size, start_time = file.tell(), time.monotonic()
    job = probe_dataset.client.load_table_from_file(
        file, f"{probe_dataset.path}.{table}", rewind=True, job_config=config
    )
    uploaded_time = time.monotonic()
    job.result()
    load_seconds = time.monotonic() - uploaded_time
    return f"{size / 2**20:.0f} MiB, {uploaded_time - start_time:.0f} s to upload and {load_seconds:.0f} s to load"


def count_connections(bigquery: BigQueryFixture, start_time: datetime) -> str:
    """Google's own counts, for the whole project."""
    if bigquery.endpoints:
        return "not measured, since an emulator has no Cloud Monitoring or Cloud Logging"
    credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    session = AuthorizedSession(credentials)  # type: ignore[no-untyped-call]
    project, start = f"projects/{bigquery.project}", start_time.isoformat()
    metrics = session.get(
        f"https://monitoring.googleapis.com/v3/{project}/timeSeries",
        params={
            "filter": f'metric.type = "{CONNECTIONS_METRIC}"',
            "interval.startTime": start,
            "interval.endTime": datetime.now(UTC).isoformat(),
        },
    )
    log_filter = f'protoPayload.methodName:"AppendRows" AND timestamp >= "{start}"'
    logs = session.post(
        "https://logging.googleapis.com/v2/entries:list",
        json={"resourceNames": [project], "filter": log_filter, "pageSize": MAX_AUDIT_LOG_ENTRIES},
    )
    connections = f"unknown (HTTP {metrics.status_code}; it needs roles/monitoring.viewer)"
    entries = f"unknown (HTTP {logs.status_code}; it needs roles/logging.privateLogViewer)"
    if metrics.ok:
        points = [point for series in metrics.json().get("timeSeries", []) for point in series["points"]]
        connections = str(max((int(point["value"].get("int64Value", 0)) for point in points), default="no samples yet"))
    if logs.ok:
        entries = f"{len(logs.json().get('entries', []))}{' or more' if 'nextPageToken' in logs.json() else ''}"
    minutes = (datetime.now(UTC) - start_time).total_seconds() / 60
    return f"in {minutes:.0f} minutes, peak connections: {connections}; audit log entries: {entries}"


def compare_final_state(pipeline: Pipeline) -> str:
    pipeline.await_replicated()
    return "every replica and live view equals its source"


class Report:
    def __init__(self, bigquery: BigQueryFixture) -> None:
        self._project = bigquery.project
        self.failure_count = 0
        version = subprocess.check_output([get_shipper_path(), "--version"], text=True).strip()
        backend = "an emulator" if bigquery.endpoints else "BigQuery"
        self.lines = [f"### Smoke run of {version} on {backend}, in {bigquery.location}", ""]

    def run_probe(self, question: str, probe: Callable[[], str]) -> bool:
        print(f"{question} ...", file=sys.stderr, flush=True)
        try:
            self.lines.append(f"- {question}: {probe()}")
            return True
        except Exception as error:
            self.failure_count += 1
            self.lines.append(
                f"- {question}: FAILED, {type(error).__name__}: {redact_error(str(error), self._project)}"
            )
            return False


def run_pipeline_probes(report: Report, pipeline: Pipeline, seconds: float) -> None:
    # The last fifth is left for the schema change and the final comparison.
    audit_deadline = time.monotonic() + 0.8 * seconds
    start_time = datetime.now(UTC)
    pipeline.source.run_script(build_schema())
    if not report.run_probe("Initial snapshot", partial(start_replication, pipeline)):
        return
    report.run_probe("Every column type in an Avro load", partial(check_avro_types, pipeline))
    report.run_probe("A recursive live view", partial(make_view_recursive, pipeline))
    with Writers(pipeline.source, bank.transfer, update_item, delay=0.1):
        for size in JOIN_SIZES:
            report.run_probe(f"A join of {size} live views, one recursive", partial(join_live_views, pipeline, size))
        report.run_probe("One snapshot across two streamed tables", partial(audit_snapshots, pipeline, audit_deadline))
    report.run_probe("A column dropped, and added with another type", partial(add_dropped_column, pipeline))
    report.run_probe("Final state", partial(compare_final_state, pipeline))
    report.run_probe("AppendRows connections and audit logs", partial(count_connections, pipeline.bigquery, start_time))


def main() -> None:
    seconds = float(os.environ.get("WAL2BQ_SMOKE_SECONDS", "600"))
    with ExitStack() as stack:
        bigquery = BigQueryFixture.create_live()
        stack.callback(bigquery.close)
        probe_dataset = ProbeDataset(bigquery)
        stack.callback(probe_dataset.close)
        report = Report(bigquery)
        stack.callback(lambda: print("\n".join(report.lines), flush=True))
        report.run_probe("Two tables on one call, routed by write_location", partial(append_by_location, probe_dataset))
        report.run_probe("An upsert table, then a log, on one call", partial(append_both_row_kinds, probe_dataset))
        report.run_probe("A MERGE of streamed rows in a transaction", partial(merge_streamed_rows, probe_dataset))
        for source_format in ("AVRO", "NEWLINE_DELIMITED_JSON"):
            report.run_probe(f"One load job of {source_format}", partial(time_load_job, probe_dataset, source_format))
        database = stack.enter_context(Cluster()).create_database()
        pipeline = stack.enter_context(Pipeline(database, bigquery, freshness="20s"))
        run_pipeline_probes(report, pipeline, seconds)
    sys.exit(1 if report.failure_count else 0)


if __name__ == "__main__":
    main()
