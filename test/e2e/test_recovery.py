"""Crashes, lost replies and rejected requests, one at a time; the torture run combines them."""

import pytest
from harness.proxy import Proxy
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS, VISIT, VISITS

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow

# Applying a change twice is idempotent on a keyed table, but is detectable on a keyless one.
KEYLESS = (
    "CREATE TABLE unkeyed (n int); ALTER TABLE unkeyed REPLICA IDENTITY FULL; INSERT INTO unkeyed VALUES (1), (1);"
)
KEYLESS_CHANGES = "INSERT INTO unkeyed VALUES (1), (2); DELETE FROM unkeyed WHERE ctid = '(0,1)';"


@pytest.mark.parametrize(
    ("transport", "fault"),
    [
        pytest.param("stream", Fault("stall", op="append", table="*unkeyed__log"), id="rows", marks=slow),
        pytest.param("stream", Fault("stall", op="append", table="*wal2bq_slot*", count=None), id="watermark"),
        pytest.param("load", Fault("hold_job", op="jobs.load", table="*unkeyed__log"), id="load"),
        pytest.param("stream", Fault("stall", op="jobs.query", table="*.public_unkeyed"), id="merge-request"),
        pytest.param("stream", Fault("hold_job", op="jobs.query", table="*.public_unkeyed"), id="merge", marks=slow),
        pytest.param("stream", Fault("hold_job", op="jobs.query", table="*.public_unkeyed", at="^COMMIT"), id="commit"),
    ],
)
def test_a_killed_shippers_requests_complete_late(pipeline, bigquery, transport, fault):
    pipeline.configure(transport=transport)
    pipeline.source.run_script(KEYLESS)
    pipeline.run_once()
    pipeline.start()
    pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    hold_fault = bigquery.control.inject(fault)
    pipeline.source.run_script(KEYLESS_CHANGES)
    pipeline.wait_until(lambda: bigquery.control.holding(hold_fault), "the fault")
    pipeline.kill()

    pipeline.source.run_script("INSERT INTO unkeyed VALUES (3)")
    request_count = len(bigquery.control.requests())
    pipeline.start()
    if fault.action == "stall" and fault.count == 1:
        pipeline.await_replicated()
    else:
        pipeline.wait_until(lambda: len(bigquery.control.requests()) > request_count + 3, "the successor to start work")
    bigquery.control.release()
    pipeline.source.run_script("DELETE FROM unkeyed WHERE n = 2")
    pipeline.await_replicated()
    pipeline.stop()
    pipeline.catch_up()


TRANSIENT_FAULTS = {
    "append": [
        Fault("lose_reply", op="append", table="*__log"),
        Fault("error", op="append", reason="RESOURCE_EXHAUSTED"),
        Fault("error_after", op="append", reason="INTERNAL"),
        Fault("garbage_reply", op="append"),
        Fault("error", op="append", reason="idle", in_band=True),
    ],
    "load": [
        Fault("lose_reply", op="jobs.load", table="*__log"),
        Fault("fail_job", op="jobs.load", reason="jobBackendError"),
        Fault("error", op="jobs.load", reason="rateLimitExceeded"),
        Fault("truncate_reply", op="jobs.load"),
    ],
    "query": [
        Fault("lose_reply", op="jobs.query", table="*.public_unkeyed"),
        Fault("fail_job", op="jobs.query", table="*.public_unkeyed", reason="transactionAborted"),
        Fault("garbage_reply", op="jobs.query"),
        Fault("error", op="tables.get", reason="backendError"),
    ],
}


@pytest.mark.parametrize("kind", TRANSIENT_FAULTS)
def test_transient_errors_are_retried_and_changes_apply_once(pipeline, bigquery, kind):
    pipeline.configure(transport="load" if kind == "load" else "stream")
    pipeline.source.run_script(KEYLESS)
    pipeline.run_once()
    faults = [bigquery.control.inject(fault) for fault in TRANSIENT_FAULTS[kind]]
    while not all(map(bigquery.control.hits, faults)):
        assert len(pipeline.shippers) <= len(faults), "a fault was never triggered"
        pipeline.source.run_script(KEYLESS_CHANGES)
        pipeline.catch_up()
    assert pipeline.get_table("public.unkeyed").copies == 1


