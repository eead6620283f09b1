#include "simulation.h"

#include <stdio.h>

#include "coverage.h"

const char *const table_names[NAME_COUNT] = {"orders", "items", "private1", "private2"};

Simulation simulation;

/* SplitMix64, so that a seed gives the same history with every version of GLib. */
int
random_get_integer(int limit)
{
	uint64_t value = simulation.random_state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return (int) ((value ^ value >> 31) % (uint64_t) limit);
}

bool
random_test_percent(int percent)
{
	return random_get_integer(100) < percent;
}

bool
simulation_inject_fault(Fault fault)
{
	if (simulation.is_recovering || !random_test_percent(simulation.fault_percents[fault]))
		return false;
	TRACE("fault: %s", coverage_get_name(COVERAGE_FAULT, fault));
	coverage_add(COVERAGE_FAULT, fault);
	return true;
}

int
table_name_get_index(const char *name)
{
	for (int i = 0; i < NAME_COUNT; i++)
		if (strcmp(table_names[i], name) == 0)
			return i;
	g_assert_not_reached();
}

void
simulation_print_trace(const char *format, ...)
{
	va_list arguments;

	printf("%9.2f  ", simulation.now);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}
