/* Which task a table needs next. Nothing here changes the table. */
#pragma once

#include "state/table_state.h"

constexpr int64_t USEC_PER_DAY = INT64_C(86400) * G_USEC_PER_SEC;

typedef enum TaskNeed
{
	TASK_NOT_NEEDED,
	TASK_WAITING, /* for the slot's progress, so the table must be polled */
	TASK_DUE
} TaskNeed;

/* Ignores backoff. A task that only follows another is never needed by itself. */
TaskNeed task_get_need(const TableState *table, const SlotView *slot, TaskKind kind);

/* The highest need over all kinds. */
TaskNeed task_get_highest_need(const TableState *table, const SlotView *slot);

/* The task of highest priority that is due and is not backing off; or TASK_NONE. */
TaskKind task_select_next(const TableState *table, const SlotView *slot);

/* Seconds until the table's freshness calls for a merge. */
double task_get_merge_delay(const TableState *table, const SlotView *slot);
