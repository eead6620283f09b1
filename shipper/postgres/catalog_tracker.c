#include "postgres/catalog_tracker.h"

#include <math.h>

#include "common/clock.h"
#include "postgres/catalog_reader.h"
#include "postgres/invalidation_probe.h"
#include "postgres/object_names.h"
#include "postgres/publication_membership.h"
#include "postgres/timescaledb.h"

/*
 * A full scan finds what invalidates no relation: a comment, membership of an extension, and the first new table after
 * the OID counter has wrapped around. None makes a replicated row wrong, so its interval grows with its cost.
 */
constexpr double MIN_FULL_SCAN_INTERVAL_SECONDS = 10;
constexpr double FULL_SCAN_INTERVAL_SECONDS_PER_RELATION = 0.05;

/* With more relations than this, and more than a quarter of all, sequential scans cost less than index lookups. */
constexpr unsigned MAX_LOOKUP_COUNT = 256;

constexpr unsigned MAX_GENERATION_COUNT = 64;
constexpr Oid LAST_SYSTEM_OID = 16383;

static const char catalog_state_sql[] = {
#embed "postgres/catalog_state.sql" suffix(, )
    0};
static const char relation_versions_sql[] = {
#embed "postgres/relation_versions.sql" suffix(, )
    0};
static const char affected_relations_sql[] = {
#embed "postgres/affected_relations.sql" suffix(, )
    0};
static const char enum_versions_sql[] =
    "SELECT enumtypid AS oid, sum(hashoidextended(oid, xmin::text::int8)) AS version "
    "FROM pg_enum GROUP BY 1 ORDER BY 1";

/* A standby's snapshot lists no running transaction, so it is the same after most of them have ended. */
static const char snapshot_sql[] =
    "SELECT concat_ws(' ', pg_postmaster_start_time(), pg_current_snapshot(), pg_last_wal_replay_lsn()) AS snapshot";

static const char action[] = "poll the catalog";

typedef struct TrackedRelation
{
	int64_t version; /* 0 until it is read */
	char *parents;   /* OIDs separated by spaces; NULL if it has none */
} TrackedRelation;

struct CatalogTracker
{
	InvalidationProbe *probe; /* has every key of relations, and some that were dropped */
	GHashTable *relations;    /* from OID to TrackedRelation */
	char *snapshot;           /* of the last poll */
	uint64_t global_digest;   /* of what can affect any table */
	int64_t enum_digest;
	PGresult *enum_versions;
	double full_scan_time;
	bool needs_full_scan; /* a transaction has ended since full_scan_time */

	/*
	 * A new relation has an OID above settled_oid. Transactions commit in any order, so settled_oid becomes latest_oid
	 * only once all those below latest_xid, which could have allocated a lower OID, have ended.
	 */
	Oid settled_oid;
	Oid latest_oid;
	int64_t latest_xid;

	/* Found, but in no generation yet. They survive a failed poll. */
	OidSet *changed_relations;
	OidSet *changed_enums;
	bool is_everything_changed;

	uint64_t generation;
	GPtrArray *changes; /* an OidSet for each of the latest generations, but none from before everything changed */
};

static void
free_relation(TrackedRelation *relation)
{
	g_free(relation->parents);
	g_free(relation);
}

CatalogTracker *
catalog_tracker_new()
{
	CatalogTracker tracker = {.probe = invalidation_probe_new(),
	                          .relations =
	                              g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) free_relation),
	                          .full_scan_time = clock_get_monotonic(),
	                          .settled_oid = LAST_SYSTEM_OID,
	                          .latest_oid = LAST_SYSTEM_OID,
	                          .changed_relations = oid_set_new(),
	                          .changed_enums = oid_set_new(),
	                          .is_everything_changed = true,
	                          .changes = g_ptr_array_new_with_free_func((GDestroyNotify) g_array_unref)};

	return g_memdup2(&tracker, sizeof(tracker));
}

