#include "conversion/composite.h"

#include "format/document.h"
#include "format/json.h"
#include "format/quoting.h"

/* Each level doubles the quotes inside it, so no real value is this deep. It bounds the recursion on any input. */
constexpr int MAX_DEPTH = 32;

typedef struct DocumentBuilder
{
	Buffer json;
	bool is_approximate;
	int depth;
} DocumentBuilder;

static bool add_value(DocumentBuilder *builder, const SourceType *type, Span value);

/* Consumes one attribute's text. In quotes, a quote or a backslash is doubled. For NULL, Span.text is nullptr. */
static Span
read_attribute(const char **cursor, const char *end, Buffer *scratch)
{
	const char *start = *cursor;
	const char *at = start;

	if (at == end || *at != '"')
	{
		while (at < end && *at != ',')
			at++;
		*cursor = at;
		return (Span){at > start ? start : nullptr, at - start};
	}
	scratch->len = 0;
	for (at++; at < end; at++)
	{
		if ((*at == '"' || *at == '\\') && at + 1 < end && at[1] == *at)
			at++;
		else if (*at == '"')
			break;
		buffer_add_char(scratch, *at);
	}
	*cursor = at + (at < end);
	return (Span){buffer_text(scratch), scratch->len};
}

/* Fails if the text has another number of attributes than the type, as when it predates an ALTER TYPE. */
static bool
add_object(DocumentBuilder *builder, const SourceType *type, Span value)
{
	if (value.len < 2)
		return false;

	const char *cursor = value.text + 1;
	const char *end = value.text + value.len - 1;
	g_auto(Buffer) scratch = {};

	buffer_add_char(&builder->json, '{');
	for (unsigned i = 0; i < type->attributes->len; i++)
	{
		const SourceAttribute *attribute = type->attributes->pdata[i];

		if (i > 0 && (cursor == end || *cursor++ != ','))
			return false;
		buffer_printf(&builder->json, "%s%s:", i > 0 ? "," : "", attribute->member_name);
		if (!add_value(builder, attribute->type, read_attribute(&cursor, end, &scratch)))
			return false;
	}
	buffer_add_char(&builder->json, '}');
	return cursor == end;
}

/* JSON keeps an array's dimensions and NULL elements, but not its lower bounds. */
static bool
add_array(DocumentBuilder *builder, const SourceType *type, Span value)
{
	const char *end = value.text + value.len;
	const char *cursor = memchr(value.text, '{', value.len);
	g_auto(Buffer) scratch = {};

	if (cursor == nullptr)
		return false;
	builder->is_approximate |= cursor != value.text;
	while (cursor < end)
	{
		if (*cursor == '{' || *cursor == '}' || *cursor == type->delimiter)
		{
			buffer_add_text(&builder->json, *cursor == '{' ? "[" : *cursor == '}' ? "]" : ",");
			cursor++;
		}
		else if (!add_value(builder, type->element, parse_array_element(&cursor, end, type->delimiter, &scratch)))
			return false;
	}
	return true;
}

/* A document that is just null would read like SQL's NULL. */
static bool
add_document(DocumentBuilder *builder, Span value)
{
	size_t start = builder->json.len;

	while (value.len > 0 && g_ascii_isspace(value.text[0]))
		value = (Span){value.text + 1, value.len - 1};
	builder->is_approximate |= value.len > 0 && value.text[0] == 'n';
	buffer_add(&builder->json, value.text, value.len);
	return builder->json.len > start;
}

static bool
add_scalar(DocumentBuilder *builder, Codec codec, Span value)
{
	bool is_number = codec == CODEC_INTEGER || codec == CODEC_BIGINT || codec == CODEC_FLOAT || codec == CODEC_NUMERIC;

	if (codec == CODEC_JSON || codec == CODEC_JSONB)
		return add_document(builder, value);
	if (codec == CODEC_BOOL)
		buffer_add_text(&builder->json, value.len > 0 && value.text[0] == 't' ? "true" : "false");
	else if (is_number && value.len > 0 && g_ascii_isdigit(value.text[value.len - 1]))
	{
		builder->is_approximate |= value.len == 2 && memcmp(value.text, "-0", 2) == 0;
		buffer_add(&builder->json, value.text, value.len);
	}
	else
		json_add_string(&builder->json, value.text, value.len);
	return true;
}

static bool
add_value(DocumentBuilder *builder, const SourceType *type, Span value)
{
	if (value.text == nullptr)
	{
		buffer_add_text(&builder->json, "null");
		return true;
	}
	if (type->attributes == nullptr && type->element == nullptr)
		return add_scalar(builder, type->default_mapping.codec, value);

	bool succeeded = ++builder->depth <= MAX_DEPTH &&
	                 (type->element != nullptr ? add_array(builder, type, value) : add_object(builder, type, value));

	builder->depth--;
	return succeeded;
}

EncodeResult
composite_add_json(Buffer *out, const SourceType *type, const char *text, size_t len)
{
	DocumentBuilder builder = {};
	EncodeResult result = ENCODE_UNREPRESENTABLE;

	/* The limits on numbers, keys and nesting are those of any other document. */
	if (add_value(&builder, type, (Span){text, len}))
		result = document_add_json(out, builder.json.data, builder.json.len, true);
	buffer_free(&builder.json);
	return result == ENCODE_EXACT && builder.is_approximate ? ENCODE_APPROXIMATE : result;
}
