#include "destination/changes_dataset.h"

#include "bigquery/encryption.h"
#include "destination/sql.h"

/* clang-format off */
static const FieldSpec journal_fields[] = {
	{"version", KIND_INT64}, {"written_at", KIND_TIMESTAMP}, {"reached", KIND_TIMESTAMP}, {"record", KIND_STRING},
	/* Watermarks */
	{"landed", KIND_STRING}, {"landed_lsn", KIND_STRING}, {"load_interval_seconds", KIND_INT64},
	/* Table records */
	{"stem", KIND_STRING}, {"held_at", KIND_STRING}, {"source_schema", KIND_STRING}, {"source_table", KIND_STRING},
	{"mode", KIND_STRING}, {"state", KIND_STRING}, {"detail", KIND_STRING}, {"replica", KIND_STRING},
	{"log_table", KIND_STRING}, {"live_view", KIND_STRING}, {"history_view", KIND_STRING}, {"columns", KIND_STRING},
	{"copies", KIND_INT64}, {"rows_copied", KIND_INT64}, {"changes", KIND_INT64}, {"dead_letters", KIND_INT64},
	{"bytes_billed", KIND_INT64}, {"replica_time", KIND_TIMESTAMP}, {"freshness_seconds", KIND_INT64},
	{"freshness_reason", KIND_STRING}, {}};

/* requests_list reads these by index. */
static const FieldSpec request_fields[] = {
	{"id", KIND_STRING}, {"command", KIND_STRING}, {"stem", KIND_STRING}, {"key", KIND_STRING}, {"below", KIND_STRING},
	{}};

static const FieldSpec dead_letter_fields[] = {
	{"source_table", KIND_STRING}, {"key", KIND_STRING}, {"pos", KIND_STRING}, {"reason", KIND_STRING},
	{"refused_at", KIND_TIMESTAMP}, {"slot", KIND_STRING}, {}};
/* clang-format on */

TableId
changes_dataset_get_table_id(const ChangesDataset *dataset, const char *name)
{
	return (TableId){dataset->config->changes_dataset, name};
}

char *
changes_dataset_quote_table(const ChangesDataset *dataset, TableId table)
{
	Buffer sql = {};

	sql_add_table(&sql, dataset->config->project, table.dataset, table.name);
	return buffer_text(&sql);
}

static MetadataTable
describe_metadata_table(const ChangesDataset *dataset, const char *prefix, const char *slot, const FieldSpec *fields,
                        const char *description)
{
	char *name = g_strconcat(prefix, slot, nullptr);
	LayoutColumn columns[COUNT_OF(journal_fields)];
	int count = 0;

	for (const FieldSpec *field = fields; field->name != nullptr; field++)
	{
		g_assert(count < COUNT_OF(columns));
		columns[count++] = (LayoutColumn){field->name, field->name, field->name, field->kind, false, field->kind};
	}
	return (MetadataTable){name, changes_dataset_quote_table(dataset, changes_dataset_get_table_id(dataset, name)),
	                       description, fields, layout_new(LAYOUT_PLAIN, 0, columns, count)};
}

static void
clear_metadata_table(MetadataTable *table)
{
	g_free(table->name);
	g_free(table->sql);
	layout_free(table->layout);
}

static void
set_location(ChangesDataset *dataset, json_object *resource)
{
	dataset->location = g_strdup(json_get_string(resource, "location"));
	bigquery_set_location(dataset->bq, dataset->location);
}

