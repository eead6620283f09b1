#include "conversion/type_converter.h"

#include "conversion/conversion.h"
#include "rows/members.h"

typedef struct ConvertedColumn
{
	Span *name;             /* as in _exact */
	Conversion *conversion; /* NULL if its values pass as they are */
	Span exact;             /* what the current row's _exact gains for it; usually empty */
} ConvertedColumn;

/* A table that has values to convert. */
typedef struct ConvertedTable
{
	GPtrArray *columns;   /* of ConvertedColumn: all of them, since _exact is in their order */
	GPtrArray *converted; /* those with a conversion, borrowed */
	GHashTable *by_field; /* from an owned Span to each of those */
} ConvertedTable;

struct TypeConverter
{
	const Config *config;
	GHashTable *tables; /* from OID to ConvertedTable */
	Buffer text;
	Buffer spare_lines; /* empty; swapped with the buffer that is converted */
};

static void
free_column(void *item)
{
	ConvertedColumn *column = item;

	g_free(column->name);
	conversion_free(column->conversion);
	g_free(column);
}

static void
free_table(void *item)
{
	ConvertedTable *table = item;

	g_hash_table_unref(table->by_field);
	g_ptr_array_unref(table->converted);
	g_ptr_array_unref(table->columns);
	g_free(table);
}

TypeConverter *
type_converter_new(const Config *config)
{
	ARRAY_EACH (const Rule, rule, config->rules)
		if (rule->settings.types != nullptr && rule->settings.types->len > 0)
			return g_memdup2(&(TypeConverter){config, g_hash_table_new_full(nullptr, nullptr, nullptr, free_table)},
			                 sizeof(TypeConverter));
	return nullptr;
}

void
type_converter_free(TypeConverter *converter)
{
	if (converter == nullptr)
		return;
	g_hash_table_unref(converter->tables);
	buffer_free(&converter->text);
	buffer_free(&converter->spare_lines);
	g_free(converter);
}

/* NULL if the producer does not write the column as text for an override. */
static Conversion *
new_column_conversion(const Config *config, json_object *schema, json_object *column)
{
	json_object *source_types = json_get_member(column, "source_types");
	g_auto(TableSettings) settings = {};

	if (source_types == nullptr)
		return nullptr;
	config_get_table_settings(config, json_get_string(schema, "schema") ?: "", json_get_string(schema, "name") ?: "",
	                          &settings);
	return conversion_new(table_settings_get_type_override(&settings, json_get_string(column, "name")), source_types,
	                      (uint32_t) json_get_integer(column, "typid"));
}

/* string is JSON, and so also what _exact holds if the result is not ENCODE_EXACT. */
static EncodeResult
convert_string(const Conversion *conversion, Span string, Buffer *text, Buffer *out)
{
	text->len = 0;
	line_unescape(text, string);
	return conversion_add_value(conversion, out, buffer_text(text), text->len);
}

static void
convert_missing_value(const Conversion *conversion, json_object *column)
{
	g_autofree char *string = g_strdup(json_get_string(column, "fill"));
	g_auto(Buffer) text = {};
	g_auto(Buffer) value = {};

	if (string == nullptr)
	{
		if (conversion->delimiter != '\0' && !json_get_boolean(column, "fill_unknown"))
			json_put_string(column, "fill_exact", EXACT_NULL_ARRAY);
		return;
	}

	EncodeResult result = convert_string(conversion, (Span){string, strlen(string)}, &text, &value);

	json_object_object_del(column, "fill");
	if (result != ENCODE_UNREPRESENTABLE)
		json_put_string(column, "fill", buffer_text(&value));
	if (result != ENCODE_EXACT && json_get_member(column, "fill_exact") == nullptr)
		json_put_string(column, "fill_exact", buffer_text(&text));
}

void
type_converter_convert_schema(const Config *config, json_object *schema)
{
	JSON_ARRAY_EACH (column, json_get_member(schema, "columns"))
	{
		g_autoptr(Conversion) conversion = new_column_conversion(config, schema, column);

		if (conversion == nullptr)
			continue;

		g_autofree char *digest = conversion_get_digest(conversion);

		json_put_string(column, "kind", kind_get_name(conversion->kind));
		json_put_boolean(column, "array", conversion->is_array);
		json_put_string(column, "conversion", digest);
		json_object_object_del(column, "source_types");
		if (conversion->encode != nullptr)
			convert_missing_value(conversion, column);
	}
}

