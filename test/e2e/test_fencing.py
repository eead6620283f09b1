"""A shipper that has lost the replication slot can no longer change a table or view.

Each test stalls a read request in the middle of the old shipper's task. Any change after that request is released
therefore comes from a request that the old shipper sent after it lost the slot.
"""

import signal
import time

import pytest
from harness.proxy import Proxy
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated

IDLE_SECONDS = 3

# For each task: the DDL that starts it, and the read request at which it stalls.
TASKS = {
    "view_update": ("ALTER TABLE item ADD stock int", Fault("stall", op="tables.get", table="*.public_item")),
    "rebuild": ("ALTER TABLE item ADD stock int DEFAULT 7", Fault("stall", op="tabledata.list", table="*item__mark")),
}
for_each_task = pytest.mark.parametrize("task", ["rebuild", pytest.param("view_update", marks=pytest.mark.slow)])


def start_stalled_shipper(pipeline, task):
    """Returns the shipper, and the ID of the fault that stalls `task`."""
    ddl, fault = TASKS[task]
    pipeline.source.run_script(ITEMS)
    pipeline.catch_up()
    shipper = pipeline.start()
    pipeline.source.run_script("UPDATE item SET price = 1 WHERE id = 1")
    pipeline.await_replicated()
    fault_id = pipeline.bigquery.control.inject(fault)
    pipeline.source.execute(f"{ddl}; UPDATE item SET stock = 1 WHERE id = 1")
    pipeline.wait_until(lambda: pipeline.bigquery.control.holding(fault_id), f"the {task} to stall")
    return shipper, fault_id


def take_over_slot(pipeline):
    """Terminates the walsender, and starts a shipper that replicates an added column and then merges again."""
    assert pipeline.get_slot_value("pg_terminate_backend(active_pid)")
    pipeline.configure(source=pipeline.source.conninfo())
    pipeline.start()
    for changes in ("ALTER TABLE item ADD colour text; UPDATE item SET colour = 'red';", ITEM_CHANGES):
        pipeline.source.run_script(changes)
        pipeline.await_replicated()


def fetch_destination_state(pipeline):
    """The merged watermark, the replica's columns and rows, and the SQL of both views."""
    bigquery, table = pipeline.bigquery, pipeline.get_table(ITEM)
    return {
        "watermark": bigquery.fetch_value(f"SELECT merged FROM {pipeline.quote_metadata_table('public_item__mark')}"),
        "columns": bigquery.get_column_types(table.replica),
        "rows": pipeline.select(ITEM, "replica", "*", "ORDER BY id"),
        "live_view": bigquery.get_table(table.live_view)["view"]["query"],
        "history_view": bigquery.get_table(table.history_view)["view"]["query"],
    }


def wait_until_idle(pipeline):
    """Waits until no request has concerned the table or a job for IDLE_SECONDS."""
    control = pipeline.bigquery.control
    first_seen_at = {}

    def is_idle():
        request_counts = (len(control.requests("*", "*public_item*")), len(control.requests("jobs.*")))
        return time.monotonic() - first_seen_at.setdefault(request_counts, time.monotonic()) >= IDLE_SECONDS

    pipeline.wait_until(is_idle, "both shippers to be idle")


def assert_stalled_task_changes_nothing(pipeline, fault_id):
    expected = fetch_destination_state(pipeline)
    assert "colour" in expected["columns"]
    pipeline.bigquery.control.release(fault_id)
    wait_until_idle(pipeline)
    actual = fetch_destination_state(pipeline)
    assert [name for name in expected if actual[name] != expected[name]] == []
    pipeline.assert_replicated()

    pipeline.source.run_script("UPDATE item SET colour = 'blue' WHERE id = 1")
    pipeline.await_replicated()
    assert pipeline.get_table(ITEM).copies == 1


@for_each_task
def test_losing_the_slot_cancels_a_running_task(pipeline, task):
    old_shipper, fault_id = start_stalled_shipper(pipeline, task)
    old_shipper.process.send_signal(signal.SIGSTOP)
    take_over_slot(pipeline)
    old_shipper.process.send_signal(signal.SIGCONT)
    old_shipper.wait_for_log("waiting as a standby")
    assert_stalled_task_changes_nothing(pipeline, fault_id)
    old_shipper.stop()


@for_each_task
def test_the_journal_generation_stops_a_task_before_the_loss_of_the_slot_is_detected(pipeline, task):
    """The stalled proxy hides the walsender's termination from the old shipper, as a network partition would."""
    with Proxy(pipeline.source.cluster.port) as proxy:
        pipeline.configure(source=pipeline.source.conninfo(port=proxy.port))
        _, fault_id = start_stalled_shipper(pipeline, task)
        proxy.stall()
        take_over_slot(pipeline)
        assert_stalled_task_changes_nothing(pipeline, fault_id)
