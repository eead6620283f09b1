"""AppendRows, with Google's message classes over real gRPC."""

import datetime as dt
import queue
import time
from decimal import Decimal

import grpc
import pytest
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2
from localbq.api.proto_rows import make_message_class
from localbq.client import Fault

Request, Response = types.AppendRowsRequest.pb(), types.AppendRowsResponse.pb()
CDC = {"k": "int64", "v": "string", "_CHANGE_TYPE": "string", "_CHANGE_SEQUENCE_NUMBER": "string"}


def make_descriptor(**fields):
    descriptor = descriptor_pb2.DescriptorProto(name="Row")
    for number, (name, kind) in enumerate(fields.items(), 1):
        label = "LABEL_REPEATED" if kind.endswith("*") else "LABEL_OPTIONAL"
        descriptor.field.add(name=name, number=number, label=label, type=f"TYPE_{kind.rstrip('*').upper()}")
    return descriptor


def build_requests(bq, descriptor, *batches, table="t"):
    row = make_message_class(descriptor.SerializeToString())
    requests = [Request() for _ in batches]
    requests[0].write_stream = f"projects/{bq.name}/datasets/d/tables/{table}/streams/_default"
    requests[0].proto_rows.writer_schema.proto_descriptor.CopyFrom(descriptor)
    for request, batch in zip(requests, batches, strict=True):
        request.proto_rows.rows.serialized_rows.extend(row(**fields).SerializeToString() for fields in batch)
    return requests


def send_requests(bq, requests, routed=True):
    """Yields the responses of one call, whose first request must be for d.t."""
    routing = f"write_stream=projects/{bq.name}/datasets/d/tables/t/streams/_default"
    with grpc.insecure_channel(
        bq.server.grpc_url.removeprefix("http://"), compression=grpc.Compression.Gzip
    ) as channel:
        method = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows"
        call = channel.stream_stream(method, Request.SerializeToString, Response.FromString)
        yield from call(iter(requests), metadata=[("x-goog-request-params", routing)] * routed)


def append(bq, descriptor, *batches, routed=True):
    return list(send_requests(bq, build_requests(bq, descriptor, *batches), routed))


def test_types_and_names(bq):
    bq.rows("CREATE TABLE d.t (`é x` BOOL, Ts TIMESTAMP, d DATE, n NUMERIC, j ARRAY<JSON>, b BYTES, unsent STRING)")
    descriptor = make_descriptor(f1="bool", tS="int64", d="int32", n="string", j="string*", b="bytes")
    descriptor.field[0].options.MergeFromString(b"\xaa\x9b\xbc\xc7\x0d\x04" + "é x".encode())
    [response] = append(bq, descriptor, [dict(f1=False, tS=0, d=-1, n="1.5", j=["null", '{"b":1, "a":2}'], b=b""), {}])
    assert response.HasField("append_result")
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    assert bq.rows("SELECT * EXCEPT (j), TO_JSON_STRING(j) FROM d.t ORDER BY d") == [
        (None, None, None, None, None, None, "[]"),
        (False, epoch, dt.date(1969, 12, 31), Decimal("1.5"), b"", None, '[null,{"a":2,"b":1}]'),
    ]


def test_a_row_error_fails_its_request_but_not_the_next(bq):
    bq.rows("CREATE TABLE d.t (ts TIMESTAMP, v STRING) PARTITION BY DATE(ts)")
    bq.control.inject(Fault("refuse_rows", marker="poison"))
    bad = [{}, dict(ts=2**62), dict(ts=0), dict(v="poison")]
    refused, applied_rows = append(bq, make_descriptor(ts="int64", v="string"), bad, [dict(v="next")])
    assert (refused.error.code, [error.index for error in refused.row_errors]) == (3, [1, 2, 3])
    assert applied_rows.HasField("append_result") and bq.rows("SELECT v FROM d.t") == [("next",)]


def test_calls_that_are_rejected(bq):
    bq.rows("CREATE TABLE d.t (k INT64, v STRING)")
    with pytest.raises(grpc.RpcError, match="Cannot route"):
        append(bq, make_descriptor(k="int64"), [{}], routed=False)
    with pytest.raises(grpc.RpcError, match="mismatched"):
        append(bq, make_descriptor(k="string"), [{}])
    with pytest.raises(grpc.RpcError, match="too large"):
        append(bq, make_descriptor(v="string"), [dict(v="x" * 20_000_000)])
    with pytest.raises(grpc.RpcError, match="primary key"):
        append(bq, make_descriptor(**CDC), [{}])
    bq.control.inject(Fault("error", op="append", reason="idle"))
    bq.control.inject(Fault("lose_reply", op="append"))
    for code in ("ABORTED", "UNAVAILABLE"):
        with pytest.raises(grpc.RpcError, match=code):
            append(bq, make_descriptor(k="int64"), [{}])
    assert bq.rows("SELECT COUNT(*) FROM d.t") == [(1,)]