void
type_converter_register_schema(TypeConverter *converter, json_object *schema)
{
	if (converter == nullptr)
		return;

	void *oid = GUINT_TO_POINTER(json_get_integer(schema, "oid"));
	ConvertedTable *table = g_new(ConvertedTable, 1);

	*table = (ConvertedTable){g_ptr_array_new_with_free_func(free_column), g_ptr_array_new(),
	                          g_hash_table_new_full(hash_span, spans_equal, g_free, nullptr)};
	JSON_ARRAY_EACH (item, json_get_member(schema, "columns"))
	{
		g_autoptr(Conversion) conversion = new_column_conversion(converter->config, schema, item);
		ConvertedColumn *column = g_new0(ConvertedColumn, 1);

		column->name = new_quoted_span(json_get_string(item, "name") ?: "");
		g_ptr_array_add(table->columns, column);
		if (conversion == nullptr || conversion->encode == nullptr)
			continue;
		column->conversion = g_steal_pointer(&conversion);
		g_ptr_array_add(table->converted, column);
		g_hash_table_insert(table->by_field, new_quoted_span(json_get_string(item, "field") ?: ""), column);
	}
	g_hash_table_insert(converter->tables, oid, table);
	if (table->converted->len == 0)
		g_hash_table_remove(converter->tables, oid);
}

/* Appends the member, unless BigQuery has no value for it. Returns what _exact needs, which is usually nothing. */
static Span
add_converted_member(TypeConverter *converter, const Conversion *conversion, char separator, JsonMember member,
                     Buffer *out)
{
	size_t start = out->len;

	add_member_name(out, separator, member.name);

	EncodeResult result = member.value.at[0] == '"' ? convert_string(conversion, member.value, &converter->text, out)
	                                                : ENCODE_UNREPRESENTABLE;

	if (result == ENCODE_UNREPRESENTABLE)
		out->len = start;
	return result == ENCODE_EXACT ? (Span){} : member.value;
}

static void
add_member(Buffer *out, char separator, JsonMember member)
{
	add_member_name(out, separator, member.name);
	buffer_add(out, member.value.at, member.value.len);
}

/* The former values of the key's columns have no _exact. */
static void
add_old_values(TypeConverter *converter, const ConvertedTable *table, Span members, Buffer *out)
{
	buffer_add_text(out, ",\"_old\":");

	size_t start = out->len;

	for (JsonMember member; read_member(&members, &member);)
	{
		const ConvertedColumn *column = g_hash_table_lookup(table->by_field, &member.name);
		char separator = out->len == start ? '{' : ',';

		if (column != nullptr)
			add_converted_member(converter, column->conversion, separator, member, out);
		else
			add_member(out, separator, member);
	}
	buffer_add_text(out, out->len == start ? "{}" : "}");
}

/* An unchanged TOAST value is absent, but is not NULL. */
static void
clear_unchanged_columns(const ConvertedTable *table, Span fields)
{
	const char *end = fields.at + fields.len;

	for (Span field = {fields.at + 1}; field.at < end && (field.len = line_get_value_length(field.at, end)) > 0;
	     field.at += field.len + 1)
	{
		ConvertedColumn *column = g_hash_table_lookup(table->by_field, &field);

		if (column != nullptr)
			column->exact = (Span){};
	}
}

/* members is the producer's _exact, or empty. Its entries win, since they have the bytes of invalid UTF-8. */
static void
add_exact_member(const ConvertedTable *table, Span members, Buffer *out)
{
	bool is_needed = members.len > 0;
	char separator = '{';

	ARRAY_EACH (const ConvertedColumn, column, table->converted)
		is_needed |= column->exact.len > 0;
	if (!is_needed)
		return;

	JsonMember next;
	bool has_next = read_member(&members, &next);

	buffer_add_text(out, ",\"_exact\":");
	ARRAY_EACH (const ConvertedColumn, column, table->columns)
	{
		bool is_next = has_next && spans_equal(&next.name, column->name);

		if (!is_next && column->exact.len == 0)
			continue;
		add_member(out, separator, is_next ? next : (JsonMember){*column->name, column->exact});
		separator = ',';
		if (is_next)
			has_next = read_member(&members, &next);
	}
	buffer_add_char(out, '}');
}

