/* The streaming replication protocol. */
#include "postgres/stream.h"

#include <poll.h>

#include "common/backoff.h"
#include "common/clock.h"
#include "format/relation_schema.h"
#include "postgres/byte_reader.h"
#include "conversion/type_converter.h"
#include "postgres/catch_up.h"
#include "postgres/column_hasher.h"
#include "postgres/pgoutput_decoder.h"
#include "postgres/policy_filter.h"
#include "postgres/publication.h"
#include "postgres/slot.h"
#include "rows/rows.h"

constexpr size_t CHUNK_BYTES = 256 << 10;

/*
 * The server sends each message separately, and waking this process for each would cost it more than the decoding. So
 * while messages keep arriving the stream sleeps instead of polling the socket, and reads them in batches.
 */
constexpr long SLEEP_MICROSECONDS = 400;
constexpr double LINGER_SECONDS = 0.004;

constexpr double STATUS_INTERVAL_SECONDS = 5;
constexpr double MIN_STATUS_INTERVAL_SECONDS = 0.05;
constexpr double PROBE_INTERVAL_SECONDS = 2;
constexpr double MAX_WAIT_SECONDS = PROBE_INTERVAL_SECONDS / 2;
constexpr double SHUTDOWN_GRACE_SECONDS = 3;
constexpr double CLOSE_TIMEOUT_SECONDS = 2;
constexpr double MAX_RECEIVE_TIMEOUT_SECONDS = 3600;
constexpr int64_t POSTGRES_EPOCH_MICROSECONDS = 946684800000000;

struct Stream
{
	Source *source;
	Connection *connection; /* NULL after a failure */
	char *slot_name;
	PgoutputDecoder *decoder; /* NULL for the plugin */
	PolicyFilter *filter;     /* NULL for pgoutput, or without a column policy */
	ColumnHasher *hasher;     /* may be NULL */
	TypeConverter *converter; /* may be NULL */
	Buffer lines;
	Lsn start_lsn;
	Lsn received_lsn;
	Lsn confirmed_lsn;
	Lsn reported_lsn;
	Lsn server_lsn; /* these two are as in StreamChunk */
	int64_t server_time;

	/*
	 * A standby's stream continues through a promotion without notice, but an LSN is meaningless without its timeline.
	 * So a second connection validates each LSN before it is returned, and the stream ends where its timeline does.
	 */
	Connection *timeline_connection; /* NULL on a primary, whose timeline cannot change */
	Lsn validated_lsn;

	/*
	 * With pgoutput, a catch-up delivers the start of a backlog. Meanwhile the connection holds the slot and carries
	 * the confirmations, and is not read: it starts where the catch-up ends.
	 */
	CatchUp *catch_up; /* NULL once the connection is read */
	StreamSample sample;

	bool is_temporary;
	bool has_probe_failed; /* a connection that is not read shows no other sign that the server released the slot */
	bool has_ddl_messages;
	bool is_reply_pending;
	bool is_reply_requested; /* since the last chunk */
	double status_interval;
	double receive_timeout;
	double last_status_time;
	double last_receive_time; /* stream_pause advances it too */
	double last_probe_time;
	double shutdown_time; /* 0 until the server is seen to be shutting down */
};

static const char action[] = "read the stream";

/* The replay LSN is read first: if the timeline is unchanged afterwards, that LSN is on it. */
static bool
validate_timeline(Stream *stream, Connection *connection, Error *error)
{
	const char *read_action = "read the standby's timeline";
	g_autoptr(PGresult) replay =
	    connection_query(connection, read_action, "SELECT pg_last_wal_replay_lsn() AS lsn", nullptr, error);
	g_autoptr(PGresult) identity =
	    replay ? connection_query(connection, read_action, "IDENTIFY_SYSTEM", nullptr, error) : nullptr;
	uint32_t timeline = result_get_integer(identity, 0, "timeline");

	if (identity == nullptr)
		return false;
	if (timeline != stream->connection->timeline)
		return error_set(error, ERROR_RETRY, "could not continue: the server has changed to timeline %u", timeline);
	stream->validated_lsn = result_get_lsn(replay, 0, "lsn");
	return true;
}

/*
 * The receive timeout is the server's wal_sender_timeout. The server can be silent for longer while it skips a huge
 * transaction, and would be so again after each reconnection, so each timeout doubles the next one.
 */
