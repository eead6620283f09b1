#include "state/table_leaves.h"

#include "model/leaf_changes.h"

void
leaves_write_truncation(Transition *t, RemovedLeaf removed)
{
	transition_emit(t, (Action){ACTION_TRUNCATE_LEAF, .removed_leaf = removed,
	                            .schema = table_schema_ref(t->record->source_schema)});
}

/* Neither upsert mode nor a union can find rows by partition. A schema below pending_flush_lsn came from a copy, too
 * late for a line. */
static bool
can_apply_per_leaf(const Transition *t, Lsn lsn)
{
	const TableRecord *record = t->record;

	return record->is_active && record->source_schema != nullptr && record->mode != MODE_UPSERT &&
	       !table_record_is_member(record) && lsn >= t->slot->pending_flush_lsn;
}

/* Whether a partition may have stored rows with no _leaf, which only a copy of the whole table removes. */
static bool
has_unlabeled_rows(const Transition *t)
{
	const TableRecord *record = t->record;
	const TableSchema *schema = record->source_schema;
	const CopyState *copy = &t->table->copy;
	bool is_being_replaced = record->needs_copy && copy->lsn != 0 && copy->leaves->len == 0;

	if (!t->slot->needs_catalog_polling || !schema->is_partitioned || !schema->is_commit_time)
		return false;
	return schema->version == nullptr || leaf_changes_may_have_unlabeled_rows(schema, schema) ||
	       (record->unlabeled_below.is_set &&
	        position_is_below(is_being_replaced ? copy->prefix : record->base_copy, record->unlabeled_below));
}

static void
request_leaf_copy(Transition *t, Oid leaf, Lsn lsn, const char *reason)
{
	GHashTable *gap_lsns = t->table->leaf_gap_lsns ?: g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
	const Lsn *last_lsn = g_hash_table_lookup(gap_lsns, GUINT_TO_POINTER(leaf));

	t->table->leaf_gap_lsns = gap_lsns;
	if (last_lsn == nullptr || *last_lsn < lsn)
		g_hash_table_insert(gap_lsns, GUINT_TO_POINTER(leaf), g_memdup2(&lsn, sizeof(lsn)));
	oid_set_add(t->record->leaves_to_copy, leaf);
	if (watermark_is_none(t->record->gap_limit))
		transition_log(t, LOG_LEVEL_INFO, "%s will be copied in part: %s", t->table->label, reason);
	transition_set_gap_limit(t, lsn, t->record->needs_copy && t->record->reason ? t->record->reason : reason);
}

void
leaves_record_gap(Transition *t, Oid leaf, Lsn lsn, const char *reason)
{
	if (leaf != 0 && can_apply_per_leaf(t, lsn) && !has_unlabeled_rows(t))
		request_leaf_copy(t, leaf, lsn, reason);
	else
		transition_record_gap(t, lsn, reason);
}

bool
leaves_handle_resync(Transition *t, Oid leaf)
{
	const SlotView *slot = t->slot;

	if (!can_apply_per_leaf(t, slot->pending_flush_lsn) || has_unlabeled_rows(t))
		return false;

	/* A leaf that has left the table has no rows in it. --once makes no copy for a gap at or above end_lsn. */
	if (oid_set_contains(t->record->source_schema->leaves, leaf))
		request_leaf_copy(t, leaf,
		                  slot->once ? MIN(slot->pending_flush_lsn, slot->end_lsn - 1) : slot->pending_flush_lsn,
		                  "a resync of a partition or child was requested");
	return true;
}

static void
add_leaf(Transition *t, Oid leaf, Lsn lsn)
{
	if (!can_apply_per_leaf(t, lsn))
		transition_record_gap(t, lsn, "it gained a partition");
	else
		request_leaf_copy(t, leaf, lsn,
		                  t->record->source_schema->is_partitioned ? "a partition was attached"
		                                                           : "it gained an inheritance child");
}

/* The record keeps the leaf until its line is flushed: after a crash, the replayed schema would show no change. */
static void
remove_leaf(Transition *t, RemovedLeaf removed)
{
	if (!can_apply_per_leaf(t, removed.commit_lsn))
		transition_record_gap(t, removed.commit_lsn, "it lost a partition");
	else if (has_unlabeled_rows(t))
		transition_record_gap(t, removed.commit_lsn, "it lost a partition, and its stored rows have no _leaf");
	else
	{
		g_array_append_val(t->record->removed_leaves, removed);
		leaves_write_truncation(t, removed);
	}
}

/* A later pass of a keyless copy replaces rows by their _leaf, and so would add its own beside those that have none. */
static void
note_unlabeled_rows(Transition *t, Lsn lsn)
{
	const CopyState *copy = &t->table->copy;

	t->record->unlabeled_below = t->record->schema_position;
	if (copy->lsn != 0 && copy->lsn <= lsn && copy->progress->method == COPY_METHOD_LEAVES)
		transition_record_gap(t, lsn, "its rows may have been published without their partition during its copy");
}

