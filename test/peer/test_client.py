"""The shipper's BigQuery client, against an independent implementation of the API."""

import gzip
import json
import random

import pytest
from cloud.client import FIELDS, Client, build_append_request, build_driver


@pytest.fixture
def client(bigquery, tmp_path):
    client = Client(build_driver(), {}, tmp_path / "client.log")
    project_settings = {"project": bigquery.project, "location": bigquery.location}
    client.call("configure", **project_settings, **bigquery.endpoints, slot="peer", real_sleep=True)
    client.call("open")
    client.call("create_dataset", dataset=bigquery.prefix, resource={"location": bigquery.location})
    for table in "tu":
        client.call("create_table", dataset=bigquery.prefix, table=table, resource={"schema": {"fields": FIELDS}})
    yield client
    assert client.call("get_retry_count") == 0, client.read_log()
    client.close()


def fetch_ids(bigquery, table):
    return [n for (n,) in bigquery.fetch_rows(f"SELECT id FROM {bigquery.prefix}.{table} ORDER BY id")]


def test_tables(client, bigquery):
    table = {"dataset": bigquery.prefix, "table": "t"}
    assert (
        client.call_expecting_error("create_table", **table, resource={"schema": {"fields": FIELDS}}).kind == "EXISTS"
    )
    client.call("patch_table", **table, resource={"schema": {"fields": [*FIELDS, {"name": "at", "type": "DATE"}]}})
    assert list(bigquery.get_column_types(f"{bigquery.prefix}.t")) == ["id", "note", "at"]
    client.call("delete_table", **table)
    assert client.call_expecting_error("get_table", **table).kind == "NOT_FOUND"
    assert client.call("list_tables", dataset=bigquery.prefix) == ["u"]


@pytest.mark.parametrize("note_bytes", [10, 2 << 20], ids=["multipart", "resumable"])
def test_load(client, bigquery, tmp_path, note_bytes):
    rows = [{"id": n, "note": random.Random(n).randbytes(note_bytes).hex()} for n in range(3)]
    size = (tmp_path / "rows").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode(), 1))
    table = {"dataset": bigquery.prefix, "table": "t"}
    client.call("load", **table, fields=json.dumps(FIELDS), path=str(tmp_path / "rows"), size=size)
    assert sorted(client.call("list_rows", **table)) == [[str(row["id"]), row["note"]] for row in rows]


def test_queries(client, bigquery):
    client.call("query", sql=f"INSERT {bigquery.prefix}.t (id) VALUES (7)")
    sql = f"SELECT id, note, TIMESTAMP '1970-01-01 00:00:01.5' AS moment FROM {bigquery.prefix}.t"
    assert client.call("query", sql=sql, fetch_rows=True)["rows"] == [{"id": "7", "note": None, "moment": "1500000"}]
    assert client.call_expecting_error("query", sql=f"SELECT * FROM {bigquery.prefix}.missing").kind == "NOT_FOUND"
    assert client.call_expecting_error("query", sql="SELECT nothing").kind == "INVALID"
    client.call("wait_for_jobs")


def test_appends_to_several_tables(client, bigquery):
    tables = ["t", "u", "t", "missing"]
    requests = [{**build_append_request(table, [n]), "dataset": bigquery.prefix} for n, table in enumerate(tables)]
    assert [outcome.kind for outcome in client.append(*requests[:3])] == ["NONE"] * 3
    assert [outcome.kind for outcome in client.append(*requests[2:])] == ["NONE", "NOT_FOUND"]
    assert (fetch_ids(bigquery, "t"), fetch_ids(bigquery, "u")) == ([0, 2, 2], [1])