ChangesDataset *
changes_dataset_open(const Config *config, Error *error)
{
	g_autoptr(ChangesDataset) dataset = g_new0(ChangesDataset, 1);

	dataset->config = config;
	pthread_mutex_init(&dataset->lock, nullptr);
	dataset->known_datasets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	dataset->journal = describe_metadata_table(dataset, JOURNAL_PREFIX, config->slot, journal_fields,
	                                           "wal2bq's state for one slot. Read wal2bq_tables instead.");
	dataset->requests = describe_metadata_table(dataset, "wal2bq_requests_", config->slot, request_fields,
	                                            "Requests that wait for the wal2bq service.");
	dataset->dead_letters = describe_metadata_table(dataset, "wal2bq_dead_letters", "", dead_letter_fields,
	                                                "The rows that BigQuery could not store, and why.");
	if ((dataset->bq = bigquery_open(config, error)) == nullptr)
		return nullptr;

	g_autoptr(json_object) resource = bigquery_get_dataset(dataset->bq, config->changes_dataset, error);

	if (resource != nullptr)
		set_location(dataset, resource);
	else if (error->kind != ERROR_NOT_FOUND)
		return nullptr;
	return g_steal_pointer(&dataset);
}

void
changes_dataset_close(ChangesDataset *dataset)
{
	if (dataset == nullptr)
		return;
	g_clear_pointer(&dataset->bq, bigquery_close);
	clear_metadata_table(&dataset->journal);
	clear_metadata_table(&dataset->requests);
	clear_metadata_table(&dataset->dead_letters);
	g_hash_table_unref(dataset->known_datasets);
	pthread_mutex_destroy(&dataset->lock);
	g_free(dataset->location);
	g_free(dataset);
}

/* One statement reads the log and writes the replica, so all the datasets must share a location. */
static bool
ensure_dataset_locked(ChangesDataset *dataset, const char *name, bool create, Error *error)
{
	const char *location = dataset->config->location ?: dataset->location;
	g_autoptr(json_object) resource = bigquery_get_dataset(dataset->bq, name, error);

	if (resource == nullptr && error->kind == ERROR_NOT_FOUND)
	{
		if (location == nullptr)
		{
			error_set(error, ERROR_REPAIR, "could not create the dataset %s: no location is set", name);
			return error_set_hint(error, "Give --location, such as --location EU, or create the dataset yourself.");
		}
		if (!create)
			return true;

		g_autoptr(json_object) request = json_object_new_object();

		json_put_string(request, "location", location);
		encryption_put_key(request, "defaultEncryptionConfiguration", dataset->config->kms_key);
		resource = bigquery_create_dataset(dataset->bq, name, request, error);
		if (resource == nullptr && error->kind == ERROR_EXISTS)
			resource = bigquery_get_dataset(dataset->bq, name, error);
	}
	if (resource == nullptr)
		return false;

	const char *actual_location = json_get_string(resource, "location") ?: "";

	if (location != nullptr && g_ascii_strcasecmp(location, actual_location) != 0)
	{
		error_set(error, ERROR_REPAIR, "could not use the dataset %s: it is in %s, not %s", name, actual_location,
		          location);
		return error_set_hint(error, "Name a dataset in that location, or correct --location. The replicas and the "
		                             "changes dataset must share one.");
	}
	if (dataset->location == nullptr)
		set_location(dataset, resource);
	g_hash_table_add(dataset->known_datasets, g_strdup(name));
	return true;
}

bool
changes_dataset_ensure_dataset(ChangesDataset *dataset, const char *name, bool create, Error *error)
{
	pthread_mutex_lock(&dataset->lock);
	bool ok =
	    g_hash_table_contains(dataset->known_datasets, name) || ensure_dataset_locked(dataset, name, create, error);
	pthread_mutex_unlock(&dataset->lock);
	return ok;
}

bool
changes_dataset_patch_table(ChangesDataset *dataset, TableId table, json_object *patch, Error *error)
{
	g_autoptr(json_object) patched = bigquery_patch_table(dataset->bq, table, patch, error);

	return patched != nullptr;
}

