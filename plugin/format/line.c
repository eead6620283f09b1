#include "line.h"

#include <assert.h>

#include "digits.h"
#include "json.h"
#include "value.h"

#define LITERAL(text) text, sizeof(text) - 1

static const char row_too_long_reason[] = "the row is longer than BigQuery's limit of 100 MB";

/* Formats 32 bits of an LSN as %X does. */
static char *
put_lsn_half(char *end, uint32_t half)
{
	int digits = (35 - __builtin_clz(half | 1)) / 4;

	while (digits-- > 0)
		*end++ = "0123456789ABCDEF"[half >> 4 * digits & 0xf];
	return end;
}

void
line_position_begin_transaction(LinePosition *position, uint64_t commit_lsn, int64_t commit_time)
{
	char *end = position->suffix;

	/* pg_replication_origin_xact_setup can set any commit time, including infinity. */
	if (!timestamp_is_in_range(commit_time))
		commit_time = commit_time < 0 ? BQ_MIN_DAY * MICROSECONDS_PER_DAY : (BQ_MAX_DAY + 1) * MICROSECONDS_PER_DAY - 1;

	put_hex32(put_hex32(position->pos, commit_lsn >> 32), commit_lsn);
	line_position_set_change(position, 0, 0);
	end = put_lsn_half(put_bytes(end, LITERAL("\",\"_lsn\":\"")), commit_lsn >> 32);
	end = put_lsn_half(put_bytes(end, LITERAL("/")), commit_lsn);
	end = put_timestamp(put_bytes(end, LITERAL("\",\"_commit_time\":\"")), commit_time);
	position->suffix_len = put_bytes(end, LITERAL("Z\"")) - position->suffix;
	assert(position->suffix_len <= sizeof(position->suffix));
}

void
line_position_set_change(LinePosition *position, uint64_t change_lsn, uint32_t ordinal)
{
	put_hex32(put_hex32(put_hex32(position->pos + 16, change_lsn >> 32), change_lsn), ordinal);
}

static inline void
add_header(Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *op, size_t op_len,
           uint32_t leaf)
{
	char *end;

	relation_schema_add_fragment(out, schema, schema->header);
	end = buffer_reserve(out, op_len + sizeof(LinePosition) + 48);
	end = put_bytes(put_bytes(end, op, op_len), LITERAL("\",\"_pos\":\""));
	end = put_bytes(end, position->pos, LINE_POSITION_DIGITS);

	/* A copy of constant size is inlined. The bytes past suffix_len are reserved, and overwritten later. */
	memcpy(end, position->suffix, sizeof(position->suffix));
	end += position->suffix_len;
	if (leaf != 0)
		end = put_integer(put_bytes(end, LITERAL(",\"_leaf\":")), leaf);
	buffer_commit(out, end);
}

static void
add_text_member(Buffer *out, const char *member, const char *text)
{
	buffer_add_text(out, member);
	json_add_name(out, text);
}

static void
end_line(Buffer *out)
{
	buffer_add(out, LITERAL("}\n"));
}

/* A key that is unique only within a leaf, as every key of an inheritance child is, has its OID as one more part. */
static inline void
add_key(Buffer *out, RowWriter *writer, const RelationSchema *schema, const LinePosition *position, const Row *row,
        const Cell *cells)
{
	key_add(out, schema, cells, writer->sha256, &writer->scratch);
	if (row->leaf == 0 || (schema->partitioned && !schema->has_leaf_keys))
		return;
	out->data[out->len - 1] = ',';
	buffer_add_integer(out, row->leaf);
	if (row->is_keyless_child)
	{
		buffer_add_char(out, '@');
		buffer_add(out, position->pos, LINE_POSITION_DIGITS);
	}
	buffer_add_char(out, '"');
}

/* Appends _key, and _old_key if it differs. Returns whether it differs. */
static bool
add_keys(Buffer *out, RowWriter *writer, const RelationSchema *schema, const LinePosition *position, const Row *row)
{
	size_t key_start, key_end, old_key_start;

	buffer_add(out, LITERAL(",\"_key\":"));
	key_start = out->len;
	add_key(out, writer, schema, position, row, row->cells);
	if (row->old == nullptr)
		return false;

	key_end = out->len;
	buffer_add(out, LITERAL(",\"_old_key\":"));
	old_key_start = out->len;
	add_key(out, writer, schema, position, row, row->old);
	if (out->len - old_key_start != key_end - key_start ||
	    memcmp(out->data + key_start, out->data + old_key_start, key_end - key_start) != 0)
		return true;
	out->len = key_end;
	return false;
}

