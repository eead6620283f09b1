"""Closed standard descriptors and a low limit on open files work, or fail at the start with the cause."""

import re
import resource
import subprocess

import pytest
from e2e.shop import ITEM_CHANGES, ITEMS
from harness.processes import build_pdeathsig_prefix
from harness.shipper import EXIT_REPAIR, get_shipper_path
from localbq.client import Fault

slow = pytest.mark.slow


def run_in_shell(pipeline, setup, *arguments):
    """Runs the shipper with the pipeline's settings, after the shell command `setup`."""
    config_arguments = pipeline.run_command("run", "--version").arguments[1:3]
    command = ["sh", "-c", f'{setup}; exec "$@"', "sh", get_shipper_path(), *arguments, *config_arguments]
    return subprocess.run(
        [*build_pdeathsig_prefix("KILL"), *command],
        env=pipeline.environment,
        capture_output=True,
        text=True,
        timeout=10 * pipeline.timeout,
    )


def get_required_limit(pipeline):
    result = run_in_shell(pipeline, "ulimit -n 20", "run", "--once")
    assert result.returncode == EXIT_REPAIR
    match = re.search(r"the limit on open files is 20, and this command needs (\d+)", result.stderr)
    assert match and "ulimit -n" in result.stderr
    return int(match[1])


@pytest.mark.parametrize(
    "redirections", ["<&- >&- 2>&-", *(pytest.param(closed, marks=slow) for closed in ("<&-", ">&-", "2>&-"))]
)
def test_closed_standard_descriptors(pipeline, redirections):
    pipeline.source.run_script(ITEMS)
    for arguments in (["check"], ["run", "--once", "--verbose"], ["status"]):
        assert run_in_shell(pipeline, f"exec {redirections}", *arguments).returncode == 0, arguments
    pipeline.assert_replicated()


def test_a_low_hard_limit_fails_at_the_start_and_a_low_soft_limit_is_raised(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    required_limit = get_required_limit(pipeline)
    assert run_in_shell(pipeline, f"ulimit -n {required_limit - 1}", "run", "--once").returncode == EXIT_REPAIR
    assert pipeline.get_slot_value("slot_name") is None and bigquery.list_datasets() == []
    result = run_in_shell(pipeline, f"ulimit -n {required_limit}; ulimit -S -n 12", "run", "--once")
    assert result.returncode == 0, result.stderr
    pipeline.assert_replicated()


@slow
def test_more_tables_than_spare_descriptors(pipeline):
    """With the load transport each table needs a file, of 32 at most, and its new column needs a journal write."""
    pipeline.configure(transport="load", mode="append", no_copy=True)
    names = [f"t{index}" for index in range(40)]
    pipeline.source.run_script("".join(f"CREATE TABLE {name} (id int PRIMARY KEY);" for name in names))
    pipeline.run_once()
    pipeline.source.execute(
        "".join(f"ALTER TABLE {name} ADD n int; INSERT INTO {name} VALUES (1, 2);" for name in names)
    )
    result = run_in_shell(pipeline, f"ulimit -n {get_required_limit(pipeline)}", "run", "--once")
    assert result.returncode == 0, result.stderr
    pipeline.assert_replicated()


@slow
@pytest.mark.emulated
def test_a_later_shortage_is_reported_and_loses_nothing(pipeline, bigquery):
    """An open connection needs no descriptor, so a fault makes the shipper replace it."""
    pipeline.source.run_script(ITEMS)
    service = pipeline.start()
    pipeline.await_replicated()
    soft_limit, hard_limit = resource.prlimit(service.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (8, hard_limit))
    bigquery.control.inject(Fault("error", op="append", table="*item__log"))
    pipeline.source.run_script(ITEM_CHANGES)
    service.wait_for_log("Too many open files")
    resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    pipeline.await_replicated()
