#include "state/slot_unions.h"

#include "model/union_schema.h"
#include "state/table_copy.h"
#include "state/table_union.h"

/* The lower values of _leaf have their own meanings. */
constexpr Oid FIRST_MEMBER_LEAF = 100;

static void
apply_update(SlotState *slot, TableState *table, UnionUpdate update)
{
	slot_apply_event(slot, table, &(TableEvent){EVENT_UNION_UPDATED, .union_update = &update});
}

static bool
has_restricted_column(const TableRecord *record)
{
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		if (column->is_restricted)
			return true;
	return false;
}

static bool
is_binding_valid(const TableState *member, const TableSchema *schema)
{
	ARRAY_EACH (const Column, column, member->bound_schema == schema ? member->union_schema->columns : nullptr)
		if (table_record_get_log_column(member->union_table->record, column)->is_restricted)
			return false;
	return member->bound_schema == schema;
}

TableSchema *
slot_unions_bind_schema(SlotState *slot, TableState *member, const TableSchema *schema)
{
	if (!is_binding_valid(member, schema))
	{
		g_clear_pointer(&member->union_schema, table_schema_unref);
		table_schema_assign(&member->bound_schema, schema);
		apply_update(slot, member->union_table,
		             (UnionUpdate){UNION_BIND_SCHEMA, .member = member, .schema = schema,
		                           .bound_schema = &member->union_schema});
		member->needs_union_policy_check = member->union_table->union_state->is_dirty = true;
	}
	return table_schema_ref(member->union_schema);
}

/* A column of the union is restricted only if a member's is, so that is tested first. */
static void
check_column_policy(SlotState *slot, TableState *union_table)
{
	bool is_needed = false;

	ARRAY_EACH (TableState, member, union_table->union_state->members)
	{
		is_needed |= member->needs_union_policy_check && has_restricted_column(member->record);
		member->needs_union_policy_check = false;
	}
	if (is_needed)
		apply_update(slot, union_table, (UnionUpdate){UNION_CHECK_POLICY});
}

/* The union's log has the rows that a member's new row filter rejects, until a scrub passes that filter's position. */
static void
check_row_filters(SlotState *slot, TableState *union_table)
{
	const TableRecord *record = union_table->record;

	ARRAY_EACH (const TableState, member, union_table->union_state->members)
		if (position_is_below(record->key_scrub_below, member->record->union_unfiltered_below) &&
		    !record->has_unfiltered_rows && !record->needs_key_scrub)
			apply_update(slot, union_table, (UnionUpdate){UNION_SCRUB_ROWS});
}

/* The new array borrows them. */
static GPtrArray *
list_member_schemas(const UnionState *state, bool includes_conflicts)
{
	GPtrArray *schemas = g_ptr_array_new();

	ARRAY_EACH (const TableState, member, state->members)
		if (member->judged_schema != nullptr && (includes_conflicts || member->record->union_conflict == nullptr))
			g_ptr_array_add(schemas, member->judged_schema);
	return schemas;
}

/* The start has not checked the rules of a member that was created since. Returns NULL if they are valid. */
static char *
find_settings_conflict(const SlotState *slot, const TableState *member)
{
	Error error = {};

	if (table_settings_check(slot->view.config, &member->settings, &error))
		return nullptr;
	return g_strdup_printf("%s. %s", error.message, error.hint);
}

static void
update_conflicts(SlotState *slot, TableState *union_table)
{
	UnionState *state = union_table->union_state;
	bool is_changed = false;

	ARRAY_EACH (TableState, member, state->members)
	{
		const TableSchema *schema = union_get_member_schema(member);

		is_changed |=
		    schema != member->judged_schema || (schema == nullptr && member->record->union_conflict != nullptr);
		table_schema_assign(&member->judged_schema, schema);
	}
	if (!is_changed)
		return;

	g_autoptr(GPtrArray) schemas = list_member_schemas(state, true);
	g_autofree char **conflicts = g_new(char *, schemas->len);
	unsigned index = 0;

	union_find_conflicts(schemas, union_table->record->source_schema, conflicts);
	ARRAY_EACH (TableState, member, state->members)
	{
		g_autofree char *conflict = member->judged_schema != nullptr ? conflicts[index++] : nullptr;

		if (conflict == nullptr && member->judged_schema != nullptr)
			conflict = find_settings_conflict(slot, member);
		if (g_strcmp0(conflict, member->record->union_conflict) != 0)
			apply_update(slot, member, (UnionUpdate){MEMBER_SET_CONFLICT, .reason = conflict});
	}
	state->needs_schema = true;
}

