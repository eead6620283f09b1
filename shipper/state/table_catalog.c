#include "state/table_catalog.h"

#include "state/table_ddl.h"
#include "state/table_policy.h"
#include "state/table_polled_schemas.h"

/* A pending copy brings its own digest, which is compared once it is committed. */
static void
detect_renamed_objects(Transition *t, const TableSchema *schema)
{
	TableRecord *record = t->record;
	Lsn lsn = t->slot->needs_catalog_polling ? t->slot->catalog_checked_lsn : t->slot->pending_flush_lsn;

	if (record->source_schema == nullptr)
		record->object_names_digest = schema->object_names_digest;
	if (record->needs_copy || schema->object_names_digest == 0 ||
	    schema->object_names_digest == record->object_names_digest)
		return;
	if (table_schema_keeps_object_names(schema, record->object_names_digest))
	{
		record->object_names_digest = schema->object_names_digest;
		transition_save_record(t);
	}
	else
		transition_record_gap(t, lsn, "it holds the names of database objects, which may have been renamed or dropped");
}

/*
 * The table patterns decide which inheritance children a table holds, and the stream reports no change to them. A
 * record without a digest is from a release that replicated no children, and took no key from partitions.
 */
static void
check_children(Transition *t, const TableSchema *schema)
{
	TableRecord *record = t->record;
	const TableSchema *known = record->source_schema;

	if (string_equal(record->patterns_digest, t->slot->patterns_digest))
		return;
	string_assign(&record->patterns_digest, t->slot->patterns_digest);
	transition_save_record(t);
	if (known == nullptr || known->oid != schema->oid)
		return;
	if (schema->has_leaf_keys && !known->has_leaf_keys)
		transition_record_gap(t, t->slot->pending_flush_lsn, "it now takes its key from its partitions");
	else if (!schema->is_partitioned && !oid_set_equal(known->leaves, schema->leaves))
		transition_record_gap(t, t->slot->pending_flush_lsn, "the set of its unselected inheritance children changed");
}

static void
clear_block_reason(Transition *t)
{
	g_clear_pointer(&t->record->block_reason, g_free);
	transition_save_record(t);
}

void
table_handle_catalog_listed(Transition *t, const TableSchema *schema, Lsn lsn, Lsn last_lsn)
{
	TableRecord *record = t->record;

	t->table->oid = schema->oid;
	t->table->is_missing_from_catalog = false;
	if (record->block_reason != nullptr)
	{
		transition_log(t, LOG_LEVEL_INFO, "%s is no longer blocked", t->table->label);
		clear_block_reason(t);
	}
	policy_apply_row_filter(t, schema->oid);
	policy_apply_selection(t, schema);
	check_children(t, schema);
	detect_renamed_objects(t, schema);
	if (!record->is_active &&
	    !watermark_is_below(slot_get_watermark(t->slot, lsn), position_to_watermark(record->schema_position)))
	{
		record->is_active = true;
		transition_record_gap(t, t->slot->pending_flush_lsn, "it is selected again");
	}
	else if (record->source_schema == nullptr && !record->needs_copy)
		table_schema_unref(ddl_apply_schema(t, schema, slot_get_position(t->slot, lsn), 0));
	else if (t->slot->needs_catalog_polling && record->is_active)
		polled_schemas_add(t, schema, lsn, last_lsn);
}

static void
require_copy_after(Transition *t, Lsn lsn)
{
	TableState *table = t->table;
	TableRecord *record = t->record;

	if (!record->is_active ||
	    !watermark_is_below(position_to_watermark(record->schema_position), slot_get_watermark(t->slot, lsn)))
		return;

	/* The stream must deliver the table's last rows before a copy finds that it is gone. */
	if (!record->needs_copy || !table->is_missing_from_catalog)
		table->min_copy_lsn = lsn;

	/* pgoutput will not report the removal, so a copy from before it must not satisfy needs_copy. */
	if (t->slot->needs_catalog_polling && table->copy.phase != COPY_NONE)
		table->last_gap_lsn = MAX(table->last_gap_lsn, lsn);
	if (t->slot->needs_catalog_polling)
		polled_schemas_handle_missing(t);
	table->is_missing_from_catalog = true;
	if (!record->needs_copy)
		transition_save_record(t);
	record->needs_copy = true;
}

void
table_handle_catalog_blocked(Transition *t, const char *reason, Lsn lsn)
{
	TableState *table = t->table;
	TableRecord *record = t->record;

	if (!table->is_block_logged || !string_equal(record->block_reason, reason))
	{
		transition_log(t, LOG_LEVEL_ERROR, "%s is blocked: %s", table->label, reason);
		string_assign(&record->block_reason, reason);
		transition_save_record(t);
		table->is_block_logged = true;
	}

	/* With no relation there are no last rows to wait for, and nothing that a copy could find. */
	if (record->is_active && table->oid == 0 && table->copy.phase == COPY_NONE)
		transition_deactivate(t, slot_get_position(t->slot, t->slot->received_lsn), reason);
	else
		require_copy_after(t, lsn);
}

void
table_handle_catalog_missing(Transition *t, Lsn lsn)
{
	if (t->record->block_reason != nullptr)
	{
		string_assign(&t->record->reason, "it was dropped or renamed, or is no longer selected");
		transition_log(t, LOG_LEVEL_INFO, "%s is no longer blocked: %s", t->table->label, t->record->reason);
		clear_block_reason(t);
	}
	t->table->is_removal_unconfirmed = false;
	require_copy_after(t, lsn);
}
