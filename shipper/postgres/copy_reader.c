#include "postgres/copy_reader.h"

#include <inttypes.h>

#include "common/clock.h"
#include "conversion/type_converter.h"
#include "format/line.h"
#include "postgres/copy_statement.h"
#include "postgres/copy_text.h"
#include "postgres/schema_export.h"
#include "postgres/transcoder.h"

constexpr int64_t MIN_CHUNK_BYTES = 8 << 20;

/* A crash repeats the chunks in progress, so together they are under 1% of a large table. */
constexpr int CHUNKS_PER_WORKER = 128;

/* However small the temporary directory is, the plan must fit in memory. */
constexpr int64_t MAX_CHUNKS_PER_TABLE = 200'000;

/* After the prefix, _pos numbers the pass, the batches of that pass from 1, and the rows of a batch. */
constexpr int ROW_DIGITS = 4;
constexpr int BATCH_DIGITS = POS_DIGITS - COPY_DIGITS - COPY_PASS_DIGITS - ROW_DIGITS;
static_assert(COPY_BATCH_BYTES / POS_DIGITS < 1 << 4 * ROW_DIGITS, "every line contains its _pos");

/* A locked table soon yields to the others; one that is partly copied is worth a longer wait. */
#define OPEN_LOCK_TIMEOUT "3s"
#define CHUNK_LOCK_TIMEOUT "60s"

/* With a row filter, a scan can send nothing for a long time. */
constexpr double SCAN_TIMEOUT_SECONDS = 600;

/* Seconds. A chunk that cannot be split is a whole leaf, and reading the rest of it could take hours. */
constexpr double DISCARD_TIMEOUT_SECONDS = 5;

struct CopyReader
{
	Source *source;
	Connection *connection;
	Transcoder *transcoder;   /* may be NULL */
	ColumnHasher *hasher;     /* may be NULL */
	TypeConverter *converter; /* NULL unless a rule has type overrides */
	RowWriter writer;
	Buffer converted;
	Buffer lines;
	int row_count;         /* in lines */
	LinePosition position; /* of the next row */
};

/* The reading of one chunk. */
typedef struct ChunkScan
{
	CopyTable *table;
	const RelationSchema *schema;
	bool has_tableoid; /* that column follows the schema's, and sets the row's leaf */
	Row row;
	CopyBatchHandler *handler;
	void *context;
	int64_t byte_count;         /* received from the server */
	int64_t limited_byte_count; /* of those, the ones that the rate limiter has accounted for */
} ChunkScan;

/* Takes connection, which may be NULL with error set. begin_sql leaves it in the snapshot's transaction. */
static CopyReader *
create_reader(Source *source, Connection *connection, const char *begin_sql, CopySnapshot *snapshot, Error *error)
{
	CopyReader *reader = g_new0(CopyReader, 1);
	g_autoptr(PGresult) result = nullptr;
	g_autofree char *sql = g_strdup_printf(
	    "%sSET LOCAL lock_timeout = '%s'; "
	    "SAVEPOINT unlocked;SELECT (extract(epoch FROM now() - '2000-01-01 00:00Z') * 1000000)::int8 AS time, "
	    "pg_snapshot_xmin(pg_current_snapshot()) AS xmin",
	    begin_sql, CHUNK_LOCK_TIMEOUT);

	reader->connection = connection;
	if (connection != nullptr && column_hasher_open(source->config, &reader->hasher, error))
	{
		reader->transcoder = transcoder_new(source, connection);
		result = connection_query(connection, "import the snapshot", sql, nullptr, error);

		/* The import fails if the exporting backend has exited. */
		if (result == nullptr && !error_is_transient(error))
			error->kind = ERROR_RETRY;
	}
	if (result == nullptr)
	{
		copy_reader_close(reader);
		return nullptr;
	}
	snapshot->time = result_get_integer(result, 0, "time");
	snapshot->xmin = result_get_integer(result, 0, "xmin");
	reader->source = source;
	reader->converter = type_converter_new(source->config);
	reader->writer.sha256 = sha256_compute;
	connection->receive_timeout = SCAN_TIMEOUT_SECONDS;
	return reader;
}

CopyReader *
copy_reader_open(Source *source, const ServerAddress *address, const char *snapshot_name, CopySnapshot *snapshot,
                 Error *error)
{
	g_autofree char *name = quote_literal(snapshot_name);
	g_autofree char *sql =
	    g_strdup_printf("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s; ", name);
	Connection *connection =
	    connection_open(source->config->copy_source ?: source->config, CONNECTION_SQL, address, error);

	return create_reader(source, connection, sql, snapshot, error);
}

