"""Datasets, tables, load jobs, quotas and faults, through Google's client."""

import datetime as dt
import gzip
import io
import math
import subprocess
from decimal import Decimal

import grpc
import pytest
import requests
from google.api_core import exceptions
from google.cloud import bigquery
from harness.polling import wait_until
from localbq.api.loads import Load
from localbq.client import Fault, Server
from localbq.data.project import Project
from localbq.errors import ApiError

KINDS = "BOOL INT64 FLOAT64 NUMERIC BIGNUMERIC STRING BYTES DATE TIME DATETIME TIMESTAMP JSON"
SCHEMA = [bigquery.SchemaField(kind.lower(), kind) for kind in KINDS.split()]
SCHEMA.append(bigquery.SchemaField("list", "INT64", "REPEATED"))


def start_load(bq, data, job_id=None, resumable=False, **settings):
    config = bigquery.LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON", **settings)
    size = None if resumable else len(data)
    return bq.client.load_table_from_file(io.BytesIO(data), "d.t", size=size, job_id=job_id, job_config=config)


def load(bq, data, **settings):
    return start_load(bq, data, **settings).result(retry=None)


@pytest.fixture
def table(bq):
    return bq.client.create_table(bigquery.Table(f"{bq.name}.d.t", SCHEMA))


def count(bq):
    return bq.control.bigquery().get_table("d.t").num_rows


def test_load_keeps_every_type_exact(bq):
    line = (
        b'{"BOOL":true,"int64":"-9223372036854775808","float64":-0.0,"numeric":"-0.000000001","bignumeric":"1e-38",'
        b'"string":"\\u0000\\ud83d\\ude00","bytes":"AP8=","date":"0001-01-01","time":"23:59:59.010000",'
        b'"datetime":"9999-12-31 23:59:59.999999","timestamp":"2020-01-01T02:00:00+02:00",'
        b'"json":{"b":1.50,"a":18446744073709551615,"a":0},"list":[1,"2"]}\n'
    )
    data = gzip.compress(line) + gzip.compress(b'{"json":null,"float64":"NaN","list":null}\n{}\n')
    assert load(bq, data, schema=SCHEMA, resumable=True).output_rows == 3
    [row] = [tuple(row) for row in bq.client.list_rows("d.t", page_size=1) if row["bool"]]
    assert row[:7] == (True, -(2**63), 0, Decimal("-1e-9"), Decimal("1e-38"), "\0😀", b"\0\xff")
    assert row[7:11] == (
        dt.date.min,
        dt.time(23, 59, 59, 10000),
        dt.datetime.max,
        dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
    )
    assert row[11:] == ({"a": 2**64 - 1, "b": 1.5}, [1, 2]) and math.copysign(1, row[2]) == -1
    rest = bq.rows("SELECT json IS NULL, IS_NAN(float64), list FROM d.t WHERE bool IS NULL ORDER BY 1")
    assert rest == [(False, True, []), (True, None, [])]


BAD_ROWS = [
    b'{"int64":9007199254740993}',
    b'{"int64":"9223372036854775808"}',
    b'{"float64":NaN}',
    b'{"numeric":"1e29"}',
    b'{"numeric":"0.0000000001"}',
    b'{"bignumeric":"NaN"}',
    b'{"string":"\\ud800"}',
    b'{"string":"\xff"}',
    b'{"bytes":"*"}',
    b'{"date":"0000-01-01"}',
    b'{"time":"24:00:00"}',
    b'{"timestamp":"0001-01-01 00:00:00+01"}',
    b'{"json":1e309}',
    b'{"json":' + b"[" * 501 + b"]" * 501 + b"}",
    b'{"list":[null]}',
    b'{"other":1}',
    b'{"bool":true,"bool":false}',
    b'{"timestamp":"2020-01-01 24:00:00Z"}',
    b"[]",
]


def test_one_bad_row_fails_the_whole_load(bq, table):
    for line in BAD_ROWS:
        with pytest.raises(exceptions.BadRequest, match="row 2"):
            load(bq, b"{}\n" + line)
    assert count(bq) == 0