bool
changes_dataset_clear_expiry(ChangesDataset *dataset, TableId table, json_object *resource, bool include_partitions,
                             Error *error)
{
	json_object *partitioning = json_get_member(resource, "timePartitioning");
	bool clears_partitions = include_partitions && json_get_member(partitioning, "expirationMs") != nullptr;

	if (!clears_partitions && json_get_member(resource, "expirationTime") == nullptr)
		return true;

	g_autoptr(json_object) patch = json_object_new_object();

	json_put(patch, "expirationTime", nullptr);
	if (clears_partitions)
		json_put(json_put(patch, "timePartitioning", json_object_get(partitioning)), "expirationMs", nullptr);
	return changes_dataset_patch_table(dataset, table, patch, error);
}

static json_object *
create_table(ChangesDataset *dataset, TableId table, json_object *resource, Error *error)
{
	json_object *created = nullptr;

	/* A dataset that already existed may have another default key. */
	if (json_get_member(resource, "view") == nullptr)
		encryption_put_key(resource, "encryptionConfiguration", dataset->config->kms_key);
	if (changes_dataset_ensure_dataset(dataset, table.dataset, true, error))
		created = bigquery_create_table(dataset->bq, table, resource, error);
	if (created == nullptr && error->kind == ERROR_EXISTS)
		created = bigquery_get_table(dataset->bq, table, error);
	if (created == nullptr && error->kind == ERROR_NOT_FOUND)
	{
		/* A dataset was deleted since it became known. */
		pthread_mutex_lock(&dataset->lock);
		g_hash_table_remove_all(dataset->known_datasets);
		pthread_mutex_unlock(&dataset->lock);
	}
	return created;
}

bool
changes_dataset_ensure_table(ChangesDataset *dataset, TableId table, json_object *resource, json_object **result,
                             Error *error)
{
	bool keeps_partitions = json_get_member(json_get_member(resource, "timePartitioning"), "expirationMs") == nullptr;
	g_autoptr(json_object) actual = bigquery_get_table(dataset->bq, table, error);

	/* If the first attempt finds that the dataset was deleted, the second creates it again. */
	for (int attempt = 0; attempt < 2 && actual == nullptr && error->kind == ERROR_NOT_FOUND; attempt++)
		actual = create_table(dataset, table, resource, error);
	if (result != nullptr)
		*result = json_object_get(actual);
	return actual != nullptr && encryption_check_table(table, actual, dataset->config->kms_key, error) &&
	       (!string_equal(resource_get_label_owner(actual), resource_get_label_owner(resource)) ||
	        changes_dataset_clear_expiry(dataset, table, actual, keeps_partitions, error));
}

bool
changes_dataset_ensure_metadata_table(ChangesDataset *dataset, const MetadataTable *table, Error *error)
{
	g_autoptr(json_object) resource = resource_new(table->description, nullptr);
	TableId id = changes_dataset_get_table_id(dataset, table->name);

	resource_add_fields(resource, table->fields);

	/* The daily quota of modifications is higher for a partitioned table. */
	if (table != &dataset->requests)
		resource_partition_by_ingestion_day(resource);
	return changes_dataset_ensure_table(dataset, id, resource, nullptr, error);
}

bool
changes_dataset_create_metadata_tables(ChangesDataset *dataset, Error *error)
{
	return changes_dataset_ensure_metadata_table(dataset, &dataset->journal, error) &&
	       changes_dataset_ensure_metadata_table(dataset, &dataset->requests, error) &&
	       changes_dataset_ensure_metadata_table(dataset, &dataset->dead_letters, error);
}

bool
changes_dataset_run_query(ChangesDataset *dataset, const char *purpose, const char *sql, json_object **rows,
                          int64_t *bytes_billed, Error *error)
{
	Query query = {.sql = sql, .purpose = purpose, .fetch_rows = rows != nullptr};
	bool ok = bigquery_query(dataset->bq, &query, error);

	if (rows != nullptr)
		*rows = query.rows;
	if (bytes_billed != nullptr)
		*bytes_billed += query.bytes_billed;
	return ok;
}