CopyReader *
copy_reader_adopt(Source *source, Connection *connection, CopySnapshot *snapshot, Error *error)
{
	return create_reader(source, connection, "", snapshot, error);
}

void
copy_reader_close(CopyReader *reader)
{
	if (reader == nullptr)
		return;
	connection_close(reader->connection);
	transcoder_free(reader->transcoder);
	column_hasher_free(reader->hasher);
	type_converter_free(reader->converter);
	row_writer_free(&reader->writer);
	buffer_free(&reader->converted);
	buffer_free(&reader->lines);
	g_free(reader);
}

Connection *
copy_reader_get_connection(const CopyReader *reader)
{
	return reader->connection;
}

bool
copy_reader_release_locks(CopyReader *reader, Error *error)
{
	return PQtransactionStatus(reader->connection->pg) != PQTRANS_ACTIVE &&
	       connection_execute(reader->connection, COPY_ACTION, "ROLLBACK TO SAVEPOINT unlocked", error);
}

static int64_t
get_chunk_bytes(int64_t table_bytes, int worker_count, int64_t max_chunk_bytes)
{
	int64_t even_bytes = MAX(table_bytes / CHUNKS_PER_WORKER / worker_count, MIN_CHUNK_BYTES);

	return MAX(MIN(even_bytes, max_chunk_bytes), table_bytes / MAX_CHUNKS_PER_TABLE + 1);
}

TableSchema *
copy_reader_open_table(CopyReader *reader, CopyTable *table, int64_t max_chunk_bytes, Error *error)
{
	const SelectedTable *selected = table->plan.table;
	g_autoptr(TableSchema) schema = schema_export(reader->source->config, selected, reader->hasher, error);

	if (schema == nullptr)
		return nullptr;

	g_autoptr(PGresult) sizes = schema_measure_table(reader->connection, selected, OPEN_LOCK_TIMEOUT, schema, error);

	if (sizes == nullptr)
	{
		copy_statement_classify_error(reader->connection, selected, error);
		return nullptr;
	}

	const char *publication_filter = result_get_string(sizes, 0, "row_filter");

	table->row_filter =
	    selected->rule_filter != nullptr
	        ? g_strdup_printf("(%s) AND (%s)", publication_filter ?: "true", selected->rule_filter->condition)
	        : g_strdup(publication_filter);
	copy_plan_build(&table->plan, sizes,
	                get_chunk_bytes(schema->byte_count, reader->source->config->copy_workers, max_chunk_bytes));
	if (selected->entry.row_filter == nullptr || publication_filter != nullptr || table->plan.chunks->len == 0)
		return g_steal_pointer(&schema);
	error_set(error, ERROR_RETRY, "could not read the row filter of %s.%s: it has changed", schema->schema,
	          schema->name);
	return nullptr;
}

static void
start_batch(CopyReader *reader, CopyTable *table)
{
	g_autofree char *pos =
	    g_strdup_printf("%s%0*" PRIx64 "%0*x%0*x", table->prefix.digits, COPY_PASS_DIGITS, (uint64_t) table->pass_index,
	                    BATCH_DIGITS, ++table->batch_count, ROW_DIGITS, 0);

	g_assert(strlen(pos) == POS_DIGITS);
	memcpy(reader->position.pos, pos, POS_DIGITS);
	reader->row_count = 0;
	line_buffer_reset(&reader->lines);
}

static bool
finish_batch(CopyReader *reader, const ChunkScan *scan, Error *error)
{
	if (reader->row_count == 0)
		return true;
	if (!column_hasher_hash_buffer(reader->hasher, &reader->lines, error) ||
	    !type_converter_convert_lines(reader->converter, &reader->lines, error))
		return false;
	buffer_text(&reader->lines);
	return scan->handler(scan->context, &reader->lines, reader->row_count, error);
}

static void
set_leaf(ChunkScan *scan, const Relation *leaf)
{
	scan->row.leaf = copy_plan_get_row_leaf(&scan->table->plan, leaf);
	scan->row.is_keyless_child = relation_is_keyless_child(leaf);
}

/* Splits text into the row's cells. */
static bool
parse_row(ChunkScan *scan, char *text, size_t len)
{
	int column_count = scan->schema->column_count;

	if (!copy_text_split_row(text, len, scan->row.cells, column_count + scan->has_tableoid))
		return false;
	if (!scan->has_tableoid)
		return true;

	const Relation *child =
	    catalog_find_relation(scan->table->catalog, strtoul(scan->row.cells[column_count].text ?: "", nullptr, 10));

	if (child != nullptr)
		set_leaf(scan, child);
	return child != nullptr;
}

