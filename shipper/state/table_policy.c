#include "state/table_policy.h"

#include "common/digest.h"
#include "model/erase_scope.h"
#include "model/naming.h"
#include "model/union_schema.h"
#include "state/table_index.h"
#include "state/table_scrub.h"

/* Such a table may be selected again. A table that is recreated every day must not grow its record without limit. */
constexpr unsigned RETAINED_FORMER_RELATIONS = 10;

static bool
must_restrict(const Transition *t, const LogColumn *column)
{
	const TableRecord *record = t->record;
	ColumnPolicy *policy = t->slot->column_policy;
	bool is_in_source = false;

	for (unsigned i = 0; i < column->bindings->len; i++)
	{
		ColumnId id = g_array_index(column->bindings, ColumnId, i);

		if (!restriction_permits(column_policy_get_restriction(policy, id), column->is_hashed))
			return true;
		is_in_source |= record->is_active && id.table == t->table->oid;
	}

	/* The values of a table that has lost this name are still stored under it, so a rule for the name covers them. */
	return !is_in_source && !table_record_is_union(record) &&
	       !restriction_permits(
	           column_policy_get_restriction_by_name(policy, record->schema, record->name, column->source_name ?: ""),
	           column->is_hashed);
}

static void
require_copy(Transition *t, const char *reason)
{
	transition_invalidate_destination(t);
	transition_record_incompatible_change(t, t->slot->received_lsn, reason);
	transition_cancel_copy(t);
}

void
policy_restrict_log_columns(Transition *t)
{
	bool is_changed = false;

	ARRAY_EACH (LogColumn, column, column_policy_is_enabled(t->slot->column_policy) ? t->record->log_columns : nullptr)
		if (!column->is_restricted && must_restrict(t, column))
		{
			scrub_restrict_column(t, column);
			is_changed = true;
		}
	if (is_changed)
		require_copy(t, "a rule now excludes or hashes one of its columns");
}

/* NULL if the relation has no row filter. */
static char *
compute_row_filter_digest(const Transition *t, Oid oid)
{
	g_autofree char *filter =
	    column_policy_get_row_filter(t->slot->column_policy, oid, t->record->schema, t->record->name);

	return filter != nullptr ? digest_compute(&(Buffer){.data = filter, .len = strlen(filter)}) : nullptr;
}

static bool
has_rows_in_union(const TableState *table)
{
	const TableRecord *record = table->record;

	return table->union_table != nullptr && record->source_schema != nullptr &&
	       (record->union_leaf != 0 || union_has_held_relation(table->union_table->record, record->source_schema->oid));
}

/* A blocked table keeps its digest, so that a mistyped filter that is reverted costs no history. */
void
policy_apply_row_filter(Transition *t, Oid oid)
{
	TableRecord *record = t->record;
	g_autofree char *digest = compute_row_filter_digest(t, oid);

	if (record->block_reason != nullptr || string_equal(record->row_filter_digest, digest))
		return;
	string_assign(&record->row_filter_digest, digest);
	transition_save_record(t);
	if (record->source_schema == nullptr && t->table->copy.phase == COPY_NONE)
		return;
	record->has_unfiltered_rows = digest != nullptr;
	if (digest != nullptr && has_rows_in_union(t->table))
		record->union_unfiltered_below = slot_get_position(t->slot, t->slot->received_lsn);
	require_copy(t, "its row filter changed");
}

void
policy_handle_changed(Transition *t)
{
	const TableSchema *copy_schema = t->table->copy.schema;

	policy_restrict_log_columns(t);
	if (t->table->copy.phase != COPY_NONE && t->table->oid != 0)
		policy_apply_row_filter(t, t->table->oid);
	if (copy_schema != nullptr && !column_policy_permits_schema(t->slot->column_policy, copy_schema))
	{
		table_schema_assign(&t->table->copy.pending_schema, nullptr);
		transition_cancel_copy(t);
	}
}

/* Whether a record has the relation as its table or as a leaf, or had it when it was deactivated. */
static bool
has_record(const SlotView *slot, Oid oid)
{
	ARRAY_EACH (const TableState, table, table_index_find_oid(slot->tables, oid))
		if (table->oid == oid || table_record_covers_relation(table->record, oid))
			return true;
	return false;
}

/* A later rule for a table that has lost this name must find its values here. */
void
policy_prune_bindings(Transition *t)
{
	const GArray *former = t->record->former_relations;
	g_autoptr(OidSet) retained = oid_set_new();

	oid_set_add(retained, t->record->source_schema->oid);
	for (unsigned i = former->len - MIN(former->len, RETAINED_FORMER_RELATIONS); i < former->len; i++)
		oid_set_add(retained, g_array_index(former, FormerRelation, i).oid);
	ARRAY_EACH (const LogColumn, column, t->record->log_columns)
		for (unsigned i = 0; i < column->bindings->len; i++)
		{
			Oid oid = g_array_index(column->bindings, ColumnId, i).table;

			if (!oid_set_contains(retained, oid) && has_record(t->slot, oid))
				oid_set_add(retained, oid);
		}
	table_record_retain_bindings(t->record, retained);
}

static bool
has_hashed_column(const TableSchema *schema)
{
	ARRAY_EACH (const Column, column, schema->columns)
		if (column->is_hashed)
			return true;
	return false;
}

void
policy_apply_selection(Transition *t, const TableSchema *schema)
{
	const TableSchema *old = t->record->source_schema;

	if (!t->record->is_selection_changed)
		return;
	t->record->is_selection_changed = false;
	transition_save_record(t);

	/* A change of hash_key shows in the dependencies, which only a commit-time schema has. */
	if (old != nullptr &&
	    (table_schema_get_incompatibility(old, schema) || (!old->is_commit_time && has_hashed_column(old))))
		require_copy(t, "its settings changed");
}
