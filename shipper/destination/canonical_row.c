#include "destination/canonical.h"

#include <inttypes.h>

#include "format/digits.h"
#include "destination/compaction.h"
#include "destination/sql.h"
#include "rows/decode.h"
#include "rows/interval.h"
#include "rows/range.h"

static const char documents_sql[] = {
#embed "bigquery/verify_documents.sql" suffix(, )
    0};

/* For each kind, the SQL before and after a value that gives the same string as add_scalar. */
static const char *const scalar_sql[][2] = {
    [KIND_BOOL] = {"CAST(", " AS STRING)"},
    [KIND_INT64] = {"CAST(", " AS STRING)"},
    [KIND_NUMERIC] = {"CAST(", " AS STRING)"},
    [KIND_BIGNUMERIC] = {"CAST(", " AS STRING)"},
    [KIND_BYTES] = {"CONCAT('=', TO_BASE64(", "))"},
    [KIND_DATE] = {"CAST(UNIX_DATE(", ") AS STRING)"},
    [KIND_TIME] = {"CAST(TIME_DIFF(", ", TIME '00:00:00', MICROSECOND) AS STRING)"},
    [KIND_DATETIME] = {"CAST(UNIX_MICROS(TIMESTAMP(", ", 'UTC')) AS STRING)"},
    [KIND_TIMESTAMP] = {"CAST(UNIX_MICROS(", ") AS STRING)"},

    /* BigQuery normalizes a shape, so only its presence counts here. Its exact text follows it. */
    [KIND_GEOGRAPHY] = {"IF(", " IS NULL, NULL, 'G')"},
};

static void
add_string(Buffer *out, Span string, bool may_have_escapes)
{
	Span text = span_unquote(string);
	Buffer unescaped = {};

	if (may_have_escapes && memchr(text.at, '\\', text.len) != nullptr)
	{
		line_unescape(&unescaped, string);
		text = (Span){unescaped.data, unescaped.len};
	}
	buffer_add_integer(out, (int64_t) text.len);
	buffer_add_char(out, ':');
	buffer_add(out, text.at, text.len);
	if (unescaped.data != nullptr)
		buffer_free(&unescaped);
}

/* BigQuery prints no trailing zeroes. */
static void
add_decimal(Buffer *out, Span text)
{
	if (memchr(text.at, '.', text.len) != nullptr)
	{
		while (text.at[text.len - 1] == '0')
			text.len--;
		text.len -= text.at[text.len - 1] == '.';
	}
	if (text.len == 2 && memcmp(text.at, "-0", 2) == 0)
		text = (Span){"0", 1};
	buffer_add(out, text.at, text.len);
}

static int64_t
parse_time_of_day(Span time)
{
	char timestamp[] = "1970-01-01 HH:MM:SS.ffffff";

	memcpy(timestamp + sizeof(timestamp) - 1 - time.len, time.at, time.len);
	return line_parse_time((Span){timestamp, sizeof(timestamp) - 1});
}

static void
add_interval(Buffer *out, Interval interval)
{
	buffer_printf(out, "%" PRId64 " %" PRId64 " %" PRId64, interval.months, interval.days, interval.microseconds);
}

static void
add_scalar(Buffer *out, ValueKind kind, Span value, bool may_have_escapes)
{
	Span text = span_unquote(value);

	switch (kind)
	{
		case KIND_STRING:
			add_string(out, value, may_have_escapes);
			break;
		case KIND_FLOAT64:
			canonical_float_add(out, decode_float(value));
			break;
		case KIND_NUMERIC:
		case KIND_BIGNUMERIC:
			add_decimal(out, text);
			break;
		case KIND_DATE:
			buffer_add_integer(out, decode_date(value));
			break;
		case KIND_TIME:
			buffer_add_integer(out, parse_time_of_day(text));
			break;
		case KIND_DATETIME:
		case KIND_TIMESTAMP:
			buffer_add_integer(out, line_parse_time(text));
			break;
		case KIND_BYTES:
			buffer_add_char(out, '=');
			buffer_add(out, text.at, text.len);
			break;
		case KIND_INTERVAL:
			add_interval(out, interval_parse(text));
			break;
		case KIND_GEOGRAPHY:
			buffer_add_char(out, 'G');
			break;
		case KIND_DATE_RANGE:
		case KIND_DATETIME_RANGE:
		case KIND_TIMESTAMP_RANGE:
		{
			RangeBounds bounds = range_get_bounds(value);

			if (bounds.start.len > 0)
				add_scalar(out, kind_get_range_element(kind), bounds.start, false);
			buffer_add_char(out, '/');
			if (bounds.end.len > 0)
				add_scalar(out, kind_get_range_element(kind), bounds.end, false);
			break;
		}
		default:
			buffer_add(out, text.at, text.len);
	}
}

