/* The result of verifying one table. */
#pragma once

#include "common/error.h"
#include "common/json.h"

typedef enum VerifyOutcome
{
	OUTCOME_PENDING, /* another snapshot is needed; never in a final result */
	OUTCOME_EQUAL,
	OUTCOME_DIFFERENT,
	OUTCOME_NOT_CURRENT,
	OUTCOME_FAILED
} VerifyOutcome;

constexpr int DIFFERENCE_KIND_COUNT = 3;

typedef struct VerifyResult
{
	char *table;
	char *base_name; /* NULL if the journal has no record of it */
	VerifyOutcome outcome;
	char *detail; /* why it was not compared */

	int64_t row_count;         /* in the source, without the expired rows */
	int64_t expired_row_count; /* skipped, since their partition has expired or soon will */
	int64_t skipped_key_count; /* keys that changed during the comparison */
	bool is_log_only;          /* the replica was truncated or replaced meanwhile, so the log was compared instead */

	int64_t difference_counts[DIFFERENCE_KIND_COUNT];
	int64_t dead_letter_count;
	int64_t bytes_billed;
	int64_t repaired_row_count; /* the differences that an earlier comparison had, and this one has not */
	char *difference_table;     /* in the changes dataset; see VerifyOptions */

	/*
	 * NULL, or the first few of each kind, as rows of sql/bigquery/verify_report.sql: kind; k, the _key, which is null
	 * for rows that wal2bq did not write; n, the row count; and reason, which is null unless the row is a dead letter.
	 */
	json_object *differences;
} VerifyResult;

extern const char *const difference_kind_names[DIFFERENCE_KIND_COUNT];

VerifyResult *verify_result_new(const char *schema, const char *name);
void verify_result_free(void *item); /* takes NULL */

int64_t verify_result_count_differences(const VerifyResult *result);

/* detail may be NULL. */
void verify_result_set(VerifyResult *result, VerifyOutcome outcome, const char *detail);

/* The detail is the error's message and hint. */
void verify_result_set_error(VerifyResult *result, VerifyOutcome outcome, const Error *error);