def test_load_dispositions_and_job_ids(bq):
    with pytest.raises(exceptions.NotFound):
        load(bq, b"{}", schema=SCHEMA, create_disposition="CREATE_NEVER")
    load(bq, b'{"other":1}\n{}', schema=SCHEMA, ignore_unknown_values=True, job_id="once")
    with pytest.raises(exceptions.Conflict):
        load(bq, b"{}", job_id="once")
    with pytest.raises(exceptions.BadRequest, match="Cannot add fields"):
        load(bq, b"{}", schema=[bigquery.SchemaField("other", "INT64")])
    assert count(bq) == 2
    load(bq, b"{}", write_disposition="WRITE_TRUNCATE")
    assert count(bq) == 1


def test_patching_a_table(bq, table):
    table.schema, table.clustering_fields = [*SCHEMA, bigquery.SchemaField("more", "STRING")], ["more"]
    patched = bq.client.update_table(table, ["schema", "clustering_fields"])
    with pytest.raises(exceptions.PreconditionFailed):
        bq.client.update_table(table, ["schema"])
    patched.clustering_fields = None
    patched = bq.client.update_table(patched, ["clustering_fields"])
    assert patched.clustering_fields is None
    for schema in (SCHEMA, [*patched.schema, bigquery.SchemaField("x", "BOOL", "REQUIRED")]):
        patched.schema = schema
        with pytest.raises(exceptions.BadRequest):
            bq.client.update_table(patched, ["schema"])


def test_bad_definitions(bq):
    fields = [{"name": "a", "type": "STRING"}, {"name": "n", "type": "INT64"}]
    for definition in (
        {"schema": {"fields": [*fields, {"name": "A", "type": "BOOL"}]}},
        {"schema": {"fields": [{"name": "a$", "type": "BOOL"}]}},
        {"timePartitioning": {"type": "DAY", "field": "a"}},
        {"rangePartitioning": {"field": "n", "range": {"start": 0, "end": 10001, "interval": 1}}},
        {"labels": {"Upper": "x"}},
        {"tableReference": {"tableId": "a.b"}},
        {"schema": None, "view": {"query": "SELECT 1 a"}},
        {"schema": None, "view": {"query": "SELECT 1", "useLegacySql": False}},
    ):
        body = {"tableReference": {"tableId": "t"}, "schema": {"fields": fields}} | definition
        assert bq.call("POST", "/datasets/d/tables", body).status_code == 400, definition
    assert list(bq.client.list_tables("d")) == []


def test_dataset_expiry_is_inherited_until_removed(bq):
    dataset = bq.client.get_dataset("d")
    dataset.default_table_expiration_ms = 3_600_000
    bq.client.update_dataset(dataset, ["default_table_expiration_ms"])
    bq.client.create_table("d.doomed")
    kept = bq.client.create_table("d.kept")
    kept.expires = None
    bq.client.update_table(kept, ["expires"])
    bq.control.advance(3601)
    assert [table.table_id for table in bq.client.list_tables("d")] == ["kept"]


def test_locations(bq):
    dataset = bigquery.Dataset(f"{bq.name}.far")
    dataset.location = "europe-west1"
    bq.client.create_dataset(dataset)
    job = bq.job("CREATE TABLE far.t (k INT64)")
    assert bq.call("GET", f"/jobs/{job.job_id}").status_code == 404
    assert bq.call("GET", f"/jobs/{job.job_id}?location=europe-west1").status_code == 200
    bq.assert_rejected("CREATE TABLE d.t AS SELECT * FROM far.t", "not found in location")


def test_quotas_refill_by_the_clock(bq, table):
    bq.control.configure(speed=0)
    bq.control.advance(10)
    for _ in range(5):
        load(bq, b"{}")
    with pytest.raises(exceptions.GoogleAPICallError, match="too many table update operations"):
        load(bq, b"{}")
    bq.control.advance(2.1)
    load(bq, b"{}")
    bq.assert_rejected("INSERT d.t (bool) VALUES (TRUE);" * 26, "too many table dml operations")
    assert count(bq) == 6 + 25


