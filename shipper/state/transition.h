/*
 * The steps that a table's event handlers share.
 *
 * Invariant: a change to a record is written no later than the next flush watermark. A read limit at or above
 * pending_flush_lsn therefore takes effect before any reader can pass it.
 */
#pragma once

#include "state/action.h"
#include "state/table_event.h"

/* BigQuery ends a recursion at 500 rounds. Above this bound, the longest chain of key changes is measured. */
constexpr int KEY_CHAIN_MEASURE_THRESHOLD = 450;

/* The handling of one event. */
typedef struct Transition
{
	TableState *table;
	TableRecord *record;
	const SlotView *slot;
	ActionList *actions;
} Transition;

void transition_emit(Transition *t, Action action);
void transition_log(Transition *t, LogLevel level, const char *format, ...) PRINTF_LIKE(3);

void transition_save_record(Transition *t);

/* The views cannot read the log from lsn on, or from pending_flush_lsn if that is higher. */
void transition_require_view_update(Transition *t, Lsn lsn);

/* Stops readers at lsn, without asking for a copy. */
void transition_set_gap_limit(Transition *t, Lsn lsn, const char *reason);

/* Stops readers at lsn, until the stream reaches the catalog poll that found DDL above it. */
void transition_set_catalog_limit(Transition *t, Lsn lsn);

/* Stops a union's readers at lsn, until its members are complete. */
void transition_set_member_limit(Transition *t, Lsn lsn, const char *reason);

/* The log is incomplete from lsn on. The second also cancels any copy whose snapshot is not above lsn. */
void transition_record_gap(Transition *t, Lsn lsn, const char *reason);
void transition_record_incompatible_change(Transition *t, Lsn lsn, const char *reason);

/*
 * A gap clears the record's allows_difference. A caller whose gap means only that changes were not logged sets it
 * again, to what this returned before the gap.
 */
bool transition_allows_difference(const Transition *t);

/* Call it after a gap for DDL. With pgoutput, all that is known is that the DDL followed the last poll that found none.
 */
void transition_backdate_gap(Transition *t);

void transition_deactivate(Transition *t, Position position, const char *reason);

/* The same, when the stream or a copy has lost the table. Only the catalog can tell whether it is still selected. */
void transition_remove_table(Transition *t, Position position, const char *reason);

/* Does nothing if there is no copy. */
void transition_cancel_copy(Transition *t);

/* Upsert mode: the rows below the position are to be deleted. */
void transition_require_purge(Transition *t, Position position);

/* The log has gained changes of this kind between the two commits. */
void transition_add_unmerged(Transition *t, ChangeKind kind, Lsn first_lsn, Lsn last_lsn);

void transition_add_dead_letters(Transition *t, int count);

/* Has the destination checked before its next use. */
void transition_invalidate_destination(Transition *t);

/* A new log starts empty, so nothing may be rebuilt from it until a copy has filled it. */
void transition_forget_destination(Transition *t);

/* Backs off. A permanent error also sets the table aside, until transition_recover. */
void transition_record_failure(Transition *t, RetrySchedule *retry, const Error *error);
void transition_recover(Transition *t);

/* Schemas are compared by address, so this moves each of the table's references from old to new. */
void transition_replace_schema(Transition *t, const TableSchema *old, const TableSchema *new);
