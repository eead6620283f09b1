import pytest

from .probe_dataset import ProbeDataset


@pytest.fixture
def probe_dataset(bigquery):
    probe_dataset = ProbeDataset(bigquery)
    yield probe_dataset
    probe_dataset.close()


@pytest.fixture
def report(probe_dataset, request):
    """Records a finding for the terminal summary, labelled with the backend."""
    backend = "emulator" if probe_dataset.emulated else "BigQuery"
    return lambda question, answer: request.node.user_properties.append(
        ("finding", f"[{backend}] {question}: {answer}")
    )


def pytest_terminal_summary(terminalreporter):
    reports = [report for kind in ("passed", "failed") for report in terminalreporter.stats.get(kind, [])]
    findings = [value for report in reports for name, value in report.user_properties if name == "finding"]
    if findings:
        terminalreporter.section("findings")
        terminalreporter.line("\n".join(findings))
