#include "destination/obsolete_records.h"

#include "common/log.h"
#include "common/parallel.h"
#include "destination/resource.h"
#include "destination/sql.h"
#include "destination/table_context.h"
#include "model/naming.h"
#include "model/record_history.h"

/* For each start. It bounds the delay, and the length of the statement. */
constexpr unsigned MAX_CANDIDATE_COUNT = 500;
constexpr int CHECK_THREAD_COUNT = 8;

typedef struct Candidate
{
	TableRecord *record;
	GPtrArray *tables; /* of ReplicaInfo: every table that may hold its rows, the log included */
	bool is_obsolete;
} Candidate;

static void
free_candidate(void *candidate)
{
	g_ptr_array_unref(((Candidate *) candidate)->tables);
	g_free(candidate);
}

static void
add_table(Candidate *candidate, const char *dataset, const char *name)
{
	g_ptr_array_add(candidate->tables, replica_info_copy(&(ReplicaInfo){(char *) dataset, (char *) name}));
}

/* Its removal is below the flush watermark, so no replay has its rows, and no scrub or erase has work left. */
static bool
is_finished(const TableRecord *record, Watermark flushed)
{
	return !record->is_active && record->block_reason == nullptr && !record->needs_scrub && record->rescrub_at == 0 &&
	       record->erased_versions->len == 0 && record->dead_letter_count == 0 &&
	       watermark_is_below(position_to_watermark(record->schema_position), flushed);
}

/* The relations whose rows the record has held. The caller frees the array. */
static GArray *
list_relations(const TableRecord *record)
{
	GArray *oids = g_array_new(false, false, sizeof(Oid));

	if (record->source_schema != nullptr)
	{
		g_array_append_val(oids, record->source_schema->oid);
		g_array_append_vals(oids, record->source_schema->leaves->data, record->source_schema->leaves->len);
	}
	if (record->former_oids != nullptr)
		g_array_append_vals(oids, record->former_oids->data, record->former_oids->len);
	for (unsigned i = 0; i < record->former_relations->len; i++)
		g_array_append_val(oids, g_array_index(record->former_relations, FormerRelation, i).oid);
	return oids;
}

static GHashTable *
collect_unfinished_relations(const Journal *journal)
{
	GHashTable *relations = g_hash_table_new(nullptr, nullptr);

	ARRAY_EACH (const TableRecord, record, journal->records)
	{
		g_autoptr(GArray) oids = is_finished(record, journal->flushed) ? nullptr : list_relations(record);

		for (unsigned i = 0; oids != nullptr && i < oids->len; i++)
			g_hash_table_add(relations, GUINT_TO_POINTER(g_array_index(oids, Oid, i)));
	}
	return relations;
}

/* Such a record tells the column policy and erase the former name of rows that are still stored. */
static bool
has_any_relation(const TableRecord *record, GHashTable *relations)
{
	g_autoptr(GArray) oids = list_relations(record);

	for (unsigned i = 0; i < oids->len; i++)
		if (g_hash_table_contains(relations, GUINT_TO_POINTER(g_array_index(oids, Oid, i))))
			return true;
	return false;
}

/* The "names" and the "owners" of a dataset's tables, as sets. listings caches and owns the result. */
static json_object *
get_listing(BigQuery *bq, json_object *listings, const char *dataset, Error *error)
{
	if (json_get_member(listings, dataset) != nullptr)
		return json_get_member(listings, dataset);

	g_autoptr(json_object) resources = bigquery_list_table_resources(bq, dataset, error);

	if (resources == nullptr && error->kind != ERROR_NOT_FOUND)
		return nullptr;

	json_object *listing = json_put(listings, dataset, json_object_new_object());
	json_object *names = json_put(listing, "names", json_object_new_object());
	json_object *owners = json_put(listing, "owners", json_object_new_object());

	JSON_ARRAY_EACH (resource, resources)
		if (!string_equal(json_get_string(resource, "type"), "VIEW"))
		{
			json_put_boolean(names, json_get_string(json_get_member(resource, "tableReference"), "tableId") ?: "",
			                 true);
			json_put_boolean(owners, resource_get_label_owner(resource) ?: "", true);
		}
	return listing;
}

/* By name, or by owner tag, since a record from 0.1.0 lacks its former replicas. True if a dataset cannot be listed. */
static bool
has_listed_table(ChangesDataset *dataset, json_object *listings, const Candidate *candidate)
{
	g_autoptr(TableContext) context = table_context_new(dataset, candidate->record, nullptr, nullptr);

	ARRAY_EACH (const ReplicaInfo, table, candidate->tables)
	{
		json_object *listing = get_listing(dataset->bq, listings, table->dataset, &(Error){});

		if (listing == nullptr || json_get_boolean(json_get_member(listing, "names"), table->name) ||
		    json_get_boolean(json_get_member(listing, "owners"), context->owner_tag))
			return true;
	}
	return false;
}

