"""Limits on what queries cost, and the reporting of it."""

import json

import pytest
from localbq.client import Fault

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

pytestmark = pytest.mark.emulated
DAY = 24 * 3600
DOLLARS_PER_BYTE = 6.25 / 2**40
RESERVATION = "projects/admin/locations/EU/reservations/etl"


def list_queries(bigquery, table, purpose):
    return [job for job in bigquery.control.requests("jobs.query", table) if job.labels["wal2bq_purpose"] == purpose]


def test_a_costly_failure_is_reported_and_not_paid_for_again(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    table = pipeline.get_table(ITEM)
    bigquery.control.scale(table.log_table, 10**9)
    fault = bigquery.control.inject(
        Fault("fail_job", op="jobs.query", table=table.replica, at="^COMMIT", reason="resourcesExceeded", count=None)
    )
    pipeline.source.run_script(ITEM_CHANGES)
    assert "its failed queries have billed" in pipeline.run_expecting_failure()
    assert "before it pays again" in pipeline.run_expecting_failure()
    assert bigquery.control.hits(fault) == 1
    (failed,) = [job for job in list_queries(bigquery, table.replica, "merge") if job.error]
    assert pipeline.get_table(ITEM).bytes_billed > failed.bytes_billed > 2**30

    bigquery.control.release(fault)
    pipeline.start()
    pipeline.await_replicated()


@pytest.mark.slow
def test_status_includes_the_bytes_that_verify_billed(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bytes_before = pipeline.get_table(ITEM).bytes_billed
    (result,) = json.loads(pipeline.run_command("verify", "--json").stdout)["tables"]
    pipeline.run_once()
    pipeline.run_once()
    assert pipeline.get_table(ITEM).bytes_billed - bytes_before == result["bytes_billed"] > 0


def prepare_scaled_tables(pipeline, bigquery, scales):
    """Returns the dollars that one merge of each table costs."""
    pipeline.source.run_script("".join(ITEMS.replace("item", name) for name in scales))
    pipeline.run_once()
    replicas = {name: pipeline.get_table(f"public.{name}").replica for name in scales}
    bytes_before = {name: pipeline.get_table(f"public.{name}").bytes_billed for name in scales}
    for name, scale in scales.items():
        bigquery.control.scale(replicas[name], scale)
    pipeline.source.run_script("".join(ITEM_CHANGES.replace("item", name) for name in scales))
    pipeline.run_once()
    return {
        name: (pipeline.get_table(f"public.{name}").bytes_billed - bytes_before[name]) * DOLLARS_PER_BYTE
        for name in scales
    }


@pytest.mark.slow
def test_a_daily_budget_stretches_the_costliest_auto_table(pipeline, bigquery):
    pipeline.configure(freshness=None, rules=[{"table": "public.stated", "freshness": "20m"}])
    dollars = prepare_scaled_tables(pipeline, bigquery, {"cheap": 1, "costly": 10**7, "stated": 10**6})
    budget = dollars["stated"] * 72 + dollars["cheap"] * 96 + dollars["costly"] * 10
    pipeline.configure(daily_budget=round(budget, 4))
    pipeline.start()
    pipeline.wait_until(lambda: "budget" in pipeline.get_table("public.costly").freshness_reason, "the budget applies")
    seconds = {name: pipeline.get_table(f"public.{name}").freshness_seconds for name in dollars}
    assert (seconds["cheap"], seconds["stated"]) == (900, 1200)
    assert 0.9 * budget < sum(dollars[name] * DAY / seconds[name] for name in dollars) <= 1.001 * budget
    pipeline.stop()

    merge_count = len(list_queries(bigquery, "*.public_costly", "merge"))
    pipeline.source.run_script("UPDATE costly SET price = 0")
    pipeline.run_once()
    pipeline.assert_replicated("public.costly", relations=("live_view",))
    assert len(list_queries(bigquery, "*.public_costly", "merge")) == merge_count


@pytest.mark.slow
def test_auto_tables_share_a_dollar_a_day_unless_a_budget_is_set(pipeline, bigquery):
    pipeline.configure(freshness=None)
    dollars = prepare_scaled_tables(pipeline, bigquery, {"cheap": 1, "first": 10**7, "second": 10**7})
    pipeline.start()
    for name in "first", "second":
        pipeline.wait_until(
            lambda name=name: "the slot's merges" in pipeline.get_table(f"public.{name}").freshness_reason,
            "the shared limit applies",
        )
    seconds = {name: pipeline.get_table(f"public.{name}").freshness_seconds for name in dollars}
    assert seconds["cheap"] == 900
    assert 0.9 < sum(dollars[name] * DAY / seconds[name] for name in dollars) <= 1.001
    pipeline.stop()

    pipeline.source.run_script("UPDATE first SET price = 0")
    pipeline.run_once()
    pipeline.assert_replicated("public.first", relations=("replica",))

    pipeline.configure(daily_budget=100)
    pipeline.start()
    pipeline.source.run_script("UPDATE second SET price = 0")
    pipeline.await_replicated(relations=("live_view",))
    assert pipeline.get_table("public.second").freshness_seconds < seconds["second"]


@pytest.mark.slow
def test_with_a_reservation_queries_use_it_and_auto_is_not_stretched(pipeline, bigquery):
    pipeline.configure(freshness=None, reservation=RESERVATION)
    prepare_scaled_tables(pipeline, bigquery, {"item": 10**9})
    assert pipeline.get_table(ITEM).freshness_seconds == 900
    assert {job.reservation for job in bigquery.control.requests("jobs.query")} == {RESERVATION}


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "5$", ""])
def test_an_invalid_budget_is_rejected(pipeline, budget):
    assert "Give US dollars" in pipeline.run_expecting_failure(f"--daily-budget={budget}")


@pytest.mark.slow
def test_an_upsert_truncate_reads_the_replica_twice(pipeline, bigquery):
    pipeline.configure(mode="upsert")
    pipeline.source.run_script(
        "CREATE TABLE tick (id int PRIMARY KEY); INSERT INTO tick SELECT generate_series(1, 45000)"
    )
    pipeline.run_once()
    query_count = len(list_queries(bigquery, "*.public_tick", "sweep"))
    pipeline.source.run_script("TRUNCATE tick; INSERT INTO tick VALUES (7)")
    pipeline.catch_up()
    assert len(list_queries(bigquery, "*.public_tick", "sweep")) - query_count == 2
