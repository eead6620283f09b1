"""Shows that the simulator can fail: one of its own invariants must catch each of these faults in state/ and model/."""

import re
import subprocess
import sys
from pathlib import Path

from harness.mutation import Mutant, build_mutants

HISTORY_COUNT = 100_000
MAKE_VARIABLES = ("CFLAGS=-O1", "MODULES=common config model state")

# Each symptom is the name of an invariant in invariants.h.
MUTANTS = [
    Mutant(
        "ignores-unflushed-ranges",
        "shipper/state/flush_tracker.c",
        {"if (g_sequence_is_empty(tracker->ranges[kind]))": "if (true)"},
        "durability|contents",
    ),
    Mutant(
        "confirms-early",
        "shipper/state/slot_machine.c",
        {"is_leader ? slot->view.flushed_lsn : 0": "is_leader ? slot->view.received_lsn : 0"},
        "durability",
    ),
    Mutant(
        "confirms-before-generation",
        "shipper/state/slot_machine.c",
        {"slot->view.is_leader ? slot->view.flushed_lsn : 0": "slot->view.flushed_lsn"},
        "durability",
    ),
    Mutant(
        "leads-without-slot",
        "shipper/state/journal_schedule.c",
        {"view->is_leader = slot->is_connected && ": "view->is_leader = "},
        "leadership",
    ),
    Mutant(
        "ignores-committed-limit",
        "shipper/state/table_state.c",
        {", table->committed_limit);": ", WATERMARK_NONE);"},
        "read limit",
    ),
    Mutant(
        "commits-copy-early",
        "shipper/state/table_copy.c",
        {
            "copy->pending_schema == nullptr && slot->flushed_lsn >= copy->last_lsn": (
                "copy->pending_schema == nullptr"
            ),
            " && t->slot->flushed_lsn >= copy->last_lsn);": ");",
        },
        "read limit",
    ),
    Mutant(
        "clears-gap-above-snapshot",
        "shipper/state/table_copy.c",
        {"record->needs_copy = table->last_gap_lsn >= copy->lsn;": "record->needs_copy = false;"},
        "contents|durability|liveness",
    ),
    Mutant(
        "resumes-across-a-gap",
        "shipper/state/table_copy_progress.c",
        {"return table->last_gap_lsn >= table->copy.lsn;": "return false;"},
        "contents|durability",
    ),
    Mutant(
        "forgets-unchanged-toast",
        "shipper/state/table_copy_progress.c",
        {"table->last_unchanged_toast_lsn = saved->snapshot.lsn;": "table->last_unchanged_toast_lsn = 0;"},
        "contents",
    ),
    Mutant(
        "compares-across-a-gap",
        "shipper/state/table_difference.c",
        {"table->last_gap_lsn < copy->lsn);": "true);"},
        "contents|durability",
    ),
    Mutant(
        "merges-past-a-verification",
        "shipper/state/table_state.c",
        {"table_is_verifying(table) && copy->phase != COPY_SUSPENDED": "false && copy != nullptr"},
        "contents",
    ),
    Mutant(
        "reuses-a-pass-index",
        "shipper/state/table_copy.c",
        {"ACTION_START_COPY, .awaits_journal = true,": "ACTION_START_COPY,"},
        "contents",
    ),
    Mutant(
        "drops-rows-without-limit",
        "shipper/state/table_writes.c",
        {"transition_set_gap_limit(t, event->lsn, t->record->reason);": ""},
        "durability|contents",
    ),
    Mutant(
        "forgets-removed-leaf",
        "shipper/state/table_leaves.c",
        {"g_array_append_val(t->record->removed_leaves, removed);": ""},
        "contents",
    ),
    Mutant(
        "sets-no-view-limit",
        "shipper/state/table_ddl.c",
        {"if (!has_same_views(old, new))": "if (false)"},
        "contents|liveness",
    ),
    Mutant(
        "flushes-above-the-catalog-poll",
        "shipper/state/journal_schedule.c",
        {"return slot->view.needs_catalog_polling ?": "return false ?"},
        "contents",
    ),
    Mutant(
        "sets-no-catalog-limit",
        "shipper/state/table_polled_schemas.c",
        {"if (polled.needs_read_limit)": "if (false)"},
        "contents",
    ),
    Mutant(
        "ignores-a-reverted-rewrite",
        "shipper/model/catalog_version.c",
        {"previous->xmin != attribute->xmin": "false"},
        "contents|liveness",
    ),
    Mutant(
        "forgets-column-policy",
        "shipper/state/journal_schedule.c",
        {"return column_policy_save(policy);": "return nullptr;"},
        "policy",
    ),
    Mutant(
        "copies-before-the-stream",
        "shipper/state/table_copy.c",
        {"!column_policy_is_enabled(slot->column_policy)": "true"},
        "policy",
    ),
    Mutant(
        "never-resumes-writes",
        "shipper/state/table_tasks.c",
        {"transition_emit(t, (Action){ACTION_RESUME_WRITES});": ""},
        "liveness",
    ),
    Mutant(
        "does-not-save-is-trimmed",
        "shipper/model/record_format.c",
        {'FIELD("trimmed", TableRecord, is_trimmed),': ""},
        "record",
    ),
]


def is_caught(mutant: Mutant, simulator: Path) -> bool:
    run = subprocess.run([simulator, "1", str(HISTORY_COUNT)], capture_output=True, text=True)
    last_line = (run.stderr.strip() or run.stdout.strip()).rpartition("\n")[2]

    # A failed g_assert ends the simulator with SIGABRT, and does not count.
    caught = run.returncode == 1 and re.match(rf"seed \d+ violates ({mutant.symptom}):", last_line) is not None
    print(f"{mutant.name}: {'caught' if caught else 'NOT CAUGHT'}: {last_line}", flush=True)
    return caught


if __name__ == "__main__":
    builds = build_mutants(MUTANTS, sys.argv[1:], "simulator", MAKE_VARIABLES)
    results = [is_caught(mutant, simulator) for mutant, simulator in builds]
    sys.exit(0 if all(results) else 1)
