"""A log that has lost rows is never the source of a replica or a live view."""

import json

import pytest
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow
DAY = 86400
RENAME = "ALTER TABLE item RENAME name TO title"


def delete_log_rows(pipeline, condition):
    log = pipeline.bigquery.quote(pipeline.get_table(ITEM).log_table)
    assert pipeline.bigquery.fetch_value(f"SELECT COUNT(*) FROM {log} WHERE {condition}") > 0
    pipeline.bigquery.query(f"DELETE FROM {log} WHERE {condition}")


def assert_copied_again(pipeline):
    assert "its log is incomplete" in pipeline.catch_up().log


def assert_rebuilt_without_a_copy(pipeline):
    pipeline.configure(mode="merge", rules=[{"table": ITEM, "name": "wares"}])
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == 1


def quote_journal(pipeline):
    return pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")


def test_a_rebuild_copies_after_an_expiry_that_has_been_removed_again(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    log = bigquery.quote(pipeline.get_table(ITEM).log_table)
    bigquery.query(f"ALTER TABLE {log} SET OPTIONS (partition_expiration_days = 7)")
    bigquery.control.advance(10 * DAY)
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'new')")
    pipeline.catch_up()
    bigquery.query(f"ALTER TABLE {log} SET OPTIONS (partition_expiration_days = NULL)")
    assert pipeline.get_table(ITEM).copies == 1
    pipeline.source.run_script(RENAME)
    assert_copied_again(pipeline)


@slow
@pytest.mark.parametrize("settings", [{"mode": "append"}, {"rules": [{"table": ITEM, "name": "wares"}]}])
def test_new_settings_copy_if_a_change_is_missing_beside_duplicates(pipeline, bigquery, settings):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.run_once()
    log = bigquery.quote(pipeline.get_table(ITEM).log_table)
    bigquery.query(f"INSERT INTO {log} (_pos, _op, _key, _leaf) SELECT _pos, _op, _key, _leaf FROM {log}")
    delete_log_rows(pipeline, "_op = 'delete'")
    pipeline.configure(**settings)
    assert_copied_again(pipeline)


def test_unmerged_rows_that_are_lost_after_a_crash_are_not_skipped(pipeline):
    pipeline.configure(freshness="1h")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.start()
    for item_id in (8, 9):  # The second is counted only by the watermark's row.
        pipeline.source.run_script(f"INSERT INTO item VALUES ({item_id}, 'new')")
        pipeline.await_replicated(relations=("live_view",))
    pipeline.kill()
    delete_log_rows(pipeline, "id = 9")
    assert_copied_again(pipeline)


@slow
@pytest.mark.parametrize("no_copy", [False, True])
def test_append_mode_notices_a_loss_without_any_change(pipeline, bigquery, no_copy):
    pipeline.configure(mode="append", no_copy=no_copy)
    pipeline.source.run_script("CREATE TABLE item (id int PRIMARY KEY)")
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO item VALUES (1), (2)")
    assert "incomplete" not in pipeline.catch_up().log
    bigquery.control.advance(3600)  # The streaming buffer is empty afterwards.
    delete_log_rows(pipeline, "id = 1")
    assert_copied_again(pipeline)


@slow
def test_append_mode_notices_a_loss_while_rows_are_in_the_streaming_buffer(pipeline):
    pipeline.configure(mode="append")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'new')")
    pipeline.run_once()
    delete_log_rows(pipeline, "_op = 'copy'")
    assert_copied_again(pipeline)


@slow
def test_an_earlier_copy_and_new_rows_do_not_hide_a_loss_in_append_mode(pipeline):
    pipeline.configure(mode="append")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.run_command("resync", ITEM)
    pipeline.source.run_script("INSERT INTO item VALUES (8, 'lost')")
    pipeline.run_once()
    billed_bytes = pipeline.get_table(ITEM).bytes_billed
    pipeline.run_once()
    assert pipeline.get_table(ITEM).bytes_billed == billed_bytes
    delete_log_rows(pipeline, "id = 8")
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'new')")
    assert_copied_again(pipeline)


def insert_with_a_duplicate(pipeline, item_id):
    """The reply to the append is lost, so its row is sent again."""
    pipeline.bigquery.control.inject(Fault("lose_reply", op="append", table="*item__log"))
    pipeline.source.run_script(f"INSERT INTO item VALUES ({item_id}, 'new')")
    pipeline.run_once()
    assert pipeline.select(ITEM, "log_table", "id", f"WHERE id = {item_id} AND _op = 'insert'") == [(item_id,)] * 2


def test_earlier_duplicates_do_not_hide_a_loss_in_append_mode(pipeline):
    pipeline.configure(mode="append")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    insert_with_a_duplicate(pipeline, 9)
    delete_log_rows(pipeline, "id = 1")
    assert_copied_again(pipeline)


@slow
def test_as_many_new_duplicates_do_not_hide_a_loss_in_a_past_partition(pipeline, bigquery):
    pipeline.configure(mode="append")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bigquery.control.advance(2 * DAY)
    pipeline.run_once()
    delete_log_rows(pipeline, "id = 1")
    insert_with_a_duplicate(pipeline, 9)
    assert pipeline.get_table(ITEM).copies == 2
    pipeline.assert_replicated()


