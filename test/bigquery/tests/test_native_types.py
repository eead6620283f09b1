"""INTERVAL, RANGE and GEOGRAPHY columns, read back with Google's client."""

import datetime as dt
import io
import json

import pytest
from dateutil.relativedelta import relativedelta
from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery


@pytest.fixture
def typed(bq):
    bq.job("CREATE TABLE d.t (i INTERVAL, r RANGE<TIMESTAMP>, g GEOGRAPHY) CLUSTER BY r, g")
    return bq


def load_row(bq, row):
    config = bigquery.LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON")
    bq.client.load_table_from_file(io.BytesIO(json.dumps(row).encode()), "d.t", job_config=config).result()


def test_loaded_values_are_read_back(typed):
    load_row(typed, {"i": "P-1Y-2M3DT4H5M6.000007S", "r": {"start": "2030-01-02 03:04:05Z"}, "g": "POINT(1 2)"})
    interval = relativedelta(months=-14, days=3, hours=4, minutes=5, seconds=6, microseconds=7)
    start = dt.datetime(2030, 1, 2, 3, 4, 5, tzinfo=dt.UTC)
    assert typed.rows("SELECT * FROM d.t") == [(interval, {"start": start, "end": None}, "POINT(1 2)")]
    assert typed.rows("SELECT EXTRACT(MONTH FROM i), RANGE_START(r), RANGE_END(r) FROM d.t") == [(-2, start, None)]


@pytest.mark.parametrize(
    "row",
    [
        {"i": "P1D"},
        {"i": "P10000Y1M0DT0H0M0S"},
        {"r": {"start": "2030-01-02", "end": "2030-01-02"}},
        {"g": "POINT(1 91)"},
        {"g": "POINT Z(1 2 3)"},
        {"g": "CIRCULARSTRING(0 0,1 1,2 0)"},
        {"g": "LINESTRING(0 0,180 0)"},
        {"g": "POLYGON((0 0,2 0,2 2,0 2))"},
        {"g": "POLYGON((0 0,2 2,2 0,0 2,0 0))"},
        {"g": "POLYGON((0 0,2 0,1 1,2 2,0 2,1 1,0 0))"},
    ],
    ids=str,
)
def test_a_load_rejects_an_invalid_value(typed, row):
    with pytest.raises(GoogleAPICallError, match="JSON parsing error"):
        load_row(typed, row)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT g FROM d.t GROUP BY g", "GEOGRAPHY"),
        ("SELECT g = g FROM d.t", "GEOGRAPHY"),
        ("SELECT i FROM d.t ORDER BY i", "The local BigQuery"),
        ("SELECT DISTINCT i FROM d.t", "The local BigQuery"),
        ("CREATE TABLE d.u (i INTERVAL) CLUSTER BY i", "not supported for clustering"),
        ("CREATE TABLE d.u (r RANGE<DATE>, PRIMARY KEY (r) NOT ENFORCED)", "not supported for primary key"),
    ],
)
def test_unsupported_operations_are_rejected(typed, sql, message):
    typed.assert_rejected(sql, message)
