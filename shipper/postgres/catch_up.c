#include "postgres/catch_up.h"

#include "common/clock.h"
#include "common/log.h"
#include "postgres/byte_reader.h"
#include "postgres/slot.h"

static const char catch_up_sql[] = {
#embed "postgres/catch_up.sql" suffix(, )
    0};

/* Sizes are in bytes of WAL. An open stream is replaced only for a larger backlog, since that cancels running tasks. */
constexpr Lsn MIN_BACKLOG_BYTES = 32 << 20;
constexpr Lsn MIN_REOPEN_BACKLOG_BYTES = 256 << 20;

/* The slot's restart_lsn hardly advances until the stream is read, so this much WAL is retained until the end. */
constexpr Lsn MAX_BACKLOG_BYTES = 16ULL << 30;

constexpr Lsn MAX_STEP_BYTES = 256 << 20;

/* The server stores a step's messages before it sends any. Their changes lie between restart_lsn and the step's end. */
constexpr Lsn MAX_STEP_SPAN_BYTES = 1 << 30;
constexpr Lsn MAX_REREAD_BYTES = MAX_STEP_SPAN_BYTES / 2;

/* The WAL is read three times instead of once, which the saved system calls repay only if messages are this dense. */
constexpr Lsn MAX_BYTES_PER_MESSAGE = 2048;

/* Messages hold values uncompressed, so with a higher ratio to the WAL a step's temporary file would be too large. */
constexpr uint64_t MAX_EXPANSION_RATIO = 10;

/* A stream that is opened again repeats its unfinished transaction. */
constexpr int64_t MAX_REPEATED_MESSAGES = 100'000;

constexpr double STEP_TIMEOUT_SECONDS = 300;
constexpr double RETRY_DELAY_SECONDS = 300;
constexpr double MIN_SAMPLE_SECONDS = 4;

/* The signature, the flags and the length of the extension area. */
constexpr size_t COPY_HEADER_BYTES = 19;

typedef enum StepPhase
{
	STEP_IDLE,
	STEP_ADVANCING,
	STEP_DECODING,
	STEP_RECEIVING,
} StepPhase;

struct CatchUp
{
	Source *source;
	Connection *connection;
	char *slot_name;
	char *arguments; /* pgoutput's options, each after a comma */
	Lsn start_lsn;
	Lsn end_lsn;
	Lsn delivered_lsn; /* the end of the last complete step */
	int64_t message_count;
	uint64_t message_bytes;

	StepPhase phase;
	Lsn step_end_lsn;
	double step_deadline;
	bool has_header;
};

static const char action[] = "catch up";

/*
 * The SQL function stops after the record that reaches its limit, and a WAL sender skips the records that start below
 * its own. They agree unless the limit is inside a page header, which a multiple of the largest page size never is.
 */
static Lsn
align_to_page(Lsn lsn)
{
	return lsn & ~(Lsn) 0xFFFF;
}

static bool
is_dense(int64_t message_count, Lsn byte_count)
{
	return (Lsn) message_count * MAX_BYTES_PER_MESSAGE >= byte_count;
}

static PGresult *
read_slot(Source *source, Error *error)
{
	return session_query(source, action, catch_up_sql, PARAMETERS(source->config->slot), error);
}

/* Where a catch-up from start would end, or 0 if none is possible. */
static Lsn
find_end_lsn(Source *source, Lsn start)
{
	if (clock_get_monotonic() < source->next_catch_up_time)
		return 0;

	g_autoptr(PGresult) result = read_slot(source, &(Error){});
	Lsn flush_lsn = result_get_lsn(result, 0, "flush_lsn");

	if (!result_get_boolean(result, 0, "has_free_slots") || flush_lsn < start + MIN_BACKLOG_BYTES ||
	    start > result_get_lsn(result, 0, "restart_lsn") + MAX_REREAD_BYTES)
		return 0;
	return align_to_page(MIN(flush_lsn, start + MAX_BACKLOG_BYTES));
}

static char *
format_arguments(const char *const *options)
{
	GString *arguments = g_string_new(nullptr);

	for (; *options != nullptr; options++)
	{
		g_autofree char *literal = quote_literal(*options);

		g_string_append_printf(arguments, ", %s", literal);
	}
	return g_string_free(arguments, false);
}

