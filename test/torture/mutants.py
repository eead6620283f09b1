"""Shows that the torture run can fail: it must catch each of these deliberately broken builds of the shipper."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness.mutation import Mutant, build_mutants

MUTANTS = [
    # The next shipper finds the slot ahead of the flush watermark and stops, which also fails the run.
    Mutant(
        "confirms-early",
        "shipper/state/slot_machine.c",
        {"is_leader ? slot->view.flushed_lsn : 0": "is_leader ? slot->view.received_lsn : 0"},
        "^LOST: .*|is ahead of the journal's landed_lsn.*",
    ),
    Mutant(
        "ignores-unflushed-ranges",
        "shipper/state/flush_tracker.c",
        {"if (g_sequence_is_empty(tracker->ranges[kind]))": "if (true)"},
        "^LOST: .*",
    ),
    Mutant(
        "keeps-duplicates",
        "sql/bigquery/tail.sql",
        {"ORDER BY l._op = 'refused', l._leaf) = 1": "ORDER BY l._op) > 0"},
        "^LOST: .*",
    ),
]


def is_caught(mutant: Mutant, shipper: Path) -> bool:
    command = [sys.executable, "-m", "torture.run", "--variant", "merge-stream-wal2bq", "--seconds", "600"]
    environment = {**os.environ, "WAL2BQ_SHIPPER": str(shipper)}
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    symptom = re.search(mutant.symptom, run.stdout, re.MULTILINE)
    if run.returncode == 0 or symptom is None:
        print(f"{run.stdout}\n{mutant.name}: NOT CAUGHT", flush=True)
        return False
    round_number = run.stdout.count("nothing lost") + 1
    print(f"{mutant.name}: caught in round {round_number}: {symptom.group().strip()}", flush=True)
    return True


if __name__ == "__main__":
    results = [is_caught(mutant, shipper) for mutant, shipper in build_mutants(MUTANTS, sys.argv[1:], "wal2bq")]
    sys.exit(0 if all(results) else 1)
