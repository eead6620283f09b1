/*
 * Finds the attribute numbers of the columns in a Relation message, which has only their names and types, in order.
 * The message was sent between two versions of the catalog, and any DDL that agrees with both may have preceded it.
 */
#pragma once

#include "model/catalog_version.h"

typedef struct MessageColumn
{
	const char *name;
	Oid type;
	int32_t typmod;
	bool is_identity;
} MessageColumn;

typedef struct MatchBounds
{
	const CatalogVersion *earlier;  /* from before the message */
	const CatalogVersion *later;    /* from after it */
	const char *const *later_names; /* parallel to later->attributes */
	int min_natts;                  /* an earlier message has shown that the table had this many attributes */
	int max_natts;                  /* it is assumed to have had no more; 0 for no such assumption */
} MatchBounds;

typedef enum MatchResult
{
	MATCH_UNIQUE,
	MATCH_AMBIGUOUS,
	MATCH_NONE
} MatchResult;

/* For MATCH_UNIQUE, sets attnums[i] for each column; it is 0 for one that was added and dropped between the bounds. */
MatchResult column_match_find(const MatchBounds *bounds, const MessageColumn *columns, int column_count, int *attnums);
