/* The division of the daily budget, on seeded random demands. */
#include "model/freshness.h"
#include "model/merge_budget.h"

static double
get_daily_dollars(const MergeDemand *demand)
{
	return bytes_to_dollars((double) demand->merge_bytes) * SECONDS_PER_DAY / demand->seconds;
}

static void
check_allocation(GRand *random)
{
	g_autoptr(GArray) demands = g_array_new(false, false, sizeof(MergeDemand));
	double unlimited_dollars = 0;
	double minimum_auto_dollars = 0; /* with every auto table merged once a day */
	double allocated_dollars = 0;

	for (int count = g_rand_int_range(random, 1, 40); count > 0; count--)
	{
		MergeDemand demand = {INT64_C(1) << g_rand_int_range(random, 24, 38), 900, g_rand_int_range(random, 0, 5) > 0};

		unlimited_dollars += get_daily_dollars(&demand);
		minimum_auto_dollars += get_daily_dollars(&demand) * (demand.is_auto ? 900.0 / SECONDS_PER_DAY : 1);
		g_array_append_val(demands, demand);
	}

	double budget = unlimited_dollars * g_rand_double_range(random, 0.005, 1.5);

	merge_budget_allocate(demands, budget);
	for (unsigned i = 0; i < demands->len; i++)
	{
		const MergeDemand *demand = &g_array_index(demands, MergeDemand, i);

		allocated_dollars += get_daily_dollars(demand);
		if (budget >= (demand->is_auto ? unlimited_dollars : minimum_auto_dollars))
			g_assert_cmpint(demand->seconds, ==, 900);
	}
	g_assert_cmpfloat(allocated_dollars, <=, budget);
	g_assert_cmpfloat(allocated_dollars, >=, 0.94 * MIN(budget, unlimited_dollars));
}

/* Two costly tables exceed the limit even at the maximum interval, which must not stretch the cheap or the stated one.
 */
static void
check_default_allocation()
{
	const MergeDemand initial[] = {{INT64_C(100) << 30, 15 * 3600, true},
	                               {INT64_C(30) << 30, 5 * 3600, true},
	                               {INT64_C(60) << 20, 900, true},
	                               {INT64_C(30) << 30, 900, false}};
	const int expected_seconds[] = {15 * 3600, SHARED_FRESHNESS_MAX_SECONDS, 900, 900};
	g_autoptr(GArray) demands = g_array_new(false, false, sizeof(MergeDemand));

	g_array_append_vals(demands, initial, COUNT_OF(initial));
	merge_budget_allocate_default(demands);
	for (int i = 0; i < COUNT_OF(initial); i++)
		g_assert_cmpint(g_array_index(demands, MergeDemand, i).seconds, ==, expected_seconds[i]);
}

int
main()
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < 500; i++)
		check_allocation(random);
	check_default_allocation();
}