static bool
add_row_members(TypeConverter *converter, const ConvertedTable *table, Operation op, Span rest, Buffer *out)
{
	Span exact = {};

	/* An array is NULL unless the line has it, lists it as unchanged, or is a delete, which may have only the key. */
	ARRAY_EACH (ConvertedColumn, column, table->converted)
		column->exact =
		    column->conversion->delimiter != '\0' && op != OP_DELETE ? SPAN_OF("\"" EXACT_NULL_ARRAY "\"") : (Span){};
	for (JsonMember member; read_member(&rest, &member);)
	{
		ConvertedColumn *column = g_hash_table_lookup(table->by_field, &member.name);

		if (column != nullptr)
			column->exact = add_converted_member(converter, column->conversion, ',', member, out);
		else if (SPAN_IS(member.name, "\"_exact\""))
			exact = member.value;
		else if (SPAN_IS(member.name, "\"_old\""))
			add_old_values(converter, table, member.value, out);
		else
			add_member(out, ',', member);
		if (SPAN_IS(member.name, "\"_unchanged\""))
			clear_unchanged_columns(table, member.value);
	}
	add_exact_member(table, exact, out);
	return SPAN_IS(rest, "}");
}

/* The schema in a "ddl" line does not describe the rows that follow it. */
static bool
add_schema_members(TypeConverter *converter, Operation op, Span rest, Buffer *out)
{
	for (JsonMember member; read_member(&rest, &member);)
	{
		if (!SPAN_IS(member.name, "\"shape\""))
		{
			add_member(out, ',', member);
			continue;
		}

		g_autofree char *json = g_strndup(member.value.at, member.value.len);
		g_autoptr(json_object) schema = json_tokener_parse(json);

		if (schema == nullptr)
			return false;
		if (op == OP_SHAPE)
			type_converter_register_schema(converter, schema);
		type_converter_convert_schema(converter->config, schema);
		buffer_printf(out, ",\"shape\":%s", json_dump(schema));
	}
	return SPAN_IS(rest, "}");
}

static bool
reject_line(Error *error)
{
	error_set(error, ERROR_REPAIR, "could not apply \"types\": a line is malformed");
	return error_set_hint(error, "Install the same release of the plugin and the shipper.");
}

bool
type_converter_convert_lines(TypeConverter *converter, Buffer *lines, Error *error)
{
	if (converter == nullptr)
		return true;

	Buffer *out = &converter->spare_lines;
	const char *uncopied = buffer_text(lines);
	const char *end = uncopied + lines->len;
	LineHead head;

	/* If no line changes, nothing is copied. */
	out->len = 0;
	for (const char *line = uncopied; line < end; line = head.next)
	{
		if (!line_parse_head(line, end, &head))
			return reject_line(error);

		const ConvertedTable *table =
		    head.op <= OP_COPY ? g_hash_table_lookup(converter->tables, GUINT_TO_POINTER(head.table)) : nullptr;
		Span rest = {head.rest, head.next - 1 - head.rest};

		if (table == nullptr && head.op != OP_SHAPE && head.op != OP_DDL)
			continue;
		buffer_add(out, uncopied, head.rest - uncopied);
		if (table != nullptr ? !add_row_members(converter, table, head.op, rest, out)
		                     : !add_schema_members(converter, head.op, rest, out))
			return reject_line(error);
		buffer_add_text(out, "}\n");
		uncopied = head.next;
	}
	if (out->len == 0)
		return true;
	buffer_add(out, uncopied, end - uncopied);

	Buffer converted = *out;

	line_buffer_reset(lines);
	line_buffer_reset(&converter->text);
	*out = *lines;
	*lines = converted;
	return true;
}
