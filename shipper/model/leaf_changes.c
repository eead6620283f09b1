#include "model/leaf_changes.h"

/* publish_via_partition_root may have been set and reset, which changes the publication's xmin. */
static bool
may_be_via_root(const CatalogVersion *old, const CatalogVersion *new)
{
	return old->is_via_root || new->is_via_root || old->publication_xmin != new->publication_xmin;
}

bool
leaf_changes_may_have_unlabeled_rows(const TableSchema *old, const TableSchema *new)
{
	if (!new->is_partitioned || new->version == nullptr)
		return false;
	return old->version == nullptr ||
	       (may_be_via_root(old->version, new->version) && !(old->version->is_routable && new->version->is_routable));
}

void
leaf_changes_add_default_leaves(OidSet *leaves, const CatalogVersion *version)
{
	for (unsigned i = 0; version->is_routable && i < version->leaves->len; i++)
		if (g_array_index(version->leaves, LeafVersion, i).is_default)
			oid_set_add(leaves, g_array_index(version->leaves, LeafVersion, i).oid);
}

static const char *
get_stale_reason(const CatalogVersion *old, const CatalogVersion *new, const LeafVersion *old_leaf,
                 const LeafVersion *new_leaf)
{
	if (old_leaf->membership != new_leaf->membership)
		return "a partition or child was removed and added again, or its key or publication changed";
	if (old_leaf->filenode != new_leaf->filenode && may_be_via_root(old, new))
		return "a partition may have been truncated, which publish_via_partition_root does not report";
	return catalog_version_get_leaf_change(old, new, new_leaf->oid);
}

static void
add_stale_default_leaves(LeafChanges *changes, const TableSchema *old, const CatalogVersion *new)
{
	g_autoptr(OidSet) leaves = oid_set_new();

	leaf_changes_add_default_leaves(leaves, new);
	OID_SET_EACH (leaf, leaves)
		if (oid_set_contains(old->leaves, leaf) && oid_set_add(changes->stale, leaf))
			changes->reason = changes->reason ?: "the bounds of its default partition changed";
}

LeafChanges
leaf_changes_find(const TableSchema *old, const TableSchema *new)
{
	LeafChanges changes = {oid_set_new(), oid_set_new()};
	bool has_versions = old->version != nullptr && new->version != nullptr;
	bool is_via_root = has_versions && may_be_via_root(old->version, new->version);
	bool has_new_bounds = !oid_set_equal(old->leaves, new->leaves);

	OID_SET_EACH (leaf, new->leaves)
	{
		const LeafVersion *old_leaf = has_versions ? catalog_version_find_leaf(old->version, leaf) : nullptr;
		const LeafVersion *new_leaf = has_versions ? catalog_version_find_leaf(new->version, leaf) : nullptr;
		bool is_created =
		    oid_set_contains(new->created_leaves, leaf) || (new_leaf != nullptr && new_leaf->is_created_as_partition);

		if (!oid_set_contains(old->leaves, leaf) && (!is_created || is_via_root))
			oid_set_add(changes.attached, leaf);
		if (old_leaf == nullptr || new_leaf == nullptr)
			continue;

		const char *reason = get_stale_reason(old->version, new->version, old_leaf, new_leaf);

		has_new_bounds |= old_leaf->membership != new_leaf->membership;
		changes.reason = changes.reason ?: reason;
		if (reason != nullptr)
			oid_set_add(changes.stale, leaf);
	}
	if (is_via_root && has_new_bounds)
		add_stale_default_leaves(&changes, old, new->version);
	return changes;
}

void
leaf_changes_clear(LeafChanges *changes)
{
	g_array_unref(changes->attached);
	g_array_unref(changes->stale);
}

bool
leaf_changes_may_invalidate_rows(const TableSchema *old, const TableSchema *new)
{
	if (!old->is_commit_time || !new->is_commit_time)
		return false;

	g_auto(LeafChanges) changes = leaf_changes_find(old, new);

	/* The TRUNCATE of a partition does not remove its rows that have no _leaf. */
	return !oid_set_equal(old->leaves, new->leaves) || changes.stale->len > 0 ||
	       (new->is_partitioned && old->version != nullptr && new->version != nullptr &&
	        catalog_version_has_new_files(old->version, new->version));
}
