#include "rows/layout.h"

#include <stdio.h>
#include <strings.h>

#include "format/json.h"
#include "rows/chunk.h"
#include "rows/range.h"
#include "rows/wire.h"

/* From protobuf's descriptor.proto, and BigQuery's annotations.proto. */
enum
{
	MESSAGE_NAME = 1,
	MESSAGE_FIELD = 2,
	MESSAGE_NESTED_TYPE = 3,

	FIELD_DESCRIPTOR_NAME = 1,
	FIELD_DESCRIPTOR_NUMBER = 3,
	FIELD_DESCRIPTOR_LABEL = 4,
	FIELD_DESCRIPTOR_TYPE = 5,
	FIELD_DESCRIPTOR_TYPE_NAME = 6,
	FIELD_DESCRIPTOR_OPTIONS = 8,
	FIELD_DESCRIPTOR_JSON_NAME = 10,
	OPTION_COLUMN_NAME = 454943157,

	LABEL_OPTIONAL = 1,
	LABEL_REPEATED = 3,

	TYPE_DOUBLE = 1,
	TYPE_INT64 = 3,
	TYPE_INT32 = 5,
	TYPE_BOOL = 8,
	TYPE_STRING = 9,
	TYPE_MESSAGE = 11,
	TYPE_BYTES = 12
};

static const struct
{
	int type;
	int wire_type;
} proto_types[] = {[KIND_BOOL] = {TYPE_BOOL, WIRE_VARINT},
                   [KIND_INT64] = {TYPE_INT64, WIRE_VARINT},
                   [KIND_FLOAT64] = {TYPE_DOUBLE, WIRE_FIXED64},
                   [KIND_NUMERIC] = {TYPE_STRING, WIRE_LEN},
                   [KIND_BIGNUMERIC] = {TYPE_STRING, WIRE_LEN},
                   [KIND_STRING] = {TYPE_STRING, WIRE_LEN},
                   [KIND_BYTES] = {TYPE_BYTES, WIRE_LEN},
                   [KIND_DATE] = {TYPE_INT32, WIRE_VARINT},
                   [KIND_TIME] = {TYPE_STRING, WIRE_LEN},
                   [KIND_DATETIME] = {TYPE_STRING, WIRE_LEN},
                   [KIND_TIMESTAMP] = {TYPE_INT64, WIRE_VARINT},
                   [KIND_JSON] = {TYPE_STRING, WIRE_LEN},
                   [KIND_INTERVAL] = {TYPE_STRING, WIRE_LEN},
                   [KIND_GEOGRAPHY] = {TYPE_STRING, WIRE_LEN},
                   [KIND_DATE_RANGE] = {TYPE_MESSAGE, WIRE_LEN},
                   [KIND_DATETIME_RANGE] = {TYPE_MESSAGE, WIRE_LEN},
                   [KIND_TIMESTAMP_RANGE] = {TYPE_MESSAGE, WIRE_LEN}};

static void
add_string_field(Buffer *out, int number, const char *text)
{
	wire_add_bytes(out, WIRE_TAG(number, WIRE_LEN), text, strlen(text));
}

/* A column whose name looks like an alias is aliased too, so that no two fields share a name. */
#define ALIAS_PREFIX "wal2bq_column_"

bool
layout_is_identifier(const char *name)
{
	size_t plain_length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

	return name[plain_length] == '\0' && name[0] > '9';
}

static bool
needs_alias(const char *name)
{
	return !layout_is_identifier(name) || strncasecmp(name, ALIAS_PREFIX, strlen(ALIAS_PREFIX)) == 0;
}

/* Every field is optional or repeated: under proto2, an absent one is NULL and a written zero is zero. */
static void
describe_field(Buffer *out, const char *name, int number, ValueKind kind, bool array)
{
	WireField field = wire_begin_field(out, WIRE_TAG(MESSAGE_FIELD, WIRE_LEN), 0);
	bool is_aliased = needs_alias(name);
	g_autofree char *field_name = is_aliased ? g_strdup_printf(ALIAS_PREFIX "%d", number) : g_strdup(name);
	g_autofree char *range_name = kind_is_range(kind) ? g_strdup_printf(ALIAS_PREFIX "%d_range", number) : nullptr;

	add_string_field(out, FIELD_DESCRIPTOR_NAME, field_name);

	/* By default line_1 and line1 would get the same JSON name, which some protobuf libraries reject. */
	add_string_field(out, FIELD_DESCRIPTOR_JSON_NAME, field_name);
	wire_add_number(out, WIRE_TAG(FIELD_DESCRIPTOR_NUMBER, WIRE_VARINT), number);
	wire_add_number(out, WIRE_TAG(FIELD_DESCRIPTOR_LABEL, WIRE_VARINT), array ? LABEL_REPEATED : LABEL_OPTIONAL);
	wire_add_number(out, WIRE_TAG(FIELD_DESCRIPTOR_TYPE, WIRE_VARINT), proto_types[kind].type);
	if (range_name != nullptr)
		add_string_field(out, FIELD_DESCRIPTOR_TYPE_NAME, range_name);
	if (is_aliased)
	{
		WireField options = wire_begin_field(out, WIRE_TAG(FIELD_DESCRIPTOR_OPTIONS, WIRE_LEN), 0);

		add_string_field(out, OPTION_COLUMN_NAME, name);
		wire_end_field(out, options);
	}
	wire_end_field(out, field);
	if (range_name == nullptr)
		return;

	/* The descriptor must be self-contained, so the range's message is nested in the row's. */
	WireField message = wire_begin_field(out, WIRE_TAG(MESSAGE_NESTED_TYPE, WIRE_LEN), 0);

	add_string_field(out, MESSAGE_NAME, range_name);
	describe_field(out, "start", RANGE_FIELD_START, kind_get_range_element(kind), false);
	describe_field(out, "end", RANGE_FIELD_END, kind_get_range_element(kind), false);
	wire_end_field(out, message);
}

