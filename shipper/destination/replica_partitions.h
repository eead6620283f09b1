/* Finds which of a replica's partitions a statement changes. The replica's resource must have been read. */
#pragma once

#include "destination/table_context.h"

/*
 * Appends a condition on t that includes every row with one of modified_keys, the query for the log's rows in
 * log_range. It appends nothing if the replica has none. *is_listed says whether the condition lists few enough
 * partitions to be ignored by replica_partitions_find_splits.
 */
[[nodiscard]] bool replica_partitions_add_key_filter(TableContext *context, const char *log_range,
                                                     const char *modified_keys, Buffer *filter, bool *is_listed,
                                                     Error *error);

/* What one job changes. */
typedef struct PartitionChanges
{
	const char *log_range; /* a condition on l that selects the rows that it may insert; NULL if there are none */
	bool changes_any_row;  /* it may update or delete in any of the replica's partitions */
	int64_t max_row_count; /* of the inserted rows, and also of the deleted ones */
} PartitionChanges;

/*
 * BigQuery lets a statement modify 4,000 partitions. Returns the ascending SQL literals that split the partitioning
 * column into ranges within that limit, or NULL on error. There are none if one statement is enough.
 */
GPtrArray *replica_partitions_find_splits(TableContext *context, const char *purpose, const PartitionChanges *changes,
                                          Error *error);

/* The condition that value is in the range at index, from 0 to splits->len. The caller frees it. */
char *replica_partitions_format_range(const GPtrArray *splits, unsigned index, const char *value);

/* Appends an UPDATE or a DELETE of t that ends in its WHERE clause, once for each range. */
void replica_partitions_add_statements(Buffer *out, const TableContext *context, const GPtrArray *splits,
                                       const char *statement);

/* Runs such a statement for each range, in one transaction. */
[[nodiscard]] bool replica_partitions_run_statement(TableContext *context, const char *purpose, const char *statement,
                                                    Error *error);

/* The index in context->columns of the partitioning column, or -1. */
int replica_partitions_find_column(const TableContext *context);
