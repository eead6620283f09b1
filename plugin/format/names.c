#include "names.h"

#include <stdlib.h>

#include "digits.h"
#include "utf8.h"

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Prepended to a name that BigQuery or wal2bq reserves. */
#define ESCAPE_PREFIX "src"

typedef struct CodeRange
{
	uint32_t first;
	uint32_t last;
} CodeRange;

/* Case folding: every step-th code point of range maps to itself plus shift. */
typedef struct FoldRange
{
	CodeRange range;
	uint32_t step;
	int32_t shift;
} FoldRange;

#include "unicode_tables.h"

static const char *const metadata_columns[] = {
    "_rel",     "_table", "_op",        "_pos",   "_lsn",        "_commit_time", "_leaf",       "_key",
    "_old_key", "_old",   "_unchanged", "_exact", "_valid_from", "_valid_to",    "_is_deleted",
};

static const char *const reserved_column_prefixes[] = {
    "_table_",
    "_file_",
    "_partition",
    "_row_timestamp",
    "__root__",
    "_colidentifier",
    "_change_sequence_number",
    "_change_type",
    "_change_timestamp",
    "_field_",
    "_wal2bq",
};

static const char *const reserved_table_suffixes[] = {"__log", "__live", "__history", "__mark"};

static int
compare_with_range(const void *key, const void *element)
{
	uint32_t code = *(const uint32_t *) key;
	const CodeRange *range = element;

	return code < range->first ? -1 : code > range->last;
}

/* Consumes one character. An invalid byte is returned as U+FFFD, which is not allowed in any name. */
static uint32_t
read_code_point(const char **name)
{
	uint32_t code;
	size_t size = utf8_decode(*name, strnlen(*name, 4) + (**name == '\0'), &code);

	*name += size ? size : 1;
	return size ? code : 0xfffd;
}

static uint32_t
read_folded_code_point(const char **name)
{
	uint32_t code = read_code_point(name);
	const FoldRange *fold;

	if (code < 0x80)
		return code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
	fold = bsearch(&code, fold_ranges, ARRAY_LENGTH(fold_ranges), sizeof(FoldRange), compare_with_range);
	return fold && (code - fold->range.first) % fold->step == 0 ? code + fold->shift : code;
}

static bool
is_ascii_word_character(uint32_t code)
{
	return code == '_' || (code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
}

static bool
is_allowed(uint32_t code, const char *punctuation)
{
	if (code < 0x80)
		return is_ascii_word_character(code) || strchr(punctuation, (int) code) != nullptr;
	return bsearch(&code, name_ranges, ARRAY_LENGTH(name_ranges), sizeof(CodeRange), compare_with_range) != nullptr;
}

static void
add_sanitized(Buffer *out, const char *name, const char *punctuation)
{
	if (*name == '\0')
		buffer_add_char(out, '_');
	while (*name)
	{
		const char *start = name;

		if (is_allowed(read_code_point(&name), punctuation))
			buffer_add(out, start, name - start);
		else
			buffer_add_char(out, '_');
	}
}

/* Also matches a name that lacks only the prefix's final underscore, which name_unique could append. */
static bool
has_prefix(const char *name, const char *prefix)
{
	for (; *prefix; prefix++)
	{
		if (*name == '\0')
			return strcmp(prefix, "_") == 0;
		if (read_folded_code_point(&name) != (uint32_t) *prefix)
			return false;
	}
	return true;
}

static bool
is_reserved_column(const char *name)
{
	if (name[0] != '_')
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(metadata_columns); i++)
		if (name_columns_collide(name, metadata_columns[i]))
			return true;
	for (size_t i = 0; i < ARRAY_LENGTH(reserved_column_prefixes); i++)
		if (has_prefix(name, reserved_column_prefixes[i]))
			return true;
	return false;
}

static void
insert_string(Buffer *out, size_t offset, const char *text)
{
	size_t len = strlen(text);

	buffer_reserve(out, len);
	memmove(out->data + offset + len, out->data + offset, out->len - offset);
	put_bytes(out->data + offset, text, len);
	out->len += len;
}

void
name_for_column(Buffer *out, const char *name)
{
	size_t start = out->len;

	add_sanitized(out, name, " -&%=+:'<>#|");
	if (is_reserved_column(buffer_text(out) + start))
		insert_string(out, start, ESCAPE_PREFIX);
}

void
name_for_table(Buffer *out, const char *name)
{
	size_t start = out->len;

	add_sanitized(out, name, " -");
	if (has_prefix(buffer_text(out) + start, "wal2bq_"))
		insert_string(out, start, ESCAPE_PREFIX "_");
	for (size_t i = 0; i < ARRAY_LENGTH(reserved_table_suffixes); i++)
	{
		size_t len = strlen(reserved_table_suffixes[i]);

		if (out->len - start >= len && memcmp(out->data + out->len - len, reserved_table_suffixes[i], len) == 0)
			buffer_add_char(out, '_');
	}
}

/*
 * Dataset names are ASCII. Other characters are written as uXXXX, because underscores would make all non-Latin names of
 * one length collide.
 */
void
name_for_dataset(Buffer *out, const char *name)
{
	size_t start = out->len;

	while (*name)
	{
		uint32_t code = read_code_point(&name);
		char hex[8];
		size_t digits = code > 0xffff ? 6 : 4;

		if (code < 0x80)
		{
			buffer_add_char(out, is_ascii_word_character(code) ? (char) code : '_');
			continue;
		}
		buffer_add_char(out, 'u');
		buffer_add(out, put_hex32(hex, code) - digits, digits);
	}

	/* A leading underscore would hide the dataset. */
	if (out->len == start || out->data[start] == '_')
		insert_string(out, start, ESCAPE_PREFIX);
}

bool
name_columns_collide(const char *a, const char *b)
{
	while (*a && *b)
		if (read_folded_code_point(&a) != read_folded_code_point(&b))
			return false;
	return *a == *b;
}

uint32_t
name_column_hash(const char *name)
{
	uint32_t hash = 2166136261U;

	while (*name)
		hash = (hash ^ read_folded_code_point(&name)) * 16777619;
	return hash;
}

void
name_unique(Buffer *name, bool (*is_used)(const char *name, void *context), void *context)
{
	size_t len = name->len;

	for (int number = 2; is_used(buffer_text(name), context); number++)
	{
		name->len = len;
		buffer_add_char(name, '_');
		buffer_add_integer(name, number);
	}
}
