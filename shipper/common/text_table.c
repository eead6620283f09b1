#include "common/text_table.h"

#include <stdio.h>

#include "common/log.h"

/* Unlike g_utf8_strlen, this accepts invalid UTF-8. */
static int
count_characters(const char *string)
{
	int count = 0;

	for (; *string != '\0'; string++)
		count += (*string & 0xC0) != 0x80;
	return count;
}

void
text_table_add_row(GPtrArray *cells, ...)
{
	va_list arguments;

	va_start(arguments, cells);
	for (const char *string; (string = va_arg(arguments, const char *)) != nullptr;)
	{
		Buffer cell = {};

		log_add_printable(&cell, string, "\\n");
		g_ptr_array_add(cells, buffer_text(&cell));
	}
	va_end(arguments);
}

void
text_table_print(const GPtrArray *cells, const char *alignment)
{
	size_t column_count = strlen(alignment);
	g_autofree int *widths = g_new0(int, column_count); /* in characters */

	g_assert(cells->len % column_count == 0);
	for (unsigned i = 0; i < cells->len; i++)
		widths[i % column_count] = MAX(widths[i % column_count], count_characters(cells->pdata[i]));
	for (unsigned i = 0; i < cells->len; i++)
	{
		const char *cell = cells->pdata[i];
		unsigned column = i % column_count;
		int padding = widths[column] - count_characters(cell);
		bool is_last = column == column_count - 1;

		if (alignment[column] == 'r')
			printf("%*s%s", padding, "", cell);
		else
			printf("%s%*s", cell, is_last ? 0 : padding, "");
		fputs(is_last ? "\n" : "  ", stdout);
	}
}
