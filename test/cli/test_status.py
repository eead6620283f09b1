import json
import re

import pytest
from harness.shipper import EXIT_NOT_CURRENT, EXIT_REPAIR, EXIT_RETRY

ITEMS = "CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item SELECT generate_series(1, 1234);"


def get_status(pipeline, expected_exit_code):
    """Returns the output of `status --json`, parsed, and the output of `status`."""
    document = json.loads(pipeline.run_command("status", "--json", expected_exit_code=expected_exit_code).stdout)
    assert document["healthy"] == (expected_exit_code == 0)
    return document, pipeline.run_command("status", expected_exit_code=expected_exit_code).stdout


@pytest.fixture
def replicated(pipeline):
    pipeline.configure(freshness="15m")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    return pipeline


def test_healthy_with_no_service_running(replicated):
    replicated.source.run_script("DELETE FROM item WHERE id < 3; CREATE TABLE gone (id int PRIMARY KEY);")
    replicated.run_once()
    replicated.source.run_script("DROP TABLE gone")
    replicated.run_once()
    minimum_retained = replicated.get_slot_value("pg_current_wal_lsn() - restart_lsn")

    document, text = get_status(replicated, 0)

    dropped, item = document["tables"]
    assert (dropped["state"], dropped["healthy"]) == ("not_followed", False)
    assert (item["table"], item["state"], item["healthy"]) == ("public.item", "current", True)
    assert (item["rows_copied"], item["changes"], item["freshness_seconds"]) == (1234, 2, 900)
    assert item["replica"] == f"{replicated.bigquery.prefix}.public_item"
    assert 0 <= item["replica_lag_seconds"] < 120
    assert item["bytes_billed"] > 0
    assert item["estimated_dollars"] == pytest.approx(item["bytes_billed"] / 2**40 * 6.25, abs=0.0001)
    assert document["slot"]["active"] is False
    assert (
        minimum_retained
        <= document["slot"]["wal_retained_bytes"]
        <= replicated.get_slot_value("pg_current_wal_lsn() - restart_lsn")
    )
    assert re.search(r"^public\.item +merge +current +\w+ +\w+ +1,234 +2 +0 ", text, re.MULTILINE)
    assert "no shipper is connected, retains" in text


@pytest.mark.emulated
def test_tables_become_overdue_without_a_shipper(replicated):
    replicated.bigquery.control.advance(3 * 3600)
    document, text = get_status(replicated, EXIT_NOT_CURRENT)
    assert document["tables"][0]["overdue"] and not document["tables"][0]["healthy"]
    assert re.search(r"OVERDUE +3h", text)
    assert " current " not in text


def test_a_dropped_slot_is_reported_immediately(replicated):
    replicated.source.execute("SELECT pg_drop_replication_slot(%s)", [replicated.slot])
    document, text = get_status(replicated, EXIT_NOT_CURRENT)
    assert not document["tables"][0]["healthy"]
    assert "DOES NOT EXIST" in text and "STOPPED" in text


def test_without_the_source(replicated, closed_port):
    replicated.settings["source"] = f"host=127.0.0.1 port={closed_port}"
    document, text = get_status(replicated, EXIT_NOT_CURRENT)
    assert "refused" in document["slot"]["error"] and "refused" in text
    assert document["tables"][0]["rows_copied"] == 1234

    replicated.settings["source"] = {"env": "UNSET"}
    assert "UNSET is not set" in get_status(replicated, EXIT_NOT_CURRENT)[1]

    replicated.settings["source"] = None
    assert "not queried" in get_status(replicated, 0)[1]


def test_wrong_slot_or_dataset_is_explained(replicated):
    assert (
        f"try --slot {replicated.slot}"
        in replicated.run_command("status", "--slot", "x", expected_exit_code=EXIT_REPAIR).stdout
    )
    assert (
        "Give the --dataset"
        in replicated.run_command("status", "--dataset", "x", expected_exit_code=EXIT_REPAIR).stdout
    )


@pytest.mark.slow
@pytest.mark.emulated
def test_without_bigquery(replicated, closed_port):
    text = replicated.run_command(
        "status", "--endpoint", f"http://127.0.0.1:{closed_port}", expected_exit_code=EXIT_RETRY
    ).stdout
    assert "retains" in text
    assert "Tables: unknown: could not reach BigQuery" in text
