#include "postgres/decoding_failure.h"

#include "format/line.h"
#include "postgres/session.h"

/* One retry rules out a race with DDL, and limits pgoutput's Relation messages to those of the failing transaction. */
constexpr int MAX_ATTEMPTS = 2;

/* For an error that is usually transient, such as out of memory. With the backoff, these take about a minute. */
constexpr int MAX_TRANSIENT_ATTEMPTS = 10;

constexpr unsigned MAX_NAMED_TABLES = 5;

/* libpq's message includes the CONTEXT, in which the server quotes the slot while it runs an output plugin callback. */
static bool
is_decoding_error(const Source *source, const Connection *connection, const Error *error)
{
	g_autofree char *quoted_slot = quote_identifier(source->config->slot);
	bool is_resource_error = connection_has_sqlstate(connection, "53") || connection_has_sqlstate(connection, "58");

	return error->kind == ERROR_REPAIR ||
	       (is_resource_error && strstr(PQerrorMessage(connection->pg), quoted_slot) != nullptr);
}

static void
add_table_name(Buffer *out, Source *source, Oid oid)
{
	const char *sql = "SELECT oid::regclass AS name FROM pg_class WHERE oid = $1";
	g_autofree char *parameter = g_strdup_printf("%u", oid);
	g_autoptr(PGresult) result = session_query(source, "name a table", sql, PARAMETERS(parameter), &(Error){});

	if (PQntuples(result) > 0)
		buffer_add_text(out, result_get_string(result, 0, "name"));
	else
		buffer_printf(out, "with OID %u", oid);
}

static void
add_tables(Buffer *out, Source *source, const Connection *connection, const DecodingFailure *failure)
{
	const char *context = g_strrstr(PQerrorMessage(connection->pg), LINE_ERROR_CONTEXT_PREFIX);
	Oid oid = context ? strtoul(context + strlen(LINE_ERROR_CONTEXT_PREFIX), nullptr, 10) : failure->announced_relation;
	const GArray *known = failure->known_relations;

	if (oid != 0)
	{
		buffer_add_text(out, " in table ");
		add_table_name(out, source, oid);
		return;
	}

	/* A first connection has also seen the tables of earlier transactions. */
	if (known == nullptr || source->decoding_failure_count < MAX_ATTEMPTS)
		return;
	for (unsigned i = 0; i < MIN(known->len, MAX_NAMED_TABLES); i++)
	{
		buffer_add_text(out, i == 0 ? " in a transaction that changes table " : ", table ");
		add_table_name(out, source, g_array_index(known, Oid, i));
	}
	if (known->len > MAX_NAMED_TABLES)
		buffer_add_text(out, " and others");
}

/* The server's message can quote a value, so it is omitted if any column is excluded or hashed. */
static char *
get_cause(const Source *source, const Connection *connection, const Error *error)
{
	const Selection *selection = &source->selection;
	const char *separator = strstr(error->message, ": ");

	if (selection->include_columns || selection->exclude_columns || selection->text_columns)
		return g_strdup_printf("SQLSTATE %s; the server's log has the message", connection->sqlstate);
	return g_strdup(separator != nullptr ? separator + 2 : error->message);
}

/* Before version 18, pgoutput fails at any change from a time when one of its publications did not exist. */
static bool
is_publication_missing(const Source *source, const Connection *connection, const Error *error)
{
	if (source->decoder != DECODER_PGOUTPUT || !connection_has_sqlstate(connection, "42704"))
		return false;

	/* The insert-only publication's name contains that of the main one. */
	return strstr(error->message, source->publication_names[PUBLICATION_MAIN]) != nullptr;
}

static void
classify_missing_publication(Source *source, const DecodingFailure *failure, Error *error)
{
	source->is_publication_undecodable = !failure->is_final_attempt;
	error_set(error, failure->is_final_attempt ? ERROR_REPAIR : ERROR_RETRY,
	          "could not decode the change after " LSN_FORMAT ": the publication did not exist when it was made",
	          LSN_ARGS(failure->received_lsn));
	error_set_hint(error,
	               "Once the publication exists, \"wal2bq run\" skips such changes and copies every table again.");
}

void
decoding_failure_classify(Source *source, const Connection *connection, const DecodingFailure *failure, Error *error)
{
	if (is_publication_missing(source, connection, error))
	{
		classify_missing_publication(source, failure, error);
		return;
	}
	if (!is_decoding_error(source, connection, error))
		return;
	if (source->decoding_failure_lsn != failure->received_lsn)
		source->decoding_failure_count = 0;
	source->decoding_failure_lsn = failure->received_lsn;
	source->decoding_failure_count++;

	int max_attempts = error_is_transient(error)   ? MAX_TRANSIENT_ATTEMPTS
	                   : failure->is_final_attempt ? 1
	                                               : MAX_ATTEMPTS;
	g_autofree char *cause = get_cause(source, connection, error);
	g_auto(Buffer) action = {};

	buffer_printf(&action, "decode the change after " LSN_FORMAT, LSN_ARGS(failure->received_lsn));
	add_tables(&action, source, connection, failure);
	error_set_cause(error, source->decoding_failure_count >= max_attempts ? ERROR_REPAIR : ERROR_RETRY,
	                buffer_text(&action), cause);
	error_set_hint(error,
	               "Run \"wal2bq resync --all\" with the same settings. It replaces the slot, which cannot pass this "
	               "change, and copies every table again.");
}

void
decoding_failure_note_progress(Source *source, Lsn received_lsn)
{
	if (source->decoding_failure_count != 0 && received_lsn > source->decoding_failure_lsn)
		source->decoding_failure_count = 0;
}

int
decoding_failure_get_count(const Source *source)
{
	return source->decoding_failure_count;
}

Lsn
decoding_failure_get_lsn(const Source *source)
{
	return source->decoding_failure_count >= MAX_ATTEMPTS ? source->decoding_failure_lsn : 0;
}