def test_the_service_survives_disconnects_and_a_postgres_crash(new_pipeline, new_cluster):
    cluster = new_cluster()
    pipeline = new_pipeline(cluster.create_database())
    pipeline.source.run_script(KEYLESS)
    with Proxy(cluster.port) as proxy:
        pipeline.configure(source=pipeline.source.conninfo(port=proxy.port))
        pipeline.start()
        pipeline.await_replicated()
        for disruption in (proxy.disconnect, cluster.crash, cluster.restart):
            pipeline.source.run_script(KEYLESS_CHANGES)
            pipeline.await_replicated(relations=("live_view",))
            disruption()
        pipeline.source.run_script(KEYLESS_CHANGES)
        pipeline.await_replicated()
        pipeline.stop()
    assert pipeline.get_table("public.unkeyed").copies == 1


@slow
def test_a_stalled_replication_connection_times_out(new_pipeline, new_cluster):
    cluster = new_cluster({"wal_sender_timeout": "3s"})
    pipeline = new_pipeline(cluster.create_database())
    pipeline.source.run_script(ITEMS)
    with Proxy(cluster.port) as proxy:
        pipeline.configure(source=pipeline.source.conninfo(port=proxy.port))
        service = pipeline.start()
        pipeline.await_replicated()
        log_length = len(service.log)
        proxy.stall()
        pipeline.source.run_script(ITEM_CHANGES)
        pipeline.wait_until(
            lambda: len(service.log) > log_length, "the shipper to log the receive timeout", timeout=200
        )
        proxy.resume()
        pipeline.await_replicated()


def test_stalled_uploads_neither_time_the_connection_out_nor_block_a_shutdown(new_pipeline, new_cluster, bigquery):
    cluster = new_cluster({"wal_sender_timeout": "4s"})
    pipeline = new_pipeline(cluster.create_database())
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    stall_fault = bigquery.control.inject(Fault("stall", op="append", count=None))
    pipeline.start()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.wait_until(lambda: bigquery.control.hits(stall_fault), "the append")
    is_older_than_timeout = "SELECT true FROM pg_stat_replication WHERE backend_start < now() - interval '9 seconds'"
    pipeline.wait_until(
        lambda: cluster.admin.fetch_value(is_older_than_timeout), "the connection to outlive its timeout"
    )
    assert "replication timeout" not in cluster.read_log()

    cluster.stop("fast", timeout=45)
    cluster.start()
    bigquery.control.release()
    pipeline.await_replicated()


def test_a_table_with_denied_access_is_set_aside_and_recovers(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + VISITS)
    pipeline.run_once()
    bigquery.control.inject(Fault("deny", table="*.public_item*", count=None))
    pipeline.start()
    pipeline.source.run_script(ITEM_CHANGES + "INSERT INTO visit VALUES (3, '/on')")
    lsn = pipeline.get_wal_lsn()
    assert "denied" in pipeline.await_state(ITEM, "set_aside", "frozen").detail.lower()
    pipeline.await_replicated(VISIT)
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the slot to advance")
    assert pipeline.select(ITEM, "live_view", "id", "ORDER BY id") == [(1,), (2,), (3,)]
    pipeline.stop()
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)

    bigquery.control.release()
    pipeline.catch_up()


@pytest.mark.parametrize("relation", ["replica", pytest.param("log_table", marks=slow)])
def test_a_deleted_table_is_recreated(pipeline, bigquery, relation):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.start()
    pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    bigquery.delete_table(pipeline.get_table(ITEM).row[relation])
    pipeline.source.run_script("UPDATE item SET price = 1 WHERE id = 1")
    pipeline.timeout = 240
    pipeline.await_replicated()