CatchUp *
catch_up_open(Source *source, Lsn start, const char *setup_sql, const char *const *options)
{
	Lsn end_lsn = find_end_lsn(source, start);
	Error error = {};

	if (end_lsn == 0)
		return nullptr;

	g_autoptr(Connection) connection = session_open_replication(source, &error);
	g_autofree char *slot_name = connection ? slot_copy_to_temporary(source, connection, &error) : nullptr;

	if (slot_name == nullptr || !connection_execute(connection, action, setup_sql, &error))
	{
		log_info("%s; the stream reads the backlog instead", error.message);
		source->next_catch_up_time = clock_get_monotonic() + RETRY_DELAY_SECONDS;
		return nullptr;
	}

	CatchUp *catch_up = g_new(CatchUp, 1);

	*catch_up = (CatchUp){.source = source,
	                      .connection = g_steal_pointer(&connection),
	                      .slot_name = g_steal_pointer(&slot_name),
	                      .arguments = format_arguments(options),
	                      .start_lsn = start,
	                      .end_lsn = end_lsn,
	                      .delivered_lsn = start};
	log_info("catching up to " LSN_FORMAT " through the temporary slot %s", LSN_ARGS(end_lsn), catch_up->slot_name);
	return catch_up;
}

void
catch_up_close(CatchUp *catch_up)
{
	if (catch_up == nullptr)
		return;

	/* The server would not notice the disconnection before the end of the step. */
	if (catch_up->phase == STEP_ADVANCING || catch_up->phase == STEP_DECODING)
		connect_send_cancel(catch_up->connection->pg);
	connection_close(catch_up->connection);
	g_free(catch_up->slot_name);
	g_free(catch_up->arguments);
	g_free(catch_up);
}

Lsn
catch_up_get_end_lsn(const CatchUp *catch_up)
{
	return catch_up->end_lsn;
}

bool
catch_up_is_finished(const CatchUp *catch_up)
{
	return catch_up->delivered_lsn == catch_up->end_lsn;
}

/* The server's message is omitted, since it may quote a restricted value. Returns false. */
static bool
defer_to_stream(const CatchUp *catch_up, Error *error)
{
	if (catch_up->connection->sqlstate[0] != '\0')
		error_set(error, ERROR_RETRY, "could not %s: PostgreSQL reported SQLSTATE %s", action,
		          catch_up->connection->sqlstate);
	catch_up->source->next_catch_up_time = clock_get_monotonic() + RETRY_DELAY_SECONDS;
	if (error->kind != ERROR_STOPPED)
		error->kind = ERROR_RETRY;
	return false;
}

static bool
check_next_step(const CatchUp *catch_up, Error *error)
{
	Lsn delivered_bytes = catch_up->delivered_lsn - catch_up->start_lsn;

	if (!is_dense(catch_up->message_count, delivered_bytes) &&
	    catch_up->end_lsn - catch_up->delivered_lsn > MIN_REOPEN_BACKLOG_BYTES)
		return error_set(error, ERROR_RETRY, "the backlog has so few messages that the stream reads it faster");
	if (catch_up->message_bytes > MAX_EXPANSION_RATIO * delivered_bytes)
		return error_set(error, ERROR_RETRY, "the backlog's values are too large for the server's temporary files");

	g_autoptr(PGresult) slot = read_slot(catch_up->source, error);

	if (slot != nullptr && PQntuples(slot) == 0)
		return error_set(error, ERROR_RETRY, "the slot retains half of max_slot_wal_keep_size, so the catch-up ends");
	return slot != nullptr;
}

/*
 * Each call of a function decodes from restart_lsn, which the previous step leaves near its own start. Advancing moves
 * it up without building transactions, and before the first step also skips those that the caller has.
 */
static bool
send_advance(CatchUp *catch_up, Error *error)
{
	g_autofree char *sql = g_strdup_printf(
	    "SELECT pg_replication_slot_advance(slot_name, greatest(confirmed_flush_lsn, '" LSN_FORMAT "')) "
	    "FROM pg_replication_slots WHERE slot_name = '%s';"
	    "SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = '%s'",
	    LSN_ARGS(catch_up->delivered_lsn), catch_up->slot_name, catch_up->slot_name);

	catch_up->phase = STEP_ADVANCING;
	catch_up->step_deadline = clock_get_monotonic() + STEP_TIMEOUT_SECONDS;
	return connection_send_query(catch_up->connection, action, sql, nullptr, error);
}

/* The first steps are short, so that rows flow soon. A step is much longer than the WAL that it must read again. */
static bool
send_step(CatchUp *catch_up, Lsn restart_lsn, Error *error)
{
	Lsn from = catch_up->delivered_lsn;
	Lsn reread_bytes = from - MIN(restart_lsn, from);
	Lsn step_bytes = CLAMP(4 * (from - catch_up->start_lsn), MIN_BACKLOG_BYTES, MAX_STEP_BYTES);

	if (reread_bytes > MAX_REREAD_BYTES)
		return error_set(error, ERROR_RETRY, "the backlog has a transaction so long that the stream reads it faster");
	step_bytes = MIN(MAX(step_bytes, 4 * reread_bytes), MAX_STEP_SPAN_BYTES - reread_bytes);
	catch_up->step_end_lsn = MIN(align_to_page(from + step_bytes), catch_up->end_lsn);

	g_autofree char *sql =
	    g_strdup_printf("COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes('%s', '" LSN_FORMAT
	                    "', NULL%s)) TO STDOUT (FORMAT binary)",
	                    catch_up->slot_name, LSN_ARGS(catch_up->step_end_lsn), catch_up->arguments);

	catch_up->phase = STEP_DECODING;
	catch_up->has_header = false;
	return connection_send_query(catch_up->connection, action, sql, nullptr, error);
}

