/* The state of a table's scrub, which removes the stored values of its restricted columns. */
#pragma once

#include "state/transition.h"

/*
 * Idempotent. It may replace the record's schemas, by copies without the column's missing value, so it must precede a
 * schema that would inherit that value.
 */
void scrub_restrict_column(Transition *t, LogColumn *column);

/* Call it before record_note_hash_key. A record without hash_key_digest has had only its log scrubbed. */
void scrub_handle_opened(Transition *t);

/* Call it when a full copy has been committed. */
void scrub_handle_base_copy(Transition *t);

/* A later scrub deletes these versions again. positions holds Positions, and may be NULL. */
void scrub_add_erased_versions(Transition *t, const GArray *positions);

/* Whether a scrub is needed, and lacks at most the flush of scrub_get_flush_lsn. */
bool scrub_is_ready(const TableState *table, const SlotView *slot);

/* Every row that was sent with a restricted value is below it. */
Lsn scrub_get_flush_lsn(const TableState *table, const SlotView *slot);

/* Sets what TASK_SCRUB is to delete. The task must await the journal. */
void scrub_prepare_record(Transition *t);

void scrub_finish(Transition *t, const Task *task);
