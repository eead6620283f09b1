/*
 * The journal: one append-only table per slot, with the flush watermarks and the tables' records. The row with the
 * highest version wins. Each shipper starts a new generation of versions, so its predecessor's late writes are ignored.
 */
#pragma once

#include "destination/changes_dataset.h"
#include "model/table_status.h"

/* The database whose WAL the watermarks refer to. */
typedef struct Origin
{
	char system_id[24];
	char database[256];
	uint32_t timeline;
} Origin;

typedef struct Journal
{
	bool has_watermark;
	int64_t version;
	int64_t row_count;
	Watermark flushed;
	int64_t flushed_time; /* the commit time at flushed */
	Origin origin;
	char *column_policy; /* for column_policy_load; may be NULL */
	GPtrArray *records;  /* of TableRecord, owned; never NULL after journal_read, even a failed one */
} Journal;

/* Overwrites *journal without clearing it. A missing journal reads as an empty one. This is a billed query. */
[[nodiscard]] bool journal_read(ChangesDataset *dataset, Journal *journal, Error *error);
void journal_clear(Journal *journal);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Journal, journal_clear)

/*
 * The first version of a generation later than that of version. server_clock, in milliseconds and read while holding
 * the slot, also puts it above a predecessor whose first write is still in flight.
 */
int64_t journal_get_next_generation(int64_t version, int64_t server_clock);

/* Whether a later generation than that of version has written. Adds the cost to *bytes_billed, which may be NULL. */
[[nodiscard]] bool journal_is_superseded(ChangesDataset *dataset, int64_t version, bool *superseded,
                                         int64_t *bytes_billed, Error *error);

[[nodiscard]] bool journal_trim(ChangesDataset *dataset, int64_t below_version, Error *error);

/* Clears the table's superseded records that hold a missing value, or the digest of a dead letter's key. */
[[nodiscard]] bool journal_clear_superseded_records(ChangesDataset *dataset, const char *base_name,
                                                    int64_t *bytes_billed, Error *error);

/* Identifies the definition in a table's latest rows. Zero stands for none, so the next row has the whole record. */
typedef struct DefinitionDigest
{
	char digits[17];
} DefinitionDigest;

/* Each adds a line for metadata_append_lines. A watermark must follow the records that it depends on. */
void journal_add_watermark(Buffer *lines, const Journal *journal, int load_interval, json_object *unsaved_row_counts);
void journal_add_column_policy(Buffer *lines, int64_t version, const char *column_policy);
void journal_add_record(Buffer *lines, int64_t version, const Config *config, const TableRecord *record,
                        const TableSettings *settings, TableStatus status, const char *detail,
                        DefinitionDigest *digest);