/*
 * Replaces CELL_UNCHANGED cells with the old row's values where it has them. Returns the number that remain, or -1 if
 * the consumer cannot resolve one: it looks up the previous value only for a toastable non-key column in an update of a
 * table with a key.
 */
static int
resolve_unchanged_cells(const RelationSchema *schema, Row *row)
{
	int count = 0;

	for (int i = 0; i < schema->column_count; i++)
	{
		if (row->cells[i].state != CELL_UNCHANGED ||
		    (row->op == ROW_DELETE && schema->key_count > 0 && !schema->columns[i].key))
			continue;
		if (row->old && row->old[i].state == CELL_TEXT)
			row->cells[i] = row->old[i];
		else if (row->op != ROW_UPDATE || schema->key_count == 0 || schema->columns[i].key ||
		         !schema->columns[i].toastable)
			return -1;
		else
			count++;
	}
	return count;
}

static void
record_exact_value(RowWriter *writer, const RelationSchema *schema, const RelationColumn *column, const char *text,
                   size_t len)
{
	if (writer->exact.len > 0)
		buffer_add_char(&writer->exact, ',');
	relation_schema_add_fragment(&writer->exact, schema, column->exact_name);
	value_add_exact(&writer->exact, text, len);
}

/* Returns false as soon as out->len is certain to exceed limit, which bounds the memory that one row can use. */
static bool
add_columns(Buffer *out, RowWriter *writer, const RelationSchema *schema, const Row *row, size_t limit)
{
	bool keys_only = row->op == ROW_DELETE && schema->key_count > 0;

	for (int i = 0; i < schema->column_count; i++)
	{
		const RelationColumn *column = &schema->columns[i];
		Cell *cell = &row->cells[i];
		size_t start = out->len;
		EncodeResult result;

		if ((keys_only && !column->key) || cell->state == CELL_UNCHANGED)
			continue;
		if (cell->state == CELL_NULL)
		{
			if (column->type.delimiter)
				record_exact_value(writer, schema, column, LITERAL(EXACT_NULL_ARRAY));
			continue;
		}
		if (start + writer->exact.len > limit)
			return false;
		relation_schema_add_fragment(out, schema, column->member);
		if (cell->state == CELL_DEFERRED && row->encode_deferred(out, i, cell, row->context))
			continue;
		if (cell->len > CELL_MAX_BYTES)
			return false;

		result = value_add(out, &column->type, cell->text, cell->len);
		if (result == ENCODE_UNREPRESENTABLE)
			out->len = start;
		if (result != ENCODE_EXACT)
			record_exact_value(writer, schema, column, cell->text, cell->len);
	}
	return true;
}

/* Each item from offset start on begins with a comma. Overwrites the first comma with open, and appends close. */
static void
enclose_list(Buffer *out, size_t start, char open, char close)
{
	if (out->len == start)
		out->len++;
	buffer_add_char(out, close);
	out->data[start] = open;
}

static void
add_old_key_columns(Buffer *out, const RelationSchema *schema, const Cell *old)
{
	size_t list_start;

	buffer_add(out, LITERAL(",\"_old\":"));
	list_start = out->len;
	for (int i = 0; i < schema->column_count; i++)
	{
		size_t start = out->len;

		if (!schema->columns[i].key || old[i].state != CELL_TEXT)
			continue;
		relation_schema_add_fragment(out, schema, schema->columns[i].member);
		if (value_add(out, &schema->columns[i].type, old[i].text, old[i].len) == ENCODE_UNREPRESENTABLE)
			out->len = start;
	}
	enclose_list(out, list_start, '{', '}');
}

static void
add_unchanged_fields(Buffer *out, const RelationSchema *schema, const Cell *cells)
{
	size_t list_start;

	buffer_add(out, LITERAL(",\"_unchanged\":"));
	list_start = out->len;
	for (int i = 0; i < schema->column_count; i++)
		if (cells[i].state == CELL_UNCHANGED)
		{
			buffer_add_char(out, ',');
			relation_schema_add_fragment(out, schema, relation_column_get_field(&schema->columns[i]));
		}
	enclose_list(out, list_start, '[', ']');
}

