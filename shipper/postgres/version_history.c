#include "postgres/version_history.h"

#include <pthread.h>
#include <stdatomic.h>

/* For a table with DDL and no rows. A looser bound is still a bound. */
constexpr unsigned MAX_VERSIONS = 64;

typedef struct LowerBound
{
	Lsn lsn;
	CatalogVersion *version;
} LowerBound;

struct VersionHistory
{
	pthread_mutex_t lock;
	GHashTable *tables; /* from OID to a GArray of LowerBound, by ascending LSN */
	_Atomic Lsn confirmed_lsn;
};

VersionHistory *
version_history_new()
{
	VersionHistory *history = g_new(VersionHistory, 1);

	*history = (VersionHistory){PTHREAD_MUTEX_INITIALIZER,
	                            g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) g_array_unref)};
	return history;
}

void
version_history_free(VersionHistory *history)
{
	pthread_mutex_destroy(&history->lock);
	g_hash_table_unref(history->tables);
	g_free(history);
}

static void
clear_bound(void *bound)
{
	catalog_version_unref(((LowerBound *) bound)->version);
}

static GArray *
get_bounds(VersionHistory *history, Oid oid)
{
	GArray *bounds = g_hash_table_lookup(history->tables, GUINT_TO_POINTER(oid));

	if (bounds != nullptr)
		return bounds;
	bounds = g_array_new(false, false, sizeof(LowerBound));
	g_array_set_clear_func(bounds, clear_bound);
	g_hash_table_insert(history->tables, GUINT_TO_POINTER(oid), bounds);
	return bounds;
}

static unsigned
count_bounds_up_to(const GArray *bounds, Lsn lsn)
{
	unsigned count = bounds->len;

	while (count > 0 && g_array_index(bounds, LowerBound, count - 1).lsn > lsn)
		count--;
	return count;
}

/* A bound that the decoder has merely passed must stay, since a reconnection repeats the last transactions. */
static void
discard_confirmed_bounds(const VersionHistory *history, GArray *bounds)
{
	unsigned count = count_bounds_up_to(bounds, history->confirmed_lsn);

	if (count > 1)
		g_array_remove_range(bounds, 0, count - 1);
}

void
version_history_confirm(VersionHistory *history, Lsn lsn)
{
	history->confirmed_lsn = lsn;
}

void
version_history_add(VersionHistory *history, Oid oid, Lsn lsn, const CatalogVersion *version)
{
	pthread_mutex_lock(&history->lock);

	GArray *bounds = get_bounds(history, oid);
	unsigned index = count_bounds_up_to(bounds, lsn);

	if (index == 0 || !catalog_version_equal(g_array_index(bounds, LowerBound, index - 1).version, version))
		g_array_insert_vals(bounds, index, &(LowerBound){lsn, catalog_version_ref(version)}, 1);
	discard_confirmed_bounds(history, bounds);
	if (bounds->len > MAX_VERSIONS)
		g_array_remove_index(bounds, MAX_VERSIONS / 2);
	pthread_mutex_unlock(&history->lock);
}

void
version_history_load(VersionHistory *history, const GPtrArray *records, Watermark flushed)
{
	ARRAY_EACH (const TableRecord, record, records)
	{
		const TableSchema *schema = record->source_schema;

		if (schema == nullptr || !record->is_active)
			continue;

		/* A schema with no version still shows which attributes existed. */
		g_autoptr(CatalogVersion) version = catalog_version_ref(schema->version) ?: catalog_version_new(schema->natts);
		Watermark valid_from = position_to_watermark(record->version_position);
		bool is_ahead = watermark_is_below(flushed, valid_from);

		if (is_ahead && record->replay_version != nullptr)
			version_history_add(history, schema->oid, 0, record->replay_version);
		version_history_add(history, schema->oid, is_ahead ? valid_from.lsn : 0, version);
	}
}

CatalogVersion *
version_history_find(VersionHistory *history, Oid oid, Lsn commit_lsn)
{
	pthread_mutex_lock(&history->lock);

	GArray *bounds = get_bounds(history, oid);
	unsigned count = count_bounds_up_to(bounds, commit_lsn);
	CatalogVersion *version =
	    count > 0 ? catalog_version_ref(g_array_index(bounds, LowerBound, count - 1).version) : nullptr;

	pthread_mutex_unlock(&history->lock);
	return version;
}

static gboolean
is_absent(void *oid, void *, void *relations_by_oid)
{
	return !g_hash_table_contains(relations_by_oid, oid);
}

void
version_history_retain(VersionHistory *history, GHashTable *relations_by_oid)
{
	pthread_mutex_lock(&history->lock);
	g_hash_table_foreach_remove(history->tables, is_absent, relations_by_oid);
	pthread_mutex_unlock(&history->lock);
}