void
catalog_tracker_free(CatalogTracker *tracker)
{
	invalidation_probe_free(tracker->probe);
	g_hash_table_unref(tracker->relations);
	g_free(tracker->snapshot);
	PQclear(tracker->enum_versions);
	g_array_unref(tracker->changed_relations);
	g_array_unref(tracker->changed_enums);
	g_ptr_array_unref(tracker->changes);
	g_free(tracker);
}

/* list is separated by spaces, and may be NULL. */
static void
add_listed_oids(OidSet *oids, const char *list)
{
	for (char *rest; list != nullptr && *list != '\0'; list = rest)
		oid_set_add(oids, strtoul(list, &rest, 10));
}

/* Returns whether the relation is new. Its version is read only once the probe covers it, so no change is missed. */
static bool
track_relation(CatalogTracker *tracker, Oid oid)
{
	if (g_hash_table_contains(tracker->relations, GUINT_TO_POINTER(oid)))
		return false;
	g_hash_table_insert(tracker->relations, GUINT_TO_POINTER(oid), g_new0(TrackedRelation, 1));
	invalidation_probe_add(tracker->probe, oid);

	/* The OID counter has wrapped around. */
	if (oid <= tracker->settled_oid)
		tracker->settled_oid = tracker->latest_oid = oid - 1;
	return true;
}

/* Returns whether any row's relation is new. */
static bool
track_result_relations(CatalogTracker *tracker, const PGresult *result)
{
	bool has_new_relation = false;

	for (int row = 0; row < PQntuples(result); row++)
		has_new_relation |= track_relation(tracker, result_get_integer(result, row, "oid"));
	return has_new_relation;
}

static void
track_recent_relations(CatalogTracker *tracker, const PGresult *state)
{
	g_autoptr(OidSet) oids = oid_set_new();

	add_listed_oids(oids, result_get_string(state, 0, "recent_relations"));
	OID_SET_EACH (oid, oids)
		if (track_relation(tracker, oid))
		{
			tracker->latest_oid = MAX(tracker->latest_oid, oid);
			tracker->latest_xid = result_get_integer(state, 0, "next_xid");
		}
	if (result_get_integer(state, 0, "oldest_xid") >= tracker->latest_xid)
		tracker->settled_oid = tracker->latest_oid;
}

/* The row for oid in a result that is sorted by it, or else one past the last, where every value reads as NULL. */
static int
find_version_row(const PGresult *versions, Oid oid)
{
	int row = result_find_row(versions, "oid", oid);

	return result_get_integer(versions, row, "oid") == oid ? row : PQntuples(versions);
}

/* An enum that has been dropped needs no entry, since the columns that used it were dropped too. */
static bool
compare_enums(CatalogTracker *tracker, Connection *connection, Error *error)
{
	PGresult *known = tracker->enum_versions;
	PGresult *current = connection_query(connection, action, enum_versions_sql, nullptr, error);

	if (current == nullptr)
		return false;
	for (int row = 0; row < PQntuples(current); row++)
	{
		Oid oid = result_get_integer(current, row, "oid");

		if (!string_equal(result_get_string(current, row, "version"),
		                  result_get_string(known, find_version_row(known, oid), "version")))
			oid_set_add(tracker->changed_enums, oid);
	}
	PQclear(known);
	tracker->enum_versions = current;
	return true;
}

static bool
read_catalog_state(Session *session, Error *error)
{
	CatalogTracker *tracker = session->catalog_tracker;
	g_autofree char *settled_oid = g_strdup_printf("%u", tracker->settled_oid);
	g_autoptr(PGresult) state =
	    connection_query(session->connection, action, catalog_state_sql, PARAMETERS(settled_oid), error);
	uint64_t global_digest = result_get_integer(state, 0, "global_digest");
	int64_t enum_digest = result_get_integer(state, 0, "enum_digest");

	if (state == nullptr || !object_names_add_to_fingerprint(session, &global_digest, error) ||
	    !timescaledb_add_to_fingerprint(session, &global_digest, error) ||
	    (enum_digest != tracker->enum_digest && !compare_enums(tracker, session->connection, error)))
		return false;
	tracker->is_everything_changed |= global_digest != tracker->global_digest;
	tracker->global_digest = global_digest;
	tracker->enum_digest = enum_digest;
	tracker->needs_full_scan = true;
	track_recent_relations(tracker, state);
	return true;
}

