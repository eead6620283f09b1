#include "document.h"

#include <stdlib.h>

#include "decimal.h"
#include "digits.h"
#include "json.h"
#include "quoting.h"
#include "utf8.h"

/* Up to this many keys, comparing every pair is faster than sorting. */
static constexpr size_t MAX_UNSORTED_KEYS = 24;

/* The input is copied to out lazily, in runs between the spans that must change. It is copied up to copied_end. */
typedef struct Scanner
{
	Buffer *out;
	const char *copied_end;
	const char *cursor;
	const char *end;
	EncodeResult result;
	int depth;
	bool allows_duplicate_keys;
	Buffer key_hashes;   /* a hash for each key of the open objects */
	size_t *key_offsets; /* for each open level, the offset of its first hash in key_hashes */
} Scanner;

static bool
is_space(char c)
{
	return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static uint32_t
read_code_unit(const char **cursor, const char *end)
{
	uint32_t code = 0;

	if (end - *cursor < 6 || (*cursor)[0] != '\\' || (*cursor)[1] != 'u')
		return 0;
	for (int i = 2; i < 6; i++)
		code = code << 4 | decode_hex_digit((*cursor)[i]);
	*cursor += 6;
	return code;
}

/* Consumes an escape and returns its code point, or 0 for what BigQuery may reject: NUL or an unpaired surrogate. */
static uint32_t
read_escape(const char **cursor, const char *end)
{
	static const char control_characters[256] = {['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
	uint32_t code, low;

	if (end - *cursor < 2 || **cursor != '\\')
		return 0;
	code = (unsigned char) (*cursor)[1];
	if (code != 'u')
	{
		*cursor += 2;
		return control_characters[code] ? (uint32_t) control_characters[code] : code;
	}
	code = read_code_unit(cursor, end);
	if (code < 0xd800 || code > 0xdfff)
		return code;
	low = read_code_unit(cursor, end);
	return code < 0xdc00 && low >= 0xdc00 && low <= 0xdfff ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

/* Hashes code points, because a key can be escaped in several ways. A collision only moves the value to _exact. */
static uint64_t
hash_key(const char *cursor, const char *end)
{
	uint64_t hash = 1;

	while (cursor < end)
	{
		uint32_t code = (unsigned char) *cursor;
		size_t size = code < 0x80 ? 1 : utf8_decode(cursor, end - cursor, &code);

		if (code == '\\')
			code = read_escape(&cursor, end);
		else
			cursor += size ? size : 1;
		hash = (hash ^ code) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 32;
	}
	return hash;
}

static int
compare_hashes(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *) a, y = *(const uint64_t *) b;

	return (x > y) - (x < y);
}

static bool
has_duplicates(uint64_t *hashes, size_t count)
{
	if (count > MAX_UNSORTED_KEYS)
		qsort(hashes, count, sizeof(uint64_t), compare_hashes);
	for (size_t i = 1; i < count; i++)
		for (size_t j = count > MAX_UNSORTED_KEYS ? i - 1 : 0; j < i; j++)
			if (hashes[i] == hashes[j])
				return true;
	return false;
}

static void
record_if_key(Scanner *scanner, const char *start)
{
	const char *next = scanner->cursor;
	uint64_t hash;

	while (next < scanner->end && is_space(*next))
		next++;
	if (next == scanner->end || *next != ':')
		return;
	hash = hash_key(start, scanner->cursor - 1);
	buffer_add(&scanner->key_hashes, &hash, sizeof(hash));
}

static bool
scan_string(Scanner *scanner)
{
	const char *start = scanner->cursor;

	for (;;)
	{
		scanner->cursor += json_plain_prefix(scanner->cursor, scanner->end - scanner->cursor);
		if (scanner->cursor < scanner->end && *scanner->cursor == '"')
			break;
		if (read_escape(&scanner->cursor, scanner->end) == 0)
			return false;
	}
	scanner->cursor++;
	if (scanner->allows_duplicate_keys)
		record_if_key(scanner, start);
	return true;
}

/* Copies the pending input up to start, and omits the span from start to the cursor. */
static void
drop_span(Scanner *scanner, const char *start)
{
	buffer_add(scanner->out, scanner->copied_end, start - scanner->copied_end);
	scanner->copied_end = scanner->cursor;
}

static void
scan_number(Scanner *scanner)
{
	const char *start = scanner->cursor - 1;
	bool has_exponent = false;

	for (; scanner->cursor < scanner->end; scanner->cursor++)
	{
		char c = *scanner->cursor;

		if (c == 'e' || c == 'E')
			has_exponent = true;
		else if (!is_digit(c) && c != '.' && c != '-' && c != '+')
			break;
	}
	if ((!has_exponent && scanner->cursor - start <= DOCUMENT_SAFE_DIGITS) ||
	    decimal_is_exact_in_json(start, scanner->cursor - start))
		return;
	drop_span(scanner, start);
	decimal_add_nearest_double(scanner->out, start, scanner->cursor - start);
	scanner->result = ENCODE_APPROXIMATE;
}

/* Returns false for an object with duplicate keys: BigQuery keeps the first, whereas PostgreSQL returns the last. */
static bool
close_level(Scanner *scanner)
{
	size_t first, count;

	if (scanner->depth == 0)
		return false;
	first = scanner->key_offsets[--scanner->depth];
	count = (scanner->key_hashes.len - first) / sizeof(uint64_t);
	scanner->key_hashes.len = first;
	return count < 2 || !has_duplicates((uint64_t *) (scanner->key_hashes.data + first), count);
}

static bool
scan_token(Scanner *scanner)
{
	char c = *scanner->cursor++;

	switch (c)
	{
		case '"':
			return scan_string(scanner);
		case '{':
		case '[':
			if (scanner->depth == DOCUMENT_MAX_DEPTH)
				return false;
			scanner->key_offsets[scanner->depth++] = scanner->key_hashes.len;
			return true;
		case '}':
		case ']':
			return close_level(scanner);
		case '\n':
		case '\r':
		case '\t':
			drop_span(scanner, scanner->cursor - 1);
			return true;
		default:
			if (is_digit(c) || c == '-')
				scan_number(scanner);
			return true;
	}
}

EncodeResult
document_add_json(Buffer *out, const char *text, size_t len, bool allows_duplicate_keys)
{
	size_t key_offsets[DOCUMENT_MAX_DEPTH];
	size_t start = out->len;
	Scanner scanner = {.out = out,
	                   .cursor = text,
	                   .end = text + len,
	                   .allows_duplicate_keys = allows_duplicate_keys,
	                   .key_offsets = key_offsets};
	bool is_representable;

	while (scanner.cursor < scanner.end && is_space(*scanner.cursor))
		scanner.cursor++;
	while (scanner.cursor < scanner.end && is_space(scanner.end[-1]))
		scanner.end--;
	scanner.copied_end = scanner.cursor;

	/* A load job does not distinguish a top-level JSON null from SQL NULL. */
	is_representable = scanner.cursor < scanner.end && *scanner.cursor != 'n';
	while (is_representable && scanner.cursor < scanner.end)
		is_representable = scan_token(&scanner);
	if (scanner.key_hashes.data)
		buffer_free(&scanner.key_hashes);
	if (!is_representable || scanner.depth != 0)
	{
		out->len = start;
		return ENCODE_UNREPRESENTABLE;
	}
	drop_span(&scanner, scanner.end);
	return scanner.result;
}

/* Parses "key"=>"value", "key"=>NULL. */
EncodeResult
document_add_hstore(Buffer *out, const char *text, size_t len)
{
	const char *end = text + len;
	Buffer scratch = {};

	buffer_add_char(out, '{');
	while (text < end)
	{
		char c = *text;

		if (c == '"')
		{
			Span string = parse_quoted_string(&text, end, &scratch);

			json_add_string(out, string.text, string.len);
			continue;
		}
		if (c == '=' || c == ',' || c == 'N')
			buffer_add_text(out, c == '=' ? ": " : c == ',' ? ", " : "null");
		text++;
	}
	buffer_add_char(out, '}');
	buffer_free(&scratch);
	return ENCODE_EXACT;
}