static void
add_row_header(Buffer *out, const RelationSchema *schema, const LinePosition *position, const Row *row)
{
	static const char *const ops[] = {[ROW_INSERT] = "insert", [ROW_UPDATE] = "update", [ROW_DELETE] = "delete"};

	if (row->op == ROW_COPY)
		add_header(out, schema, position, LITERAL("copy"), row->leaf);
	else
		add_header(out, schema, position, ops[row->op], strlen("insert"), row->leaf);
}

RowResult
line_add_row(Buffer *out, RowWriter *writer, const RelationSchema *schema, const LinePosition *position, Row *row)
{
	size_t start = out->len;
	size_t limit = start + LINE_MAX_BYTES;
	int unchanged_count = row->op == ROW_COPY ? 0 : resolve_unchanged_cells(schema, row);
	bool key_changed;

	if (unchanged_count < 0)
		return ROW_INCOMPLETE;
	writer->exact.len = 0;
	add_row_header(out, schema, position, row);
	key_changed = add_keys(out, writer, schema, position, row);
	if (add_columns(out, writer, schema, row, limit))
	{
		if (key_changed && schema->key_count > 0)
			add_old_key_columns(out, schema, row->old);
		if (unchanged_count > 0)
			add_unchanged_fields(out, schema, row->cells);
		if (writer->exact.len > 0)
		{
			buffer_add(out, LITERAL(",\"_exact\":{"));
			buffer_add(out, writer->exact.data, writer->exact.len);
			buffer_add_char(out, '}');
		}
		end_line(out);
		if (out->len <= limit)
			return ROW_WRITTEN;
	}

	out->len = start;
	if (row->op != ROW_DELETE)
	{
		line_add_rejected(out, writer, schema, position, row, row_too_long_reason);
		return ROW_REJECTED;
	}

	/* A delete is never rejected: _key alone is enough to apply it. */
	add_row_header(out, schema, position, row);
	add_keys(out, writer, schema, position, row);
	end_line(out);
	return ROW_WRITTEN;
}

void
line_add_rejected(Buffer *out, RowWriter *writer, const RelationSchema *schema, const LinePosition *position,
                  const Row *row, const char *reason)
{
	add_header(out, schema, position, LITERAL("refused"), row->leaf);
	add_keys(out, writer, schema, position, row);
	add_text_member(out, ",\"reason\":", reason);
	end_line(out);
}

void
row_writer_free(RowWriter *writer)
{
	buffer_free(&writer->scratch);
	buffer_free(&writer->exact);
}

void
line_add_truncate(Buffer *out, const RelationSchema *schema, const LinePosition *position, uint32_t leaf)
{
	add_header(out, schema, position, LITERAL("truncate"), leaf);
	end_line(out);
}

static void
add_stale(Buffer *out, const RelationSchema *schema, const LinePosition *position, uint32_t leaf, const char *reason,
          const char *remediation_sql)
{
	add_header(out, schema, position, LITERAL("stale"), leaf);
	add_text_member(out, ",\"reason\":", reason);
	add_text_member(out, ",\"mend\":", remediation_sql ? remediation_sql : "");
	end_line(out);
}

void
line_add_stale(Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *reason,
               const char *remediation_sql)
{
	add_stale(out, schema, position, 0, reason, remediation_sql);
}

void
line_add_stale_leaf(Buffer *out, const RelationSchema *schema, const LinePosition *position, uint32_t leaf,
                    const char *reason)
{
	add_stale(out, schema, position, leaf, reason, nullptr);
}

void
line_add_gone(Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *reason)
{
	add_header(out, schema, position, LITERAL("gone"), 0);
	add_text_member(out, ",\"reason\":", reason);
	end_line(out);
}

void
line_add_names(Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *members)
{
	add_header(out, schema, position, LITERAL("names"), 0);
	buffer_add_text(out, members);
	end_line(out);
}

void
line_add_ddl(Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *members)
{
	add_header(out, schema, position, LITERAL("ddl"), 0);
	buffer_add_text(out, members);
	end_line(out);
}

void
line_add_schema(Buffer *out, const RelationSchema *schema, const LinePosition *position,
                CommitTimeSchema *commit_schema)
{
	add_header(out, schema, position, LITERAL("shape"), 0);
	buffer_add(out, LITERAL(",\"shape\":"));
	relation_schema_add_object(out, schema, commit_schema);
	end_line(out);
}