/* A former parent is affected too, and the catalog no longer leads to it. */
static void
compare_relation(CatalogTracker *tracker, const PGresult *versions, const PGresult *removed_members, Oid oid)
{
	TrackedRelation *relation = g_hash_table_lookup(tracker->relations, GUINT_TO_POINTER(oid));
	int row = find_version_row(versions, oid);
	bool exists = row < PQntuples(versions);
	RemovedMembers removed = publication_get_removed_members(removed_members, oid);
	int64_t version =
	    result_get_integer(versions, row, "version") ^ (removed.table_count + ((int64_t) removed.schema_count << 32));

	if (relation == nullptr || (exists && version == relation->version))
		return;
	oid_set_add(tracker->changed_relations, oid);
	add_listed_oids(tracker->changed_relations, relation->parents);
	relation->version = version;
	string_assign(&relation->parents, result_get_string(versions, row, "parents"));
	if (!exists)
		g_hash_table_remove(tracker->relations, GUINT_TO_POINTER(oid));
}

static int
compare_oids(const void *a, const void *b)
{
	return (*(const Oid *) a > *(const Oid *) b) - (*(const Oid *) a < *(const Oid *) b);
}

static OidSet *
list_tracked_relations(const CatalogTracker *tracker)
{
	OidSet *oids = oid_set_new();
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, tracker->relations);
	for (void *key; g_hash_table_iter_next(&iterator, &key, nullptr);)
		g_array_append_vals(oids, &(Oid){GPOINTER_TO_UINT(key)}, 1);
	g_array_sort(oids, compare_oids);
	return oids;
}

/* The new probe has no dropped relation, and reports every other one as invalidated. */
static void
rebuild_probe(CatalogTracker *tracker)
{
	g_autoptr(OidSet) oids = list_tracked_relations(tracker);

	invalidation_probe_free(tracker->probe);
	tracker->probe = invalidation_probe_new();
	OID_SET_EACH (oid, oids)
		invalidation_probe_add(tracker->probe, oid);
}

static bool
is_large_share(const CatalogTracker *tracker, const OidSet *oids)
{
	return oids->len > MAX_LOOKUP_COUNT && oids->len > g_hash_table_size(tracker->relations) / 4;
}

static bool
is_full_scan_due(const CatalogTracker *tracker)
{
	double interval = FULL_SCAN_INTERVAL_SECONDS_PER_RELATION * g_hash_table_size(tracker->relations);

	return tracker->needs_full_scan &&
	       clock_get_monotonic() - tracker->full_scan_time >= fmax(interval, MIN_FULL_SCAN_INTERVAL_SECONDS);
}

/* ANALYZE and much else invalidates a relation too, so only a new version counts as a change. */
static bool
compare_relations(Session *session, bool *has_new_relation, Error *error)
{
	CatalogTracker *tracker = session->catalog_tracker;
	Connection *connection = session->connection;
	g_autoptr(OidSet) invalidated = invalidation_probe_collect(tracker->probe, connection, error);

	if (invalidated == nullptr)
		return false;

	bool is_full_scan = is_full_scan_due(tracker) || is_large_share(tracker, invalidated);

	if (!is_full_scan && invalidated->len == 0)
		return true;

	g_autoptr(OidSet) oids = is_full_scan ? list_tracked_relations(tracker) : g_steal_pointer(&invalidated);
	g_autofree char *array = catalog_format_oid_array(is_full_scan ? nullptr : oids);
	g_autoptr(PGresult) versions =
	    connection_query(connection, action, relation_versions_sql, PARAMETERS(array), error);
	g_autoptr(PGresult) removed_members = nullptr;

	/* The probe will not report these invalidations again. */
	if (versions == nullptr || !publication_read_removed_members(session, connection, array, &removed_members, error))
	{
		rebuild_probe(tracker);
		return false;
	}
	OID_SET_EACH (oid, oids)
		compare_relation(tracker, versions, removed_members, oid);
	*has_new_relation |= track_result_relations(tracker, versions);
	if (is_full_scan)
	{
		tracker->full_scan_time = clock_get_monotonic();
		tracker->needs_full_scan = false;
	}
	return true;
}

