"""Load jobs from Avro files, through Google's client."""

import datetime as dt
import io
from decimal import Decimal

import fastavro
import pytest
from google.api_core import exceptions
from google.cloud import bigquery
from localbq.client import Fault

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 77, "scale": 38}
JSON = {"type": "string", "sqlType": "JSON"}
DATETIME = {"type": "long", "logicalType": "local-timestamp-micros"}


def load(bq, kind, avro_type, value, name="v"):
    schema = [bigquery.SchemaField("v", kind), bigquery.SchemaField("omitted", "STRING")]
    bq.client.create_table(bigquery.Table(f"{bq.name}.d.t", schema))
    file = io.BytesIO()
    record = {"type": "record", "name": "Row", "fields": [{"name": name, "type": ["null", avro_type]}]}
    fastavro.writer(file, record, [{name: value}], codec="deflate")
    config = bigquery.LoadJobConfig(
        source_format="AVRO", use_avro_logical_types=True, decimal_target_types=["NUMERIC", "BIGNUMERIC"]
    )
    bq.client.load_table_from_file(file, "d.t", rewind=True, job_config=config).result(retry=None)


@pytest.mark.parametrize(
    ("kind", "avro_type", "value", "expected"),
    [
        ("BIGNUMERIC", DECIMAL, Decimal("-1e-38"), Decimal("-1e-38")),
        ("JSON", JSON, '{"a": 1}', {"a": 1}),
        ("DATETIME", DATETIME, -1, dt.datetime(1969, 12, 31, 23, 59, 59, 999999)),
    ],
)
def test_conversions(bq, kind, avro_type, value, expected):
    load(bq, kind, avro_type, value)
    assert [tuple(row) for row in bq.client.list_rows("d.t")] == [(expected, None)]


@pytest.mark.parametrize(
    ("kind", "avro_type", "length", "name", "message"),
    [
        ("JSON", "string", 1, "v", "changed type"),
        ("JSON", JSON, 1, "v", "Field: v"),
        ("STRING", "string", 1, "é", "Invalid name"),
        ("STRING", "string", 16_000_001, "v", "block is larger"),
        ("STRING", "string", 3, "v", "Injected"),
    ],
)
def test_rejections(bq, kind, avro_type, length, name, message):
    bq.control.inject(Fault("refuse_rows", marker="xxx"))
    with pytest.raises(exceptions.BadRequest, match=message):
        load(bq, kind, avro_type, "x" * length, name)
