/* Patterns and names. The input is a pattern, a schema, a table and a column, separated by "|". */
#include "fuzz.h"

#include "format/names.h"
#include "format/pattern.h"
#include "format/utf8.h"

static void
check_literal_pattern(const char *schema, const char *table)
{
	g_auto(Buffer) pattern = {};

	pattern_add_name(&pattern, schema);
	buffer_add_char(&pattern, '.');
	pattern_add_name(&pattern, table);
	assert(pattern_check(buffer_text(&pattern), 2) == nullptr && pattern_is_literal(pattern.data));
	assert(pattern_matches_table(pattern.data, schema, table));
	assert(pattern_matches_table(pattern.data, table, schema) == string_equal(schema, table));
}

static void
check_name(void (*map_name)(Buffer *, const char *), const char *name)
{
	g_auto(Buffer) mapped = {};

	map_name(&mapped, name);
	assert(mapped.len > 0 && utf8_measure_valid_prefix(mapped.data, mapped.len) == mapped.len);
	assert(strpbrk(buffer_text(&mapped), "`\\\".") == nullptr);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GPtrArray) parts = fuzz_split(data, size, '|');

	if (parts->len == 4)
	{
		const char *pattern = parts->pdata[0], *schema = parts->pdata[1], *table = parts->pdata[2];
		const char *column = parts->pdata[3];

		if (pattern_check_list(pattern, 2) == nullptr)
			pattern_matches_table(pattern, schema, table);
		if (pattern_check_list(pattern, 3) == nullptr)
			pattern_matches_column(pattern, schema, table, column);
		if (*schema != '\0' && *table != '\0')
			check_literal_pattern(schema, table);
		check_name(name_for_dataset, schema);
		check_name(name_for_table, table);
		check_name(name_for_column, column);
		name_columns_collide(table, column);
	}
	return 0;
}
