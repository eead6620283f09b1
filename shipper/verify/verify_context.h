/* The connections and the journal that verify reads, and whether a table can be compared at a position. */
#pragma once

#include "destination/journal.h"
#include "postgres/source.h"

typedef struct VerifyContext
{
	const Config *config;
	Source *source;
	ChangesDataset *dataset;
	Journal journal;
	GHashTable *records_by_name; /* table_name_to_key to TableRecord, borrowed from journal */
	bool is_service_running;     /* a shipper holds the slot */
} VerifyContext;

/* Rejects a slot with no journal, and settings that differ from its last run's. Close the context even on failure. */
[[nodiscard]] bool verify_context_open(VerifyContext *context, const Config *config, Error *error);
void verify_context_close(VerifyContext *context);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VerifyContext, verify_context_close)

/* Reads the slot and the journal again. This and the next function free the earlier records. */
[[nodiscard]] bool verify_context_refresh(VerifyContext *context, Error *error);

/* Waits until the service has flushed every commit below lsn; if none is running, replicates them itself. */
[[nodiscard]] bool verify_context_wait_for_lsn(VerifyContext *context, Lsn lsn, Error *error);

/* NULL if there is none. */
const TableRecord *verify_context_find_record(const VerifyContext *context, const char *schema, const char *name);

/* Why a table with this source schema cannot be compared at position; NULL if it can. record may be NULL. */
const char *verify_get_skip_reason(const TableRecord *record, const TableSchema *schema, Watermark position);