static bool
read_server_settings(Stream *stream, Error *error)
{
	const char *sql =
	    "SELECT setting, pg_is_in_recovery() AS is_standby FROM pg_settings WHERE name = 'wal_sender_timeout'";
	g_autoptr(PGresult) result = connection_query(stream->connection, action, sql, nullptr, error);
	double sender_timeout = (double) (result_get_integer(result, 0, "setting") ?: 60000) / 1000;

	if (result == nullptr)
		return false;
	stream->status_interval = fmin(STATUS_INTERVAL_SECONDS, sender_timeout / 4);
	stream->receive_timeout =
	    backoff_get_delay(stream->source->stream_timeout_count, fmax(sender_timeout, 2), MAX_RECEIVE_TIMEOUT_SECONDS);
	stream->last_status_time = stream->last_receive_time = stream->last_probe_time = clock_get_monotonic();

	/* A primary may have been promoted since the connection was opened. */
	if (!result_get_boolean(result, 0, "is_standby"))
		return validate_timeline(stream, stream->connection, error);
	if ((stream->timeline_connection = session_open_replication(stream->source, error)) == nullptr)
		return false;
	stream->timeline_connection->receive_timeout = stream->receive_timeout;
	return true;
}

static void
add_option(Buffer *options, const char *name, const char *value)
{
	if (value == nullptr)
		return;

	g_autofree char *literal = quote_literal(value);

	buffer_printf(options, "%s\"%s\" %s", options->len > 0 ? ", " : "", name, literal);
}

static void
add_plugin_options(Buffer *options, const Source *source)
{
	buffer_printf(options, "\"format-version\" '%d'", FORMAT_VERSION);
	add_option(options, "readable-only", "on");
	add_option(options, "include-children", "on");
	add_option(options, "include-tables", source->selection.include_tables);
	add_option(options, "exclude-tables", source->selection.exclude_tables);
	add_option(options, "include-columns", source->selection.include_columns);
	add_option(options, "exclude-columns", source->selection.exclude_columns);
	add_option(options, "text-columns", source->selection.text_columns);
	add_option(options, "described-columns", source->selection.described_columns);
	add_option(options, "publication", source->config->publication);
}

static void
set_up_policy_filter(Stream *stream, Buffer *options)
{
	ColumnPolicy *policy = stream->source->column_policy;

	if (!column_policy_is_enabled(policy))
		return;
	stream->filter = policy_filter_new(policy);

	g_autofree char *overrides = column_policy_format_overrides(policy);
	g_autofree char *row_filters = policy_filter_format_row_filters(stream->filter);

	add_option(options, "report-names", "on");
	add_option(options, "column-overrides", overrides);
	add_option(options, "row-filters", row_filters);
}

/* With a transcoder the publication's name must be sent in the database's encoding, so the server echoes it in that. */
static bool
set_up_pgoutput(Stream *stream, Buffer *options, Error *error)
{
	Source *source = stream->source;
	Transcoder *transcoder = transcoder_new(source, stream->connection);
	g_autofree char *literal = quote_literal(source->publication_names[PUBLICATION_MAIN]);
	g_autofree char *sql = g_strdup_printf("%sSELECT %s, " HAS_EVENT_TRIGGERS_SQL " AS has_event_triggers",
	                                       transcoder ? "SET " TRANSCODER_SETTING "; " : "", literal);

	stream->decoder = pgoutput_decoder_new(source, transcoder, &stream->lines);

	g_autoptr(PGresult) result = connection_query(stream->connection, action, sql, nullptr, error);

	if (result == nullptr)
		return false;

	bool has_second = source->manages_publications && selection_has_insert_only(source->config);
	g_autofree char *first = quote_identifier(PQgetvalue(result, 0, 0));
	g_autofree char *second =
	    has_second ? quote_identifier(source->publication_names[PUBLICATION_INSERT_ONLY]) : nullptr;
	g_autofree char *names = g_strjoin(",", first, second, nullptr);

	source->has_event_triggers = stream->has_ddl_messages = result_get_boolean(result, 0, "has_event_triggers");
	if (stream->has_ddl_messages)
		pgoutput_decoder_enable_ddl_messages(stream->decoder);

	const char *const *pairs = PARAMETERS("proto_version", "1", "publication_names", names, "messages",
	                                      stream->has_ddl_messages ? "true" : "false");

	for (const char *const *pair = pairs; *pair != nullptr; pair += 2)
		add_option(options, pair[0], pair[1]);
	if (!stream->is_temporary)
		stream->catch_up = catch_up_open(source, stream->received_lsn, sql, pairs);
	return true;
}

