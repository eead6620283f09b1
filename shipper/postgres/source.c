#include "postgres/source.h"

#include <errno.h>
#include <unistd.h>

#include "postgres/catalog_reader.h"
#include "postgres/catalog_tracker.h"
#include "postgres/commit_visibility.h"
#include "postgres/omitted_columns.h"
#include "postgres/publication.h"
#include "postgres/schema_export.h"
#include "postgres/table_cache.h"

static void
lock_policy(void *source)
{
	pthread_mutex_lock(&((Source *) source)->policy_lock);
}

static void
unlock_policy(void *source)
{
	pthread_mutex_unlock(&((Source *) source)->policy_lock);
}

Source *
source_open(const Config *config, Error *error)
{
	g_autoptr(Source) source = g_new(Source, 1);
	SlotInfo slot;

	*source = (Source){.config = config,
	                   .selection = selection_from_config(config),
	                   .column_policy = column_policy_new(config, (PolicyLock){lock_policy, unlock_policy, source}),
	                   .policy_lock = PTHREAD_MUTEX_INITIALIZER,
	                   .version_history = version_history_new(),
	                   .copy_limiter = rate_limiter_new(config->copy_rate),
	                   .lock = PTHREAD_MUTEX_INITIALIZER,
	                   .decoded_xids_lock = PTHREAD_MUTEX_INITIALIZER,
	                   .decoded_xids = g_array_new(false, false, sizeof(uint32_t)),
	                   .catalog_tracker = catalog_tracker_new(),
	                   .table_cache = table_cache_new()};
	if (!slot_read_info(source, &slot, error))
		return nullptr;
	source->decoder = config->decoder != DECODER_UNSET ? config->decoder : slot.exists ? slot.decoder : DECODER_PLUGIN;
	return publication_set_names(source, error) ? g_steal_pointer(&source) : nullptr;
}

void
source_close(Source *source)
{
	if (source == nullptr)
		return;
	connection_close(source->connection);
	pthread_mutex_destroy(&source->lock);
	pthread_mutex_destroy(&source->policy_lock);
	pthread_mutex_destroy(&source->decoded_xids_lock);
	g_array_unref(source->decoded_xids);
	selection_clear(&source->selection);
	column_policy_free(source->column_policy);
	version_history_free(source->version_history);
	rate_limiter_free(source->copy_limiter);
	g_free(source->publication_names[PUBLICATION_MAIN]);
	g_free(source->publication_names[PUBLICATION_INSERT_ONLY]);
	g_free(source->postmaster_start_time);
	catalog_tracker_free(source->catalog_tracker);
	table_cache_free(source->table_cache);
	g_clear_pointer(&source->omitted_column_warnings, g_hash_table_unref);
	g_free(source);
}

Decoder
source_get_decoder(const Source *source)
{
	return source->decoder;
}

void
source_load_versions(Source *source, const GPtrArray *records, Watermark flushed)
{
	if (source->decoder == DECODER_PGOUTPUT)
		version_history_load(source->version_history, records, flushed);
}

ColumnPolicy *
source_get_column_policy(const Source *source)
{
	return source->column_policy;
}

bool
source_sync_publication(Source *source, Error *error)
{
	return !source->manages_publications || publication_sync(source, error);
}

bool
source_sync_changed_tables(Source *source, Error *error)
{
	return !source->manages_publications || publication_sync_changes(source, error);
}

bool
source_await_publication(Source *source, Error *error)
{
	return source->publication_names[PUBLICATION_MAIN] == nullptr || publication_await(source, error);
}

bool
source_check_insert_only_tables(Source *source, Error *error)
{
	if (!source->manages_publications)
		return true;

	g_autoptr(Catalog) catalog = catalog_read_current(source, 0, error);

	if (catalog == nullptr)
		return false;
	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		if (table->relation->entries[PUBLICATION_INSERT_ONLY].oid != 0 && !table->has_identity &&
		    !table->is_insert_only)
			return error_set(error, ERROR_USAGE,
			                 "without \"insert_only\", the settings would remove %s from publication %s",
			                 table->relation->qualified_name, source->publication_names[PUBLICATION_INSERT_ONLY]);
	return true;
}

/* An error from the server means that the table is locked or just dropped; it then keeps the catalog's estimates. */
static bool
measure_table(Source *source, const SelectedTable *table, TableSchema *schema, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);
	g_autoptr(PGresult) sizes =
	    session ? schema_measure_table(session->connection, table, "50ms", schema, error) : nullptr;

	return sizes != nullptr || (session != nullptr && session->connection->sqlstate[0] != '\0');
}

static GPtrArray *
read_tables(Source *source, ColumnHasher *hasher, bool with_estimates, Error *error)
{
	g_autoptr(Catalog) catalog = catalog_read_current(source, 0, error);
	g_autoptr(GPtrArray) schemas = g_ptr_array_new_with_free_func((GDestroyNotify) table_schema_unref);

	if (catalog == nullptr)
		return nullptr;
	omitted_columns_log_new(catalog, true);
	ARRAY_EACH (const SelectedTable, table, catalog->tables)
	{
		TableSchema *schema = schema_export_listed(source->config, table, hasher, error);

		g_ptr_array_add(schemas, schema);
		if (schema == nullptr ||
		    (with_estimates && schema->skip_reason == nullptr && !measure_table(source, table, schema, error)))
			return nullptr;
	}
	return g_steal_pointer(&schemas);
}

