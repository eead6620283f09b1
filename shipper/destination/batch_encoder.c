#include "destination/batch_encoder.h"

#include "common/clock.h"
#include "destination/metadata_rows.h"
#include "format/json.h"

/*
 * A log row above the first limit needs a load job, so that an append request stays below 10 MB. An upsert cannot be
 * loaded, and may fill a request of its own.
 */
static const size_t max_row_bytes[] = {
    [ROWS_LOG_PROTO] = 4 << 20, [ROWS_LOG_JSON] = 100'000'000, [ROWS_UPSERT_PROTO] = 19'000'000};

/* BigQuery allows 16 MB, and deflate may expand its input slightly. */
constexpr size_t MAX_AVRO_BLOCK_BYTES = 15'000'000;

constexpr size_t MAX_DEAD_LETTER_KEY_BYTES = 100'000;
constexpr int MAX_JSON_DEPTH = 1000;

static void
add_json_member(Buffer *out, const char *name, Span json)
{
	if (json.len == 0)
		return;
	buffer_printf(out, ",\"%s\":", name);
	buffer_add(out, json.at, json.len);
}

/* A rejected delete has its key as _old_key too, which no other line does. */
static void
add_rejected_line(Buffer *out, const Line *line, const char *reason)
{
	line_start_synthetic(out, "refused", line->head.pos, line_parse_time(line->head.commit_time), line->leaf);
	add_json_member(out, "_key", line->key);
	add_json_member(out, "_old_key", line->head.op == OP_DELETE ? line->key : line->old_key);
	buffer_add_text(out, ",\"reason\":");
	json_add_string(out, reason, strlen(reason));
	buffer_add_text(out, "}\n");
}

/* The row's line is gone, but its metadata columns hold everything that a "refused" line needs. */
bool
batch_reject_json_row(Buffer *out, const Buffer *row, const char *reason)
{
	g_autoptr(json_tokener) tokener = json_tokener_new_ex(MAX_JSON_DEPTH);
	g_autoptr(json_object) json = json_tokener_parse_ex(tokener, row->data, (int) row->len);
	const char *pos = json_get_string(json, "_pos") ?: "";
	Operation op = string_equal(json_get_string(json, "_op"), "delete") ? OP_DELETE : OP_UPDATE;
	const char *time = json_get_string(json, "_commit_time");
	const char *key = json_get_member(json, "_key") ? json_dump(json_get_member(json, "_key")) : nullptr;
	const char *old_key = json_get_member(json, "_old_key") ? json_dump(json_get_member(json, "_old_key")) : "";

	if (strlen(pos) != EPOCH_DIGITS + POS_DIGITS || time == nullptr || key == nullptr ||
	    string_equal(json_get_string(json, "_op"), "refused"))
		return false;
	add_rejected_line(out,
	                  &(Line){.head = {.op = op, .pos = pos + EPOCH_DIGITS, .commit_time = {time, strlen(time)}},
	                          .leaf = (Oid) json_get_integer(json, "_leaf"),
	                          .key = {key, strlen(key)},
	                          .old_key = {old_key, strlen(old_key)}},
	                  reason);
	return true;
}

static void
add_dead_letter(BatchEncoder *encoder, const Line *line)
{
	Buffer *out = &encoder->dead_letters;

	metadata_add_string(out, "source_table", encoder->source_name);
	if (line->key.len < MAX_DEAD_LETTER_KEY_BYTES)
		add_json_member(out, "key", line->key);
	metadata_add_string(out, "pos", position_from_line(encoder->epoch, line->head.pos, POS_DIGITS).digits);
	add_json_member(out, "reason", line->reason);
	metadata_add_time(out, "refused_at", clock_get_wall_time());
	metadata_add_string(out, "slot", encoder->slot);
	buffer_add_text(out, "}\n");
	encoder->summary.dead_letter_count++;
}

static void
summarize_flags(BatchSummary *summary, const Line *line, unsigned column_count)
{
	if (summary->columns == nullptr)
		summary->columns = g_new0(ColumnSummary, column_count);

	ColumnSummary *columns = summary->columns;
	const unsigned char *flags = line->flags;

	for (unsigned i = 0; i < column_count; i++)
	{
		columns[i].has_unchanged_toast |= (flags[i] & VALUE_UNCHANGED) != 0;
		columns[i].has_inexact_values |= (flags[i] & VALUE_EXACT) != 0;
	}
	summary->toast_key_change_count += (line->any_flags & VALUE_UNCHANGED) && line->old_key.len > 0;
}

/* A row of a load file may escape its key differently from its line. */
static int64_t
hash_key(Span json)
{
	if (json.len < 2)
		return 0;
	if (memchr(json.at, '\\', json.len) == nullptr)
		return dead_letter_hash_key(json.at + 1, json.len - 2);

	g_auto(Buffer) key = {};

	line_unescape(&key, json);
	return dead_letter_hash_key(key.data, key.len);
}

