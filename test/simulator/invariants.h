/*
 * What must hold in every history. The expected values come from the source and from BigQuery, never from the state
 * machine. A violation calls history_fail, with a message that starts with the invariant's name:
 *
 * durability   The confirmed LSN is at most the committed watermark, and that is at most every unflushed commit,
 *              unless a committed read limit or copy covers the commit.
 * read limit   No merge passes a committed read limit, and no copy is committed above the watermark.
 * policy       No batch or copy has an excluded column, or the clear text of a hashed one.
 * contents     Each replica and view equals its source as of the watermark that it shows, and a table that is not
 *              replicated is not current.
 * record       A record survives a save and a load.
 * liveness     Once faults stop, every selected table becomes current, every request is served, and --once ends.
 * leadership   A shipper that does not hold the slot starts no task.
 */
#pragma once

#include "shipper.h"

/* After each step. */
void invariants_check_state();

void invariants_check_scheduled_task(const Task *task, bool is_connected);
void invariants_check_journal_entry(const JournalEntry *entry, const JournalWrite *write);
void invariants_check_removed_request(const StoredRequest *request);

/* Rows of the leaf are about to be written under the schema. */
void invariants_check_column_policy(const TableSchema *schema, const Relation *leaf);

/* After a merge or a rebuild with this record. */
void invariants_check_replica(const TableRecord *record);

/* When --once has finished. */
void invariants_check_final_status(const Shipper *shipper);

/* Returns the record as the next shipper parses it. */
TableRecord *invariants_reload_record(const TableRecord *record, Watermark flushed);

/* What recovery still lacks, with the table in *name; NULL if it is complete. */
const char *invariants_find_remaining_work(int *name);

/* When TASK_COMMIT_COPY is scheduled. */
void invariants_check_committed_copy(const TableState *table);

/* When a pass writes rows: no other pass may have given them the same _pos. */
void invariants_check_pass(const TableState *table);