@slow
def test_a_record_that_is_stored_without_its_watermark_counts_no_row_twice(pipeline, bigquery):
    """A journal write of many records takes several requests, so a crash can lose the last."""
    source, slot = pipeline.source, pipeline.slot
    pipeline.configure(mode="append")
    source.run_script(ITEMS)
    pipeline.run_once()
    source.execute(f"SELECT pg_copy_logical_replication_slot('{slot}', '{slot}_old')")
    source.run_script("INSERT INTO item VALUES (9, 'new')")
    pipeline.run_once()

    journal = quote_journal(pipeline)
    ((position,),) = pipeline.select(ITEM, "log_table", "MAX(_pos)")
    version = bigquery.fetch_value(f"SELECT MIN(version) FROM {journal} WHERE landed > '{position}'")
    bigquery.query(f"DELETE FROM {journal} WHERE version >= {version}")
    pipeline.wait_until(lambda: not pipeline.get_slot_value("active"), "the slot to be released")
    source.execute(f"SELECT pg_drop_replication_slot('{slot}')")
    source.execute(f"SELECT pg_copy_logical_replication_slot('{slot}_old', '{slot}')")
    source.execute(f"SELECT pg_drop_replication_slot('{slot}_old')")
    pipeline.run_once()
    assert_rebuilt_without_a_copy(pipeline)


@slow
@pytest.mark.parametrize("has_lost_row", [False, True])
def test_a_trim_that_outlives_its_shipper_is_not_a_loss_and_hides_none(pipeline, bigquery, has_lost_row):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.run_once()
    bigquery.control.advance(5 * DAY)
    pipeline.configure(log_retention_days=2)
    fault_id = bigquery.control.inject(Fault("hold_job", op="jobs.query", sql="CREATE TEMP TABLE retained"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault_id), "the trim")
    pipeline.kill()
    bigquery.control.release()
    pipeline.run_once()
    assert pipeline.select(ITEM, "log_table", "id", "WHERE id = 3") == []
    if has_lost_row:
        delete_log_rows(pipeline, "id = 4")
        pipeline.source.run_script(RENAME)
        assert_copied_again(pipeline)
    else:
        assert_rebuilt_without_a_copy(pipeline)


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_an_erase_and_a_truncation_leave_the_log_complete(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(
        "TRUNCATE item; INSERT INTO item VALUES (1, 'a'), (2, 'b'); DELETE FROM item WHERE id = 1"
    )
    pipeline.run_once()
    pipeline.run_command("erase", ITEM, "--key", '{"id": 1}')
    copy_count = pipeline.get_table(ITEM).copies
    pipeline.configure(rules=[{"table": ITEM, "name": "wares"}])
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == copy_count


def remove_row_counts(pipeline, **members):
    """Gives the latest record the form that 0.1.0 wrote, and then sets `members`."""
    journal = quote_journal(pipeline)
    (row,) = pipeline.bigquery.query(f"SELECT * FROM {journal} WHERE stem IS NOT NULL ORDER BY version DESC LIMIT 1")
    record = json.loads(row["record"]) | {"log_counted": False, "log_rows": 0, "unmerged_rows": 0} | members
    text = json.dumps(json.dumps(record))
    pipeline.bigquery.query(f"UPDATE {journal} SET record = {text} WHERE version = {row['version']}")


@slow
@pytest.mark.parametrize(
    ("lost_rows", "statistics"),
    [(None, {}), ("id = 4", {}), ("_op = 'delete'", {"changes": 0})],
)
def test_a_record_without_row_counts_is_proven_by_its_statistics_and_its_replica(pipeline, lost_rows, statistics):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.run_once()
    remove_row_counts(pipeline, **statistics)
    if lost_rows:
        delete_log_rows(pipeline, lost_rows)
    pipeline.source.run_script(RENAME)
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == (2 if lost_rows else 1)


@slow
def test_a_record_without_row_counts_needs_the_version_that_holds_a_toast_value(pipeline):
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, name text, body text);
        ALTER TABLE item ALTER body SET STORAGE EXTERNAL;
        INSERT INTO item VALUES (1, 'old', repeat('x', 5000));
    """)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE item SET name = 'new'")
    pipeline.run_once()
    remove_row_counts(pipeline)
    delete_log_rows(pipeline, "_op = 'copy'")
    pipeline.source.run_script(RENAME)
    assert_copied_again(pipeline)


@slow
@pytest.mark.parametrize("mode", ["merge", "append"])
def test_statistics_that_include_replays_and_aborted_copies_cause_no_copy(pipeline, mode):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()

    # The changes were written above the flush watermark, so the record knows of them before they are replayed.
    pipeline.source.run_script(ITEM_CHANGES)
    remove_row_counts(pipeline, changes=4, rows_copied=5, pending=mode == "merge", log_proven_at=0)
    pipeline.catch_up()
    pipeline.source.run_script(RENAME)
    pipeline.catch_up()
    assert pipeline.get_table(ITEM).copies == 1


@slow
def test_a_record_without_row_counts_notices_expired_rows_in_append_mode(pipeline, bigquery):
    pipeline.configure(mode="append", no_copy=True)
    pipeline.source.run_script("CREATE TABLE item (id int PRIMARY KEY)")
    pipeline.run_once()
    for item_id in (1, 2):
        pipeline.source.run_script(f"INSERT INTO item VALUES ({item_id})")
        pipeline.run_once()
        bigquery.control.advance(5 * DAY)
    log = bigquery.quote(pipeline.get_table(ITEM).log_table)
    bigquery.query(f"ALTER TABLE {log} SET OPTIONS (partition_expiration_days = 7)")
    remove_row_counts(pipeline, log_proven_at=0)
    assert_copied_again(pipeline)