static void
add_key_event(const BatchEncoder *encoder, const Line *line, KeyEventKind kind, Span key)
{
	KeyEvent event = {kind, line->leaf, hash_key(key)};

	for (unsigned i = 0; kind == KEY_UPDATED && i < encoder->schema->columns->len; i++)
		if (line->flags[i] & VALUE_UNCHANGED)
			event.unchanged_mask |= 1U << ((const Column *) encoder->schema->columns->pdata[i])->log_index % 32;
	memcpy(event.pos, line->head.pos, POS_DIGITS);
	g_array_append_val(encoder->key_events, event);
}

static bool
is_rejected_delete(const Line *line)
{
	return line->head.op == OP_REFUSED && line->old_key.len > 0 && line->old_key.len == line->key.len &&
	       memcmp(line->old_key.at, line->key.at, line->key.len) == 0;
}

/* An insert has none: the removal of its key precedes it. */
static void
add_key_events(const BatchEncoder *encoder, const Line *line)
{
	Operation op = line->head.op;
	bool is_key_change = line->old_key.len > 0;
	KeyEventKind kind = KEY_SUPERSEDED;

	/* The source no longer has the row, so no later change would supersede a dead letter with its key. */
	if (is_rejected_delete(line))
	{
		add_key_event(encoder, line, KEY_STALE, line->key);
		return;
	}
	if (op == OP_REFUSED || op == OP_TRUNCATE)
		add_key_event(encoder, line, op == OP_REFUSED ? KEY_REJECTED : KEY_TRUNCATED, line->key);
	if (op != OP_UPDATE && op != OP_DELETE && (op != OP_REFUSED || !is_key_change))
		return;
	if (op == OP_REFUSED && encoder->format == ROWS_UPSERT_PROTO)
		kind = KEY_STALE;
	else if (encoder->schema->key->len == 0)
		kind = KEY_DECREMENTED;
	else if (op == OP_UPDATE && (line->any_flags & VALUE_UNCHANGED))
		kind = is_key_change ? KEY_MOVED : KEY_UPDATED;
	add_key_event(encoder, line, kind, is_key_change ? line->old_key : line->key);
}

static void
summarize_line(BatchEncoder *encoder, const Line *line)
{
	BatchSummary *summary = &encoder->summary;
	Operation op = line->head.op;
	ChangeKind kind = op == OP_TRUNCATE ? CHANGE_TRUNCATION : op == OP_INSERT ? CHANGE_ANY : CHANGE_REMOVAL;

	if (line->any_flags != 0)
		summarize_flags(summary, line, encoder->schema->columns->len);
	if (op == OP_REFUSED)
		add_dead_letter(encoder, line);
	if (encoder->key_events != nullptr)
		add_key_events(encoder, line);
	if (op == OP_STALE || encoder->is_copy)
		return;
	summary->change_count++;
	summary->last_commit_lsn[kind] = MAX(summary->last_commit_lsn[kind], line->head.commit);
	summary->last_commit_lsn[CHANGE_ANY] = MAX(summary->last_commit_lsn[CHANGE_ANY], line->head.commit);
}

static bool
add_avro_row(BatchEncoder *encoder, const Line *line)
{
	encoder->avro_row_count++;
	return row_add_avro(encoder->layout, line, &encoder->rows) && encoder->rows.len <= MAX_AVRO_BLOCK_BYTES;
}

/* start is the line's first byte. Returns false if the format cannot hold the row; only Avro has then added bytes. */
static bool
add_row(BatchEncoder *encoder, const Line *line, const char *start)
{
	size_t limit = max_row_bytes[encoder->format];
	size_t old_length = encoder->rows.len;
	int proto_row_count = 0;

	/* In a log, a rejected change deletes its key, so that no outdated version appears to be current. */
	if (line->head.op == OP_REFUSED && (encoder->is_copy || encoder->format == ROWS_UPSERT_PROTO))
		return true;
	if (encoder->format == ROWS_LOG_AVRO)
		return add_avro_row(encoder, line);
	if (encoder->format == ROWS_LOG_PROTO && (size_t) (line->head.next - start) > limit)
		return false;
	if (encoder->format == ROWS_LOG_JSON)
		row_add_json(encoder->layout, line, &encoder->rows);
	else
		proto_row_count = row_add_proto(encoder->layout, line, &encoder->rows);
	if (encoder->rows.len - old_length > limit)
	{
		encoder->rows.len = old_length;
		return false;
	}
	while (proto_row_count-- > 0)
		buffer_add(&encoder->line_offsets, &(uint32_t){start - encoder->lines.at}, sizeof(uint32_t));
	return true;
}

