/*
 * A deterministic simulation of state/ against models of PostgreSQL and BigQuery. It has no I/O, clock or thread, so a
 * seed always gives the same history. invariants.h lists what it checks.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "coverage.h"
#include "history.h"

/* Fewer histories need not reach every case. */
constexpr uint64_t MIN_COVERAGE_COUNT = 2000;

static const char usage[] = "Usage: simulate FIRST_SEED COUNT [--keep-going]\n"
                            "Prints the trace of the first history that fails, or of the only one if COUNT is 1.\n"
                            "With --keep-going, prints one line for each that fails.\n";

static char crash_message[80];

/* An assertion in state/ has failed, or the process has crashed. */
static void
report_crash(int signal_number)
{
	[[maybe_unused]] ssize_t length = write(STDERR_FILENO, crash_message, strlen(crash_message));

	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

int
main(int argc, char **argv)
{
	bool keep_going = argc == 4 && string_equal(argv[3], "--keep-going");
	guint64 first_seed;
	guint64 count;
	uint64_t failure_count = 0;

	if (argc != 3 + keep_going || !g_ascii_string_to_unsigned(argv[1], 10, 0, INT64_MAX, &first_seed, nullptr) ||
	    !g_ascii_string_to_unsigned(argv[2], 10, 1, INT64_MAX, &count, nullptr))
	{
		fputs(usage, stderr);
		return EXIT_USAGE;
	}
	setvbuf(stdout, nullptr, _IOLBF, 0);
	signal(SIGABRT, report_crash);
	signal(SIGSEGV, report_crash);

	for (uint64_t seed = first_seed; seed < first_seed + count && (keep_going || failure_count == 0); seed++)
	{
		snprintf(crash_message, sizeof(crash_message), "seed %" PRIu64 " crashed; a COUNT of 1 prints its trace\n",
		         seed);

		const char *failure = history_run(seed, count == 1);

		if (failure == nullptr)
			continue;
		if (count > 1 && !keep_going)
			history_run(seed, true);
		printf("seed %" PRIu64 " violates %s\n", seed, failure);
		failure_count++;
	}
	if (failure_count > 0 || count == 1)
		return failure_count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;

	int zero_count = coverage_print_counts();

	if (zero_count > 0 && count >= MIN_COVERAGE_COUNT)
	{
		printf("%d of the cases above never occurred\n", zero_count);
		return EXIT_FAILURE;
	}
	printf("%" PRIu64 " histories passed\n", count);
	return EXIT_SUCCESS;
}
