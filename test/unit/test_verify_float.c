/* canonical_float_add must agree with printf, and so with BigQuery's FORMAT. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "destination/canonical.h"

static void
assert_matches_printf(double value)
{
	g_autofree char *expected = g_strdup_printf("%.16e", value);
	g_auto(Buffer) out = {};

	canonical_float_add(&out, value);
	if (!string_equal(buffer_text(&out), expected))
	{
		fprintf(stderr, "expected: %s\n     got: %s\n", expected, out.data);
		abort();
	}
}

static void
check_neighbours(double value)
{
	assert_matches_printf(nextafter(value, 0));
	assert_matches_printf(value);
	assert_matches_printf(-nextafter(value, INFINITY));
}

int
main()
{
	unsigned short seed[3] = {1, 2, 3};

	for (int power = -20; power <= 20; power++)
		check_neighbours(pow(10, power));
	for (int power = -60; power <= 60; power++)
		check_neighbours(ldexp(1, power));
	for (int i = 0; i < 200000; i++)
	{
		assert_matches_printf(ldexp(1 + erand48(seed), i % 100 - 42));

		/* Few bits give exact ties. */
		assert_matches_printf(ldexp((double) (nrand48(seed) % 100000 + 1), -(i % 40)));
	}
	return 0;
}