static void
reject_oversized_row(BatchEncoder *encoder, const Line *line)
{
	g_auto(Buffer) text = {};
	g_auto(Line) rejected = {};

	/* In the other formats the replacement makes no protobuf row, and so needs no offset in the batch. */
	g_assert(encoder->format != ROWS_LOG_PROTO);
	add_rejected_line(&text, line,
	                  encoder->format == ROWS_UPSERT_PROTO ? "the row is larger than an upsert may be (19 MB)"
	                                                       : "the row is larger than BigQuery allows (100 MB)");
	if (line_scan(encoder->layout, text.data, text.data + text.len, &rejected))
	{
		add_row(encoder, &rejected, text.data);
		summarize_line(encoder, &rejected);
	}
}

/* An upsert replaces the complete row, and is matched on the typed key. */
static bool
check_upsert(const TableSchema *schema, const Line *line, Error *error)
{
	for (unsigned i = 0; i < schema->columns->len; i++)
	{
		const Column *column = schema->columns->pdata[i];

		if (line->flags[i] & VALUE_UNCHANGED)
		{
			error_set(error, ERROR_REPAIR, "could not upsert a row: an update omitted the unchanged value of \"%s\"",
			          column->name);
			return error_set_hint(error, "Set REPLICA IDENTITY FULL, or use merge mode.");
		}
		if (column->is_key && (line->flags[i] & VALUE_EXACT))
		{
			error_set(error, ERROR_REPAIR,
			          "could not upsert a row: BigQuery's type cannot hold a value of the key column \"%s\"",
			          column->name);
			return error_set_hint(error, "Use merge mode for this table.");
		}
	}
	return true;
}

bool
batch_encode(BatchEncoder *encoder, Error *error)
{
	const char *end = encoder->lines.at + encoder->lines.len;
	g_auto(Line) line = {};

	encoder->rows.len = encoder->dead_letters.len = encoder->line_offsets.len = 0;
	encoder->avro_row_count = 0;
	encoder->needs_json = encoder->format == ROWS_LOG_AVRO && !layout_supports_avro(encoder->layout);
	g_free(encoder->summary.columns);
	encoder->summary = (BatchSummary){.key_events = encoder->key_events};
	if (encoder->key_events != nullptr)
		g_array_set_size(encoder->key_events, 0);
	for (const char *start = encoder->lines.at; start < end && !encoder->needs_json; start = line.head.next)
	{
		if (!line_scan(encoder->layout, start, end, &line))
			return error_set(error, ERROR_INVALID,
			                 "could not read one of its rows: the line does not match its schema");
		if (encoder->format == ROWS_UPSERT_PROTO && line.any_flags != 0 && !check_upsert(encoder->schema, &line, error))
			return false;
		if (add_row(encoder, &line, start))
			summarize_line(encoder, &line);
		else if (encoder->format == ROWS_LOG_PROTO || encoder->format == ROWS_LOG_AVRO)
			encoder->needs_json = true;
		else
			reject_oversized_row(encoder, &line);
	}
	return true;
}

bool
batch_reject_rows(BatchEncoder *encoder, const GPtrArray *row_errors)
{
	const uint32_t *offsets = (const uint32_t *) encoder->line_offsets.data;
	size_t row_count = encoder->line_offsets.len / sizeof(uint32_t);
	g_autofree const char **reasons = g_new0(const char *, row_count);
	const char *end = encoder->lines.at + encoder->lines.len;
	const char *uncopied = encoder->lines.at;
	g_auto(Line) line = {};
	Buffer lines = {};

	ARRAY_EACH (const RowError, row_error, row_errors)
		if ((size_t) row_error->index < row_count)
			reasons[row_error->index] = row_error->message ?: "";
	for (size_t i = 0; i < row_count; i++)
	{
		const char *start = encoder->lines.at + offsets[i];

		/* A key change in upsert mode makes two rows of one line, which is replaced once. */
		if (reasons[i] == nullptr || start < uncopied || !line_scan(encoder->layout, start, end, &line) ||
		    line.head.op > OP_COPY)
			continue;
		buffer_add(&lines, uncopied, start - uncopied);
		add_rejected_line(&lines, &line, reasons[i]);
		uncopied = line.head.next;
	}
	if (lines.len == 0)
		return false;
	buffer_add(&lines, uncopied, end - uncopied);
	buffer_free(&encoder->rewritten_lines);
	encoder->rewritten_lines = lines;
	encoder->lines = (Span){lines.data, lines.len};
	return true;
}

void
batch_encoder_clear(BatchEncoder *encoder)
{
	g_clear_pointer(&encoder->layout, layout_free);
	g_clear_pointer(&encoder->summary.columns, g_free);
	buffer_free(&encoder->rows);
	buffer_free(&encoder->dead_letters);
	buffer_free(&encoder->line_offsets);
	buffer_free(&encoder->rewritten_lines);
}
