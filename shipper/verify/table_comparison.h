/* The state of one table's comparison, across rounds. Each round takes a new snapshot. */
#pragma once

#include "verify/source_checksum.h"
#include "verify/verify_result.h"

constexpr int MAX_ROUNDS = 4;

typedef struct TableComparison
{
	char *schema;
	char *name;
	bool is_unselected;    /* only the journal has the table */
	const char *condition; /* borrowed from VerifyOptions; may be NULL */
	VerifyResult *result;
	const TableRecord *union_record; /* set with record, if that is of a member */
	TableSettings settings;
	TableSchema *source_schema; /* as last read; NULL only if the result was final from the start */

	/* Its temporary tables in the changes dataset, and whether each may have been created. */
	char *checksum_table;
	char *difference_table;
	bool has_checksum_table;
	bool has_difference_table;
	int64_t unconfirmed_count; /* upsert mode: the differences that the next round must confirm */

	/* Of the current round. */
	int round;
	const TableRecord *record; /* NULL if the journal has none; invalid once the journal is read again */
	Expiry expiry;
	SourceChecksum *checksum;
	SourceChecksum *matching_rows; /* those that meet the condition, if there is one */
	Watermark position;
} TableComparison;

TableComparison *table_comparison_new(const Config *config, const char *schema, const char *name);
void table_comparison_free(void *item);

/* The steps of a comparison. They can run concurrently for different tables. */
typedef void ComparisonStep(ChangesDataset *dataset, TableComparison *comparison);

ComparisonStep table_comparison_find_expiry;
ComparisonStep table_comparison_run; /* sets the outcome, which stays OUTCOME_PENDING if it needs another round */
ComparisonStep table_comparison_drop_tables;

/* Whether it has a record, and BigQuery has that record's columns. */
bool table_comparison_has_columns(const TableComparison *comparison);
