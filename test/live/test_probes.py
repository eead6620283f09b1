"""Behaviour that Google does not document. Each probe reports what it finds, and asserts what wal2bq relies on.

Only a real project answers these questions. On the local BigQuery they show no more than that the probes run.
"""

import itertools
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cloud.client import Client, build_append_request, build_driver
from google.cloud import bigquery as google_bigquery

from .probe_dataset import describe_outcome

TIMEOUT_MINUTES = int(os.environ.get("WAL2BQ_LIVE_MINUTES", 20))
GOOGLE = {"endpoint": "https://bigquery.googleapis.com", "grpc_endpoint": "https://bigquerystorage.googleapis.com"}


@pytest.fixture
def shipper_client(probe_dataset, tmp_path):
    client = Client(build_driver(), {} if probe_dataset.emulated else dict(os.environ), tmp_path / "client.log")
    project_settings = {"project": probe_dataset.bigquery.project, "location": probe_dataset.bigquery.location}
    client.call(
        "configure", **project_settings, **(probe_dataset.bigquery.endpoints or GOOGLE), slot="probe", real_sleep=True
    )
    client.call("open")
    yield client
    client.close()


def measure_minutes_until(probe_dataset, condition):
    """Returns None on timeout."""
    for minute in range(TIMEOUT_MINUTES + 1):
        if condition():
            return minute
        probe_dataset.wait(60)
    return None


def test_appends_on_a_long_lived_connection(probe_dataset, shipper_client, report):
    def append(*tables):
        requests = [{**build_append_request(table, [1]), "dataset": probe_dataset.dataset} for table in tables]
        started = time.monotonic()
        assert [outcome.kind for outcome in shipper_client.append(*requests)] == ["NONE"] * len(tables)
        return 1000 * (time.monotonic() - started)

    for table in "ab":
        probe_dataset.query(f"CREATE TABLE `~.{table}` (id INT64, note STRING)")
        probe_dataset.append_when_ready(table, {"id": 0})
    for tables in ("a", "ab"):
        times = [append(*tables) for _ in range(50)]
        summary = f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
        report(f"an append for {len(tables)} table(s)", summary)
    report("retries in 100 appends", shipper_client.call("get_retry_count"))
    assert probe_dataset.query("SELECT COUNT(*) FROM `~.b` WHERE id = 1")[0][0] >= 50

    (missing,) = shipper_client.append({**build_append_request("missing", [1]), "dataset": probe_dataset.dataset})
    report("an append to a missing table", missing.message)
    assert missing.kind == "NOT_FOUND"


def test_an_older_sequence_loses_after_a_background_apply(probe_dataset, report):
    def upsert(note, sequence):
        return {"id": 1, "note": note, "_CHANGE_TYPE": "UPSERT", "_CHANGE_SEQUENCE_NUMBER": sequence}

    def is_applied():
        watermark = "SELECT upsert_stream_apply_watermark IS NOT NULL FROM `~.INFORMATION_SCHEMA.TABLES`"
        return "True" in describe_outcome(lambda: probe_dataset.query(watermark))

    probe_dataset.query("CREATE TABLE `~.t` (id INT64, note STRING, PRIMARY KEY (id) NOT ENFORCED) CLUSTER BY id")
    probe_dataset.query("ALTER TABLE `~.t` SET OPTIONS (max_staleness = INTERVAL 1 MINUTE)")
    probe_dataset.append_when_ready("t", upsert("newer", "2"))
    report("minutes until a background apply was seen", measure_minutes_until(probe_dataset, is_applied))
    probe_dataset.append("t", upsert("older", "1"))
    probe_dataset.query("ALTER TABLE `~.t` SET OPTIONS (max_staleness = INTERVAL 0 SECOND)")
    winner = probe_dataset.query("SELECT note FROM `~.t`")
    report("the row after an older upsert", winner)
    assert winner == [("newer",)]

    def delete():
        return describe_outcome(lambda: probe_dataset.query("DELETE FROM `~.t` WHERE id = 2"))

    report("DML just after upserts", delete())
    report(
        f"minutes until DML works, of {TIMEOUT_MINUTES}",
        measure_minutes_until(probe_dataset, lambda: delete() == "accepted"),
    )


def test_statements_over_freshly_streamed_rows(probe_dataset, report):
    for table in ("log", "replica"):
        probe_dataset.query(f"CREATE TABLE `~.{table}` (id INT64)")
    probe_dataset.append_when_ready("log", {"id": 1})
    merge = "MERGE `~.replica` r USING `~.log` l ON r.id = l.id WHEN NOT MATCHED THEN INSERT (id) VALUES (l.id)"
    report(
        "a transaction that reads them",
        describe_outcome(lambda: probe_dataset.query(f"BEGIN TRANSACTION; {merge}; COMMIT TRANSACTION")),
    )

    # The shipper's merge reads the log before its transaction begins.
    probe_dataset.append("log", {"id": 2})
    probe_dataset.query(
        "CREATE TEMP TABLE delta AS SELECT id FROM `~.log`; BEGIN TRANSACTION; DELETE FROM `~.replica` WHERE TRUE;"
        " INSERT `~.replica` (id) SELECT id FROM delta; COMMIT TRANSACTION"
    )
    assert probe_dataset.query("SELECT id FROM `~.replica` ORDER BY id") == [(1,), (2,)]

    report("DELETE of one of them", describe_outcome(lambda: probe_dataset.query("DELETE FROM `~.log` WHERE id = 1")))
    report("TRUNCATE", describe_outcome(lambda: probe_dataset.query("TRUNCATE TABLE `~.log`")))
    report("rows left", probe_dataset.query("SELECT id FROM `~.log`"))


