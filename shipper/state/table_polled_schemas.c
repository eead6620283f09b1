#include "state/table_polled_schemas.h"

#include "model/leaf_changes.h"
#include "state/table_leaves.h"
#include "state/table_ddl.h"

static bool
is_unchanged(const TableSchema *known, const TableSchema *schema)
{
	return known == nullptr ||
	       (known->is_commit_time && table_schema_equal(known, schema) && table_schema_has_same_version(known, schema));
}

/* The decoder may then have made the assumption of DdlReport.assumed_natts. */
static bool
has_replaced_column(const CatalogVersion *old, const CatalogVersion *new)
{
	return old != nullptr && new != nullptr && new->natts > old->natts &&
	       new->natts - new->attributes->len > old->natts - old->attributes->len;
}

/* Whether the stream's later rows, applied to those from before the DDL, could give a table that never existed. */
static bool
may_invalidate_rows(const TableSchema *known, const TableSchema *schema)
{
	return known != nullptr &&
	       (table_schema_get_polled_incompatibility(known, schema) != nullptr ||
	        has_replaced_column(known->version, schema->version) || leaf_changes_may_invalidate_rows(known, schema));
}

static void
start_catalog_limit(Transition *t)
{
	t->table->catalog_limit_end = 0;
	transition_set_catalog_limit(t, t->slot->catalog_checked_lsn);
}

/* The rows are consistent again from lsn on, unless a schema in the queue needs the limit too. */
static void
end_catalog_limit(Transition *t, Lsn lsn)
{
	for (const GList *link = t->table->polled_schemas.head; link != nullptr; link = link->next)
		if (((const PolledSchema *) link->data)->needs_read_limit)
			return;
	if (t->table->catalog_limit_end == 0 && !watermark_is_none(t->record->catalog_limit) &&
	    !t->table->is_missing_from_catalog)
		t->table->catalog_limit_end = lsn;
}

void
polled_schemas_add(Transition *t, const TableSchema *schema, Lsn min_lsn, Lsn max_lsn)
{
	TableState *table = t->table;
	const CopyState *copy = &table->copy;
	const PolledSchema *last = g_queue_peek_tail(&table->polled_schemas);
	const TableSchema *known = last != nullptr ? last->schema : t->record->source_schema;
	bool is_copy_ahead =
	    copy->pending_schema != nullptr || copy->phase == COPY_AWAITING_STREAM || copy->phase == COPY_AWAITING_SCHEMA;
	const TableSchema *copy_schema = is_copy_ahead ? copy->schema : nullptr;

	leaves_handle_polled_schema(t, schema, max_lsn - 1);
	if (is_unchanged(known, schema) && is_unchanged(copy_schema, schema))
	{
		if (last == nullptr)
			end_catalog_limit(t, max_lsn);
		return;
	}

	PolledSchema polled = {table_schema_ref(schema), min_lsn, max_lsn,
	                       may_invalidate_rows(known, schema) || may_invalidate_rows(copy_schema, schema)};

	g_queue_push_tail(&table->polled_schemas, g_memdup2(&polled, sizeof(polled)));
	if (polled.needs_read_limit)
		start_catalog_limit(t);
}

