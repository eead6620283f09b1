/* What merges cost, and the interval between a table's merges that follows from it. */
#pragma once

#include <math.h>

#include "model/table_record.h"

/* Google's list prices in the US, for on-demand queries and for active logical storage. */
constexpr double DOLLARS_PER_TIB = 6.25;
constexpr double STORAGE_DOLLARS_PER_GIB_MONTH = 0.02;

/* For each table that a statement reads. */
constexpr int64_t MIN_BILLED_BYTES = 10 << 20;

constexpr int SECONDS_PER_DAY = 24 * 60 * 60;

constexpr int AUTO_FRESHNESS_MIN_SECONDS = 15 * 60;
constexpr int AUTO_FRESHNESS_MAX_SECONDS = SECONDS_PER_DAY;
constexpr double AUTO_FRESHNESS_DOLLARS_PER_DAY = 1.0;

/* Without a daily budget the auto tables also share those dollars, but that stretches none beyond this. */
constexpr int SHARED_FRESHNESS_MAX_SECONDS = 6 * 60 * 60;

/* For each so many tables, a merge may wait its own duration for a worker. test_merge_schedule.c checks the value. */
constexpr int TABLES_PER_QUEUED_MERGE = 150;

/* Seconds past its freshness after which a table counts as overdue. */
constexpr int OVERDUE_GRACE = 300;

static inline double
bytes_to_dollars(double bytes)
{
	return bytes / 0x1p40 * DOLLARS_PER_TIB;
}

/* At worst a merge reads the replica once and rewrites it once. Its statements also bill four minimums. */
static inline int64_t
freshness_get_max_merge_bytes(int64_t replica_bytes)
{
	return 2 * replica_bytes + 4 * MIN_BILLED_BYTES;
}

/* The seconds in which a table that costs AUTO_FRESHNESS_DOLLARS_PER_DAY pays for queries of that many bytes. */
static inline double
freshness_get_amortization_seconds(const TableSettings *settings, int64_t bytes)
{
	if (settings->reservation != nullptr)
		return 0;
	return bytes_to_dollars((double) bytes) / AUTO_FRESHNESS_DOLLARS_PER_DAY * SECONDS_PER_DAY;
}

/* Seconds between the merges of a table, if each bills merge_bytes. */
static inline int
freshness_get_seconds(const TableSettings *settings, int64_t merge_bytes)
{
	double seconds = freshness_get_amortization_seconds(settings, merge_bytes);

	if (settings->freshness > 0)
		return settings->freshness;
	return (int) CLAMP(ceil(seconds), AUTO_FRESHNESS_MIN_SECONDS, AUTO_FRESHNESS_MAX_SECONDS);
}

/* Seconds between the merges of a table, within the slot's budget. */
static inline int
freshness_get_effective_seconds(const TableSettings *settings, const TableRecord *record)
{
	return MAX(freshness_get_seconds(settings, record->mean_merge_bytes), (int) record->budget_seconds);
}

/* How early a merge starts if the last one took duration. The result and both times are in one unit. */
static inline int64_t
freshness_get_lead_time(int64_t freshness, int64_t duration, unsigned table_count)
{
	return CLAMP(duration + duration * table_count / TABLES_PER_QUEUED_MERGE, 0, freshness / 3);
}

/* For estimates, a merge's duration: eight statements of three seconds. */
constexpr int MODELLED_MERGE_SECONDS = 24;

/* The seconds from one merge of a busy table to the next, if no budget has stretched its freshness. */
static inline int
freshness_estimate_period(int seconds, unsigned table_count)
{
	return seconds - (int) freshness_get_lead_time(seconds, MODELLED_MERGE_SECONDS, table_count);
}