void
leaves_apply_changes(Transition *t, const TableSchema *old, const TableSchema *new, Lsn lsn, int64_t time)
{
	if (!old->is_commit_time || !new->is_commit_time)
		return;

	g_auto(LeafChanges) changes = leaf_changes_find(old, new);

	if (leaf_changes_may_have_unlabeled_rows(old, new))
		note_unlabeled_rows(t, lsn);
	if (has_unlabeled_rows(t) && old->version != nullptr && catalog_version_has_new_files(old->version, new->version))
		transition_record_gap(t, lsn, "a partition may have been truncated, and its stored rows have no _leaf");
	OID_SET_EACH (leaf, old->leaves)
		if (!oid_set_contains(new->leaves, leaf))
			remove_leaf(t, (RemovedLeaf){leaf, lsn, time});
	OID_SET_EACH (leaf, changes.attached)
		add_leaf(t, leaf, lsn);
	OID_SET_EACH (leaf, changes.stale)
		leaves_record_gap(t, leaf, lsn, changes.reason);
	OID_SET_EACH (leaf, new->leaves)
		oid_set_remove(t->record->unpolled_leaves, leaf);
	if (!watermark_is_none(t->record->gap_limit) && leaf_changes_may_invalidate_rows(old, new))
		transition_backdate_gap(t);
}

void
leaves_handle_row_schema(Transition *t, const TableSchema *schema, Lsn lsn)
{
	TableRecord *record = t->record;
	const TableSchema *known = record->source_schema;
	Oid leaf = schema->row_leaf;

	if (leaf == 0 || !record->is_active || known == nullptr || known->oid != schema->oid)
		return;

	bool is_known = oid_set_contains(known->leaves, leaf);

	/* A copy of the leaf alone would leave such rows beside its own. */
	if (schema->is_row_leaf_omitted && known->is_commit_time &&
	    (!is_known || oid_set_contains(record->leaves_to_copy, leaf)))
		transition_record_gap(t, lsn, "a new partition has rows, and its publication does not show which they are");
	if (is_known || !oid_set_add(record->unpolled_leaves, leaf))
		return;
	transition_save_record(t);
	transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

void
leaves_handle_diverted_rows(Transition *t, Oid leaf, Lsn lsn)
{
	const TableSchema *known = t->record->source_schema;

	/* A partition changes its table only by DDL that a poll shows, but a child also does by being renamed and back. */
	if (t->slot->needs_catalog_polling && known != nullptr && !known->is_partitioned &&
	    oid_set_contains(known->leaves, leaf))
		leaves_record_gap(t, leaf, lsn, "an inheritance child was written and then left it");
}

void
leaves_handle_polled_schema(Transition *t, const TableSchema *schema, Lsn lsn)
{
	TableRecord *record = t->record;
	g_autoptr(OidSet) unpolled = oid_set_copy(record->unpolled_leaves);
	g_autoptr(OidSet) stale = oid_set_new();

	OID_SET_EACH (leaf, unpolled)
	{
		bool is_known = record->source_schema != nullptr && oid_set_contains(record->source_schema->leaves, leaf);

		if (!is_known && oid_set_contains(schema->leaves, leaf))
			continue;
		oid_set_remove(record->unpolled_leaves, leaf);
		transition_save_record(t);
		if (!is_known)
			oid_set_add(stale, leaf);
	}
	if (stale->len == 0)
		return;
	if (schema->version != nullptr && schema->version->is_via_root)
		leaf_changes_add_default_leaves(stale, schema->version);
	OID_SET_EACH (leaf, stale)
		leaves_record_gap(t, leaf, MAX(lsn, t->slot->pending_flush_lsn),
		                  "a partition or child was added, written and removed between two catalog polls");
	transition_backdate_gap(t);
}

void
leaves_handle_copy(Transition *t)
{
	const CopyState *copy = &t->table->copy;
	GHashTable *gap_lsns = t->table->leaf_gap_lsns;
	g_autoptr(OidSet) copied = oid_set_copy(copy->leaves->len > 0 ? copy->leaves : t->record->leaves_to_copy);

	OID_SET_EACH (leaf, copied)
	{
		const Lsn *gap_lsn = gap_lsns != nullptr ? g_hash_table_lookup(gap_lsns, GUINT_TO_POINTER(leaf)) : nullptr;

		/* A record drops the progress of a partial copy when one of its leaves has a gap, but not that of a whole one.
		 */
		if (gap_lsn != nullptr ? *gap_lsn >= copy->lsn : copy->is_restored && copy->leaves->len == 0)
			continue;
		oid_set_remove(t->record->leaves_to_copy, leaf);
		if (gap_lsn != nullptr)
			g_hash_table_remove(gap_lsns, GUINT_TO_POINTER(leaf));
	}
}