void
polled_schemas_limit_until_poll(Transition *t)
{
	start_catalog_limit(t);
	transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

void
polled_schemas_handle_copy_schema(Transition *t, const TableSchema *schema)
{
	if (t->slot->needs_catalog_polling && watermark_is_none(t->record->gap_limit) &&
	    may_invalidate_rows(t->record->source_schema, schema))
		start_catalog_limit(t);
}

void
polled_schemas_handle_missing(Transition *t)
{
	start_catalog_limit(t);
	if (t->table->copy.lsn != 0)
		transition_cancel_copy(t);
}

void
polled_schemas_discard(Transition *t)
{
	t->table->catalog_limit_end = 0;
	if (t->table->polled_schemas.length > 0 || !watermark_is_none(t->record->catalog_limit))
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
	g_queue_clear_full(&t->table->polled_schemas, (GDestroyNotify) polled_schema_free);
}

/*
 * Whether the record has a schema from the stream or from a copy that may be newer than the poll's. That of a commit
 * below min_lsn can be, if the commit was not visible yet.
 */
static bool
may_be_outdated(const Transition *t, const PolledSchema *polled)
{
	const TableSchema *known = t->record->source_schema;

	return position_is_below(slot_get_position(t->slot, polled->min_lsn), t->record->schema_position) ||
	       (known != nullptr && known->oid == polled->schema->oid && known->natts > polled->schema->natts &&
	        !t->record->needs_copy);
}

/*
 * Returns a reference. A partition needs no copy if the event triggers saw it created, it has not left since, and it
 * has its first file: a SET UNLOGGED may have gone unreported.
 */
static TableSchema *
mark_created_leaves(TableState *table, const TableSchema *polled)
{
	g_autoptr(GHashTable) memberships = g_steal_pointer(&table->created_leaves);

	/* With has_leaf_keys, a partition is published only after it has been created. */
	if (memberships == nullptr || polled->version == nullptr || polled->has_leaf_keys)
		return table_schema_ref(polled);

	TableSchema *schema = table_schema_copy(polled);

	for (unsigned i = 0; i < schema->version->leaves->len; i++)
	{
		const LeafVersion *leaf = &g_array_index(schema->version->leaves, LeafVersion, i);
		void *membership;

		if (g_hash_table_lookup_extended(memberships, GUINT_TO_POINTER(leaf->oid), nullptr, &membership) &&
		    GPOINTER_TO_UINT(membership) == leaf->membership && leaf->filenode == leaf->oid)
			oid_set_add(schema->created_leaves, leaf->oid);
	}
	return schema;
}

/* It goes just below max_lsn, so that a flush watermark at max_lsn includes it. */
static void
apply_schema(Transition *t, const PolledSchema *polled)
{
	Position position = slot_get_position(t->slot, MAX(polled->max_lsn - 1, t->slot->pending_flush_lsn));

	if (position_is_below(position, t->record->schema_position))
		position = t->record->schema_position;

	g_autoptr(TableSchema) schema = mark_created_leaves(t->table, polled->schema);

	table_schema_unref(ddl_apply_schema(t, schema, position, t->slot->wall_time));
	end_catalog_limit(t, polled->max_lsn);
}

void
polled_schemas_apply(Transition *t, Lsn reached_lsn)
{
	GQueue *queue = &t->table->polled_schemas;

	while (queue->length > 0 && ((const PolledSchema *) queue->head->data)->max_lsn <= reached_lsn)
	{
		PolledSchema *polled = g_queue_pop_head(queue);

		ddl_apply_copy_schema(t, polled->max_lsn);
		if (may_be_outdated(t, polled))
			transition_emit(t, (Action){ACTION_CHECK_CATALOG});
		else
			apply_schema(t, polled);
		polled_schema_free(polled);
	}
	ddl_apply_copy_schema(t, reached_lsn);
}

void
polled_schemas_advance(Transition *t)
{
	TableState *table = t->table;

	polled_schemas_apply(t, t->slot->received_lsn);
	if (table->catalog_limit_end == 0)
		return;
	if (t->slot->flushed_lsn >= table->catalog_limit_end)
	{
		/* Readers must not stop at a gap between the two polls, where that DDL may or may not have committed. */
		if (watermark_is_below(t->record->gap_limit, slot_get_watermark(t->slot, table->catalog_limit_end)))
			t->record->gap_limit = watermark_min(t->record->gap_limit, t->record->catalog_limit);
		table->catalog_limit_end = 0;
		t->record->catalog_limit = WATERMARK_NONE;
		transition_save_record(t);
	}
	else if (t->slot->requested_flush_lsn < table->catalog_limit_end)
		transition_emit(t, (Action){ACTION_REQUEST_FLUSH, .lsn = table->catalog_limit_end});
}
