#include "compat.h"

#include "utils/memutils.h"

#include "tables/cache.h"
#include "tables/inheritance.h"

/*
 * Invalidation callbacks cannot be unregistered and still run after the session ends, so they reach the cache through
 * this pointer, which may be null. They must neither free memory nor read the catalogs (see CacheEntry.generation).
 */
static RelationCache *active_cache;

static void
relation_invalidation_cb(Datum unused, Oid relation)
{
	CacheEntry *entry = active_cache ? cache_find(active_cache, relation) : nullptr;

	if (entry)
		entry->generation = 0;
	if (active_cache && (!OidIsValid(relation) || (entry && entry->has_partitions)))
		active_cache->generation++;
}

static void
catalog_invalidation_cb(Datum unused, int catalog, uint32 hash)
{
	if (active_cache)
		active_cache->generation++;
}

/* A compiled condition holds the OIDs of the enum labels that it names. */
static void
enum_invalidation_cb(Datum unused, int catalog, uint32 hash)
{
	if (active_cache && active_cache->options->row_filters)
		active_cache->generation++;
}

/* A hash of 0 means that all caches were reset, not that a role changed. */
static void
role_invalidation_cb(Datum unused, int catalog, uint32 hash)
{
	if (active_cache == nullptr || !active_cache->options->readable_only)
		return;
	active_cache->generation++;
	active_cache->roles_changed |= hash != 0;
}

/* Once per process: the server has only 10 relcache and 64 syscache callback slots. */
static void
register_invalidation_callbacks(void)
{
	static const int catalogs[] = {NAMESPACEOID, PUBLICATION_CACHES};
	static bool is_registered;

	if (is_registered)
		return;
	is_registered = true;
	CacheRegisterRelcacheCallback(relation_invalidation_cb, 0);
	for (size_t i = 0; i < lengthof(catalogs); i++)
		CacheRegisterSyscacheCallback(catalogs[i], catalog_invalidation_cb, 0);
	CacheRegisterSyscacheCallback(ENUMOID, enum_invalidation_cb, 0);
	CacheRegisterSyscacheCallback(AUTHOID, role_invalidation_cb, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, role_invalidation_cb, 0);
}

/* An error skips shutdown_cb but still deletes the memory context, so active_cache is cleared here. */
static void
cache_reset_cb(void *cache)
{
	if (active_cache == cache)
		active_cache = nullptr;
}

RelationCache *
cache_new(const Options *options)
{
	RelationCache *cache = palloc(sizeof(RelationCache));
	MemoryContextCallback *reset_callback = palloc(sizeof(MemoryContextCallback));
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry), .hcxt = CurrentMemoryContext};

	*cache = (RelationCache){.options = options, .context = CurrentMemoryContext, .generation = 1};
	cache->entries = hash_create("wal2bq relations", 128, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	*reset_callback = (MemoryContextCallback){.func = cache_reset_cb, .arg = cache};
	MemoryContextRegisterResetCallback(cache->context, reset_callback);
	register_invalidation_callbacks();
	active_cache = cache;
	return cache;
}

static CacheEntry *
find_or_add_entry(RelationCache *cache, Oid relation)
{
	bool found;
	CacheEntry *entry = hash_search(cache->entries, &relation, HASH_ENTER, &found);

	if (!found)
		*entry = (CacheEntry){.oid = relation};
	return entry;
}

/*
 * A transaction can see older catalogs than the previous one did, so the cached ancestor may disagree with the
 * partition about being selected. It is rebuilt in that case.
 */
static CacheEntry *
find_target(RelationCache *cache, Oid table)
{
	CacheEntry *target = OidIsValid(table) ? cache_get(cache, table) : nullptr;

	if (target && target->table == nullptr)
		cache_rebuild(cache, table);
	return target && target->table ? target : nullptr;
}

static void
track_extension_tables(RelationCache *cache, const PartitionAncestry *ancestry)
{
	MemoryContext old_context = MemoryContextSwitchTo(cache->context);

	for (int i = 0; i < list_length(ancestry->oids); i++)
		if (ancestry->names[i].is_extension_table)
			cache->extension_tables = lappend_oid(cache->extension_tables, list_nth_oid(ancestry->oids, i));
	MemoryContextSwitchTo(old_context);
}

void
cache_invalidate_extension_tables(RelationCache *cache)
{
	for (int i = 0; i < list_length(cache->extension_tables); i++)
		relation_invalidation_cb(0, list_nth_oid(cache->extension_tables, i));
	list_free(cache->extension_tables);
	cache->extension_tables = NIL;
}

