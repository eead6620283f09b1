/* Replaces a line that must not be sent. */
#pragma once

#include "format/json.h"
#include "rows/rows.h"

/* Appends a line with the table and the position of line, the operation op and a "reason". */
static inline void
line_rewrite_as_control(Buffer *out, const char *line, const LineHead *head, const char *op, const char *reason)
{
	const char *op_end = head->pos - strlen("\",\"_pos\":\"");
	const char *op_start = (const char *) memrchr(line, '"', op_end - line) + 1;

	buffer_add(out, line, op_start - line);
	buffer_add_text(out, op);
	buffer_add(out, op_end, head->rest - op_end);
	buffer_add_text(out, ",\"reason\":");
	json_add_name(out, reason);
	buffer_add_text(out, "}\n");
}
