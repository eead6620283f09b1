"""Scripts, DML, DDL, views and transactions."""

import math
from decimal import Decimal

import pytest
from google.api_core.exceptions import BadRequest
from google.cloud import bigquery
from harness.polling import wait_until
from localbq.client import Fault

ITEMS = "CREATE TABLE d.t (k INT64, v STRING); INSERT d.t VALUES (1, 'a'), (2, 'b'), (3, 'c');"


def test_script(bq):
    script = f"""
        DECLARE n, top INT64 DEFAULT 0; DECLARE names ARRAY<STRING>; DECLARE label DEFAULT 'x';
        {ITEMS}
        SET (top, names) = (SELECT AS STRUCT MAX(k), ARRAY_AGG(v ORDER BY k DESC) FROM `{bq.name}.d.t`);
        CREATE TEMP TABLE doomed AS SELECT t.k FROM `{bq.name}.d.t` WHERE t.k < top;
        DELETE d.t WHERE k IN (SELECT k FROM doomed);
        SET n = @@row_count;
        IF n = 0 THEN SET label = 'none'; ELSEIF n = @two THEN SET label = 'two'; ELSE RETURN; END IF;
        ASSERT n > 0 AS 'nothing deleted';
        SELECT label, names, (SELECT COUNT(*) FROM d.t)"""
    two = bigquery.ScalarQueryParameter("two", "INT64", 2)
    assert bq.rows(script, query_parameters=[two]) == [("two", ["c", "b", "a"], 1)]


def test_statements_that_share_an_analysis_keep_their_own_tables_and_literals(bq):
    bq.rows("CREATE TABLE d.T AS SELECT 1000 AS k; CREATE TABLE d.t AS SELECT 2000 AS k")
    assert bq.rows(f"SELECT k + 100, '0000000a' FROM `{bq.name}.d.T`") == [(1100, "0000000a")]
    assert bq.rows(f"SELECT k + 200, '0000000b' FROM `{bq.name}.d.t`") == [(2200, "0000000b")]
    assert bq.rows(f"SELECT k FROM `{bq.name}.d.t` WHERE k IN (SELECT k FROM `{bq.name}.d.t`)") == [(2000,)]
    assert bq.rows("SELECT k + 100 FROM d.t GROUP BY k + 100") == [(2100,)]


def test_merge(bq):
    bq.rows(ITEMS)
    job = bq.job("""
        MERGE d.t t USING (SELECT 1 k, 'x' v UNION ALL SELECT 2, NULL UNION ALL SELECT 4, 'y') s ON t.k = s.k
        WHEN MATCHED AND s.v IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET v = t.v || s.v
        WHEN NOT MATCHED THEN INSERT ROW""")
    assert tuple(job.dml_stats) == (1, 1, 1)
    assert sorted(bq.rows("SELECT * FROM d.t")) == [(1, "ax"), (3, "c"), (4, "y")]
    bq.rows("""MERGE d.t t USING (SELECT 9 k) s ON FALSE WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k)
        WHEN NOT MATCHED BY SOURCE AND t.k > 1 THEN DELETE""")
    bq.rows("UPDATE d.t t SET v = s.v FROM (SELECT 9 k, 'z' v) s WHERE s.k = t.k")
    assert sorted(bq.rows("SELECT * FROM d.t")) == [(1, "ax"), (9, "z")]
    assert bq.rows("TRUNCATE TABLE d.t; DELETE d.t WHERE TRUE; SELECT COUNT(*) FROM d.t") == [(0,)]


def test_edge_case_values_survive_dml(bq):
    widest = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"
    bq.rows(f"""
        CREATE TABLE d.`é t` (`1 & é` FLOAT64, b ARRAY<BIGNUMERIC>, j JSON, js ARRAY<JSON>, n NUMERIC(5, 2));
        INSERT d.`é t` VALUES (CAST('-0' AS FLOAT64), [BIGNUMERIC '{widest}'], JSON 'null', NULL, 1.125);
        MERGE d.`é t` t USING (SELECT * FROM d.`é t` QUALIFY ROW_NUMBER() OVER (PARTITION BY n ORDER BY n DESC) = 1) s
        ON t.n = s.n WHEN MATCHED THEN UPDATE SET j = s.j, `1 & é` = s.`1 & é`""")
    [(zero, *rest)] = bq.rows("SELECT `1 & é`, b, j IS NULL, ARRAY_LENGTH(js), n FROM d.`é t`")
    assert math.copysign(1, zero) == -1
    assert rest == [[Decimal(widest)], False, 0, Decimal("1.13")]