/* An entry's target and its "names" line depend on every ancestor, but renaming one invalidates only that ancestor. */
static void
register_ancestors(RelationCache *cache, const PartitionAncestry *ancestry)
{
	List *ancestors = list_copy_tail(ancestry->oids, 1);

	if (list_length(ancestry->oids) == 1 && (cache->options->include_children || cache->options->report_names))
		ancestors = inheritance_list_ancestors(linitial_oid(ancestry->oids));
	for (int i = 0; i < list_length(ancestors); i++)
		find_or_add_entry(cache, list_nth_oid(ancestors, i))->has_partitions = true;
}

/* ALTER TYPE invalidates only the composite type's own relation, so that must invalidate the entries as an ancestor
 * does. */
static void
register_composite_types(RelationCache *cache, const SelectedTable *table)
{
	for (int i = 0; table && i < list_length(table->composite_relations); i++)
		find_or_add_entry(cache, list_nth_oid(table->composite_relations, i))->has_partitions = true;
}

/* Returns the selected table that the relation's rows belong to, or InvalidOid. */
static Oid
find_owner(const Options *options, const PartitionAncestry *ancestry)
{
	List *owners = NIL;

	if (options->include_children && !OidIsValid(ancestry->table) && list_length(ancestry->oids) == 1)
		owners = inheritance_find_owners(options, inheritance_list_parents(linitial_oid(ancestry->oids)));

	/* If there are several, each of them is skipped. */
	return owners != NIL ? linitial_oid(owners) : ancestry->table;
}

static void
build_entry(RelationCache *cache, CacheEntry *entry, const SelectedTable *previous)
{
	MemoryContext previous_context = entry->context;
	MemoryContext old_context;
	PartitionAncestry ancestry;
	Oid owner;

	/* Set before any catalog lookup, so that an invalidation during the build leaves the entry invalid. */
	entry->generation = cache->generation;
	entry->context = AllocSetContextCreate(cache->context, "wal2bq relation", ALLOCSET_SMALL_SIZES);
	old_context = MemoryContextSwitchTo(entry->context);

	ancestry = ancestry_read(cache->options, entry->oid);
	track_extension_tables(cache, &ancestry);
	register_ancestors(cache, &ancestry);
	owner = find_owner(cache->options, &ancestry);
	entry->table = ancestry.table == entry->oid ? table_build(cache->options, &ancestry, previous) : nullptr;
	register_composite_types(cache, entry->table);
	entry->build_id = ++cache->last_build_id;
	entry->target = entry->table ? entry : find_target(cache, owner);
	entry->route = nullptr;
	if (entry->target)
	{
		entry->target_build_id = entry->target->build_id;
		if (entry->target->table->skip_reason == nullptr)
			entry->route = route_new(cache->options, entry->target->table, entry->oid);
	}

	MemoryContextSwitchTo(old_context);

	/* Last, because previous is allocated in it. */
	if (previous_context)
		MemoryContextDelete(previous_context);
}

CacheEntry *
cache_get(RelationCache *cache, Oid relation)
{
	CacheEntry *entry = cache->last_entry && cache->last_entry->oid == relation ? cache->last_entry
	                                                                            : find_or_add_entry(cache, relation);

	/* Test generation first: after cache_remove of an ancestor, target is dangling. */
	if (entry->generation != cache->generation || (entry->target && entry->target_build_id != entry->target->build_id))
		build_entry(cache, entry, entry->table);
	Assert(entry->route == nullptr || entry->route->table == entry->target->table);
	cache->last_entry = entry;
	return entry;
}

CacheEntry *
cache_rebuild(RelationCache *cache, Oid relation)
{
	CacheEntry *entry = find_or_add_entry(cache, relation);

	build_entry(cache, entry, nullptr);
	return entry;
}

CacheEntry *
cache_find(RelationCache *cache, Oid relation)
{
	return hash_search(cache->entries, &relation, HASH_FIND, nullptr);
}

void
cache_remove(RelationCache *cache, Oid relation)
{
	CacheEntry *entry = cache_find(cache, relation);

	if (entry == nullptr)
		return;
	if (entry->context)
		MemoryContextDelete(entry->context);

	/* Invalidates the partitions whose target is this entry. */
	if (entry->has_partitions)
		cache->generation++;
	cache->last_entry = nullptr;
	hash_search(cache->entries, &relation, HASH_REMOVE, nullptr);
}