static void
describe_metadata_fields(Buffer *out, LayoutStyle style)
{
	describe_field(out, "_pos", FIELD_POS, KIND_STRING, false);
	describe_field(out, "_key", FIELD_KEY, KIND_STRING, false);
	describe_field(out, "_commit_time", FIELD_COMMIT_TIME, KIND_TIMESTAMP, false);
	describe_field(out, "_leaf", FIELD_LEAF, KIND_INT64, false);
	describe_field(out, "_exact", FIELD_EXACT, KIND_JSON, false);
	if (style == LAYOUT_UPSERT)
	{
		describe_field(out, "_CHANGE_TYPE", FIELD_CHANGE_TYPE, KIND_STRING, false);
		describe_field(out, "_CHANGE_SEQUENCE_NUMBER", FIELD_SEQUENCE, KIND_STRING, false);
		return;
	}
	describe_field(out, "_op", FIELD_OP, KIND_STRING, false);
	describe_field(out, "_old_key", FIELD_OLD_KEY, KIND_STRING, false);
	describe_field(out, "_unchanged", FIELD_UNCHANGED, KIND_STRING, true);
}

static Member
member_new(char separator, const char *name)
{
	Buffer text = {};

	if (name == nullptr)
		return (Member){};
	buffer_add_char(&text, separator);
	json_add_string(&text, name, strlen(name));
	buffer_add_char(&text, ':');
	memset(buffer_reserve(&text, CHUNK_SIZE), 0, CHUNK_SIZE);
	return (Member){g_realloc(text.data, text.len + CHUNK_SIZE), text.len};
}

Layout *
layout_new(LayoutStyle style, int epoch, const LayoutColumn *columns, int column_count)
{
	Layout *layout = g_new0(Layout, 1);

	layout->style = style;
	layout->column_count = column_count;
	snprintf(layout->epoch, sizeof(layout->epoch), "%0*x", EPOCH_DIGITS, epoch & 0xFFFF);
	layout->columns = g_new0(LayoutColumn, column_count);
	layout->encodings = g_new0(ColumnEncoding, column_count);
	add_string_field(&layout->descriptor, MESSAGE_NAME, "Row");
	if (style != LAYOUT_PLAIN)
		describe_metadata_fields(&layout->descriptor, style);
	for (int i = 0; i < column_count; i++)
	{
		const LayoutColumn *column = &columns[i];
		int number = FIELD_FIRST_COLUMN + i;
		char separator = style == LAYOUT_PLAIN && i == 0 ? '{' : ',';

		layout->columns[i] = (LayoutColumn){g_strdup(column->name), g_strdup(column->field), g_strdup(column->target),
		                                    column->kind,           column->array,           column->target_kind};
		layout->encodings[i] = (ColumnEncoding){.field = member_new(separator, column->field),
		                                        .target = member_new(separator, column->target),
		                                        .name = member_new(',', column->name ?: column->field),
		                                        .kind = column->kind,
		                                        .target_kind = column->target_kind,
		                                        .array = column->array,
		                                        .has_same_name = string_equal(column->field, column->target),
		                                        .tag = WIRE_TAG(number, proto_types[column->target_kind].wire_type)};
		if (column->target != nullptr)
			describe_field(&layout->descriptor, column->target, number, column->target_kind, column->array);
	}
	return layout;
}

void
layout_free(Layout *layout)
{
	if (layout == nullptr)
		return;
	for (int i = 0; i < layout->column_count; i++)
	{
		g_free((char *) layout->columns[i].name);
		g_free((char *) layout->columns[i].field);
		g_free((char *) layout->columns[i].target);
		g_free((char *) layout->encodings[i].field.at);
		g_free((char *) layout->encodings[i].target.at);
		g_free((char *) layout->encodings[i].name.at);
	}
	g_free(layout->columns);
	g_free(layout->encodings);
	buffer_free(&layout->descriptor);
	g_free(layout);
}

const LayoutColumn *
layout_get_columns(const Layout *layout, int *column_count)
{
	*column_count = layout->column_count;
	return layout->columns;
}

const Buffer *
layout_get_descriptor(const Layout *layout)
{
	return &layout->descriptor;
}