static void
restart_sample(Stream *stream)
{
	stream->sample = (StreamSample){clock_get_monotonic(), stream->received_lsn};
}

static bool
start_replication(Stream *stream, Error *error)
{
	g_autofree char *start_action = g_strdup_printf("read slot %s", stream->slot_name);
	g_auto(Buffer) options = {};

	if (stream->source->decoder != DECODER_PGOUTPUT)
	{
		add_plugin_options(&options, stream->source);
		set_up_policy_filter(stream, &options);
	}
	else if (!set_up_pgoutput(stream, &options, error))
		return false;

	Lsn start = stream->catch_up != nullptr ? catch_up_get_end_lsn(stream->catch_up) : stream->received_lsn;
	g_autofree char *command = g_strdup_printf("START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT " (%s)",
	                                           stream->slot_name, LSN_ARGS(start), buffer_text(&options));

	restart_sample(stream);
	return connection_execute(stream->connection, start_action, command, error) ||
	       slot_add_hint(stream->source, stream->connection, error);
}

static void
close_connections(Stream *stream)
{
	g_clear_pointer(&stream->catch_up, catch_up_close);
	g_clear_pointer(&stream->connection, connection_close);
	g_clear_pointer(&stream->timeline_connection, connection_close);
}

static Stream *
open_stream(Source *source, Lsn start, bool is_temporary, Error *error)
{
	g_autoptr(Stream) stream = g_new(Stream, 1);

	*stream = (Stream){.source = source,
	                   .connection = session_open_replication(source, error),
	                   .converter = type_converter_new(source->config),
	                   .start_lsn = start,
	                   .received_lsn = start,
	                   .is_temporary = is_temporary};
	if (stream->connection == nullptr)
		return nullptr;
	stream->slot_name =
	    is_temporary ? slot_copy_to_temporary(source, stream->connection, error) : g_strdup(source->config->slot);
	if (stream->slot_name != nullptr && column_hasher_open(source->config, &stream->hasher, error) &&
	    read_server_settings(stream, error) && start_replication(stream, error))
		return g_steal_pointer(&stream);
	close_connections(stream);
	return nullptr;
}

Stream *
stream_open(Source *source, Lsn start, Error *error)
{
	Lsn first_decodable_lsn = 0;

	if (source->is_publication_undecodable && !publication_restore(source, &first_decodable_lsn, error))
		return nullptr;

	Stream *stream = open_stream(source, MAX(start, first_decodable_lsn), false, error);

	if (stream != nullptr)
		source->is_publication_undecodable = false;
	return stream;
}

Lsn
stream_get_start_lsn(const Stream *stream)
{
	return stream->start_lsn;
}

Stream *
stream_open_temporary(Source *source, Lsn start, Error *error)
{
	return open_stream(source, start, true, error);
}

void
stream_confirm(Stream *stream, Lsn position)
{
	stream->confirmed_lsn = MAX(stream->confirmed_lsn, position);
	version_history_confirm(stream->source->version_history, stream->confirmed_lsn);
}

/*
 * The write, flush and apply LSNs are all confirmed_lsn. Because that lags, the server sends a keepalive with its own
 * position whenever it reaches the end of the WAL.
 */
static bool
send_status(Stream *stream, bool request_reply)
{
	PGconn *pg = stream->connection->pg;
	uint64_t lsn = htobe64(stream->confirmed_lsn);
	uint64_t fields[] = {lsn, lsn, lsn, htobe64(clock_get_wall_time() - POSTGRES_EPOCH_MICROSECONDS)};
	char message[1 + sizeof(fields) + 1] = {'r', [1 + sizeof(fields)] = request_reply};

	memcpy(message + 1, fields, sizeof(fields));
	stream->last_status_time = clock_get_monotonic();
	stream->reported_lsn = stream->confirmed_lsn;
	stream->is_reply_pending = false;
	return PQputCopyData(pg, message, sizeof(message)) == 1 && PQflush(pg) == 0;
}