GPtrArray *
source_read_tables(Source *source, bool with_estimates, Error *error)
{
	g_autoptr(ColumnHasher) hasher = nullptr;

	return column_hasher_open(source->config, &hasher, error) ? read_tables(source, hasher, with_estimates, error)
	                                                          : nullptr;
}

GPtrArray *
source_refresh_tables(Source *source, bool reads_all, Error *error)
{
	g_autoptr(ColumnHasher) hasher = nullptr;
	GPtrArray *schemas = column_hasher_open(source->config, &hasher, error)
	                         ? table_cache_refresh(source, hasher, reads_all, error)
	                         : nullptr;

	/* A role's attribute can change and change back between two fingerprints, and the decoder may have seen that. */
	source->catalog_change_count += atomic_exchange(&source->has_skipped_changes, false);
	return schemas;
}

GPtrArray *
source_list_tables(Source *source, Error *error)
{
	return read_tables(source, nullptr, false, error);
}

bool
source_get_catalog_fingerprint(Source *source, uint64_t *fingerprint, Error *error)
{
	if (!visible_commits_wait_for_decoded(source, error) || !catalog_tracker_poll(source, fingerprint, error))
		return false;
	*fingerprint += source->sync_failure_count;
	return true;
}

bool
source_get_catalog_end(Source *source, const ServerInfo *before, Lsn *end_lsn, Error *error)
{
	ServerInfo server = *before;

	if (source->decoder == DECODER_PGOUTPUT && !source_get_server_info(source, &server, error))
		return false;
	*end_lsn = server.position;
	return true;
}

bool
source_create_slot(Source *source, SlotCreationHook *hook, void *context, Lsn *start, Error *error)
{
	return publication_sync(source, error) && slot_create(source, hook, context, start, error);
}

bool
source_drop_slot(Source *source, Error *error)
{
	SlotInfo slot;

	if (!slot_read_info(source, &slot, error))
		return false;

	const char *sql = "SELECT pg_drop_replication_slot($1)";
	g_autoptr(PGresult) result =
	    slot.exists ? session_query(source, "drop the slot", sql, PARAMETERS(source->config->slot), error) : nullptr;

	if (slot.exists && result == nullptr)
		return error->kind == ERROR_BUSY && error_set_hint(error, "Stop the wal2bq that uses it first.");
	return publication_drop(source, error);
}

/* From version 18 on, pgoutput would send nothing instead of failing. */
static bool
require_publication(Source *source, Error *error)
{
	const char *name = source->publication_names[PUBLICATION_MAIN];

	if (name == nullptr)
		return true;

	g_autoptr(PGresult) result = session_query(
	    source, "read the publications", "SELECT FROM pg_publication WHERE pubname = $1", PARAMETERS(name), error);

	if (result == nullptr || PQntuples(result) > 0)
		return result != nullptr;
	error_set(error, ERROR_NOT_FOUND, "could not find publication %s", name);
	return error_set_hint(error, "Give the --publication that wal2bq run is given.");
}

static bool
write_all(int descriptor, const char *bytes, size_t len)
{
	for (ssize_t written; len > 0; bytes += written, len -= written)
		if ((written = write(descriptor, bytes, len)) < 0)
			return false;
	return true;
}

bool
source_peek(Source *source, int descriptor, Error *error)
{
	g_autoptr(Stream) stream = nullptr;
	ServerInfo server;
	SlotInfo slot;

	if (!source_get_slot_info(source, &slot, error))
		return false;
	if (!slot.exists)
	{
		error_set(error, ERROR_NOT_FOUND, "could not find slot %s", source->config->slot);
		return error_set_hint(error, "wal2bq run creates it; --slot names another.");
	}
	if (slot.invalidation_reason[0] != '\0')
	{
		error_set(error, ERROR_REPAIR, "could not read slot %s: %s", source->config->slot, slot.invalidation_reason);
		return error_set_hint(error, "wal2bq resync --all makes a new one and copies every table.");
	}
	if (!require_publication(source, error) || !source_get_server_info(source, &server, error) ||
	    (stream = stream_open_temporary(source, slot.confirmed_lsn, error)) == nullptr)
		return false;
	for (StreamChunk chunk = {}; chunk.position < server.position;)
	{
		unsigned policy_revision = column_policy_get_revision(source->column_policy);

		if (!stream_read(stream, 0.1, &chunk, error))
		{
			/* The plugin must be restarted to follow a change of the policy. */
			if (error->kind != ERROR_RETRY || column_policy_get_revision(source->column_policy) == policy_revision)
				return false;
			g_clear_pointer(&stream, stream_close);
			if ((stream = stream_open_temporary(source, MAX(chunk.position, slot.confirmed_lsn), error)) == nullptr)
				return false;
		}

		/* A reader such as head may close the pipe early. */
		else if (!write_all(descriptor, chunk.lines, chunk.len))
			return errno == EPIPE || error_set(error, ERROR_REPAIR, "could not write the lines: %s", g_strerror(errno));
	}
	return true;
}
