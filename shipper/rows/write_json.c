/* Rows for load jobs. Values are already in the forms that BigQuery loads, so only names change. */
#include "rows/layout.h"
#include "rows/token.h"

#define add_literal(out, text) buffer_add(out, text, sizeof(text) - 1)

static inline void
add_span(Buffer *out, Span span)
{
	buffer_add(out, span.at, span.len);
}

bool
row_has_flag(const Layout *layout, const Line *line, unsigned char flag)
{
	if ((line->any_flags & flag) == 0)
		return false;
	for (int i = 0; i < layout->column_count; i++)
		if (row_column_has_flag(layout, line, i, flag))
			return true;
	return false;
}

void
row_add_exact(const Layout *layout, const Line *line, Buffer *out)
{
	char separator = '{';

	for (int i = 0; i < layout->column_count; i++)
		if (row_column_has_flag(layout, line, i, VALUE_EXACT))
		{
			const ColumnEncoding *encoding = &layout->encodings[i];

			buffer_add_char(out, separator);
			add_span(out, member_get_label(layout->style == LAYOUT_UPSERT ? encoding->name : encoding->target));
			add_span(out, line->exact[i]);
			separator = ',';
		}
	buffer_add_char(out, '}');
}

static void
add_oid(Buffer *out, Oid oid)
{
	char digits[10];
	char *first = digits + sizeof(digits);

	do
		*--first = '0' + oid % 10;
	while ((oid /= 10) > 0);
	buffer_add(out, first, digits + sizeof(digits) - first);
}

/* Values that are similar from row to row are adjacent, which improves compression. */
static void
add_metadata_members(const Layout *layout, const Line *line, Buffer *out)
{
	add_literal(out, "{\"_op\":\"");
	add_span(out, operation_names[line->head.op]);
	add_literal(out, "\",\"_leaf\":");
	add_oid(out, line->leaf);
	add_literal(out, ",\"_commit_time\":\"");
	buffer_add(out, line->head.commit_time.at, TIMESTAMP_LENGTH);
	add_literal(out, "\",\"_pos\":\"");
	buffer_add(out, layout->epoch, EPOCH_DIGITS);
	buffer_add(out, line->head.pos, POS_DIGITS);
	buffer_add_char(out, '"');
	if (line->key.len > 0)
	{
		add_literal(out, ",\"_key\":");
		add_span(out, line->key);
	}
	if (line->old_key.len > 0)
	{
		add_literal(out, ",\"_old_key\":");
		add_span(out, line->old_key);
	}
	if (row_has_flag(layout, line, VALUE_UNCHANGED))
	{
		char separator = '[';

		add_literal(out, ",\"_unchanged\":");
		for (int i = 0; i < layout->column_count; i++)
			if (row_column_has_flag(layout, line, i, VALUE_UNCHANGED))
			{
				buffer_add_char(out, separator);
				add_span(out, member_get_name(layout->encodings[i].target));
				separator = ',';
			}
		buffer_add_char(out, ']');
	}
	if (row_has_flag(layout, line, VALUE_EXACT))
	{
		add_literal(out, ",\"_exact\":");
		row_add_exact(layout, line, out);
	}
}

/* Consecutive columns whose target equals their field are already in output form, so one memcpy copies them. */
static void
add_columns(const Layout *layout, const Line *line, Buffer *out)
{
	Span run = {};

	for (int i = 0; i < layout->column_count; i++)
	{
		const ColumnEncoding *encoding = &layout->encodings[i];
		Span value = line->values[i];

		if (value.len == 0 || encoding->target.len == 0)
			continue;
		if (encoding->has_same_name && run.len > 0 && run.at + run.len + encoding->field.len == value.at)
			run.len += encoding->field.len + value.len;
		else
		{
			add_span(out, run);
			add_span(out, encoding->target);
			run = value;
		}
	}
	add_span(out, run);
}

void
row_add_json(const Layout *layout, const Line *line, Buffer *out)
{
	if (layout->style != LAYOUT_PLAIN)
		add_metadata_members(layout, line, out);
	add_columns(layout, line, out);
	add_literal(out, "}\n");
}
