"""Tables, views and datasets that are deleted in BigQuery while their source table has no changes."""

import pytest
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow


def list_objects(bigquery):
    return sorted(f"{dataset}.{name}" for dataset in bigquery.list_datasets() for name in bigquery.list_tables(dataset))


def recreate_empty(bigquery, table):
    resource = bigquery.get_table(table)
    members = ("tableReference", "schema", "labels", "timePartitioning", "clustering", "tableConstraints")
    bigquery.delete_table(table)
    path = f"/datasets/{resource['tableReference']['datasetId']}/tables"
    bigquery.call("POST", path, json={member: resource[member] for member in members if member in resource})


@pytest.mark.parametrize(
    ("mode", "expected_copy_count"),
    [("merge", 1), pytest.param("append", 1, marks=slow), pytest.param("upsert", 2, marks=slow)],
)
def test_each_deleted_object_is_restored_at_a_start(pipeline, bigquery, mode, expected_copy_count):
    pipeline.configure(mode=mode, datastream_views=f"{bigquery.prefix}_ds")
    pipeline.source.run_script(ITEMS + "ALTER TABLE item REPLICA IDENTITY FULL;")
    pipeline.run_once()
    expected_objects = list_objects(bigquery)
    for name in expected_objects:
        if "public_item" in name and not name.endswith("__log"):
            bigquery.delete_table(name)
            pipeline.run_once()
            assert list_objects(bigquery) == expected_objects, f"after the deletion of {name}"
    pipeline.assert_replicated()
    assert pipeline.get_table(ITEM).copies == expected_copy_count


@slow
@pytest.mark.parametrize("is_recreated", [False, True])
@pytest.mark.parametrize(("mode", "relation"), [("merge", "replica"), ("upsert", "replica"), ("append", "log_table")])
def test_a_deleted_or_recreated_table_is_filled_before_new_changes_count(
    pipeline, bigquery, mode, relation, is_recreated
):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(ITEMS + "ALTER TABLE item REPLICA IDENTITY FULL;")
    pipeline.run_once()
    table = pipeline.get_table(ITEM).row[relation]
    if is_recreated:
        recreate_empty(bigquery, table)
    else:
        bigquery.delete_table(table)
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'new')")
    pipeline.catch_up()


@slow
@pytest.mark.parametrize("is_recreated", [False, True])
def test_an_empty_mark_table_is_replaced(pipeline, bigquery, is_recreated):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    mark = f"{pipeline.changes_dataset}.public_item__mark"
    if is_recreated:
        recreate_empty(bigquery, mark)
    else:
        bigquery.query(f"DELETE FROM {bigquery.quote(mark)} WHERE TRUE")
        pipeline.source.run_script(ITEM_CHANGES)
    pipeline.catch_up()
    assert bigquery.fetch_value(f"SELECT COUNT(*) FROM {bigquery.quote(mark)}") == 1
    assert pipeline.get_table(ITEM).copies == 1


@slow
def test_a_dead_letter_restores_its_deleted_table(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    service = pipeline.start()
    pipeline.await_replicated()
    bigquery.delete_table(f"{pipeline.changes_dataset}.wal2bq_dead_letters")
    bigquery.control.inject(Fault("refuse_rows", table="*item__log", marker="rejected", count=None))
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'rejected')")
    pipeline.await_state(ITEM, "blocked")
    assert bigquery.fetch_value(f"SELECT COUNT(*) FROM {pipeline.quote_metadata_table('wal2bq_dead_letters')}") == 1
    assert "will be copied again" not in service.log


@slow
def test_the_service_restores_a_dataset_and_views_without_a_request_for_each_object(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + ITEM_CHANGES)
    pipeline.run_once()
    expected_objects = list_objects(bigquery)
    table = pipeline.get_table(ITEM)
    get_count = len(bigquery.control.requests("tables.get", "*public_item*"))
    pipeline.run_once()
    assert len(bigquery.control.requests("tables.get", "*public_item*")) == get_count + 1  # The replica's numRows.

    service = pipeline.start()
    pipeline.source.run_script("INSERT INTO item VALUES (9, 'new')")
    pipeline.await_replicated()
    bigquery.call("DELETE", f"/datasets/{pipeline.settings['dataset']}", params={"deleteContents": "true"})
    bigquery.delete_table(table.history_view)
    for name in ("wal2bq_tables", "wal2bq_dead_letters", f"wal2bq_requests_{pipeline.slot}"):
        bigquery.delete_table(f"{pipeline.changes_dataset}.{name}")
    pipeline.wait_until(lambda: list_objects(bigquery) == expected_objects, "every object to exist", timeout=120)
    pipeline.await_replicated()
    assert "its replica was deleted" in service.log