REFUSED = {
    "MERGE d.t t USING UNNEST([1, 1]) s ON k = s WHEN MATCHED THEN UPDATE SET v = ''": "at most one source row",
    "MERGE d.t t USING d.t s ON TRUE WHEN MATCHED THEN UPDATE SET k = (SELECT 1 FROM UNNEST([s.k]))": "Correlated",
    "SELECT (SELECT v FROM d.t b WHERE b.k = a.k ORDER BY v LIMIT 1) FROM d.t a": "de-correlated",
    "SELECT 1 FROM d.t a WHERE EXISTS (SELECT 1 FROM d.t b WHERE b.k < a.k)": "de-correlated",
    "SELECT 1 FROM d.t a JOIN d.t b ON a.k IN (SELECT k FROM d.t)": "join predicate",
    "SELECT * FROM (WITH RECURSIVE r AS (SELECT 1 n) SELECT * FROM r)": "top level",
    "WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT n + 1 FROM r WHERE n < 600) SELECT MAX(n) FROM r": "iterations",
    "DELETE d.t": "WHERE",
    "SELECT JSON '1' = JSON '1'": "Equality is not defined",
    "SELECT * FROM d.T": "Not found: Table",
    "SELECT * FROM `e.t`": "Not found: Dataset",
    "SELECT [1, NULL]": "null element",
    "CREATE TABLE d.u AS SELECT [1, NULL] a": "null element",
    "CREATE TABLE d.r (k INT64 NOT NULL); INSERT d.r VALUES (NULL)": "cannot be null",
    "SELECT 1; DECLARE x INT64": "only at the start",
    "ASSERT (SELECT COUNT(*) FROM d.t) = 0 AS 'not empty'": "not empty",
    "BEGIN TRANSACTION; ALTER TABLE d.t ADD COLUMN x INT64; COMMIT": "in a transaction",
    "CREATE TABLE d.u (s STRING) PARTITION BY s": "PARTITION BY",
    "CREATE TABLE d.u (b BYTES) CLUSTER BY b": "not supported for clustering",
    "CREATE TABLE d.u (k INT64, PRIMARY KEY (k))": "NOT ENFORCED",
    "CREATE TABLE d.u (_partition_x INT64)": "Invalid field name",
    "CREATE TABLE d.u (k INT64) OPTIONS (colour = 'red')": "option",
    "ALTER TABLE d.t ADD COLUMN x INT64 NOT NULL": "required",
    "ALTER TABLE d.t ADD COLUMN x INT64, DROP COLUMN v": "different kinds",
    "ALTER TABLE d.t SET OPTIONS (partition_expiration_days = 1)": "not valid for this table",
    "SELECT ST_GEOGPOINT(1, 2)": "does not support the function",
}


def test_rejected_statements(bq):
    bq.rows(ITEMS)
    for sql, message in REFUSED.items():
        bq.assert_rejected(sql, message)
    assert sorted(bq.rows("SELECT * FROM d.t")) == [(1, "a"), (2, "b"), (3, "c")]


def test_alter_table(bq):
    bq.rows(f"""{ITEMS}
        ALTER TABLE d.t ADD COLUMN IF NOT EXISTS v STRING, ADD COLUMN x INT64, ADD COLUMN y ARRAY<DATE>;
        ALTER TABLE d.t RENAME COLUMN v TO w, RENAME COLUMN IF EXISTS gone TO z;
        ALTER TABLE d.t DROP COLUMN x, DROP COLUMN IF EXISTS gone;
        ALTER TABLE d.t ALTER COLUMN w SET OPTIONS (description = 'text');
        ALTER TABLE d.t ADD PRIMARY KEY (k) NOT ENFORCED;
        ALTER TABLE d.t SET OPTIONS (max_staleness = INTERVAL 900 SECOND)""")
    assert bq.rows("SELECT w, ARRAY_LENGTH(y) FROM d.t WHERE k = 1") == [("a", 0)]
    table = bq.client.get_table("d.t")
    assert (table.schema[1].description, table.max_staleness) == ("text", "0-0 0 0:15:0")
    for written, kept in (("'0-0 1 0:0:5' YEAR TO SECOND", "0-0 0 24:0:5"), ("0 SECOND", "0-0 0 0:0:0")):
        bq.rows(f"ALTER TABLE d.t SET OPTIONS (max_staleness = INTERVAL {written})")
        assert bq.client.get_table("d.t").max_staleness == kept
    bq.assert_rejected("ALTER TABLE d.t DROP COLUMN k", "primary key")
    bq.rows("ALTER TABLE d.t DROP COLUMN w; ALTER TABLE d.t ADD COLUMN w STRING")
    assert bq.rows("SELECT w FROM d.t WHERE k = 1") == [(None,)]


