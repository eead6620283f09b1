/*
 * PostgreSQL as the other modules see it: table schemas, and lines (docs/format.md). They include only this header.
 *
 * Lines from the plugin, pgoutput and copies have the same format, with restricted columns already excluded or hashed.
 * Every call blocks, and fails with ERROR_STOPPED once the calling thread's cancellation token is cancelled.
 *
 * The layers of this module, lowest first: connection, server, catalog, slot, publication, decoder, stream, copy,
 * source.
 */
#pragma once

#include "model/column_policy.h"
#include "postgres/copy.h"
#include "postgres/leaf_lookup.h"
#include "postgres/server.h"
#include "postgres/slot.h"
#include "postgres/stream.h"

/* Connects and determines the decoder. Borrows config. */
[[nodiscard]] Source *source_open(const Config *config, Error *error);
void source_close(Source *source); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_close)

Decoder source_get_decoder(const Source *source);

/* Gives pgoutput's decoder the catalog versions in records, an array of TableRecord, for a stream from flushed. */
void source_load_versions(Source *source, const GPtrArray *records, Watermark flushed);

/* Every read of the catalog or the stream adds to it. It knows nothing of earlier runs until column_policy_load. */
ColumnPolicy *source_get_column_policy(const Source *source);

/* With pgoutput and table patterns, makes the managed publications contain the selected tables. Otherwise a no-op. */
[[nodiscard]] bool source_sync_publication(Source *source, Error *error);

/* The same for the tables that have changed since either call. */
[[nodiscard]] bool source_sync_changed_tables(Source *source, Error *error);

/* Fails with ERROR_RETRY while a publication is missing that wal2bq cannot create. */
[[nodiscard]] bool source_await_publication(Source *source, Error *error);

/* Fails if that would unpublish a table because the settings no longer declare it insert-only. */
[[nodiscard]] bool source_check_insert_only_tables(Source *source, Error *error);

/*
 * An array that owns the commit-time TableSchema of each selected table, by ascending OID. with_estimates also sets the
 * estimates. A table that cannot be replicated has only its OID, its names and skip_reason.
 */
[[nodiscard]] GPtrArray *source_read_tables(Source *source, bool with_estimates, Error *error);

/* The same without the hash key, for the names and skip_reason. No value in these schemas is hashed. */
[[nodiscard]] GPtrArray *source_list_tables(Source *source, Error *error);

/*
 * The result of source_read_tables, for the catalog poll. Unless reads_all, only the tables that have changed since the
 * previous call are read, and the schemas of the others are the same pointers as then.
 */
[[nodiscard]] GPtrArray *source_refresh_tables(Source *source, bool reads_all, Error *error);

/*
 * Changes whenever that result might. While it does not, a call reads a few blocks at most. It reflects every
 * transaction that pgoutput has sent so far, and fails with ERROR_RETRY if one stays invisible.
 */
[[nodiscard]] bool source_get_catalog_fingerprint(Source *source, uint64_t *fingerprint, Error *error);

/*
 * With pgoutput, sets *end_lsn to a position above all DDL that the catalog has shown so far. The plugin needs none,
 * and gets the position in before, which is from before that read.
 */
[[nodiscard]] bool source_get_catalog_end(Source *source, const ServerInfo *before, Lsn *end_lsn, Error *error);

/* Both also apply to the managed publications. hook may be NULL. A slot that exists already gives ERROR_BUSY. */
[[nodiscard]] bool source_create_slot(Source *source, SlotCreationHook *hook, void *context, Lsn *start, Error *error);
[[nodiscard]] bool source_drop_slot(Source *source, Error *error);

/* Writes the slot's pending lines to descriptor, without consuming them. */
[[nodiscard]] bool source_peek(Source *source, int descriptor, Error *error);

/*
 * Each adds a g_new'd Error, with its hint, for whatever would stop replication or harm the server. A problem of kind
 * ERROR_INVALID is a mistake in the settings for one table, and one of kind ERROR_DENIED is a blocked table; neither
 * affects another. Creates nothing permanent.
 */
void source_check_server(Source *source, GPtrArray *problems, GPtrArray *warnings);
void source_check_tables(Source *source, GPtrArray *problems, GPtrArray *warnings);

/* The _key for an object of the key columns; the caller frees it. Sets *exists to whether the table has that row. */
[[nodiscard]] char *source_get_row_key(Source *source, Oid oid, const char *key_json, bool *exists, Error *error);

typedef enum RowPresence
{
	ROW_ABSENT, /* or its table is gone */
	ROW_PRESENT,
	ROW_UNKNOWN /* its table cannot be read */
} RowPresence;

/* The same for a table that is no longer replicated, by the last schema that it had. */
[[nodiscard]] char *source_get_stored_row_key(Source *source, const TableSchema *schema, const char *key_json,
                                              RowPresence *presence, Error *error);

/* The relations of its partition tree that are neither above nor below it. The caller releases the set. */
[[nodiscard]] OidSet *source_list_sibling_partitions(Source *source, Oid oid, Error *error);