/* Equal intervals can differ in their fields, as 1 day and 24 hours do, so each field counts. */
static void
add_interval_sql(Buffer *out, const char *value)
{
	sql_add(out, "CONCAT(CAST(EXTRACT(YEAR FROM %s) * 12 + EXTRACT(MONTH FROM %s) AS STRING), ' ', ", value, value);
	sql_add(out, "CAST(EXTRACT(DAY FROM %s) AS STRING), ' ', ", value);
	sql_add(out, "CAST(((EXTRACT(HOUR FROM %s) * 60 + EXTRACT(MINUTE FROM %s)) * 60", value, value);
	sql_add(out, " + EXTRACT(SECOND FROM %s)) * 1000000 + EXTRACT(MICROSECOND FROM %s) AS STRING))", value, value);
}

static void
add_range_sql(Buffer *out, ValueKind kind, const char *value)
{
	const char *const *bound_sql = scalar_sql[kind_get_range_element(kind)];

	sql_add(out, "IF(%s IS NULL, NULL, CONCAT(", value);
	sql_add(out, "IFNULL(%sRANGE_START(%s)%s, ''), '/', ", bound_sql[0], value, bound_sql[1]);
	sql_add(out, "IFNULL(%sRANGE_END(%s)%s, '')))", bound_sql[0], value, bound_sql[1]);
}

static void
add_scalar_sql(Buffer *out, ValueKind kind, const char *value)
{
	if (kind == KIND_STRING)
		sql_add(out, "CONCAT(CAST(BYTE_LENGTH(%s) AS STRING), ':', %s)", value, value);
	else if (kind == KIND_INTERVAL)
		add_interval_sql(out, value);
	else if (kind_is_range(kind))
		add_range_sql(out, kind, value);
	else if (kind == KIND_FLOAT64)
		sql_add(out, "CASE WHEN %s = 0 THEN '0' WHEN IS_NAN(%s) THEN 'nan' ELSE FORMAT('%%.16e', %s) END", value, value,
		        value);
	else
		sql_add(out, "%s%s%s", scalar_sql[kind][0], value, scalar_sql[kind][1]);
}

/* An empty array reads as a NULL one, as it does in BigQuery; _exact distinguishes them. */
static void
add_array(Buffer *out, ValueKind kind, Span array)
{
	const char *end = array.at + array.len;
	size_t len;

	for (const char *at = array.at + 1; at < end - 1 && (len = line_get_value_length(at, end)) > 0; at += len + 1)
	{
		if (at > array.at + 1)
			buffer_add_char(out, ';');
		add_scalar(out, kind, (Span){at, len}, true);
	}
}

static void
add_array_sql(Buffer *out, ValueKind kind, const char *array)
{
	buffer_add_text(out, "ARRAY_TO_STRING(ARRAY(SELECT ");
	add_scalar_sql(out, kind, "item");
	sql_add(out, " FROM UNNEST(%s) AS item WITH OFFSET AS item_index ORDER BY item_index), ';')", array);
}

