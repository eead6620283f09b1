#include "key.h"

#include "digits.h"
#include "json.h"
#include "utf8.h"

static constexpr size_t HASH_BYTES = 16;

/* A longer value contributes its own digest to the row hash, which avoids copying it. */
static constexpr size_t MAX_INLINE_HASH_BYTES = 1024;

static void
add_row_hash(Buffer *out, const RelationSchema *schema, const Cell *cells, Sha256 sha256, Buffer *scratch)
{
	unsigned char digest[32];
	char *end;

	for (int i = 0; i < schema->column_count; i++)
	{
		const Cell *cell = &cells[i];
		int attnum = schema->columns[i].attnum;
		size_t len;

		if (cell->state != CELL_TEXT)
			continue;
		len = cell->len > MAX_INLINE_HASH_BYTES ? MAX_INLINE_HASH_BYTES + 1 : cell->len;
		buffer_add(scratch, (unsigned char[]){attnum >> 8, attnum & 0xff, len >> 8, len & 0xff}, 4);
		if (len <= MAX_INLINE_HASH_BYTES)
			buffer_add(scratch, cell->text, len);
		else
		{
			sha256(cell->text, cell->len, digest);
			buffer_add(scratch, digest, sizeof(digest));
		}
	}
	sha256(buffer_text(scratch), scratch->len, digest);

	end = buffer_reserve(out, 2 * HASH_BYTES + 2);
	*end++ = '"';
	end = put_hex(end, digest, HASH_BYTES);
	*end++ = '"';
	buffer_commit(out, end);
}

static void
add_escaped_part(Buffer *key, const Cell *cell)
{
	size_t start = 0;

	if (cell->state != CELL_TEXT)
	{
		buffer_add_text(key, "\\N");
		return;
	}
	for (size_t i = 0; i < cell->len; i++)
		if (cell->text[i] == ',' || cell->text[i] == '\\')
		{
			utf8_add_escaped(key, cell->text + start, i - start);
			buffer_add_char(key, '\\');
			start = i;
		}
	utf8_add_escaped(key, cell->text + start, cell->len - start);
}

/* Fast path for a key that needs neither key nor JSON escapes. Otherwise appends nothing and returns false. */
static bool
try_add_plain_key(Buffer *out, const RelationSchema *schema, const Cell *cells)
{
	size_t start = out->len;
	char separator = '"';
	bool is_plain = true;

	for (int i = 0, remaining_keys = schema->key_count; is_plain && remaining_keys > 0; i++)
	{
		const char *text = cells[i].text;
		size_t len = cells[i].state == CELL_TEXT ? cells[i].len : 0;
		char *end;

		if (!schema->columns[i].key)
			continue;
		is_plain = len > 0;
		end = buffer_reserve(out, len + 1);
		*end++ = separator;
		for (size_t j = 0; j < len; j++)
		{
			is_plain &= (signed char) text[j] >= ' ' && text[j] != '"' && text[j] != ',' && text[j] != '\\';
			*end++ = text[j];
		}
		buffer_commit(out, end);
		separator = ',';
		remaining_keys--;
	}
	buffer_add_char(out, '"');
	if (!is_plain)
		out->len = start;
	return is_plain;
}

void
key_add(Buffer *out, const RelationSchema *schema, const Cell *cells, Sha256 sha256, Buffer *scratch)
{
	scratch->len = 0;
	if (schema->key_count == 0)
	{
		add_row_hash(out, schema, cells, sha256, scratch);
		return;
	}
	if (try_add_plain_key(out, schema, cells))
		return;
	for (int i = 0; i < schema->column_count; i++)
		if (schema->columns[i].key)
		{
			add_escaped_part(scratch, &cells[i]);
			buffer_add_char(scratch, ',');
		}
	json_add_string(out, scratch->data, scratch->len - 1);
}