@pytest.mark.parametrize("detected_by", ["a_new_column", "a_merge"])
def test_a_deleted_log_is_not_treated_as_an_empty_table(pipeline, bigquery, detected_by):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.start()
    pipeline.await_replicated()
    log = pipeline.get_table(ITEM).log_table
    if detected_by == "a_merge":
        merge = bigquery.control.inject(Fault("stall", op="jobs.query", table="*.public_item"))
        pipeline.source.run_script(ITEM_CHANGES)
        pipeline.wait_until(lambda: bigquery.control.holding(merge), "the merge")
    bigquery.delete_table(log)
    bigquery.control.release()
    if detected_by == "a_new_column":
        pipeline.source.run_script("ALTER TABLE item ADD stock int DEFAULT 1")
    pipeline.await_replicated()
    assert pipeline.get_table(ITEM).copies == 2


def test_a_table_whose_views_were_never_created_does_not_block_a_restart(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    foreign_table = bigquery.quote(f"{pipeline.settings['dataset']}.public_visit")
    bigquery.query(f"CREATE TABLE {foreign_table} AS SELECT 7 AS id, 'theirs' AS page")
    pipeline.source.run_script(VISITS)
    for changes in (ITEM_CHANGES, "DELETE FROM item WHERE id = 1"):
        pipeline.source.run_script(changes)
        pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
        pipeline.assert_replicated(ITEM)
    assert pipeline.get_table(VISIT).state == "set_aside"
    assert bigquery.fetch_rows(f"SELECT * FROM {foreign_table}") == [(7, "theirs")]


def test_one_failed_job_does_not_reject_its_only_row(pipeline, bigquery):
    pipeline.configure(transport="load")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    fault = bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*item__log", reason="timeout"))
    pipeline.source.run_script("UPDATE item SET price = 1 WHERE id = 1")
    pipeline.catch_up()
    assert bigquery.control.hits(fault) == 1
    assert pipeline.get_table(ITEM).dead_letters == 0


@slow
def test_jobs_used_to_isolate_rejected_rows_do_not_block_later_loads(pipeline, bigquery):
    pipeline.configure(load_interval="60s")
    pipeline.source.run_script("CREATE TABLE note (id int PRIMARY KEY, body text)")
    pipeline.source.run_script("INSERT INTO note SELECT g, 'fine' FROM generate_series(1, 64) g")
    bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*note__log", reason="invalid", count=32))
    pipeline.start()
    pipeline.await_state("public.note", "current")
    pipeline.source.run_script("INSERT INTO note VALUES (0, repeat('x', 5000000))")
    lsn = pipeline.get_wal_lsn()
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the slot to advance", timeout=120)


def test_a_log_deleted_while_its_table_is_set_aside_does_not_empty_the_replica(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    before = pipeline.source.fetch_rows("SELECT id FROM item ORDER BY id")
    bigquery.control.inject(Fault("deny", table="*item__log", count=None))
    pipeline.source.run_script("ALTER TABLE item RENAME name TO title; UPDATE item SET price = 1;")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    bigquery.control.release()
    bigquery.delete_table(pipeline.get_table(ITEM).log_table)

    bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*item__log", reason="accessDenied", count=None))
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    assert pipeline.select(ITEM, "replica", "id", "ORDER BY id") == before
    bigquery.control.release()
    pipeline.catch_up()


def test_the_copy_after_denied_access_survives_a_transient_error(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    denied = bigquery.control.inject(Fault("deny", table="*item__log", count=None))
    pipeline.start()
    pipeline.source.run_script(ITEM_CHANGES)
    pipeline.await_state(ITEM, "set_aside")
    quota = bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*item__log", reason="quotaExceeded"))
    bigquery.control.release(denied)
    pipeline.await_replicated()
    assert bigquery.control.hits(quota) == 1
