#include "state/table_union.h"

#include "model/record_history.h"
#include "model/union_schema.h"
#include "state/table_ddl.h"
#include "state/table_policy.h"

bool
union_apply_membership(Transition *t)
{
	TableRecord *record = t->record;
	const TableSettings *settings = &t->table->settings;
	bool is_member = settings->is_union;
	g_autofree char *source = is_member ? union_format_source(t->slot->config, record->schema, record->name) : nullptr;

	if (table_record_is_union(record) || (g_strcmp0(record->union_name, is_member ? settings->name : nullptr) == 0 &&
	                                      g_strcmp0(record->union_source, source) == 0))
		return false;
	if (record->union_name == nullptr && record->source_schema != nullptr)
		record_retire_replica(record);
	string_assign(&record->union_name, is_member ? settings->name : nullptr);
	string_assign(&record->union_source, source);
	g_clear_pointer(&record->union_conflict, g_free);
	record->union_leaf = 0;
	record->union_unfiltered_below = (Position){};
	record->needs_copy |= record->is_active && is_member;
	return true;
}

void
union_handle_opened(Transition *t, bool is_new)
{
	TableRecord *record = t->record;

	if (!table_record_is_union(record))
		return;
	if (is_new)
	{
		record->is_active = record->needs_copy = false;
		string_assign(&record->union_source, t->slot->config->source_name);
	}
	else if (record->is_active && !t->table->settings.is_union)
		transition_deactivate(t, slot_get_position(t->slot, t->slot->pending_flush_lsn), "no rule defines the union");
}

bool
union_forward_event(TableState *table, const TableEvent *event, ForwardedEvent *forwarded)
{
	UnionState *state = table_get_log_owner(table)->union_state;
	EventKind kind = event->kind;

	if (state == nullptr)
		return false;

	/* These come with every batch, and change no member's phase. */
	state->is_dirty |= kind != EVENT_ROWS_ACCEPTED && kind != EVENT_BATCH_WRITTEN && kind != EVENT_COPY_REPORTED &&
	                   kind != EVENT_UNION_UPDATED;
	if (table->union_table == nullptr)
		return false;
	table->needs_union_policy_check |= kind == EVENT_POLICY_CHANGED || event_has_source_schema(event);
	if (kind == EVENT_BATCH_WRITTEN)
	{
		/* The member keeps the dead letters, and the copy's count of rows. */
		forwarded->summary = *event->summary;
		forwarded->summary.dead_letter_count = 0;
		forwarded->summary.key_events = nullptr;
		forwarded->event =
		    (TableEvent){kind, .schema = event->schema, .summary = &forwarded->summary, .lsn = event->lsn};
	}
	else if (kind == EVENT_KEYS_CHANGED)
		forwarded->event = *event;
	else if (kind == EVENT_ROWS_DROPPED)
		forwarded->event = (TableEvent){EVENT_STREAM_REWOUND, .lsn = event->lsn, .last_lsn = event->last_lsn};
	else if (kind == EVENT_WRITE_FAILED && event->error->kind == ERROR_NOT_FOUND)
		forwarded->event = (TableEvent){EVENT_OBJECT_UNLISTED};
	else if (kind == EVENT_TASK_FINISHED && event->task->kind == TASK_COMMIT_COPY &&
	         event->task->result.error.kind == ERROR_NONE && !table->copy.is_cancelled)
	{
		forwarded->update = (UnionUpdate){UNION_COUNT_COPY, .member = table};
		forwarded->event = (TableEvent){EVENT_UNION_UPDATED, .union_update = &forwarded->update};
	}
	else
		return false;
	return true;
}

/* The stream's schema is exact while the member's rows are; otherwise the newest tells what a copy would find. */
const TableSchema *
union_get_member_schema(const TableState *member)
{
	const TableRecord *record = member->record;

	if (record->is_active && record->union_leaf != 0 && watermark_is_none(record->gap_limit))
		return record->source_schema;

	/* A conflict must not prevent the copy that finds a table gone. */
	if (!record->is_active || member->is_missing_from_catalog || record->block_reason != nullptr)
		return nullptr;
	return member->newest_schema ?: record->source_schema;
}

static void
set_conflict(Transition *t, const char *conflict)
{
	if (conflict != nullptr)
		transition_log(t, LOG_LEVEL_ERROR, "%s is blocked: %s", t->table->label, conflict);
	else if (t->record->is_active)
		transition_log(t, LOG_LEVEL_INFO, "%s no longer conflicts with its union", t->table->label);
	string_assign(&t->record->union_conflict, conflict);
}

