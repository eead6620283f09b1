"""`wal2bq check`: reports every problem with a hint, prints the plan, and creates nothing."""

import re

import pytest
from harness.shipper import EXIT_REPAIR
from localbq.client import Fault

TABLES = """
    CREATE TABLE invoice (id int PRIMARY KEY, total int); INSERT INTO invoice SELECT generate_series(1, 50000), 0;
    CREATE TABLE click (id int PRIMARY KEY);
"""


@pytest.mark.emulated
def test_check_prints_the_plan_and_creates_nothing(pipeline, bigquery):
    pipeline.configure(freshness="15m", rules=[{"table": "public.click", "mode": "append"}])
    pipeline.source.run_script(TABLES)
    output = pipeline.run_command("check").stdout
    plan = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line.startswith("public.")}

    assert plan["public.invoice"][:2] == [f"{bigquery.prefix}.public_invoice", "merge"]
    assert "MiB" in plan["public.invoice"] and float(plan["public.invoice"][-1].lstrip("$")) > 0
    assert plan["public.click"][:2] == [f"{pipeline.changes_dataset}.public_click__live", "append"]
    assert plan["public.click"][-1] == "$0.00"
    assert "No problems found" in output
    assert pipeline.get_slot_value("slot_name") is None
    assert bigquery.control.requests("*.insert") == []


@pytest.mark.emulated
def test_check_prints_the_monthly_total_within_a_budget_or_a_reservation(pipeline):
    def get_dollars(*arguments):
        """The total, the merges and the storage."""
        output = pipeline.run_command("check", *arguments).stdout
        return [float(re.search(rf"{label}: +\$([\d.]+)", output)[1]) for label in ("total", "Merges", "Storage")]

    pipeline.configure(freshness="auto")
    pipeline.source.run_script("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    # Each merge starts early by its modelled 24 seconds.
    merge_dollars = round(2 * 30 * 86400 / (900 - 24) * 40 / 2**20 * 6.25, 2)
    assert get_dollars() == [merge_dollars, merge_dollars, 0]
    assert 0.28 <= get_dollars("--daily-budget", "0.01")[0] <= 0.30
    assert get_dollars("--reservation", "projects/p/locations/eu/reservations/r") == [0, 0, 0]

    pipeline.source.run_script("".join(f"CREATE TABLE t{index} (id int PRIMARY KEY);" for index in range(98)))
    assert 28 <= get_dollars()[0] <= 30
    assert get_dollars("--freshness", "15m")[0] > 50 * merge_dollars


@pytest.mark.slow
@pytest.mark.emulated
def test_check_prices_the_storage_of_a_replica_and_its_log(pipeline):
    pipeline.source.run_script("""
        CREATE TABLE large (id int PRIMARY KEY, body text) WITH (fillfactor = 10);
        INSERT INTO large SELECT generate_series(1, 32768), repeat('x', 900)""")
    assert "Storage: $0.01 " in pipeline.run_command("check").stdout


@pytest.mark.emulated
def test_check_lists_source_and_destination_problems_together(new_pipeline, new_cluster, bigquery):
    cluster = new_cluster({"wal_level": "replica"})
    source = cluster.create_database()
    source.run_script(TABLES + "ALTER TABLE invoice ENABLE ROW LEVEL SECURITY; GRANT SELECT ON invoice TO PUBLIC;")
    pipeline = new_pipeline(source)
    pipeline.configure(source=source.conninfo(user=cluster.create_role("")))
    bigquery.create_dataset(pipeline.changes_dataset)
    bigquery.control.inject(Fault("deny", op="jobs.query", sql="CREATE TABLE", count=None))

    output = pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout
    for hint in ("wal_level = logical", "REPLICATION", "BYPASSRLS", "GRANT SELECT", "roles/bigquery.dataEditor"):
        assert hint in output


def test_check_reports_a_dataset_in_another_location(pipeline, bigquery):
    pipeline.source.run_script(TABLES)
    bigquery.create_dataset(bigquery.prefix)
    pipeline.configure(location="asia-east1")
    assert f"it is in {bigquery.location}" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout


def test_check_passes_with_a_running_service_and_reports_a_dropped_slot(pipeline):
    pipeline.source.run_script("CREATE TABLE click (id int PRIMARY KEY)")
    pipeline.start()
    pipeline.await_replicated()
    pipeline.run_command("check")
    pipeline.stop()
    pipeline.run_command("drop")
    assert "resync --all" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout
