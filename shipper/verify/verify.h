/* Compares the source with BigQuery at one position, while writes continue. docs/verify.md gives the method. */
#pragma once

#include "config/config.h"
#include "verify/verify_result.h"

typedef struct VerifyOptions
{
	bool keeps_differences; /* sets VerifyResult.difference_table, which the caller then deletes */

	/*
	 * If not NULL, it selects the tables instead of config->arguments. It maps each base_name to NULL, or to an SQL
	 * condition that row_condition_open has accepted: a difference then counts only if its row meets that on a side.
	 */
	GHashTable *conditions;
} VerifyOptions;

/* Returns an array that owns a VerifyResult for each table that config->arguments match, or for all. Never empty. */
[[nodiscard]] GPtrArray *verify_tables(const Config *config, const VerifyOptions *options, Error *error);
