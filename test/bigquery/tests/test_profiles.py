"""The settings of the realistic profile."""

import io
import time

import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery
from localbq.profiles import PROFILES

COLUMN_BYTES = 100 * 8 * 10**7


@pytest.fixture
def clustered_table(bq):
    bq.rows("CREATE TABLE d.t CLUSTER BY k AS SELECT k FROM UNNEST(GENERATE_ARRAY(1, 100)) k")
    bq.control.scale("d.t", 10**7)


def measure_seconds(action):
    start_time = time.monotonic()
    action()
    return time.monotonic() - start_time


def test_every_profile_is_accepted(bq):
    for settings in PROFILES.values():
        bq.control.configure(**settings)
    assert bq.control.bigquery().query_and_wait("SELECT 1").total_rows == 1


def test_each_statement_of_a_script_takes_statement_seconds(bq):
    bq.control.configure(statement_seconds=0.3)
    assert measure_seconds(lambda: bq.rows("SELECT 1; SELECT 2; SELECT 3")) >= 0.9


def test_load_time_grows_with_the_uncompressed_size(bq):
    bq.rows("CREATE TABLE d.t (k INT64)")
    bq.control.configure(load_seconds=0.3, load_rate=10_000)
    config = bigquery.LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON")
    file = io.BytesIO(b'{"k": 100}\n' * 1000)
    assert measure_seconds(lambda: bq.client.load_table_from_file(file, "d.t", job_config=config).result()) >= 1.3


def test_estimates_ignore_clustering(bq, clustered_table):
    sql = "SELECT k FROM d.t WHERE k = 1"
    assert bq.rows(sql, maximum_bytes_billed=COLUMN_BYTES // 2) == [(1,)]
    bq.control.configure(estimates_ignore_clustering=True)
    assert bq.job(sql, dry_run=True).total_bytes_processed == COLUMN_BYTES
    assert bq.job(sql).total_bytes_processed == COLUMN_BYTES // 100
    with pytest.raises(GoogleAPICallError, match="exceeded limit for bytes billed"):
        bq.rows(sql, maximum_bytes_billed=COLUMN_BYTES // 2)


def test_a_clustered_table_is_billed_for_each_reference(bq, clustered_table):
    sql = "WITH a AS (SELECT k FROM d.t WHERE k > 0) SELECT MIN(k) FROM a UNION ALL SELECT MAX(k) FROM a"
    assert bq.job(sql).total_bytes_processed == COLUMN_BYTES
    bq.control.configure(bills_each_reference=True)
    assert bq.job(sql).total_bytes_processed == 2 * COLUMN_BYTES