static bool
handle_row(CopyReader *reader, ChunkScan *scan, char *text, size_t len, Error *error)
{
	if (reader->transcoder != nullptr)
	{
		reader->converted.len = 0;
		if (!transcoder_convert(reader->transcoder, &reader->converted, text, len, error))
			return false;
		text = reader->converted.data;
		len = reader->converted.len;
	}
	if (!parse_row(scan, text, len))
		return error_set_cause(error, ERROR_RETRY, COPY_ACTION, "PostgreSQL sent a malformed row");
	line_add_row(&reader->lines, &reader->writer, scan->schema, &reader->position, &scan->row);
	reader->row_count++;

	/* Increments the hexadecimal position. */
	char *digit = &reader->position.pos[POS_DIGITS - 1];

	for (; *digit == 'f'; digit--)
		*digit = '0';
	*digit = *digit == '9' ? 'a' : (char) (*digit + 1);
	return true;
}

static bool
wait_for_rate_limit(const CopyReader *reader, ChunkScan *scan, Error *error)
{
	int64_t byte_count = scan->byte_count - scan->limited_byte_count;

	scan->limited_byte_count = scan->byte_count;
	return rate_limiter_wait(reader->source->copy_limiter, byte_count) ||
	       error_set_cause(error, ERROR_STOPPED, COPY_ACTION, "stopping");
}

/*
 * After the handler has failed, the rows are still read: a cancel request could hit the next statement instead. If that
 * takes too long, the statement is left running, which makes the reader unusable.
 */
static bool
read_rows(CopyReader *reader, ChunkScan *scan, Error *error)
{
	int64_t quantum = rate_limiter_get_quantum(reader->source->copy_limiter);
	bool is_discarding = false;
	double discard_deadline = 0;
	char *text;

	start_batch(reader, scan->table);
	for (int len; (len = connection_get_copy_data(reader->connection, &text)) >= 0;)
	{
		bool succeeded = len > 0 ? is_discarding || handle_row(reader, scan, text, len, error)
		                         : connection_wait_for_input(reader->connection, COPY_ACTION, error);

		PQfreemem(text);
		scan->byte_count += len;
		if (!succeeded || (is_discarding && clock_get_monotonic() > discard_deadline) ||
		    (scan->byte_count - scan->limited_byte_count >= quantum && !wait_for_rate_limit(reader, scan, error)))
			return false;
		if (reader->lines.len >= COPY_BATCH_BYTES)
		{
			is_discarding = !finish_batch(reader, scan, error);
			discard_deadline = clock_get_monotonic() + DISCARD_TIMEOUT_SECONDS;
			start_batch(reader, scan->table);
		}
		if (reader->row_count == 0 && cancellation_is_requested())
			return error_set_cause(error, ERROR_STOPPED, COPY_ACTION, "stopping");
	}

	g_autoptr(PGresult) result = connection_get_result(reader->connection, COPY_ACTION, error);

	return result != nullptr && !is_discarding && finish_batch(reader, scan, error) &&
	       wait_for_rate_limit(reader, scan, error);
}

bool
copy_reader_read_chunk(CopyReader *reader, CopyTable *table, const CopyChunk *chunk, CopyBatchHandler *handler,
                       void *context, int64_t *received_bytes, Error *error)
{
	const SelectedTable *selected = table->plan.table;
	g_autoptr(json_object) schema =
	    reader->hasher != nullptr || reader->converter != nullptr ? schema_export_json(selected) : nullptr;
	g_autofree Cell *cells = g_new0(Cell, selected->schema.column_count + 1);
	ChunkScan scan = {table,  &selected->schema, chunk->leaf == nullptr, {.op = ROW_COPY, .cells = cells}, handler,
	                  context};

	if (chunk->leaf != nullptr)
		set_leaf(&scan, chunk->leaf);
	if (reader->hasher != nullptr)
		column_hasher_register_schema(reader->hasher, schema);
	type_converter_register_schema(reader->converter, schema);
	line_position_begin_transaction(&reader->position, table->snapshot.lsn - 1, table->snapshot.time);

	bool succeeded = copy_statement_start(reader->connection, selected, chunk, table->row_filter, table->min_xid,
	                                      reader->transcoder != nullptr, error) &&
	                 read_rows(reader, &scan, error);

	*received_bytes = scan.byte_count;
	return succeeded;
}