def test_faults(bq, table):
    insert = {"query": "INSERT d.t (bool) VALUES (TRUE)", "useLegacySql": False}
    fault = bq.control.inject(Fault("error", op="jobs.query", table="d.t", reason="quotaExceeded", skip=1, count=2))
    assert [bq.call("POST", "/queries", insert).status_code for _ in range(4)] == [200, 403, 403, 200]
    assert (bq.control.hits(fault), count(bq)) == (2, 2)
    for action in ("lose_reply", "truncate_reply", "garbage_reply"):
        bq.control.inject(Fault(action))
        with pytest.raises(requests.RequestException):
            bq.call("POST", "/queries", insert).json()
    assert count(bq) == 5

    fault = bq.control.inject(Fault("stall"))
    with pytest.raises(requests.Timeout):
        bq.call("POST", "/queries", insert, timeout=0.2)
    assert count(bq) == 5
    bq.control.release(fault)
    wait_until(lambda: count(bq) == 6, "the stalled insert")

    bq.control.configure(tokens=["good"])
    statuses = [
        bq.call("GET", "/datasets", headers={"Authorization": f"Bearer {t}"}).status_code for t in ("good", "x")
    ]
    assert statuses == [200, 401]


def test_a_request_id_is_retained_until_it_expires(bq, table):
    insert = {"query": "INSERT d.t (bool) VALUES (TRUE)", "useLegacySql": False, "requestId": "r"}
    for seconds, expected in ((0, 1), (800, 1), (101, 2)):
        bq.control.advance(seconds)
        assert bq.call("POST", "/queries", insert).ok and count(bq) == expected


def test_job_faults(bq, table):
    fault = bq.control.inject(Fault("hold_job", count=2))
    late, cancelled = (start_load(bq, b"{}", labels={"slot": "s"}) for _ in range(2))
    assert [job.labels for job in bq.client.list_jobs(state_filter="running")] == [{"slot": "s"}] * 2
    cancelled.cancel()
    bq.control.release(fault)
    late.result()
    bq.control.inject(Fault("fail_job", reason="jobBackendError"))
    bq.control.inject(Fault("refuse_rows", marker="poison"))
    for _ in range(2):
        assert start_load(bq, b'{"string":"poison"}').exception()
    assert [entry.error for entry in bq.control.requests("jobs.load")] == ["", "stopped", "jobBackendError", "invalid"]
    assert count(bq) == 1


def test_tls(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with Server(certificate, key) as server:
        assert server.url.startswith("https://")
        assert list(server.project("p").bigquery().query_and_wait("SELECT 1"))[0][0] == 1
        channel = grpc.secure_channel(server.grpc_url[8:], grpc.ssl_channel_credentials(certificate.read_bytes()))
        with channel:
            grpc.channel_ready_future(channel).result(timeout=30)


def test_a_table_gets_1500_loads_a_day_even_if_they_fail():
    project = Project("quota")
    project.clock.set_speed(0)
    configuration = {"destinationTable": {"datasetId": "d", "tableId": "t"}, "sourceFormat": "NEWLINE_DELIMITED_JSON"}

    def attempt():
        with pytest.raises(ApiError) as rejection:
            Load(project, configuration, observer=False).run(b"\x1f\x8b broken")
        return rejection.value.reason

    assert [attempt() for _ in range(1501)] == ["invalid"] * 1500 + ["quotaExceeded"]
    project.clock.advance(58)
    assert [attempt(), attempt()] == ["invalid", "quotaExceeded"]


def test_a_job_touches_4000_partitions_at_most(bq):
    bq.rows("CREATE TABLE d.t (k INT64) PARTITION BY RANGE_BUCKET(k, GENERATE_ARRAY(0, 10000, 1))")
    bq.assert_rejected("INSERT d.t SELECT * FROM UNNEST(GENERATE_ARRAY(0, 4000))", "Too many partitions")
    lines = [b'{"k":%d}' % k for k in range(4001)]
    assert "Too many partitions" in str(start_load(bq, b"\n".join(lines)).exception())
    load(bq, b"\n".join(lines[1:]))
    assert count(bq) == 4000
