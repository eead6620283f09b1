"""How the shipper uses the Storage Write API: its connections, its request rate, and the fallback to load jobs."""

import time

import pytest
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow


def write_trickle(pipeline, tables, commit_count):
    """Commits about 100 times a second, each time with one row for each table."""
    inserts = "".join(f"INSERT INTO {table} DEFAULT VALUES;" for table in tables)
    pipeline.source.execute(
        f"DO $$ BEGIN FOR i IN 1..{commit_count} LOOP {inserts} COMMIT; PERFORM pg_sleep(0.01); END LOOP; END $$"
    )


def start_with_tables(pipeline, tables):
    pipeline.source.run_script("".join(f"CREATE TABLE {table} (id serial PRIMARY KEY, note text);" for table in tables))
    pipeline.start()
    pipeline.await_replicated()


def count_copied_rows(pipeline):
    return pipeline.select(ITEM, "log_table", "COUNT(*)", "WHERE _op = 'copy'")[0][0]


@pytest.mark.parametrize("tables", ["a", pytest.param("abc", marks=slow)])
def test_a_trickle_makes_few_requests_on_few_connections(new_pipeline, bigquery, tables):
    pipeline = new_pipeline(mode="append")
    start_with_tables(pipeline, tables)
    old_connection_count = len(bigquery.control.list_connections())
    start_time = time.monotonic()
    old_request_count = len(bigquery.control.requests("append"))
    write_trickle(pipeline, tables, 400)
    request_count = len(bigquery.control.requests("append")) - old_request_count
    assert 0 < request_count <= 8 * (time.monotonic() - start_time) + len(tables)
    assert len(bigquery.control.list_connections()) - old_connection_count <= 3
    pipeline.await_replicated()


@slow
def test_a_commit_in_a_trickle_is_flushed_within_a_second(new_pipeline):
    """The slot is confirmed only after the watermark that the live view reads has been written."""
    pipeline = new_pipeline(mode="append")
    start_with_tables(pipeline, "abcdef")
    delays = []
    for _ in range(5):
        pipeline.source.execute("".join(f"INSERT INTO {table} DEFAULT VALUES;" for table in "abcdef"))
        start_time, lsn = time.monotonic(), pipeline.get_wal_lsn()
        pipeline.wait_until(lambda lsn=lsn: pipeline.is_confirmed(lsn), "the commit to be flushed")
        delays.append(time.monotonic() - start_time)
    assert sorted(delays)[2] < 1, delays


def test_upsert_rows_and_log_rows_use_separate_connections(new_pipeline, bigquery):
    pipeline = new_pipeline(rules=[{"table": "public.b", "mode": "upsert"}])
    pipeline.source.run_script("CREATE TABLE b (id serial PRIMARY KEY); ALTER TABLE b REPLICA IDENTITY FULL;")
    start_with_tables(pipeline, "a")
    write_trickle(pipeline, "ab", 50)
    pipeline.await_replicated()
    # The Storage Write API denies a table that it does not know yet.
    assert {request.error for request in bigquery.control.requests("append")} <= {"", "PERMISSION_DENIED"}


@slow
def test_throughput_exceeds_the_rate_of_one_connection(new_pipeline, bigquery):
    connection_rate, row_count, row_size = 200_000, 1000, 10_000
    pipeline = new_pipeline(mode="append")
    start_with_tables(pipeline, "a")
    bigquery.control.configure(connection_rate=connection_rate)
    pipeline.source.execute(f"INSERT INTO a (note) SELECT repeat('x', {row_size}) FROM generate_series(1, {row_count})")
    start_time, lsn = time.monotonic(), pipeline.get_wal_lsn()
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the rows to be flushed")
    assert row_count * row_size / (time.monotonic() - start_time) > 2 * connection_rate
    assert pipeline.select("public.a", "live_view", "COUNT(*)") == [(row_count,)]


@pytest.mark.parametrize(
    ("table", "count", "uses_load_job"),
    [
        pytest.param("*item__log", 1, False, marks=slow),
        pytest.param("*item__log", None, True, marks=slow),
        pytest.param("*wal2bq_slot*", 1, False, marks=slow),
        ("*", None, True),
    ],
)
def test_an_unlisted_status_is_retried_and_then_loaded(pipeline, bigquery, table, count, uses_load_job):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    copied_row_count, load_count = count_copied_rows(pipeline), len(bigquery.control.requests("jobs.load"))
    fault = bigquery.control.inject(Fault("error", op="append", table=table, reason="FAILED_PRECONDITION", count=count))
    pipeline.source.run_script(ITEM_CHANGES)
    shipper = pipeline.catch_up()
    assert bigquery.control.hits(fault) >= (count or 2)
    assert count_copied_rows(pipeline) == copied_row_count > 0
    assert (len(bigquery.control.requests("jobs.load")) > load_count) == uses_load_job
    assert ("using a load job instead" in shipper.output) == uses_load_job


@slow
def test_an_unlisted_status_is_retried_for_longer_in_upsert_mode(new_pipeline, bigquery):
    pipeline = new_pipeline(mode="upsert")
    pipeline.source.run_script(ITEMS + "ALTER TABLE item REPLICA IDENTITY FULL;")
    pipeline.run_once()
    copied_row_count = pipeline.get_table(ITEM).rows_copied
    fault = bigquery.control.inject(Fault("error", op="append", table="*.public_item", reason="invalid", count=10))
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.catch_up()
    assert bigquery.control.hits(fault) == 10
    assert pipeline.get_table(ITEM).rows_copied == copied_row_count


@slow
def test_a_table_that_is_refused_does_not_keep_closing_connections(new_pipeline, bigquery):
    pipeline = new_pipeline(mode="append")
    start_with_tables(pipeline, "a")
    fault = bigquery.control.inject(Fault("error", op="append", table="*_a__log", reason="notFound", count=None))
    start_time = time.monotonic()
    write_trickle(pipeline, "a", 700)
    assert 0 < bigquery.control.hits(fault) <= 1.5 * (time.monotonic() - start_time)
    pipeline.await_replicated()
