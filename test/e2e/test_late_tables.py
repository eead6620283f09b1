"""status, /healthz and wal2bq_tables give the cause of a delay, and the log gives the cost of a schema change."""

import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from cli.test_monitor import ITEMS, MonitoredService
from localbq.client import Fault

TIME = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)"


@pytest.fixture
def service(pipeline):
    pipeline.source.run_script(ITEMS)
    service = MonitoredService(pipeline)
    pipeline.await_replicated()
    return service


def await_detail(pipeline, pattern, name="public.item"):
    def check_detail():
        table = pipeline.get_tables().get(name)
        match = re.search(pattern, table and table.detail or "")
        assert match, table and table.detail
        return match

    return pipeline.wait_until_passes(check_detail, timeout=120)


def await_recovery(pipeline, service):
    pipeline.bigquery.control.release()
    pipeline.await_replicated()
    pipeline.wait_until(lambda: pipeline.get_table("public.item").detail is None, "the detail to be cleared")
    assert service.get("/healthz") == (200, "ok\n")


@pytest.mark.emulated
def test_a_merge_that_exceeds_a_quota(pipeline, service):
    start_time = datetime.now(UTC).replace(microsecond=0)
    fault = Fault("fail_job", sql="MERGE", reason="quotaExceeded", message="Quota exceeded: too much", count=None)
    pipeline.bigquery.control.inject(fault)
    pipeline.source.execute("DELETE FROM item WHERE id = 1")

    match = await_detail(pipeline, rf"its merge has failed 1 time since {TIME}: .*too much.*next attempt is at {TIME}")
    since, retry_time = map(datetime.fromisoformat, match.groups())
    assert start_time <= since <= datetime.now(UTC) and abs(retry_time - since - timedelta(seconds=60)).seconds <= 1
    pipeline.wait_until(lambda: pipeline.get_table("public.item").late, "the table to be late")
    assert match[0] in service.get("/healthz")[1]
    status = pipeline.run_command("status").stdout
    assert match[0] in status and re.search(r"^public\.item +merge +LATE ", status, re.MULTILINE)

    pipeline.bigquery.control.release()
    pipeline.run_command("resync", "public.item")  # it ends the backoff
    await_recovery(pipeline, service)


@pytest.mark.slow
@pytest.mark.emulated
@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        (Fault("hold_job", sql="MERGE"), rf"its merge has been queued or running since {TIME}"),
        (Fault("error", table="*public_item__log", count=None), rf"writes of its rows have failed since {TIME}"),
    ],
    ids=["slow merge", "failing writes"],
)
def test_other_delays_in_bigquery(pipeline, service, fault, pattern):
    pipeline.bigquery.control.inject(fault)
    pipeline.source.execute("DELETE FROM item WHERE id = 1")
    await_detail(pipeline, pattern)
    await_recovery(pipeline, service)


@pytest.mark.slow
def test_a_copy_with_no_free_slot(new_pipeline, new_cluster):
    pipeline = new_pipeline(new_cluster({"max_replication_slots": 2}).create_database())
    pipeline.source.run_script(ITEMS)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.execute("SELECT pg_create_physical_replication_slot('other')")
    pipeline.source.run_script("CREATE TABLE new (id int PRIMARY KEY); INSERT INTO new VALUES (1);")
    await_detail(pipeline, rf"max_replication_slots.*its copy has failed \d+ times? since {TIME}.*{TIME}", "public.new")
    pipeline.source.execute("SELECT pg_drop_replication_slot('other')")
    pipeline.await_replicated()


def test_the_log_gives_the_cost_of_each_schema_change(pipeline, service):
    for statement, message in (
        ("ADD note text", 'added column "note"; it costs a schema update'),
        ("RENAME n TO total", 'renamed column "n" to "total"; it costs a rebuild'),
        ("ALTER total TYPE text", 'changed the type of "total"; it costs a new copy'),
    ):
        pipeline.source.execute(f"ALTER TABLE item {statement}")
        service.shipper.wait_for_log(f"public.item has a new schema: {message}")
    assert service.shipper.log.count("has a new schema") == 3


@pytest.mark.slow
def test_status_watch_refreshes_until_it_is_interrupted(pipeline, service):
    watch = pipeline.spawn("status", "--watch")
    pipeline.wait_until(lambda: "public.item" in watch.stdout, "the first status")
    pipeline.source.run_script("CREATE TABLE new (id int PRIMARY KEY)")
    pipeline.wait_until(lambda: "public.new" in watch.stdout, "a later status")
    watch.process.send_signal(signal.SIGINT)
    assert watch.wait(10) >= 0
