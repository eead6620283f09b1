#include "state/table_ddl.h"

#include "format/names.h"
#include "model/naming.h"
#include "model/record_history.h"
#include "model/union_schema.h"
#include "model/replica_rules.h"
#include "state/table_ddl_log.h"
#include "state/table_leaves.h"
#include "state/table_policy.h"

/* The replica may still have the earlier column, and its values, under that name. */
static bool
is_name_reused(const TableRecord *record, const Column *column)
{
	ARRAY_EACH (const LogColumn, log_column, record->log_columns)
		if (log_column != table_record_get_log_column(record, column) &&
		    name_columns_collide(log_column->source_name, column->name))
			return true;
	return false;
}

/* A missing value counts as it was when its column first appeared, since a rewrite clears attmissingval. */
static void
inherit_columns(TableRecord *record, TableSchema *schema, const TableSchema *old, Position position)
{
	ARRAY_EACH (Column, column, schema->columns)
	{
		const Column *previous = table_schema_find_attnum(old, column->attnum);

		if (previous != nullptr)
		{
			column->added_at = previous->added_at;
			string_assign(&column->missing_value, previous->missing_value);
			string_assign(&column->missing_value_exact, previous->missing_value_exact);
			string_assign(&column->comment, column->comment ?: previous->comment);
		}
		else if (column->missing_value || column->missing_value_exact || is_name_reused(record, column))
		{
			column->added_at = position;
			table_record_get_log_column(record, column)->has_inexact_values |= column->missing_value_exact != nullptr;
		}
	}
}

bool
ddl_has_same_views(const TableSchema *a, const TableSchema *b)
{
	if (!table_schema_columns_equal(a, b))
		return false;
	for (unsigned i = 0; i < a->columns->len; i++)
	{
		const Column *x = a->columns->pdata[i];
		const Column *y = b->columns->pdata[i];

		if (x->log_index != y->log_index || x->is_toastable != y->is_toastable || !string_equal(x->comment, y->comment))
			return false;
	}
	return true;
}

static bool
is_identical(const TableSchema *a, const TableSchema *b)
{
	return ddl_has_same_views(a, b) && table_schema_equal(a, b) && a->is_commit_time == b->is_commit_time &&
	       a->natts == b->natts && a->has_full_identity == b->has_full_identity && table_schema_has_same_version(a, b);
}

/* Why the change needs a copy; NULL if it does not. */
static const char *
get_incompatibility(const Transition *t, const TableSchema *old, const TableSchema *new)
{
	if (!t->record->is_active)
		return "it is selected again";
	if (old == nullptr)
		return nullptr;

	const char *reason = t->slot->needs_catalog_polling ? table_schema_get_polled_incompatibility(old, new)
	                                                    : table_schema_get_incompatibility(old, new);

	if (reason != nullptr)
		return reason;

	/* The copy then sets the table aside, with the reason. */
	if (!replica_check_type_overrides(&t->table->settings, new, &(Error){}))
		return "the type of a column has no conversion to its override";
	if (t->record->assumed_natts != 0 && new->natts > t->record->assumed_natts)
		return UNREPORTED_COLUMN_REASON;
	if (table_record_is_member(t->record))
		return union_get_incompatibility(old, new);
	if (t->record->mode == MODE_UPSERT && table_schema_has_children(new))
		return "it has inheritance children, which upsert mode cannot hold";
	if (t->record->mode == MODE_UPSERT && table_record_requires_rebuild(t->record, old, new))
		return "a column changed, and upsert mode cannot rewrite rows in BigQuery";
	return nullptr;
}

/* With no_copy, the table starts empty at its first schema. */
static void
start_without_copy(Transition *t)
{
	TableRecord *record = t->record;

	record->base_copy = position_parse("");
	table_schema_assign(&record->target_schema, record->source_schema);
	record->gap_limit = WATERMARK_NONE;
	record->needs_rebuild = table_record_is_merged(record);
	transition_require_view_update(t, 0);
}

/* A crash can store the record without the watermark, so a replay may need the version from before this one. */
static void
keep_replay_version(TableRecord *record, const TableSchema *old, const TableSchema *new)
{
	bool is_same_table = old != nullptr && old->oid == new->oid;

	if (new->version == nullptr || (is_same_table && catalog_version_equal(old->version, new->version)))
		return;
	if (!is_same_table)
		catalog_version_assign(&record->replay_version, nullptr);
	else if (!record->version_position.is_set)
		record->replay_version = catalog_version_ref(old->version) ?: catalog_version_new(old->natts);
	record->version_position = record->schema_position;
}

static void
replace_source_schema(Transition *t, const TableSchema *new, const char *incompatibility, Lsn lsn, int64_t time)
{
	TableRecord *record = t->record;
	g_autoptr(TableSchema) old = table_schema_ref(record->source_schema);
	bool allows_difference = transition_allows_difference(t);

	/* The stream is often the first to see that a blocked table has been fixed. */
	if (record->block_reason != nullptr)
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
	record->is_active = true;
	t->table->oid = new->oid;
	record_note_schema_change(record, new, !t->slot->needs_catalog_polling);
	keep_replay_version(record, old, new);
	if (new->natts > record->assumed_natts)
		record->assumed_natts = 0;
	table_schema_assign(&record->source_schema, new);
	ARRAY_EACH (const Column, column, new->columns)
		string_assign(&table_record_get_log_column(record, column)->source_name, column->name);
	transition_save_record(t);

	if (incompatibility != nullptr)
	{
		transition_record_incompatible_change(t, lsn, incompatibility);
		record->allows_difference = allows_difference;
		transition_backdate_gap(t);
	}
	else if (old == nullptr && !record->needs_copy)
		start_without_copy(t);
	else if (old != nullptr)
	{
		/* After an incompatible change the stored rows are valid under no later schema, however similar. */
		if (record->target_schema == old)
		{
			table_schema_assign(&record->target_schema, new);
			if (!ddl_has_same_views(old, new))
				transition_require_view_update(t, lsn);
		}
		leaves_apply_changes(t, old, new, lsn, time);
	}
}