/* A server that is shutting down requests another reply immediately, hence the minimum interval. */
static double
get_next_status_time(const Stream *stream)
{
	bool is_urgent = stream->is_reply_pending || stream->confirmed_lsn != stream->reported_lsn;

	return stream->last_status_time + (is_urgent ? MIN_STATUS_INTERVAL_SECONDS : stream->status_interval);
}

static bool
set_end_of_stream_error(Stream *stream, Error *error)
{
	stream->connection->receive_timeout = CLOSE_TIMEOUT_SECONDS;

	g_autoptr(PGresult) result = connection_get_result(stream->connection, action, error);
	DecodingFailure failure = {stream->received_lsn, .is_final_attempt = stream->is_temporary};

	if (result != nullptr)
		return error_set_cause(error, ERROR_RETRY, action, "PostgreSQL ended it");
	if (stream->decoder != nullptr)
		pgoutput_decoder_describe_failure(stream->decoder, &failure);
	decoding_failure_classify(stream->source, stream->connection, &failure, error);
	return false;
}

/*
 * The stream shows neither how much WAL the server is holding back, nor that the server is shutting down and waits for
 * all of it to be confirmed. So the shared connection is probed, and if that fails the server is pinged.
 */
static void
probe_server(Stream *stream)
{
	int64_t time = clock_get_wall_time();
	Lsn flush_lsn = 0;

	stream->has_probe_failed =
	    !session_probe_slot(stream->source, stream->slot_name, stream->connection->backend_pid, &flush_lsn);
	if (stream->has_probe_failed && connect_is_rejected(stream->source->config, &stream->connection->address))
		stream->shutdown_time = clock_get_monotonic();
	if (flush_lsn != 0)
	{
		stream->server_lsn = flush_lsn;
		stream->server_time = time;
	}
	stream->last_probe_time = clock_get_monotonic();
}

/* A pause restarts the sample, so a stream that BigQuery holds back is left as it is. */
static bool
check_backlog(Stream *stream, Error *error)
{
	if (stream->catch_up != nullptr)
		return catch_up_check(stream->catch_up, !stream->has_probe_failed, error);
	if (stream->decoder == nullptr || stream->is_temporary ||
	    !catch_up_is_due(stream->source, &stream->sample, pgoutput_decoder_get_message_count(stream->decoder),
	                     stream->received_lsn, stream->server_lsn))
		return true;
	return error_set(error, ERROR_RETRY, "the stream has fallen so far behind that a catch-up is faster");
}

/* While reading, a failure to send is left to the next read, which may receive the server's error message. */
static bool
maintain_connection(Stream *stream, bool is_reading, Error *error)
{
	double now = clock_get_monotonic();

	if (cancellation_is_requested())
		return error_set_cause(error, ERROR_STOPPED, action, "stopping");
	if (stream->connection == nullptr)
		return error_set_cause(error, ERROR_RETRY, action, "it was closed after an earlier error");
	if (now >= get_next_status_time(stream) &&
	    !send_status(stream, is_reading && now - stream->last_receive_time >= stream->status_interval) && !is_reading)
		return error_set_cause(error, ERROR_RETRY, action, PQerrorMessage(stream->connection->pg));

	if (stream->shutdown_time == 0 && now - stream->last_probe_time >= PROBE_INTERVAL_SECONDS)
		probe_server(stream);
	if (stream->decoder != nullptr && stream->source->has_event_triggers && !stream->has_ddl_messages)
		return error_set(error, ERROR_RETRY,
		                 "the event triggers were installed, and a new connection must request their messages");
	if (stream->shutdown_time != 0 && (!is_reading || now - stream->shutdown_time >= SHUTDOWN_GRACE_SECONDS))
		return error_set_cause(error, ERROR_RETRY, action, "PostgreSQL is shutting down");
	return check_backlog(stream, error);
}

/*
 * Transactions arrive in commit order, and a message's LSN is at most the start of its transaction's commit record, or
 * for the last message its end. So every commit below any message's LSN has been delivered.
 */
static bool
handle_payload(void *context, Lsn lsn, const char *payload, size_t len, Error *error)
{
	Stream *stream = context;

	if (len > 0 && stream->decoder != nullptr)
	{
		if (!pgoutput_decode_message(stream->decoder, lsn, payload, len, error))
			return false;
	}
	else if (len > 0)
	{
		buffer_add(&stream->lines, payload, len);
		buffer_add_char(&stream->lines, '\n');
	}
	stream->received_lsn = MAX(stream->received_lsn, lsn);
	return true;
}