static Candidate *
create_candidate(const Config *config, TableRecord *record)
{
	Candidate *candidate = g_memdup2(&(Candidate){record, record_list_replicas(record)}, sizeof(Candidate));
	g_autofree char *log_name = table_get_object_name(record->base_name, "log");
	g_autofree char *mark_name = table_get_object_name(record->base_name, "mark");

	/* The log is first, so that a record which has one needs no other dataset's listing. */
	g_ptr_array_insert(candidate->tables, 0, replica_info_copy(&(ReplicaInfo){config->changes_dataset, log_name}));
	add_table(candidate, config->changes_dataset, mark_name);
	add_table(candidate, record->dataset, record->replica);
	if (config->dataset != nullptr && !string_equal(config->dataset, record->dataset))
		add_table(candidate, config->dataset, record->replica);
	return candidate;
}

static GPtrArray *
list_candidates(ChangesDataset *dataset, const Journal *journal)
{
	GPtrArray *candidates = g_ptr_array_new_with_free_func(free_candidate);
	g_autoptr(GHashTable) relations = collect_unfinished_relations(journal);
	g_autoptr(json_object) listings = json_object_new_object();

	ARRAY_EACH (TableRecord, record, journal->records)
	{
		if (candidates->len == MAX_CANDIDATE_COUNT || !is_finished(record, journal->flushed) ||
		    has_any_relation(record, relations))
			continue;

		Candidate *candidate = create_candidate(dataset->config, record);

		if (has_listed_table(dataset, listings, candidate))
			free_candidate(candidate);
		else
			g_ptr_array_add(candidates, candidate);
	}
	return candidates;
}

/* The journal's older rows name replicas that a record may lack. */
static bool
add_journal_replicas(ChangesDataset *dataset, const GPtrArray *candidates, Error *error)
{
	g_autofree char *sql =
	    sql_format("SELECT DISTINCT stem, replica FROM %s WHERE replica IS NOT NULL", dataset->journal.sql);
	g_autoptr(GHashTable) by_base_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(json_object) rows = nullptr;

	if (!changes_dataset_run_query(dataset, "journal", sql, &rows, nullptr, error))
		return false;
	ARRAY_EACH (Candidate, candidate, candidates)
		g_hash_table_insert(by_base_name, candidate->record->base_name, candidate);
	JSON_ARRAY_EACH (row, rows)
	{
		Candidate *candidate = g_hash_table_lookup(by_base_name, json_get_string(row, "stem") ?: "");
		g_auto(GStrv) parts = g_strsplit(json_get_string(row, "replica"), ".", 2);

		if (candidate != nullptr && g_strv_length(parts) == 2 &&
		    !(string_equal(parts[0], candidate->record->dataset) && string_equal(parts[1], candidate->record->replica)))
			add_table(candidate, parts[0], parts[1]);
	}
	return true;
}

/* A listing can lag, so only tables.get proves that a table does not exist. */
static void
check_candidate(void *bq, void *item)
{
	Candidate *candidate = item;

	ARRAY_EACH (const ReplicaInfo, table, candidate->tables)
	{
		Error error = {};
		g_autoptr(json_object) resource = bigquery_get_table(bq, (TableId){table->dataset, table->name}, &error);

		if (resource != nullptr || error.kind != ERROR_NOT_FOUND)
			return;
	}
	candidate->is_obsolete = true;
}

bool
obsolete_records_remove(ChangesDataset *dataset, Journal *journal, Error *error)
{
	g_autoptr(GPtrArray) candidates = list_candidates(dataset, journal);
	g_auto(Buffer) base_names = {};

	if (candidates->len > 0 && !add_journal_replicas(dataset, candidates, error))
		return false;
	parallel_for_each(candidates, CHECK_THREAD_COUNT, check_candidate, dataset->bq);
	ARRAY_EACH (const Candidate, candidate, candidates)
		if (candidate->is_obsolete)
			sql_add(&base_names, "%s%Q", base_names.len > 0 ? ", " : "", candidate->record->base_name);
	if (base_names.len == 0)
		return true;

	/* If another shipper has acquired the slot meanwhile, its generation stays, with its own definitions. */
	g_autofree char *sql = sql_format("DELETE FROM %s WHERE stem IN (%s) AND version <= %L", dataset->journal.sql,
	                                  buffer_text(&base_names), journal->version);

	if (!changes_dataset_run_query(dataset, "journal", sql, nullptr, nullptr, error))
		return false;
	ARRAY_EACH (const Candidate, candidate, candidates)
		if (candidate->is_obsolete)
		{
			log_info("removed %s.%s from the journal: it is not replicated, and its tables in BigQuery are deleted",
			         candidate->record->schema, candidate->record->name);
			g_ptr_array_remove(journal->records, candidate->record);
		}
	return true;
}
