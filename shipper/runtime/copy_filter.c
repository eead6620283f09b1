#include "runtime/copy_filter.h"

#include "rows/rows.h"

int
copy_filter_lines(const KeySet *keys, const char *lines, size_t length, Buffer *out)
{
	const char *end = lines + length;
	g_auto(Buffer) key = {};
	LineHead head;
	int row_count = 0;

	for (const char *line = lines; line < end; line = head.next)
	{
		/* An omitted row would be deleted, so a line that cannot be read must not be skipped. */
		bool is_parsed = line_parse_head(line, end, &head);

		g_assert(is_parsed);

		Span json = line_get_key(&head);

		g_assert(json.len > 0);
		key.len = 0;
		line_unescape(&key, json);
		if (!key_set_may_contain(keys, key.data, key.len))
			continue;
		buffer_add(out, line, head.next - line);
		row_count++;
	}
	return row_count;
}