/* The member is then as a new table is. The union removes the rows of a leaf that no member has. */
static void
leave_union(Transition *t)
{
	TableRecord *record = t->record;

	transition_cancel_copy(t);
	record->union_leaf = 0;
	record->needs_copy = record->is_active;
	record->gap_limit = (Watermark){};
	record->base_copy = record->base_copy_end = (Position){};
	table_schema_assign(&record->target_schema, nullptr);
	if (!record->is_active)
		string_assign(&record->reason, "it was dropped, renamed or deselected, and its rows have left its union");
	transition_emit(t, (Action){ACTION_RESUME_WRITES});
}

static void
apply_schema(Transition *t, const GPtrArray *member_schemas)
{
	TableRecord *record = t->record;
	g_autoptr(TableSchema) schema = union_build_schema(record, member_schemas);

	if (!record->is_active)
	{
		record->is_active = record->needs_copy = true;
		record->schema_position = (Position){};
		g_clear_pointer(&record->reason, g_free);
	}
	if (record->source_schema != nullptr && ddl_has_same_views(record->source_schema, schema) &&
	    record->source_schema->is_partitioned == schema->is_partitioned)
		return;
	table_schema_assign(&record->source_schema, schema);
	if (record->target_schema == nullptr)
		return;
	table_schema_assign(&record->target_schema, schema);
	transition_require_view_update(t, 0);

	/* The rows above member_limit may need the new columns. */
	record->view_limit = watermark_min(record->view_limit, record->member_limit);
}

static void
clear_member_limit(Transition *t)
{
	TableRecord *record = t->record;

	/* The members' copies complete the union's own, which had no rows. */
	if (table_record_awaits_members(record))
	{
		record->base_copy_end = slot_get_position(t->slot, t->slot->flushed_lsn - 1);
		t->table->view_limit_set_at = t->slot->now;
	}
	record->member_limit = WATERMARK_NONE;
}

/* Even after a crash, a merge must know that its range may hold the copy's replace rows. */
static void
add_member_copy(Transition *t, const CopyState *copy)
{
	for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
		transition_add_unmerged(t, kind, copy->lsn - 1, copy->last_lsn - 1);
}

void
union_handle_update(Transition *t, const UnionUpdate *update)
{
	TableRecord *record = t->record;

	transition_save_record(t);
	switch (update->kind)
	{
		case MEMBER_SET_CONFLICT:
			set_conflict(t, update->reason);
			break;
		case MEMBER_JOIN:
			record->union_leaf = update->leaf;
			t->table->leaf_write = t->slot->started_write + 1;
			transition_set_gap_limit(t, t->slot->pending_flush_lsn, "it is joining its union");
			break;
		case MEMBER_LEAVE:
			leave_union(t);
			break;
		case UNION_ADD_LEAF:
			oid_set_add(record->member_leaves, update->leaf);
			record->last_member_leaf = MAX(record->last_member_leaf, update->leaf);
			break;
		case UNION_REMOVE_LEAF:
			oid_set_add(record->leaves_to_copy, update->leaf);
			break;
		case UNION_BIND_SCHEMA:
			*update->bound_schema = union_bind_member_schema(record, update->member->record, update->schema);
			break;
		case UNION_CHECK_POLICY:
			policy_restrict_log_columns(t);
			break;
		case UNION_SCRUB_ROWS:
			record->has_unfiltered_rows = true;
			transition_record_incompatible_change(t, t->slot->received_lsn, "the row filter of a member changed");
			transition_cancel_copy(t);
			break;
		case UNION_SET_SCHEMA:
			apply_schema(t, update->member_schemas);
			break;
		case UNION_SET_LIMIT:
			transition_set_member_limit(t, update->lsn, update->reason);
			break;
		case UNION_CLEAR_LIMIT:
			clear_member_limit(t);
			break;
		case UNION_ADD_COPY:
			add_member_copy(t, &update->member->copy);
			break;
		case UNION_COUNT_COPY:
			record->copied_row_count += update->member->copy.row_count;
			if (position_is_below(record->base_copy, update->member->copy.prefix))
				log_counts_add_rows(&record->log_counts, copy_state_count_log_rows(&update->member->copy));
			break;
	}
}

/* A copy of the whole union removes no leaf for good, since a member may have left it after that snapshot. */
void
union_handle_copy(Transition *t)
{
	OID_SET_EACH (leaf, t->table->copy.leaves)
		oid_set_remove(t->record->member_leaves, leaf);
}
