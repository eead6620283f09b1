#include "destination/canonical.h"

#include <errno.h>
#include <math.h>

#include "format/digits.h"
#include "format/document.h"
#include "rows/decode.h"
#include "rows/token.h"

/* An array column adds a level. */
constexpr int MAX_DEPTH = DOCUMENT_MAX_DEPTH + 1;

/* Every integer of at most this many characters fits in 64 bits. */
constexpr size_t SAFE_INTEGER_LENGTH = 18;

/* The offsets of an object's member in the output. */
typedef struct Member
{
	size_t start;
	size_t end;
} Member;

typedef struct Writer
{
	Buffer *out;
	Buffer members; /* of the open objects */
	Buffer temporary;
	int depth;
	struct
	{
		bool is_object;
		size_t first_member;
	} levels[MAX_DEPTH];
} Writer;

static const char *
add_string(Writer *writer, const char *at, const char *end)
{
	bool has_escapes = false;
	const char *string_end = token_skip_string(at, end, &has_escapes);

	if (string_end == nullptr)
		return end;
	if (!has_escapes)
	{
		buffer_add(writer->out, at, string_end - at);
		return string_end;
	}
	writer->temporary.len = 0;
	line_unescape(&writer->temporary, (Span){at, string_end - at});
	buffer_add_char(writer->out, '"');
	for (size_t i = 0; i < writer->temporary.len; i++)
	{
		char c = writer->temporary.data[i];

		if (c == '"' || c == '\\')
			buffer_add_char(writer->out, '\\');
		buffer_add_char(writer->out, c);
	}
	buffer_add_char(writer->out, '"');
	return string_end;
}

/* BigQuery stores these as integers, and every other number as a double. */
static bool
fits_64_bits(Span digits)
{
	if (digits.len <= SAFE_INTEGER_LENGTH)
		return true;
	errno = 0;
	if (digits.at[0] == '-')
		(void) strtoll(digits.at, nullptr, 10);
	else
		(void) strtoull(digits.at, nullptr, 10);
	return errno == 0;
}

static const char *
add_number(Buffer *out, const char *at, const char *end)
{
	Span number = {at, 1};
	bool is_integer = true;
	double value;

	for (char c; at + number.len < end && (is_digit(c = at[number.len]) || strchr("+-.eE", c)); number.len++)
		is_integer &= is_digit(c);
	if (is_integer && at[*at == '-'] != '0' && fits_64_bits(number))
		buffer_add(out, number.at, number.len);
	else if ((value = decode_float(number)) != 0 && value == trunc(value))
		buffer_printf(out, "%.0f", value);
	else
		canonical_float_add(out, value);
	return at + number.len;
}

/* Compares the unescaped bytes of the names. */
static int
compare_members(const void *a, const void *b, void *json)
{
	const unsigned char *x = (unsigned char *) json + ((const Member *) a)->start + 1;
	const unsigned char *y = (unsigned char *) json + ((const Member *) b)->start + 1;

	for (; *x != '"' && *y != '"'; x++, y++)
	{
		x += *x == '\\';
		y += *y == '\\';
		if (*x != *y)
			return *x - *y;
	}
	return (*y == '"') - (*x == '"');
}

/* Sorts an object's members in the output. */
static void
close_level(Writer *writer)
{
	Buffer *out = writer->out;
	size_t first = writer->levels[--writer->depth].first_member;
	size_t count = (writer->members.len - first) / sizeof(Member);

	writer->members.len = first;
	if (count < 2)
		return;

	Member *members = (Member *) (writer->members.data + first);
	size_t start = members[0].start;

	for (size_t i = 0; i < count; i++)
		members[i].end = i + 1 < count ? members[i + 1].start - 1 : out->len;
	qsort_r(members, count, sizeof(Member), compare_members, out->data);
	writer->temporary.len = 0;
	for (size_t i = 0; i < count; i++)
	{
		buffer_add(&writer->temporary, out->data + members[i].start, members[i].end - members[i].start);
		buffer_add_char(&writer->temporary, ',');
	}
	memcpy(out->data + start, writer->temporary.data, out->len - start);
}

static const char *
add_token(Writer *writer, const char *at, const char *end)
{
	char c = *at;

	if (c == '"')
	{
		/* In an object, a string that does not follow a colon is a member's name. */
		if (writer->depth > 0 && writer->levels[writer->depth - 1].is_object &&
		    writer->out->data[writer->out->len - 1] != ':')
			buffer_add(&writer->members, &(Member){writer->out->len}, sizeof(Member));
		return add_string(writer, at, end);
	}
	if (c == '-' || is_digit(c))
		return add_number(writer->out, at, end);
	if ((c == '{' || c == '[') && writer->depth < MAX_DEPTH)
	{
		writer->levels[writer->depth].is_object = c == '{';
		writer->levels[writer->depth++].first_member = writer->members.len;
	}
	else if ((c == '}' || c == ']') && writer->depth > 0)
		close_level(writer);
	if (c != ' ')
		buffer_add_char(writer->out, c);
	return at + 1;
}

void
canonical_json_add(Buffer *out, Span value)
{
	const char *end = value.at + value.len;
	Writer writer; /* not zeroed, since levels is too large to clear for each value */

	writer.out = out;
	writer.members = writer.temporary = (Buffer){};
	writer.depth = 0;
	for (const char *at = value.at; at < end;)
		at = add_token(&writer, at, end);
	buffer_free(&writer.members);
	buffer_free(&writer.temporary);
}