static bool
handle_message(Stream *stream, const char *message, int len, Error *error)
{
	ByteReader reader = {message, message + len};
	char type = (char) read_integer(&reader, 1);
	Lsn lsn = read_integer(&reader, 8);

	read_bytes(&reader, type == 'w' ? 16 : 8);
	if (type == 'k' && read_integer(&reader, 1) != 0)
		stream->is_reply_pending = stream->is_reply_requested = true;
	if (reader.is_truncated || (type != 'k' && type != 'w'))
		return error_set_cause(error, ERROR_RETRY, action, "PostgreSQL sent a malformed message");
	stream->sample.message_count++;
	return handle_payload(stream, lsn, reader.cursor, reader.end - reader.cursor, error);
}

/* Handles the messages that have arrived, up to CHUNK_BYTES. Returns their count, or -1 on error. */
static int
drain_messages(Stream *stream, Error *error)
{
	int count = 0;

	for (size_t byte_count = 0; byte_count < CHUNK_BYTES && stream->lines.len < CHUNK_BYTES; count++)
	{
		char *message;
		int len = connection_get_copy_data(stream->connection, &message);

		/* What preceded the end of the stream is delivered first; the next call sees the end again. */
		if (len == 0 || (len < 0 && (count > 0 || stream->lines.len > 0)))
			break;

		bool succeeded = len > 0 ? handle_message(stream, message, len, error) : set_end_of_stream_error(stream, error);

		PQfreemem(message);
		if (!succeeded)
			return -1;
		byte_count += len;
	}
	if (count > 0)
		stream->last_receive_time = clock_get_monotonic();
	return count;
}

static bool
wait_for_message(Stream *stream, double deadline, Error *error)
{
	double timeout = fmin(fmin(deadline, get_next_status_time(stream)) - clock_get_monotonic(), MAX_WAIT_SECONDS);

	if (connection_poll(stream->connection, timeout))
		stream->last_receive_time = clock_get_monotonic();
	if (clock_get_monotonic() - stream->last_receive_time < stream->receive_timeout)
		return true;
	stream->source->stream_timeout_count += stream->receive_timeout < MAX_RECEIVE_TIMEOUT_SECONDS;
	return error_set(error, ERROR_RETRY, "could not %s: PostgreSQL has been silent for %.0f seconds", action,
	                 stream->receive_timeout);
}

static bool
receive_lines(Stream *stream, double seconds, Error *error)
{
	double deadline = clock_get_monotonic() + seconds;
	double first_message_time = 0;

	for (;;)
	{
		int count = maintain_connection(stream, true, error) ? drain_messages(stream, error) : -1;
		double now = clock_get_monotonic();

		if (count < 0)
			return false;
		if (count > 0 && first_message_time == 0)
			first_message_time = now;
		if (first_message_time != 0 && (count == 0 || stream->lines.len >= CHUNK_BYTES ||
		                                now - first_message_time >= LINGER_SECONDS || now >= deadline))
			return true;
		if (first_message_time != 0)
			g_usleep(SLEEP_MICROSECONDS);
		else if (!wait_for_message(stream, deadline, error))
			return false;
		else if (now >= deadline)
			return true;
	}
}

/* COPY sends full buffers, so there is nothing to gain by lingering. */
static bool
receive_catch_up_lines(Stream *stream, double seconds, Error *error)
{
	int count = maintain_connection(stream, false, error)
	                ? catch_up_drain(stream->catch_up, CHUNK_BYTES / 2, handle_payload, stream, error)
	                : -1;

	if (count == 0)
		catch_up_wait(stream->catch_up,
		              fmin(fmin(seconds, get_next_status_time(stream) - clock_get_monotonic()), MAX_WAIT_SECONDS));
	if (catch_up_is_finished(stream->catch_up))
	{
		g_clear_pointer(&stream->catch_up, catch_up_close);
		stream->last_receive_time = clock_get_monotonic();
		restart_sample(stream);
	}
	return count >= 0;
}

