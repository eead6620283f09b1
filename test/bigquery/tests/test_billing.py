"""Bytes billed, on a table of ten days, each of 100 rows that represent a million each."""

import pytest

COLUMN_DAY = 100 * 8 * 10**6
ROW_DAY = 100 * (8 + 8 + 12) * 10**6
MIB = 2**20


@pytest.fixture
def processed(bq):
    bq.rows("""
        CREATE TABLE d.t PARTITION BY day CLUSTER BY k AS
        SELECT DATE '2030-01-01' + d AS day, k, '0123456789' AS v
        FROM UNNEST(GENERATE_ARRAY(0, 9)) d, UNNEST(GENERATE_ARRAY(1, 100)) k;
        CREATE VIEW d.v AS WITH a AS (SELECT day AS renamed, k, v FROM d.t) SELECT * FROM a""")
    bq.control.scale("d.t", 10**6)
    return lambda sql: bq.job(sql).total_bytes_processed


def test_reads(bq, processed):
    assert bq.client.get_table("d.t").num_bytes == 10 * ROW_DAY
    assert processed("SELECT COUNT(*) FROM d.t") == 0
    assert processed("SELECT MAX(k) FROM d.v") == 10 * COLUMN_DAY
    assert processed("SELECT MAX(k) FROM d.v WHERE renamed >= '2030-01-09'") == 2 * 2 * COLUMN_DAY
    assert processed("SELECT 1 FROM d.t WHERE day IN ('2030-01-01', '2040-01-01') OR day IS NULL") == COLUMN_DAY
    assert processed("DECLARE x DEFAULT DATE '2030-01-01'; SELECT 1 FROM d.t WHERE day = x") == COLUMN_DAY
    assert processed("SELECT 1 FROM d.t WHERE day = (SELECT DATE '2030-01-01')") == 10 * COLUMN_DAY
    assert processed("SELECT 1 FROM d.t WHERE day = '2030-01-01' OR v = ''") == 10 * (ROW_DAY - COLUMN_DAY)
    assert COLUMN_DAY <= processed("SELECT 1 FROM d.t WHERE k > 90") < 1.3 * COLUMN_DAY


def test_dml_is_billed_for_the_partitions_that_it_rewrites(processed):
    merge = "MERGE d.t t USING (SELECT 1 k) s ON {} WHEN NOT MATCHED THEN INSERT (k) VALUES (1) {}"
    assert processed("UPDATE d.t SET k = k WHERE day = '2030-01-01'") == 2 * COLUMN_DAY + ROW_DAY
    by_source = "WHEN NOT MATCHED BY SOURCE AND day = '2030-01-02' THEN DELETE"
    assert processed(merge.format("FALSE", by_source)) == COLUMN_DAY + ROW_DAY
    assert processed(merge.format("FALSE", "")) == 0
    assert processed("TRUNCATE TABLE d.t") == 0


def test_minimum_and_dry_run(bq):
    bq.rows("CREATE TABLE d.a AS SELECT 1 k; CREATE TABLE d.b AS SELECT 1 k")
    assert bq.job("SELECT * FROM d.a JOIN d.b USING (k)").total_bytes_billed == 20 * MIB
    assert bq.control.requests("jobs.query", "d.b")[-1].bytes_billed == 20 * MIB
    assert bq.job("DELETE d.a WHERE k = 1", dry_run=True).total_bytes_processed == 8
    assert bq.rows("SELECT * FROM d.a") == [(1,)]
