"""Rows that another writer deletes from a replica in merge mode."""

import pytest
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow
DELETE_ROW = "DELETE FROM {} WHERE id = 1"
TRUNCATE = "TRUNCATE TABLE {}"
MESSAGE = "rows were deleted from"


def edit_replica(pipeline, statement):
    pipeline.bigquery.query(statement.format(pipeline.bigquery.quote(pipeline.get_table(ITEM).replica)))


def assert_rebuilt_once(pipeline):
    assert MESSAGE in pipeline.catch_up().log
    assert MESSAGE not in pipeline.run_once().log
    assert pipeline.get_table(ITEM).copies == 1


@pytest.mark.parametrize(
    ("statement", "changes"),
    [
        (DELETE_ROW, None),
        pytest.param(TRUNCATE, None, marks=slow),
        pytest.param(DELETE_ROW, "INSERT INTO item VALUES (8, 'new'), (9, 'new')", marks=slow),
    ],
)
def test_deleted_rows_are_restored_at_a_start(pipeline, statement, changes):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    edit_replica(pipeline, statement)
    if changes:
        pipeline.source.run_script(changes)
    assert_rebuilt_once(pipeline)


@slow
@pytest.mark.parametrize("changes", [None, "INSERT INTO item VALUES (8, 'new'), (9, 'new')"])
def test_the_service_restores_deleted_rows(pipeline, changes):
    pipeline.source.run_script(ITEMS)
    service = pipeline.start()
    pipeline.await_replicated()
    edit_replica(pipeline, DELETE_ROW)
    if changes:
        pipeline.source.run_script(changes)
    pipeline.wait_until(lambda: MESSAGE in service.log, "the loss to be found", timeout=120)
    pipeline.await_replicated()


@slow
@pytest.mark.parametrize("is_truncated", [False, True])
def test_a_merge_that_outlives_its_shipper_is_not_a_loss_and_hides_no_truncation(pipeline, bigquery, is_truncated):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    fault_id = bigquery.control.inject(Fault("hold_job", op="jobs.query", sql="BEGIN TRANSACTION"))
    pipeline.source.run_script("DELETE FROM item WHERE id = 3")
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault_id), "the merge")
    pipeline.kill()
    bigquery.control.release()
    pipeline.wait_until(lambda: pipeline.select(ITEM, "replica", "COUNT(*)") == [(2,)], "the merge to commit")
    if is_truncated:
        edit_replica(pipeline, TRUNCATE)
    assert (MESSAGE in pipeline.catch_up().log) == is_truncated


@slow
def test_the_sources_own_deletions_are_no_loss_and_the_check_is_free(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    for changes in (ITEM_CHANGES, "DELETE FROM item WHERE id < 20", "TRUNCATE item; INSERT INTO item VALUES (7)"):
        pipeline.source.run_script(changes)
        assert MESSAGE not in pipeline.catch_up().log
    query_count = len(bigquery.control.requests("jobs.query", "*public_item*"))
    pipeline.run_once()
    assert len(bigquery.control.requests("jobs.query", "*public_item*")) == query_count


@slow
@pytest.mark.parametrize("change", ["", "ALTER TABLE item RENAME name TO label"], ids=["merge", "rebuild"])
def test_a_row_count_that_lags_is_no_loss(pipeline, bigquery, change):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bigquery.control.inject(Fault("stale_row_count", op="tables.get", table="*.public_item", count=None))
    pipeline.source.run_script(f"DELETE FROM item WHERE id > 1; {change}")
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO item VALUES (8)")
    assert MESSAGE not in pipeline.run_once().log
    bigquery.control.release()
    assert MESSAGE not in pipeline.catch_up().log


@slow
def test_expired_rows_are_no_loss_but_a_truncation_is(pipeline, bigquery):
    pipeline.configure(rules=[{"table": ITEM, "partition": {"column": "at", "by": "day", "expiry_days": 5}}])
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, at timestamptz);
        INSERT INTO item VALUES (1, now()), (2, now() - interval '4 days');
    """)
    pipeline.run_once()
    bigquery.control.advance(3 * 86400)
    assert MESSAGE not in pipeline.run_once().log
    edit_replica(pipeline, TRUNCATE)
    assert MESSAGE in pipeline.run_once().log
    assert pipeline.select(ITEM, "replica", "id") == [(1,)]
