/* The lexical rules for a "where" condition. */
#include <glib.h>

#include "format/condition.h"

static void
test_accepts_conditions(void)
{
	static const char *const conditions[] = {"region = 'eu'", "a = 'it''s ); -- $$ \\' AND (b > .5 OR c < 1.)",
	                                         "\"se)l\"\"ect;\" - -1 > 0", "day >= date '2026-01-01'", "values > 1"};

	for (size_t i = 0; i < G_N_ELEMENTS(conditions); i++)
		g_assert_cmpstr(condition_check(conditions[i]), ==, nullptr);
}

static void
test_rejects_conditions(void)
{
	static const char *const cases[][2] = {
	    {" ", "empty"},
	    {"a) OR (true", "unbalanced"},
	    {"(a", "unbalanced"},
	    {"a; COMMIT", "; or $"},
	    {"a -- b", "comment"},
	    {"a /* b */", "comment"},
	    {"a = $$b$$", "; or $"},
	    {"a = 1e5$$b$$", "; or $"},
	    {"a = E'\\''", "E'...'"},
	    {"a = 1e'b'", "E'...'"},
	    {"a = 'b", "unterminated"},
	    {"\"a = 1", "unterminated"},
	    {"a IN (SELECT 1)", "subquery"},
	    {"a IN (TABLE b)", "subquery"},
	    {"a IN (VALUES (1))", "subquery"},
	    {"s1.f(a)", "qualified"},
	    {"a OPERATOR(s.=) 1", "qualified"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		g_assert_nonnull(strstr(condition_check(cases[i][0]) ?: "", cases[i][1]));
}

static void
test_finds_columns(void)
{
	const char *condition = "lower(Region) = 'id' AND \"A\"\"b\"::text < date '2026-01-01' AND CAST(n AS name) > ''";
	static const char *const used[] = {"region", "A\"b", "n"};
	static const char *const unused[] = {"Region", "lower", "id", "text", "date", "name", "reg", "regions"};

	for (size_t i = 0; i < G_N_ELEMENTS(used); i++)
		g_assert_true(condition_uses_column(condition, used[i]));
	for (size_t i = 0; i < G_N_ELEMENTS(unused); i++)
		g_assert_false(condition_uses_column(condition, unused[i]));
}

static void
test_finds_relative_times_and_the_end(void)
{
	g_assert_true(condition_has_relative_time("at > ' Today 10:00'"));
	g_assert_false(condition_has_relative_time("today = 'unknown'"));
	g_assert_cmpstr(condition_find_end("a = ';';2:b"), ==, ";2:b");
}

int
main(int argc, char **argv)
{
	g_test_init(&argc, &argv, nullptr);
	g_test_add_func("/condition/accepts", test_accepts_conditions);
	g_test_add_func("/condition/rejects", test_rejects_conditions);
	g_test_add_func("/condition/columns", test_finds_columns);
	g_test_add_func("/condition/relative-times", test_finds_relative_times_and_the_end);
	return g_test_run();
}
