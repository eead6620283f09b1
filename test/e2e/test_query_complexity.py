"""How many tables the generated queries scan, and which partitions of the log they can read."""

import re
import time

import pytest

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
DAY = 24 * 3600

POSTS = """
    CREATE TABLE post (id int PRIMARY KEY, title text, body text);
    ALTER TABLE post ALTER body SET STORAGE EXTERNAL;
    INSERT INTO post SELECT g, 'first', repeat(g::text, 4000) FROM generate_series(1, 4) g;
"""
VISITS = """
    CREATE TABLE visit (page text, duration int);
    ALTER TABLE visit REPLICA IDENTITY FULL;
    INSERT INTO visit SELECT 'page ' || g % 3, g % 2 FROM generate_series(1, 18) g;
"""


def count_table_scans(bigquery, view):
    bigquery.control.bigquery(observer=False).query_and_wait(f"SELECT * FROM {bigquery.quote(view)}")
    return bigquery.control.requests("jobs.query", view)[-1].table_scan_count


def test_a_live_view_makes_at_most_10_table_scans_and_20_with_toast_key_changes(pipeline, bigquery):
    pipeline.configure(freshness="1h")
    pipeline.source.run_script(ITEMS + POSTS + VISITS)
    pipeline.run_once()
    pipeline.start()
    pipeline.source.run_script(
        ITEM_CHANGES
        + """
        UPDATE post SET id = 10 WHERE id = 1;
        UPDATE post SET id = 1 WHERE id = 2;
        UPDATE post SET id = 11, title = 'moved twice' WHERE id = 10;
        UPDATE post SET title = 'second' WHERE id IN (1, 3);
        DELETE FROM visit WHERE ctid = '(0,1)';
        UPDATE visit SET duration = 1 WHERE ctid IN ('(0,2)', '(0,6)');
        INSERT INTO visit VALUES ('page 1', 0);
        """
    )
    pipeline.await_replicated(relations=("live_view",))
    assert 0 < count_table_scans(bigquery, pipeline.get_table(ITEM).live_view) <= 10
    assert 0 < count_table_scans(bigquery, pipeline.get_table("public.visit").live_view) <= 10
    assert 10 < count_table_scans(bigquery, pipeline.get_table("public.post").live_view) <= 20


def test_merges_and_the_live_view_skip_the_old_partitions_of_the_log(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bigquery.control.advance(10 * DAY)
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.run_once()
    table = pipeline.get_table(ITEM)
    first_index = len(bigquery.control.requests("jobs.query", table.log_table))
    pipeline.source.run_script("UPDATE item SET price = 1; ALTER TABLE item ADD note text")
    pipeline.catch_up()

    statements = [request.sql for request in bigquery.control.requests("jobs.query", table.log_table)[first_index:]]
    assert statements
    for sql in [*statements, bigquery.get_table(table.live_view)["view"]["query"]]:
        bounds = [int(micros) / 1e6 for micros in re.findall(r"_PARTITIONTIME >= TIMESTAMP_MICROS\((\d+)\)", sql)]
        assert len(bounds) == sql.count("__log`"), sql
        assert min(bounds) > time.time() + 7 * DAY, sql


@pytest.mark.slow
def test_only_the_searches_of_an_erasure_read_every_partition_of_the_log(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    table = pipeline.get_table(ITEM)
    first_index = len(bigquery.control.requests("jobs.query", table.log_table))
    for changes in ITEM_CHANGES, "INSERT INTO item VALUES (5, 'jug', 7); DELETE FROM item WHERE id = 5":
        bigquery.control.advance(20 * DAY)
        pipeline.source.run_script(changes)
        pipeline.run_once()
    pipeline.configure(log_retention_days=10)
    pipeline.run_once()
    pipeline.run_command("verify")
    pipeline.run_command("resync", ITEM)
    pipeline.run_command("erase", ITEM, "--key", '{"id": 5}')
    assert pipeline.select(ITEM, "log_table", "id", "WHERE id IN (3, 5)") == []

    bounded_statements = set()
    for job in bigquery.control.requests("jobs.query", table.log_table)[first_index:]:
        purpose, sql = job.labels["wal2bq_purpose"], re.sub(r"INSERT INTO \S+", "INSERT", job.sql)
        if purpose in ("erase", "removal") and not sql.startswith("DELETE"):
            continue
        # Each reference is followed by its own bound, before the next reference.
        for clauses in sql.split("__log`")[1:]:
            assert re.search(r"\._PARTITIONTIME (<|>=|BETWEEN) TIMESTAMP_", clauses), sql
            bounded_statements.add(purpose)
    assert bounded_statements >= {"count", "merge", "rebuild", "retention", "verify", "erase"}


@pytest.mark.slow
def test_a_filter_on_pos_prunes_the_values_that_the_history_view_reads(pipeline, bigquery):
    pipeline.source.run_script("""
        CREATE TABLE note (id int PRIMARY KEY, body text);
        INSERT INTO note SELECT g, repeat('x', 1900) FROM generate_series(1, 200) g;
    """)
    pipeline.run_once()
    table = pipeline.get_table("public.note")
    ((last_pos,),) = pipeline.select("public.note", "history_view", "MAX(_pos)")
    pipeline.source.run_script("UPDATE note SET body = 'second' WHERE id = 1; DELETE FROM note WHERE id = 1")
    pipeline.run_once()
    bigquery.control.scale(table.log_table, 10**5)

    def read_history(condition):
        sql = f"SELECT body, _is_deleted FROM {bigquery.quote(table.history_view)} WHERE {condition}"
        job = bigquery.control.bigquery().query(sql, location=bigquery.location)
        return [tuple(row) for row in job.result()], job.total_bytes_billed

    new_rows, new_bytes = read_history(f"_pos > '{last_pos}'")
    all_rows, all_bytes = read_history("TRUE")
    print(f"filtered: {new_bytes} bytes; unfiltered: {all_bytes}")
    assert (new_rows, len(all_rows)) == ([("second", True)], 201)
    assert new_bytes < all_bytes / 4


@pytest.mark.slow
def test_changes_that_stay_unmerged_for_days_are_still_read(pipeline, bigquery):
    pipeline.configure(freshness="1h")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.start()
    for price in 1, 2:
        pipeline.source.run_script(f"UPDATE item SET price = {price} WHERE id = {price}")
        pipeline.await_replicated(relations=("live_view",))
        bigquery.control.advance(5 * DAY)
    pipeline.stop()
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == 1