def test_max_staleness(probe_dataset, report):
    table = google_bigquery.Table(f"{probe_dataset.path}.t", [{"name": "id", "type": "INT64"}])
    table.max_staleness = "0-0 0 0:15:0"
    probe_dataset.client.create_table(table)
    report("maxStaleness given to tables.insert reads back as", probe_dataset.client.get_table(table).max_staleness)
    probe_dataset.query("ALTER TABLE `~.t` SET OPTIONS (max_staleness = INTERVAL 20 MINUTE)")
    stored = probe_dataset.client.get_table(table).max_staleness
    report("max_staleness set by ALTER TABLE reads back as", stored)
    assert "20" in stored


def test_the_request_size_limit_and_gzip(probe_dataset, report):
    def send(megabytes):
        return describe_outcome(lambda: probe_dataset.append("t", *[{"note": "x" * 1_000_000}] * megabytes))

    probe_dataset.query("CREATE TABLE `~.t` (note STRING)")
    probe_dataset.append_when_ready("t", {"note": ""})
    outcomes = {megabytes: send(megabytes) for megabytes in (9, 15, 25)}
    for megabytes, outcome in outcomes.items():
        report(f"{megabytes} MB that gzip to almost nothing", outcome)
    assert outcomes[9] == "accepted"


@pytest.mark.parametrize(
    "kind, value, loaded, streamed",
    [
        ("STRING", "invalid UTF-8", b'"a\xffb"', b"a\xffb"),
        ("STRING", "a NUL", rb'"a\u0000b"', b"a\0b"),
        ("JSON", "a NUL", rb'{"a":"\u0000"}', rb'{"a":"\u0000"}'),
        ("JSON", "a lone surrogate", rb'["\ud800"]', rb'["\ud800"]'),
        ("NUMERIC", "ten decimals", b'"0.1234567895"', b"0.1234567895"),
        ("INTERVAL", "ISO 8601", b'"P1Y2M3DT4H5M6S"', b"P1Y2M3DT4H5M6S"),
        ("INTERVAL", "the canonical form", b'"1-2 3 4:5:6"', b"1-2 3 4:5:6"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_edge_case_values(probe_dataset, report, kind, value, loaded, streamed):
    """With either transport, the row must be stored if and only if the request was accepted."""

    def probe(transport, row_id, send):
        outcome = describe_outcome(send)
        stored = probe_dataset.query(f"SELECT v FROM `~.t` WHERE id = {row_id}")
        report(f"{value} in {kind}, {transport}", f"{outcome}; stored {stored}")
        assert len(stored) == (outcome == "accepted")

    creation = describe_outcome(lambda: probe_dataset.query(f"CREATE TABLE `~.t` (id INT64, v {kind})"))
    if probe_dataset.emulated and creation != "accepted":
        pytest.skip(creation)
    probe_dataset.append_when_ready("t", {"id": 0})
    probe("loaded", 1, lambda: probe_dataset.load("t", b'{"id":1,"v":%s}\n' % loaded))
    probe("streamed", 2, lambda: probe_dataset.append("t", {"id": 2, "v": streamed}))


def test_a_watermark_is_never_visible_before_its_rows(probe_dataset, report):
    """The live views' invariant: a query that sees a watermark sees every row acknowledged before it."""
    tables = ("a", "b", "watermark")
    for table in tables:
        probe_dataset.query(f"CREATE TABLE `~.{table}` (n INT64)")
        probe_dataset.append_when_ready(table, {"n": 0})
    stop_writing = threading.Event()

    def write():
        for n in itertools.takewhile(lambda _: not stop_writing.is_set(), itertools.count(1)):
            for table in tables:
                probe_dataset.append(table, {"n": n})

    watermark_sql = "(SELECT MAX(n) FROM `~.watermark`)"
    counts = [f"(SELECT COUNT(DISTINCT n) - 1 FROM `~.{table}` WHERE n <= {watermark_sql})" for table in "ab"]
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            seen = [
                probe_dataset.query(f"SELECT {watermark_sql}, {', '.join(counts)}")[0]
                for _ in range(20 if probe_dataset.emulated else 200)
            ]
        finally:
            stop_writing.set()
        writer.result()
    torn = [read for read in seen if len(set(read)) > 1]
    report("reads with a watermark ahead of its rows", f"{len(torn)} of {len(seen)}, over {len(set(seen))} watermarks")
    assert len(set(seen)) > 1 and not torn