def test_new_tables_and_columns_propagate_with_a_delay(bq):
    bq.control.configure(speed=0, table_delay=10, schema_delay=60)
    bq.rows("CREATE TABLE d.t (k INT64); ALTER TABLE d.t ADD COLUMN v STRING")
    with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
        append(bq, make_descriptor(k="int64"), [{}])
    bq.control.advance(11)
    assert append(bq, make_descriptor(k="int64"), [{}])[0].HasField("append_result")
    assert "extra fields: 'v'" in append(bq, make_descriptor(v="string"), [{}])[0].error.message
    bq.control.advance(50)
    assert append(bq, make_descriptor(v="string"), [{}])[0].HasField("append_result")


def test_streaming_buffer_rejects_transactional_dml(bq):
    bq.rows("CREATE TABLE d.t (k INT64) PARTITION BY _PARTITIONDATE")
    append(bq, make_descriptor(k="int64"), [dict(k=1), dict(k=2), dict(k=3)])
    bq.rows("DELETE d.t WHERE k = 1")
    in_transaction = "BEGIN TRANSACTION; DELETE d.t WHERE k = 2; COMMIT"
    bq.assert_rejected(in_transaction, "streaming buffer")
    bq.control.advance(1801)
    bq.rows(in_transaction)
    assert bq.rows("SELECT k FROM d.t WHERE _PARTITIONTIME <= CURRENT_TIMESTAMP()") == [(3,)]


def change(k, v, sequence):
    return dict(k=k, v=v, _CHANGE_TYPE="UPSERT" if v else "DELETE", _CHANGE_SEQUENCE_NUMBER=sequence)


def test_cdc(bq):
    bq.rows("CREATE TABLE d.t (k INT64, v STRING, PRIMARY KEY (k) NOT ENFORCED)")
    first = [change(1, "new", "A/10"), change(2, "tie", "1"), change(3, None, "5")]
    late = [change(1, "old", "a/F"), change(2, "later", "01"), change(3, "ghost", "4")]
    *_, bad = append(bq, make_descriptor(**CDC), first, late, [dict(k=4), change(4, "x", "1/2/3/4/5")])
    assert len(bad.row_errors) == 2
    assert sorted(bq.rows("SELECT * FROM d.t")) == [(1, "new"), (2, "later")]
    applied = "SELECT table_name FROM d.INFORMATION_SCHEMA.TABLES WHERE upsert_stream_apply_watermark IS NOT NULL"
    assert bq.rows(applied) == [("t",)]
    bq.assert_rejected("DELETE d.t WHERE TRUE", "UPSERT streams")
    bq.assert_rejected("TRUNCATE TABLE d.t", "streaming buffer")

    bq.rows("ALTER TABLE d.t SET OPTIONS (max_staleness = INTERVAL 1 DAY)")
    bq.control.advance(2 * 86400)
    append(bq, make_descriptor(**CDC), late)
    assert bq.rows("SELECT v FROM d.t WHERE k = 3") == []
    bq.control.advance(86400)
    assert bq.rows("SELECT v FROM d.t WHERE k = 3") == [("ghost",)]


def test_a_connection_cannot_mix_cdc_rows_with_others(bq):
    bq.rows("CREATE TABLE d.t (k INT64); CREATE TABLE d.u (k INT64, v STRING, PRIMARY KEY (k) NOT ENFORCED)")
    inserts = build_requests(bq, make_descriptor(k="int64"), [{}])
    upserts = build_requests(bq, make_descriptor(**CDC), [change(1, "v", "1")], table="u")
    with pytest.raises(grpc.RpcError, match="not a valid CHANGE_TYPE"):
        list(send_requests(bq, inserts + upserts))


def test_a_new_column_needs_a_new_connection(bq):
    bq.rows("CREATE TABLE d.t (k INT64)")
    requests = queue.SimpleQueue()
    responses = send_requests(bq, iter(requests.get, None))
    requests.put(*build_requests(bq, make_descriptor(k="int64"), [{}]))
    assert next(responses).HasField("append_result")
    bq.rows("ALTER TABLE d.t ADD COLUMN v STRING")
    requests.put(*build_requests(bq, make_descriptor(v="string"), [{}]))
    assert "extra fields: 'v'" in next(responses).error.message
    assert append(bq, make_descriptor(v="string"), [{}])[0].HasField("append_result")
    first, second = bq.control.list_connections()
    assert (first.is_open, first.request_count, second.request_count) == (True, 2, 1)
    requests.put(None)


def test_connection_rate(bq):
    bq.rows("CREATE TABLE d.t (v STRING)")
    bq.control.configure(connection_rate=100_000)
    start_time = time.monotonic()
    append(bq, make_descriptor(v="string"), *[[dict(v="x" * 10_000)]] * 3)
    assert time.monotonic() - start_time >= 0.3
