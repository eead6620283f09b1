"""The smoke run of `make test-live`, against the local BigQuery."""

import os
import subprocess
import sys

import pytest
from harness import ROOT
from live.smoke import redact_error


def test_errors_are_redacted():
    error = "403 https://host/v2?key=k: etl@acme.iam.example ya29.abc /home/ann/key.json acme-prod:d.t 123456789012"
    assert redact_error(error, "acme-prod") == "403 URL ACCOUNT TOKEN PATH PROJECT:d.t NUMBER"


@pytest.mark.slow
@pytest.mark.emulated
@pytest.mark.timeout(900)
def test_the_report_answers_each_question(local_bigquery):
    environment = os.environ | {
        "PYTHONPATH": f"{ROOT}/test:{ROOT}/test/bigquery",
        "WAL2BQ_LIVE_PROJECT": "private-name",
        "WAL2BQ_LIVE_LOCATION": "EU",
        "WAL2BQ_LIVE_ENDPOINT": local_bigquery.url,
        "WAL2BQ_LIVE_GRPC_ENDPOINT": local_bigquery.grpc_url,
        "WAL2BQ_SMOKE_SECONDS": "20",
    }
    result = subprocess.run([sys.executable, "-m", "live.smoke"], env=environment, capture_output=True, text=True)
    print(result.stdout)
    assert result.returncode == 0, result.stdout + result.stderr
    for question in (
        *("write_location", "join of 2", "join of 5", "join of 10", "One snapshot", "A column dropped"),
        *("on one call: rejected", "MERGE of streamed rows", "load job of AVRO", "in an Avro load", "audit logs"),
    ):
        assert question in result.stdout
    assert "private-name" not in result.stdout
