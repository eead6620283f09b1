"""Whenever `status` exits 0 after catching up, every selected table equals its source.

It also exits 1 while a blocking cause stands, and 0 once every cause has been undone. WAL2BQ_SEED overrides the seeds
with one number, or with a range such as 100-150. A failure prints the seed and the history.
"""

import random

import pytest
from harness.seeds import list_seeds
from harness.shipper import EXIT_NOT_CURRENT

from e2e.random_faults import RandomFaults

pytestmark = pytest.mark.emulated

HEARTBEAT = "public.heartbeat"
SHORT_SEEDS = [0]
STEPS_PER_ROUND = 5


class HealthChecker:
    """Runs the shipper between the steps of a RandomFaults, and asserts the properties."""

    def __init__(self, faults):
        self.faults, self.pipeline, self.rng, self.history = faults, faults.pipeline, faults.rng, faults.history

    def run_status(self):
        shipper = self.pipeline.run_command("status", expected_exit_code=None)
        assert shipper.exit_code in (0, EXIT_NOT_CURRENT), shipper.describe()
        return shipper

    def assert_tables_equal(self, allows_merge_lag=False):
        tables = self.pipeline.get_tables()
        for name in self.faults.list_selected_tables():
            assert name in tables, f"{name} is not in wal2bq_tables, which has {sorted(tables)}"
            relations = ("live_view",) if allows_merge_lag and tables[name].mode == "merge" else ()
            self.pipeline.assert_table(tables[name], self.faults.get_expectation(name), relations)

    def catch_up_once(self):
        self.faults.kill_service()
        self.history.append("run --once")
        shipper = self.pipeline.run_once(expected_exit_code=None)
        assert shipper.exit_code in (0, EXIT_NOT_CURRENT), shipper.describe()
        self.faults.needs_restart = False

    def await_heartbeats(self):
        """With pgoutput, the first merge follows a catalog poll, and the second a journal write with its findings."""
        self.history.append("wait for the service")
        for _ in range(2):
            self.pipeline.source.execute("INSERT INTO heartbeat SELECT count(*) FROM heartbeat")
            self.pipeline.await_replicated(HEARTBEAT, relations=("replica",))

    def check_service(self):
        self.await_heartbeats()
        if not self.faults.causes and not self.faults.list_rejected_tables():
            self.pipeline.wait_until(lambda: self.run_status().exit_code == 0, "status to exit 0")
        elif self.run_status().exit_code != 0:
            return
        self.history.append("status exits 0")
        assert self.faults.list_blocking_causes() == []
        self.assert_tables_equal(allows_merge_lag=True)
        self.pipeline.wait_until_passes(self.assert_tables_equal)

    def check_once(self):
        self.catch_up_once()
        status = self.run_status()
        self.history.append(f"status exits {status.exit_code}")
        if status.exit_code == 0:
            assert self.faults.list_blocking_causes() == []
            self.assert_tables_equal()
        else:
            assert self.faults.causes or self.faults.list_rejected_tables(), f"no cause stands: {status.stdout}"

    def check_properties(self):
        """A service reads new settings only at a start, and finds losses in BigQuery only at long intervals."""
        if self.pipeline.service is None or self.faults.needs_restart or self.rng.random() < 0.2:
            self.check_once()
        else:
            self.check_service()

    def run_round(self):
        if self.pipeline.service is None and self.rng.random() < 0.5:
            self.faults.start_service()
            self.await_heartbeats()
        for _ in range(STEPS_PER_ROUND):
            self.faults.apply_random_step()
            if self.pipeline.service is not None and self.rng.random() < 0.15:
                self.faults.kill_service()
                self.faults.start_service()
        if any(cause.is_blocking for cause in self.faults.causes.values()):
            status = self.run_status()
            assert status.exit_code != 0, f"before catching up, despite {self.faults.causes}: {status.stdout}"
        self.check_properties()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", list_seeds(SHORT_SEEDS, range(1, 8)))
def test_status_exits_0_only_if_every_selected_table_equals_its_source(pipeline, seed):
    decoder = ["wal2bq", "pgoutput"][seed & 1]
    publication = [None, "shop"][seed >> 1 & 1]
    faults = RandomFaults(pipeline, random.Random(seed), decoder, publication)
    checker = HealthChecker(faults)
    round_count = 2 if seed in SHORT_SEEDS else 6
    try:
        checker.check_once()
        for round_index in range(round_count):
            checker.run_round()
            has_cause = faults.causes or faults.list_rejected_tables()
            if has_cause and (round_index == round_count - 1 or faults.rng.random() < 0.6):
                faults.repair_all_causes()
                checker.check_properties()
    except BaseException as error:
        header = f"WAL2BQ_SEED={seed}: decoder {decoder}, publication {publication}, history:"
        error.add_note("\n".join([header, *(" ".join(step.split()) for step in faults.history)]))
        if pipeline.service is not None:
            error.add_note(pipeline.service.describe())
        raise