static void
update_schema(SlotState *slot, TableState *union_table)
{
	g_autoptr(GPtrArray) schemas = list_member_schemas(union_table->union_state, false);

	union_table->union_state->needs_schema = false;
	if (schemas->len > 0)
		apply_update(slot, union_table, (UnionUpdate){UNION_SET_SCHEMA, .member_schemas = schemas});
}

/* A new member whose copy keeps failing must not stop the readers of the others. */
static bool
must_leave(const TableState *member, const SlotView *view)
{
	const TableRecord *record = member->record;
	bool is_failing = member->last_error != nullptr || table_is_abandoned(member, view);

	return !record->is_active || record->union_conflict != nullptr ||
	       (is_failing && record->target_schema == nullptr && member->copy.phase == COPY_NONE &&
	        !copy_is_due(member, view));
}

/* The union's log may lack whatever precedes its own copy. */
static void
require_copy_above_base(SlotState *slot, TableState *member, const TableRecord *union_record)
{
	const TableRecord *record = member->record;
	Watermark base = position_to_watermark(union_record->base_copy);
	Lsn lsn = base.epoch == slot->view.epoch ? base.lsn : slot->view.pending_flush_lsn;
	bool is_covered = record->needs_copy && (member->copy.lsn == 0 || member->last_gap_lsn >= lsn ||
	                                         position_is_below(union_record->base_copy, member->copy.prefix));

	if (!is_covered && !position_is_below(union_record->base_copy, record->base_copy))
		slot_apply_event(slot, member, &(TableEvent){EVENT_LOG_GAP, .lsn = lsn, .reason = "its union is being copied"});
}

static void
update_member(SlotState *slot, TableState *union_table, TableState *member)
{
	const TableRecord *union_record = union_table->record;
	const SlotView *view = &slot->view;

	if (member->record->union_leaf == 0)
	{
		Oid leaf = MAX(FIRST_MEMBER_LEAF, union_record->last_member_leaf + 1);

		if (member->copy.phase != COPY_NONE || !table_accepts_members(union_table) || !copy_is_due(member, view))
			return;
		apply_update(slot, union_table, (UnionUpdate){UNION_ADD_LEAF, .leaf = leaf});
		apply_update(slot, member, (UnionUpdate){MEMBER_JOIN, .leaf = leaf});
	}
	else if (must_leave(member, view))
		apply_update(slot, member, (UnionUpdate){MEMBER_LEAVE});
	else if (union_table->is_discarding && !member->is_discarding)
		slot_apply_event(slot, member,
		                 &(TableEvent){EVENT_WRITE_FAILED, .retry = &(WriteRetry){}, .lsn = view->pending_flush_lsn,
		                               .error = &(Error){ERROR_REPAIR, "the log of its union cannot be written"}});
	else if (table_accepts_members(union_table))
		require_copy_above_base(slot, member, union_record);
}

/* A crash can store the record of a member without that of its union, or the reverse. */
static void
register_leaves(SlotState *slot, TableState *union_table)
{
	ARRAY_EACH (const TableState, member, union_table->union_state->members)
		if (member->record->union_leaf != 0 &&
		    !oid_set_contains(union_table->record->member_leaves, member->record->union_leaf))
			apply_update(slot, union_table, (UnionUpdate){UNION_ADD_LEAF, .leaf = member->record->union_leaf});
}

/* A copy of such a leaf has no rows, and so removes them all. */
static void
remove_unused_leaves(SlotState *slot, TableState *union_table)
{
	const TableRecord *record = union_table->record;
	g_autoptr(OidSet) used = oid_set_copy(record->leaves_to_copy);

	ARRAY_EACH (const TableState, member, union_table->union_state->members)
		oid_set_add(used, member->record->union_leaf);
	OID_SET_EACH (leaf, record->member_leaves)
		if (!oid_set_contains(used, leaf))
			apply_update(slot, union_table, (UnionUpdate){UNION_REMOVE_LEAF, .leaf = leaf});
}