def test_views_are_expanded_when_queried(bq):
    bq.rows(f"""{ITEMS}
        CREATE VIEW d.chain AS WITH RECURSIVE r AS (SELECT k FROM `{bq.name}.d.t` WHERE v = 'c'
            UNION ALL SELECT k + 1 FROM r WHERE k < 450) SELECT STRUCT(k) AS s FROM r;
        CREATE OR REPLACE VIEW d.top AS SELECT MAX(s.k) AS k FROM d.chain""")
    assert bq.rows("SELECT * FROM d.top") == [(450,)]
    bq.rows("ALTER TABLE d.t DROP COLUMN v")
    bq.assert_rejected("SELECT * FROM d.top", "Unrecognized name: v")
    bq.rows("CREATE OR REPLACE VIEW d.chain AS SELECT STRUCT(k) AS s FROM d.t")
    assert bq.rows("SELECT * FROM d.top") == [(3,)]


def start_held(bq, script):
    """Runs the script as far as its statement with the comment "hold"."""
    fault = bq.control.inject(Fault("hold_job", at="hold"))
    job = bq.client.query(f"CREATE TEMP TABLE x AS SELECT 1 a; BEGIN TRANSACTION; {script}", job_retry=None)
    wait_until(lambda: bq.control.holding(fault), "the script to pause")
    return job, fault


def test_transaction_reads_a_snapshot_and_conflicts_with_a_later_update(bq):
    bq.rows(ITEMS)
    bq.rows("CREATE TABLE d.u (n INT64)")
    job, fault = start_held(bq, "INSERT d.u VALUES (0); INSERT /* hold */ d.u SELECT COUNT(*) FROM d.t; COMMIT")
    assert bq.rows("INSERT d.t VALUES (4, 'd'); SELECT * FROM d.u") == []
    bq.control.release(fault)
    job.result()
    assert sorted(bq.rows("SELECT * FROM d.u")) == [(0,), (3,)]

    job, fault = start_held(bq, "DELETE d.u WHERE TRUE; DELETE /* hold */ d.t WHERE k = 1; COMMIT")
    bq.assert_rejected("BEGIN TRANSACTION; DELETE d.u WHERE n = 3; COMMIT", "concurrent update")
    bq.rows("DELETE d.t WHERE k = 2")
    bq.control.release(fault)
    with pytest.raises(BadRequest, match="concurrent update"):
        job.result(job_retry=None)
    assert bq.rows("SELECT COUNT(*) FROM d.u") == [(2,)]


def test_dml_queues_behind_a_transaction(bq):
    bq.rows(ITEMS)
    _, fault = start_held(bq, "UPDATE d.t SET v = v || '1' WHERE TRUE; SELECT /* hold */ 1; COMMIT")
    queued = bq.client.query("UPDATE d.t SET v = v || '2' WHERE TRUE")
    assert not queued.done()
    bq.control.release(fault)
    wait_until(queued.done, "the queued update")
    assert bq.rows("SELECT v FROM d.t WHERE k = 1") == [("a12",)]


def test_expiry_and_required_filter(bq):
    bq.rows("""
        CREATE TABLE d.t (ts TIMESTAMP) PARTITION BY DATE(ts) OPTIONS (partition_expiration_days = 7);
        INSERT d.t SELECT TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL n DAY) FROM UNNEST([0, 5, 9, NULL]) n""")
    assert bq.rows("SELECT COUNT(*) FROM d.t") == [(3,)]
    bq.control.advance(4 * 86400)
    bq.rows("ALTER TABLE d.t SET OPTIONS (partition_expiration_days = NULL, require_partition_filter = TRUE)")
    assert bq.rows("SELECT COUNT(*) FROM d.t WHERE DATE(ts) > '2000-01-01' OR ts IS NULL") == [(2,)]
    bq.assert_rejected(
        "SELECT * FROM d.t WHERE ts > (SELECT MIN(ts) FROM d.t WHERE ts IS NULL)", "partition elimination"
    )