/* Goes on with the step as far as it can without waiting. */
static bool
advance_phase(CatchUp *catch_up, Error *error)
{
	if (catch_up->phase == STEP_IDLE)
		return check_next_step(catch_up, error) && send_advance(catch_up, error);
	if (catch_up->phase == STEP_RECEIVING || connection_is_busy(catch_up->connection))
		return true;

	g_autoptr(PGresult) result = connection_get_result(catch_up->connection, action, error);

	if (result == nullptr)
		return false;
	if (catch_up->phase == STEP_ADVANCING)
		return send_step(catch_up, result_get_lsn(result, 0, "restart_lsn"), error);
	catch_up->phase = STEP_RECEIVING;
	return true;
}

/* Each message of a binary COPY is one row, or the trailer. The first also has the header. */
static bool
handle_row(CatchUp *catch_up, const char *row, int len, CatchUpHandler *handler, void *context, Error *error)
{
	ByteReader reader = {row, row + len};

	read_bytes(&reader, catch_up->has_header ? 0 : COPY_HEADER_BYTES);
	catch_up->has_header = true;

	int16_t field_count = (int16_t) read_integer(&reader, 2);

	if (field_count == -1)
		return true;

	size_t lsn_len = read_integer(&reader, 4);
	Lsn lsn = read_integer(&reader, sizeof(Lsn));
	size_t data_len = read_integer(&reader, 4);
	const char *data = read_bytes(&reader, data_len);

	if (reader.is_truncated || field_count != 2 || lsn_len != sizeof(Lsn) || reader.cursor != reader.end)
		return error_set_cause(error, ERROR_RETRY, action, "PostgreSQL sent a malformed row");
	catch_up->message_count++;
	catch_up->message_bytes += data_len;
	return handler(context, lsn, data, data_len, error);
}

static bool
finish_step(CatchUp *catch_up, CatchUpHandler *handler, void *context, Error *error)
{
	g_autoptr(PGresult) result = connection_get_result(catch_up->connection, action, error);

	if (result == nullptr)
		return false;
	catch_up->phase = STEP_IDLE;
	catch_up->delivered_lsn = catch_up->step_end_lsn;
	return handler(context, catch_up->delivered_lsn, "", 0, error);
}

int
catch_up_drain(CatchUp *catch_up, size_t max_bytes, CatchUpHandler *handler, void *context, Error *error)
{
	bool ok = advance_phase(catch_up, error);
	int count = 0;

	for (size_t byte_count = 0; ok && catch_up->phase == STEP_RECEIVING && byte_count < max_bytes; count++)
	{
		char *row;
		int len = connection_get_copy_data(catch_up->connection, &row);

		if (len == 0)
			break;
		ok = len > 0 ? handle_row(catch_up, row, len, handler, context, error)
		             : finish_step(catch_up, handler, context, error);
		PQfreemem(row);
		byte_count += MAX(len, 0);
	}
	return ok || defer_to_stream(catch_up, error) ? count : -1;
}

void
catch_up_wait(const CatchUp *catch_up, double seconds)
{
	connection_poll(catch_up->connection, seconds);
}

bool
catch_up_check(CatchUp *catch_up, bool is_slot_held, Error *error)
{
	if (!is_slot_held)
		error_set_cause(error, ERROR_RETRY, action, "the stream may no longer hold the slot");
	else if (catch_up->phase != STEP_IDLE && clock_get_monotonic() >= catch_up->step_deadline)
		error_set(error, ERROR_RETRY, "a step of the catch-up took over %.0f seconds", STEP_TIMEOUT_SECONDS);
	else
		return true;
	return defer_to_stream(catch_up, error);
}

bool
catch_up_is_due(Source *source, StreamSample *sample, int64_t transaction_message_count, Lsn received_lsn,
                Lsn server_lsn)
{
	double now = clock_get_monotonic();

	if (server_lsn < received_lsn + MIN_REOPEN_BACKLOG_BYTES)
		*sample = (StreamSample){now, received_lsn};
	if (now - sample->start_time < MIN_SAMPLE_SECONDS || now < source->next_reopen_time ||
	    transaction_message_count > MAX_REPEATED_MESSAGES || received_lsn == sample->start_lsn ||
	    !is_dense(sample->message_count, received_lsn - sample->start_lsn))
		return false;
	source->next_reopen_time = now + RETRY_DELAY_SECONDS;
	return find_end_lsn(source, received_lsn) != 0;
}