/* The last line can belong to a transaction whose commit is above received_lsn. */
static bool
validate_lines(Stream *stream, Error *error)
{
	const Buffer *lines = &stream->lines;
	Lsn highest_lsn = stream->received_lsn;
	LineHead last;

	if (stream->timeline_connection == nullptr)
		return true;

	const char *newline = lines->len > 0 ? memrchr(lines->data, '\n', lines->len - 1) : nullptr;

	if (lines->len > 0 && line_parse_head(newline ? newline + 1 : lines->data, lines->data + lines->len, &last))
		highest_lsn = MAX(highest_lsn, last.commit + 1);
	return highest_lsn <= stream->validated_lsn || validate_timeline(stream, stream->timeline_connection, error);
}

/* Disconnects immediately, since a server that is shutting down waits for that. After cancellation, more can be
 * confirmed. */
static bool
handle_failure(Stream *stream, const Error *error)
{
	if (error->kind == ERROR_STOPPED || stream->connection == nullptr)
		return false;
	if (stream->confirmed_lsn != stream->reported_lsn)
		send_status(stream, false);
	close_connections(stream);
	return false;
}

bool
stream_read(Stream *stream, double seconds, StreamChunk *chunk, Error *error)
{
	Lsn previous_lsn = stream->received_lsn;

	line_buffer_reset(&stream->lines);

	bool is_received = stream->catch_up != nullptr ? receive_catch_up_lines(stream, seconds, error)
	                                               : receive_lines(stream, seconds, error);

	if (!pgoutput_decoder_finish_chunk(stream->decoder, is_received, error) || !validate_lines(stream, error) ||
	    !policy_filter_apply(stream->filter, &stream->lines, error) ||
	    !column_hasher_hash_buffer(stream->hasher, &stream->lines, error) ||
	    !type_converter_convert_lines(stream->converter, &stream->lines, error))
		return handle_failure(stream, error);
	if (stream->received_lsn > previous_lsn && stream->source->stream_timeout_count != 0)
		stream->source->stream_timeout_count = 0;
	decoding_failure_note_progress(stream->source, stream->received_lsn);
	*chunk = (StreamChunk){.lines = buffer_text(&stream->lines),
	                       .len = stream->lines.len,
	                       .position = stream->received_lsn,
	                       .server_lsn = stream->server_lsn,
	                       .server_time = stream->server_time,
	                       .is_reply_requested = stream->is_reply_requested || stream->shutdown_time != 0};
	stream->is_reply_requested = false;
	return true;
}

bool
stream_pause(Stream *stream, double seconds, Error *error)
{
	double deadline = clock_get_monotonic() + seconds;

	restart_sample(stream);
	while (maintain_connection(stream, false, error))
	{
		if ((stream->last_receive_time = clock_get_monotonic()) >= deadline)
			return true;
		cancellation_sleep(
		    fmin(fmin(deadline, get_next_status_time(stream)) - clock_get_monotonic(), MAX_WAIT_SECONDS));
	}
	return handle_failure(stream, error);
}

/* The server releases the slot before it completes the command. In a long transaction that can exceed the timeout. */
static void
end_replication(Stream *stream)
{
	PGconn *pg = stream->connection->pg;
	struct pollfd socket = {.fd = PQsocket(pg), .events = POLLIN};
	double deadline = clock_get_monotonic() + CLOSE_TIMEOUT_SECONDS;
	bool is_copying = true;

	if (PQputCopyEnd(pg, nullptr) != 1 || PQflush(pg) != 0)
		return;
	while (clock_get_monotonic() < deadline && PQstatus(pg) == CONNECTION_OK && (is_copying || PQisBusy(pg)))
	{
		char *message = nullptr;
		int len = is_copying ? connection_get_copy_data(stream->connection, &message) : 0;

		PQfreemem(message);
		is_copying = is_copying && len >= 0;
		if (len == 0 && poll(&socket, 1, 50) > 0)
			PQconsumeInput(pg);
	}
}

void
stream_close(Stream *stream)
{
	if (stream == nullptr)
		return;
	if (stream->connection != nullptr && send_status(stream, false))
		end_replication(stream);
	close_connections(stream);
	g_clear_pointer(&stream->decoder, pgoutput_decoder_free);
	policy_filter_free(stream->filter);
	column_hasher_free(stream->hasher);
	type_converter_free(stream->converter);
	buffer_free(&stream->lines);
	g_free(stream->slot_name);
	g_free(stream);
}