/*
 * The storage in pgoutput's schema for a row is that of the present catalog. It shows whether a new column may have
 * lost its missing value, but only a poll may store it.
 */
static const char *
compare_schemas(const Transition *t, const TableSchema *old, TableSchema *new, bool is_from_row)
{
	const char *incompatibility = get_incompatibility(t, old, new);

	if (is_from_row && t->slot->needs_catalog_polling && old != nullptr && old->oid == new->oid)
		string_assign(&new->storage, old->storage);
	return incompatibility;
}

/* pgoutput's lines follow the present catalog, so a replay can add the rows of a relation that had another name then.
 */
static void
handle_replayed_schema(Transition *t, const TableSchema *schema, Lsn lsn)
{
	const TableSchema *target = t->record->target_schema;

	if (!t->slot->needs_catalog_polling || target == nullptr || target->oid == schema->oid)
		return;
	transition_record_gap(t, lsn, "another table has taken its name");
	transition_set_gap_limit(t, lsn, t->record->reason);
}

static TableSchema *
bind_and_apply_schema(Transition *t, const TableSchema *schema, Position position, int64_t time)
{
	TableRecord *record = t->record;
	const TableSchema *old = record->source_schema;
	TableSchema *new = table_schema_copy(schema);
	unsigned log_column_count = record->log_columns->len;
	Lsn lsn = position_to_watermark(position).lsn;

	table_record_bind_schema(record, new, old);
	if (record->log_columns->len > log_column_count)
		transition_save_record(t);

	/* A replayed schema describes the lines that follow it, and replaces no other. */
	if (position_is_below(position, record->schema_position))
	{
		handle_replayed_schema(t, schema, lsn);
		return new;
	}
	if (old != nullptr && old->oid == new->oid)
	{
		if (!new->is_commit_time && old->is_commit_time)
		{
			table_schema_copy_commit_time_fields(new, old);
			table_schema_add_dependencies(new, schema);
		}
		inherit_columns(record, new, old, position);
	}

	const char *incompatibility = compare_schemas(t, old, new, !schema->is_commit_time);

	if (old != nullptr && record->is_active && is_identical(old, new))
	{
		table_schema_unref(new);
		return table_schema_ref(old);
	}
	record->schema_position = position;
	ddl_log_schema_change(t, old, new, incompatibility != nullptr);
	replace_source_schema(t, new, incompatibility, lsn, time);
	return new;
}

TableSchema *
ddl_apply_schema(Transition *t, const TableSchema *schema, Position position, int64_t time)
{
	/* First, so that a column that is now hashed does not inherit its clear missing value. */
	policy_restrict_log_columns(t);
	policy_apply_row_filter(t, schema->oid);

	TableSchema *bound = bind_and_apply_schema(t, schema, position, time);

	/* The schema may have been read before the policy last changed. */
	policy_restrict_log_columns(t);
	return bound;
}

/* It enters the stream just below the snapshot, so the copy covers any gap that it causes. */
void
ddl_apply_copy_schema(Transition *t, Lsn reached_lsn)
{
	CopyState *copy = &t->table->copy;

	if (copy->pending_schema == nullptr || reached_lsn < copy->last_lsn)
		return;

	g_autoptr(TableSchema) schema = g_steal_pointer(&copy->pending_schema);

	table_schema_unref(ddl_apply_schema(t, schema, copy->last_prefix, copy->last_time));
}

void
ddl_update_commit_time_fields(Transition *t, const TableSchema *source, bool with_storage)
{
	g_autoptr(TableSchema) new = table_schema_copy(t->record->source_schema);

	table_schema_copy_commit_time_fields(new, source);
	if (with_storage)
		string_assign(&new->storage, source->storage);
	transition_replace_schema(t, t->record->source_schema, new);
}

void
ddl_handle_table_removed(Transition *t, const TableEvent *event)
{
	const TableRecord *record = t->record;
	Lsn lsn = position_to_watermark(event->position).lsn;

	if (t->table->oid != event->oid && (record->source_schema == nullptr || record->source_schema->oid != event->oid))
	{
		leaves_handle_diverted_rows(t, event->oid, lsn);

		/* Another relation has the name now. A replay by pgoutput sends the former one's last rows to its new name. */
		if (t->slot->needs_catalog_polling && !watermark_is_none(record->gap_limit) &&
		    watermark_is_below(slot_get_watermark(t->slot, lsn), record->gap_limit))
			transition_set_gap_limit(t, lsn, record->reason);
		return;
	}
	ddl_apply_copy_schema(t, lsn);

	/* pgoutput's lines follow the present catalog, so the removal may lie above any snapshot, whatever its position. */
	if (t->slot->needs_catalog_polling && t->table->oid == event->oid)
		transition_cancel_copy(t);

	/* Its first copy may be waiting, with a snapshot from before the removal. */
	if (record->source_schema == nullptr)
		transition_record_incompatible_change(t, lsn, event->reason);
	else if (record->is_active && record->source_schema->oid == event->oid &&
	         !position_is_below(event->position, record->schema_position))
		transition_remove_table(t, event->position, event->reason);
	else if (t->slot->needs_catalog_polling && record->source_schema->oid == event->oid)
	{
		/* pgoutput's lines follow the present catalog, so a replay can lack rows that the first pass had. */
		transition_record_gap(t, lsn, event->reason);
		transition_set_gap_limit(t, lsn, record->reason);
	}
}
