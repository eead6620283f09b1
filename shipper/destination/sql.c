#include "destination/sql.h"

#include <inttypes.h>
#include <stdarg.h>

#include "model/watermark.h"
#include "rows/range.h"

static void
add_quoted(Buffer *out, const char *string, char quote)
{
	buffer_add_char(out, quote);
	for (const char *c = string; *c; c++)
		if (g_ascii_iscntrl(*c))
			buffer_printf(out, "\\u%04x", *c);
		else
		{
			if (*c == quote || *c == '\\')
				buffer_add_char(out, '\\');
			buffer_add_char(out, *c);
		}
	buffer_add_char(out, quote);
}

static void
add_formatted(Buffer *out, const char *format, va_list args)
{
	for (const char *c = format; *c; c++)
	{
		if (*c != '%' || *++c == '%')
			buffer_add_char(out, *c);
		else if (*c == 's')
			buffer_add_text(out, va_arg(args, const char *));
		else if (*c == 'd')
			buffer_printf(out, "%d", va_arg(args, int));
		else if (*c == 'L')
			buffer_printf(out, "%" PRId64, va_arg(args, int64_t));
		else if (*c == 'W')
			add_quoted(out, watermark_to_position(va_arg(args, Watermark)).digits, '\'');
		else
		{
			g_assert(*c == 'N' || *c == 'Q');
			add_quoted(out, va_arg(args, const char *), *c == 'N' ? '`' : '\'');
		}
	}
}

void
sql_add(Buffer *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_formatted(out, format, args);
	va_end(args);
}

char *
sql_format(const char *format, ...)
{
	Buffer sql = {};
	va_list args;

	va_start(args, format);
	add_formatted(&sql, format, args);
	va_end(args);
	return buffer_text(&sql);
}

void
sql_add_table(Buffer *out, const char *project, const char *dataset, const char *name)
{
	g_autofree char *qualified_name = g_strdup_printf("%s.%s.%s", project, dataset, name);

	sql_add(out, "%N", qualified_name);
}

void
sql_add_type(Buffer *out, ValueKind kind, bool is_array)
{
	sql_add(out, is_array ? "ARRAY<%s>" : "%s", kind_get_name(kind));
}

static void
add_range(Buffer *out, ValueKind kind, Span json)
{
	RangeBounds bounds = range_get_bounds(json);
	g_autofree char *start = g_strndup(bounds.start.at, bounds.start.len);
	g_autofree char *end = g_strndup(bounds.end.at, bounds.end.len);

	buffer_add_text(out, "RANGE(");
	sql_add_value(out, kind_get_range_element(kind), false, start);
	buffer_add_text(out, ", ");
	sql_add_value(out, kind_get_range_element(kind), false, end);
	buffer_add_char(out, ')');
}

static void
add_scalar(Buffer *out, ValueKind kind, Span json)
{
	g_auto(Buffer) value = {};

	if (kind_is_range(kind))
	{
		add_range(out, kind, json);
		return;
	}
	if (kind != KIND_JSON && json.at[0] == '"')
		line_unescape(&value, json);
	else
		buffer_add(&value, json.at, json.len);

	if (kind == KIND_JSON)
		sql_add(out, "PARSE_JSON(%Q, wide_number_mode => 'round')", buffer_text(&value));
	else if (kind == KIND_GEOGRAPHY)
		sql_add(out, "ST_GEOGFROMTEXT(%Q, oriented => TRUE)", buffer_text(&value));
	else if (kind == KIND_BYTES)
		sql_add(out, "FROM_BASE64(%Q)", buffer_text(&value));
	else
		sql_add(out, "CAST(%Q AS %s)", buffer_text(&value), kind_get_name(kind));
}

void
sql_add_value(Buffer *out, ValueKind kind, bool is_array, const char *json)
{
	if (json == nullptr)
	{
		sql_add(out, is_array ? "CAST(NULL AS ARRAY<%s>)" : "CAST(NULL AS %s)", kind_get_name(kind));
		return;
	}
	if (!is_array)
	{
		add_scalar(out, kind, (Span){json, strlen(json)});
		return;
	}

	const char *end = json + strlen(json);
	size_t length;

	sql_add(out, "ARRAY<%s>[", kind_get_name(kind));
	for (const char *item = json + 1; item < end - 1 && (length = line_get_value_length(item, end)) > 0;
	     item += length + 1)
	{
		buffer_add_text(out, item > json + 1 ? ", " : "");
		add_scalar(out, kind, (Span){item, length});
	}
	buffer_add_char(out, ']');
}

void
sql_add_cast(Buffer *out, const char *expression, ValueKind from, ValueKind to)
{
	if (from == to)
		buffer_add_text(out, expression);
	else if (from == KIND_JSON)
		sql_add(out, "IF(%s IS NULL, NULL, TO_JSON_STRING(%s))", expression, expression);
	else if (to == KIND_JSON)
		sql_add(out, "PARSE_JSON(%s, wide_number_mode => 'round')", expression);
	else if (from == KIND_DATETIME || to == KIND_DATETIME)
		sql_add(out, "%s(%s, 'UTC')", kind_get_name(to), expression); /* CAST would use the project's time zone */
	else
		sql_add(out, "CAST(%s AS %s)", expression, kind_get_name(to));
}

/* args are pairs of a name and its text. */
static const char *
find_argument(va_list args, const char *name)
{
	const char *key;

	while ((key = va_arg(args, const char *)) != nullptr && !string_equal(key, name))
		va_arg(args, const char *);

	/* The templates are embedded, so a placeholder without an argument is a bug. */
	g_assert(key != nullptr);
	return va_arg(args, const char *);
}

void
sql_add_template(Buffer *out, const char *template, ...)
{
	for (const char *c = template; *c;)
	{
		bool is_line_start = c == template || c[-1] == '\n';

		if (is_line_start && strncmp(c + strspn(c, " "), "--", 2) == 0)
		{
			c = strchrnul(c, '\n');
			c += *c == '\n';
		}
		else if (c[0] == '{' && c[1] == '{')
		{
			g_autofree char *name = g_strndup(c + 2, strcspn(c + 2, "}"));
			va_list args;

			va_start(args, template);
			buffer_add_text(out, find_argument(args, name));
			va_end(args);
			c += strlen(name) + 4;
		}
		else
			buffer_add_char(out, *c++);
	}
}
