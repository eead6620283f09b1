/* The tables that an erase searches, and the rows that it looks for. */
#pragma once

#include "destination/stored_table.h"
#include "model/erase_scope.h"

/* One table's share of the erased table's rows. */
typedef struct EraseTarget
{
	EraseScope *scope;
	StoredTable *table;
	char *filter;           /* a condition on t */
	char *partition_filter; /* of a log, once its rows to erase are counted: a condition on t that they meet */
} EraseTarget;

/* The rows that had the key from start up to, but not including, end. */
typedef struct KeyRange
{
	char *key;
	char *start;
	char *end;
} KeyRange;

/* The condition that a row is in one of the ranges. The caller frees it, as it does each string below. */
char *key_ranges_format_condition(const GPtrArray *ranges, const char *key_sql, const char *pos_sql);

/* The query of the rows that meet the condition on t, in the logs and optionally the replicas; NULL if none is
 * searched. */
char *erase_targets_format_union(const GPtrArray *targets, const char *columns, const char *condition,
                                 bool includes_replicas);

/*
 * An array with a digest of each value of the log's row t outside its key, and of its column's name, by which a row is
 * recognized under another key or in another log. With other, it has only the columns that other's log also has. An
 * item is NULL for a NULL value. The first is the same for every row.
 */
char *erase_format_value_digests(const StoredTable *log, const TableRecord *other);

/* The query of the logs' keyed rows that meet the condition on t, once for each such _value_digest; NULL as above. */
char *erase_targets_format_values(const GPtrArray *targets, const char *condition, const TableRecord *other);

/* Whether the record has a log column of the same name, or for a source column of the same name. */
bool table_record_has_log_column(const TableRecord *record, const LogColumn *expected);