static bool
add_affected_relations(CatalogTracker *tracker, Connection *connection, bool *has_new_relation, Error *error)
{
	tracker->is_everything_changed |= is_large_share(tracker, tracker->changed_relations);
	if (tracker->is_everything_changed || tracker->changed_relations->len + tracker->changed_enums->len == 0)
		return true;

	g_autofree char *relations = catalog_format_oid_array(tracker->changed_relations);
	g_autofree char *enums = catalog_format_oid_array(tracker->changed_enums);
	g_autoptr(PGresult) affected =
	    connection_query(connection, action, affected_relations_sql, PARAMETERS(relations, enums), error);

	for (int row = 0; row < PQntuples(affected); row++)
		oid_set_add(tracker->changed_relations, result_get_integer(affected, row, "oid"));
	*has_new_relation |= track_result_relations(tracker, affected);
	return affected != nullptr;
}

static void
start_generation(CatalogTracker *tracker)
{
	if (tracker->is_everything_changed)
		g_ptr_array_set_size(tracker->changes, 0);
	else
		g_ptr_array_add(tracker->changes, oid_set_copy(tracker->changed_relations));
	if (tracker->changes->len > MAX_GENERATION_COUNT)
		g_ptr_array_remove_index(tracker->changes, 0);
	tracker->generation++;
	tracker->is_everything_changed = false;
	g_array_set_size(tracker->changed_relations, 0);
}

/*
 * While the snapshot is unchanged no transaction has ended. The probe runs even then, since a transaction sends its
 * invalidations just after it becomes visible.
 */
bool
catalog_tracker_poll(Source *source, uint64_t *generation, Error *error)
{
	CatalogTracker *tracker = source->catalog_tracker;
	g_autoptr(Session) session = session_begin(source, error);
	g_autoptr(PGresult) current =
	    session ? connection_query(session->connection, action, snapshot_sql, nullptr, error) : nullptr;
	const char *snapshot = result_get_string(current, 0, "snapshot");

	if (current == nullptr || (!string_equal(snapshot, tracker->snapshot) && !read_catalog_state(session, error)))
		return false;
	string_assign(&tracker->snapshot, snapshot);
	if (invalidation_probe_get_size(tracker->probe) > 2 * g_hash_table_size(tracker->relations) + MAX_LOOKUP_COUNT)
		rebuild_probe(tracker);
	for (bool has_new_relation = true; has_new_relation;)
	{
		has_new_relation = false;
		if (!compare_relations(session, &has_new_relation, error) ||
		    !add_affected_relations(tracker, session->connection, &has_new_relation, error))
			return false;
	}
	g_array_set_size(tracker->changed_enums, 0);
	if (tracker->is_everything_changed || tracker->changed_relations->len > 0)
	{
		start_generation(tracker);
		session->catalog_change_count++;
	}
	*generation = tracker->generation;
	return true;
}

OidSet *
catalog_tracker_list_changes(Source *source, uint64_t *generation)
{
	const CatalogTracker *tracker = source->catalog_tracker;

	pthread_mutex_lock(&source->lock);

	uint64_t count = tracker->generation - *generation;
	OidSet *oids = *generation != 0 && count <= tracker->changes->len ? oid_set_new() : nullptr;

	for (; oids != nullptr && count > 0; count--)
		OID_SET_EACH (oid, (const OidSet *) tracker->changes->pdata[tracker->changes->len - count])
			oid_set_add(oids, oid);
	*generation = tracker->generation;
	pthread_mutex_unlock(&source->lock);
	return oids;
}