/* All the documents pass through one subquery, which keeps a wide table's statement within BigQuery's limit. */
static void
add_documents_sql(Buffer *out, const TableContext *context)
{
	g_auto(Buffer) documents = {};

	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;

		if (column->kind != KIND_JSON)
			continue;

		g_auto(Buffer) value = {};

		compaction_add_value(&value, context, i);
		buffer_add_text(&documents, documents.len ? ", " : "CONCAT(");
		sql_add(&documents, column->is_array ? "IF(ARRAY_LENGTH(%s) > 0" : "IF(%s IS NOT NULL", buffer_text(&value));
		sql_add(&documents, ", TO_JSON_STRING(%s), ''), '|'", buffer_text(&value));
	}
	if (documents.len > 0)
	{
		buffer_add_char(&documents, ')');
		buffer_add_text(out, ",\n");
		sql_add_template(out, documents_sql, "text", buffer_text(&documents), nullptr);
	}
}

/* The _key of a row of a keyless child ends in '@' and the row's _pos, which differs from one copy to the next. */
static void
strip_position(Span *key)
{
	if (key->len < POS_DIGITS + strlen("\"@\""))
		return;

	const char *digits = key->at + key->len - 1 - POS_DIGITS;

	/* The '@' takes the place of the closing quote. */
	if (digits[-1] == '@' && strspn(digits, "0123456789abcdef") == POS_DIGITS)
		key->len -= 1 + POS_DIGITS;
}

char *
canonical_key_get_sql(const TableContext *context, const char *key)
{
	if (!table_schema_has_leaf_in_key(context->schema))
		return g_strdup(key);
	return sql_format("REGEXP_REPLACE(%s, '@[0-9a-f]{%d}$', '')", key, POS_DIGITS);
}

Layout *
canonical_layout_new(const TableSchema *schema)
{
	g_autofree LayoutColumn *columns = g_new0(LayoutColumn, schema->columns->len);
	int count = 0;

	ARRAY_EACH (const Column, column, schema->columns)
		columns[count++] =
		    (LayoutColumn){column->name, column->field, column->field, column->kind, column->is_array, column->kind};
	return layout_new(LAYOUT_LOG, 0, columns, count);
}

void
canonical_row_add(Buffer *out, const Layout *layout, const Line *line, bool has_leaf_in_key)
{
	int column_count;
	const LayoutColumn *columns = layout_get_columns(layout, &column_count);
	bool has_documents = false;
	Span key = line->key;

	if (has_leaf_in_key)
		strip_position(&key);
	add_string(out, key, line->has_escapes);
	for (int i = 0; i < column_count; i++)
	{
		Span value = line->values[i];

		if (columns[i].kind == KIND_JSON)
			has_documents = true;
		else if (value.len > 0 && columns[i].array)
			add_array(out, columns[i].kind, value);
		else if (value.len > 0)
			add_scalar(out, columns[i].kind, value, line->has_escapes);
		if (line->any_flags != 0 && (line->flags[i] & VALUE_EXACT))
		{
			buffer_add_char(out, '!');
			add_string(out, line->exact[i], true);
		}
		buffer_add_char(out, ',');
	}
	for (int i = 0; has_documents && i < column_count; i++)
		if (columns[i].kind == KIND_JSON)
		{
			if (line->values[i].len > (columns[i].array ? strlen("[]") : 0))
				canonical_json_add(out, line->values[i]);
			buffer_add_char(out, '|');
		}
}

void
canonical_row_add_sql(Buffer *out, const TableContext *context)
{
	g_autofree char *key = canonical_key_get_sql(context, "e._key");

	buffer_add_text(out, "CONCAT(");
	add_scalar_sql(out, KIND_STRING, key);
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;
		g_auto(Buffer) value = {};
		g_auto(Buffer) exact = {};

		if (column->kind != KIND_JSON)
		{
			compaction_add_value(&value, context, i);
			buffer_add_text(out, ",\nIFNULL(");
			(column->is_array ? add_array_sql : add_scalar_sql)(out, column->kind, buffer_text(&value));
			buffer_add_text(out, ", '')");
		}
		compaction_add_exact(&exact, context, i);
		buffer_add_text(out, ", IFNULL(CONCAT('!', ");
		add_scalar_sql(out, KIND_STRING, buffer_text(&exact));
		buffer_add_text(out, ", ','), ',')");
	}
	add_documents_sql(out, context);
	buffer_add_char(out, ')');
}