/* The LSN from which the member's rows may be neither complete nor absent; LSN_MAX if there is none. */
static Lsn
get_member_limit(const TableState *union_table, const TableState *member, const SlotView *view)
{
	const TableRecord *record = member->record;
	Watermark limit = table_record_get_read_limit(record);

	/* The first readers of a union's copy wait for every member that can be copied. */
	if (record->union_leaf == 0)
		return table_record_awaits_members(union_table->record) && table_is_copy_needed(member, view) &&
		               member->last_error == nullptr
		           ? 0
		           : LSN_MAX;

	/* No merge may pass the snapshot of a copy before that is committed, even if there is no gap. */
	if (member->copy.phase != COPY_NONE)
		limit = watermark_min(limit, slot_get_watermark(view, member->copy.lsn > 0 ? member->copy.lsn - 1 : 0));
	if (watermark_is_none(limit))
		return LSN_MAX;
	return limit.epoch == view->epoch ? limit.lsn : 0;
}

/* The limit is never raised: between two members' gaps, one of them may have had the rows of neither side. */
static void
update_member_limit(SlotState *slot, TableState *union_table)
{
	const TableRecord *record = union_table->record;
	SlotView *view = &slot->view;
	bool is_copying = record->needs_copy || record->leaves_to_copy->len > 0 || union_table->copy.phase != COPY_NONE;
	Lsn lsn = is_copying ? 0 : LSN_MAX;
	const TableState *cause = nullptr;

	ARRAY_EACH (const TableState, member, union_table->union_state->members)
	{
		Lsn limit = get_member_limit(union_table, member, view);

		cause = limit == LSN_MAX || (cause != nullptr && member->last_error == nullptr) ? cause : member;
		lsn = MIN(lsn, limit);
	}
	if (lsn != LSN_MAX)
	{
		g_autofree char *reason = cause != nullptr ? g_strdup_printf("it waits for its member %s", cause->label)
		                                           : g_strdup("its members are changing");

		lsn = MAX(lsn, view->pending_flush_lsn);
		if (watermark_is_below(slot_get_watermark(view, lsn), record->member_limit) ||
		    g_strcmp0(reason, record->member_limit_reason) != 0)
			apply_update(slot, union_table, (UnionUpdate){UNION_SET_LIMIT, .lsn = lsn, .reason = reason});
		return;
	}

	/* Under a limit, readers keep the columns that the rows below it have. */
	if (union_table->union_state->needs_schema)
		update_schema(slot, union_table);
	if (watermark_is_none(record->member_limit))
		return;
	apply_update(slot, union_table, (UnionUpdate){UNION_CLEAR_LIMIT});

	/* The snapshots of the copies are above end_lsn, and --once must merge them. */
	if (view->once && view->end_lsn < view->flushed_lsn)
	{
		view->end_lsn = view->flushed_lsn;
		slot->timer_horizon = INFINITY;
	}
}

static void
advance_union(SlotState *slot, TableState *union_table)
{
	const TableRecord *record = union_table->record;

	check_column_policy(slot, union_table);
	update_conflicts(slot, union_table);
	if (!record->is_active && union_table->union_state->needs_schema)
		update_schema(slot, union_table);
	if (!record->is_active)
		return;
	check_row_filters(slot, union_table);
	register_leaves(slot, union_table);
	ARRAY_EACH (TableState, member, union_table->union_state->members)
		update_member(slot, union_table, member);
	remove_unused_leaves(slot, union_table);
	update_member_limit(slot, union_table);
	if (record->member_leaves->len > 0 && !table_is_destination_ready(union_table) && !union_table->has_waiting_rows &&
	    !union_table->is_discarding)
		slot_apply_event(slot, union_table, &(TableEvent){EVENT_ROWS_WAITING});
}

void
slot_unions_advance(SlotState *slot)
{
	ARRAY_EACH (TableState, union_table, slot->unions)
		if (union_table->union_state->is_dirty)
		{
			union_table->union_state->is_dirty = false;
			advance_union(slot, union_table);
		}
}
