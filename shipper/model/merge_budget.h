/* Divides --daily-budget, or the default limit of the auto tables, among the merges of a slot's tables. */
#pragma once

#include "common/memory.h"

typedef struct MergeDemand
{
	int64_t merge_bytes; /* what one merge bills */
	int seconds;         /* in: the interval without a budget; out: the interval within it */
	bool is_auto;        /* its freshness is not set */
} MergeDemand;

/*
 * Lengthens the intervals until the merges cost at most dollars_per_day. The costliest auto tables are stretched
 * first, up to AUTO_FRESHNESS_MAX_SECONDS, and only then the costliest of all tables.
 */
void merge_budget_allocate(GArray *demands, double dollars_per_day);

/*
 * For a slot with no daily budget. The auto tables get equal shares of AUTO_FRESHNESS_DOLLARS_PER_DAY, and leave what
 * they do not use to the others. One that exceeds its share is stretched, up to SHARED_FRESHNESS_MAX_SECONDS.
 */
void merge_budget_allocate_default(GArray *demands);
