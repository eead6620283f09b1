#include "model/merge_budget.h"

#include <math.h>

#include "model/freshness.h"

constexpr double MAX_INTERVAL_SECONDS = 366 * SECONDS_PER_DAY;
constexpr int BISECTION_STEP_COUNT = 40;

/* Intervals are rounded up to a power of this, so that a small change in one table's cost leaves the others alone. */
constexpr double INTERVAL_STEP = 1.05;

/* The most that one table may spend in a day. */
typedef struct DailyLimits
{
	double auto_dollars;
	double any_dollars;
} DailyLimits;

static double
get_interval(const MergeDemand *demand, const DailyLimits *limits)
{
	double dollar_seconds = bytes_to_dollars((double) demand->merge_bytes) * SECONDS_PER_DAY;
	double auto_seconds = demand->is_auto ? fmin(dollar_seconds / limits->auto_dollars, AUTO_FRESHNESS_MAX_SECONDS) : 0;

	return fmax(demand->seconds, fmax(auto_seconds, dollar_seconds / limits->any_dollars));
}

static double
sum_daily_dollars(const GArray *demands, const DailyLimits *limits)
{
	double dollars = 0;

	for (unsigned i = 0; i < demands->len; i++)
	{
		const MergeDemand *demand = &g_array_index(demands, MergeDemand, i);

		dollars += bytes_to_dollars((double) demand->merge_bytes) * SECONDS_PER_DAY / get_interval(demand, limits);
	}
	return dollars;
}

/* Sets *limit, a member of limits, to the highest value that meets the budget, or to nearly zero if none does. */
static void
lower_limit(const GArray *demands, DailyLimits *limits, double *limit, double budget)
{
	double low = ldexp(budget, -BISECTION_STEP_COUNT);
	double high = budget;

	if (sum_daily_dollars(demands, limits) <= budget)
		return;
	for (int step = 0; step < BISECTION_STEP_COUNT; step++)
	{
		*limit = (low + high) / 2;
		*(sum_daily_dollars(demands, limits) <= budget ? &low : &high) = *limit;
	}
	*limit = low;
}

void
merge_budget_allocate(GArray *demands, double dollars_per_day)
{
	DailyLimits limits = {INFINITY, INFINITY};

	lower_limit(demands, &limits, &limits.auto_dollars, dollars_per_day);
	lower_limit(demands, &limits, &limits.any_dollars, dollars_per_day);
	for (unsigned i = 0; i < demands->len; i++)
	{
		MergeDemand *demand = &g_array_index(demands, MergeDemand, i);
		double seconds = get_interval(demand, &limits);

		if (seconds > demand->seconds)
			demand->seconds =
			    (int) ceil(fmin(pow(INTERVAL_STEP, ceil(log(seconds) / log(INTERVAL_STEP))), MAX_INTERVAL_SECONDS));
	}
}

/* The maximum is applied afterwards, so that a table which it keeps above its share takes nothing from the others. */
void
merge_budget_allocate_default(GArray *demands)
{
	g_autoptr(GArray) shares = g_array_copy(demands);

	for (unsigned i = 0; i < shares->len; i++)
	{
		MergeDemand *share = &g_array_index(shares, MergeDemand, i);

		*share = (MergeDemand){share->is_auto ? share->merge_bytes : 0, share->seconds};
	}
	merge_budget_allocate(shares, AUTO_FRESHNESS_DOLLARS_PER_DAY);
	for (unsigned i = 0; i < demands->len; i++)
	{
		int *seconds = &g_array_index(demands, MergeDemand, i).seconds;

		*seconds = MAX(*seconds, MIN(g_array_index(shares, MergeDemand, i).seconds, SHARED_FRESHNESS_MAX_SECONDS));
	}
}
