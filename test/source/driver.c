/*
 * Calls source.h for the tests. It takes wal2bq's flags, then reads one JSON array [command, arguments...] per line.
 * Each response ends with a line {"result": ...} or {"error": ...}; lines and events may precede it.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "commands/secrets.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "config/load.h"
#include "postgres/source.h"

constexpr double READ_TIMEOUT_SECONDS = 60;

static Source *source;
static Stream *stream;
static Error error;
static bool discards_lines;
static bool is_stepping; /* each copy callback blocks until the test sends a line; "no" makes it return false */
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;

static json_object *
new_object_with(const char *name, json_object *value)
{
	json_object *object = json_object_new_object();

	json_put(object, name, value);
	return object;
}

static json_object *
new_result_if(bool succeeded)
{
	return succeeded ? json_object_new_object() : nullptr;
}

static json_object *
describe_error(const Error *failure)
{
	static const char *const kinds[] = {"none",   "retry",  "quota",   "busy",   "stopped", "not_found",
	                                    "exists", "denied", "invalid", "repair", "usage"};
	json_object *json = new_object_with("kind", json_object_new_string(kinds[failure->kind]));

	json_put_string(json, "message", failure->message);
	json_put_string(json, "hint", failure->hint);
	return json;
}

/* The journal's format, plus every member that the journal omits. */
static json_object *
describe_schema(const TableSchema *schema)
{
	json_object *json = table_schema_to_json(schema);

	for (int i = 0; i < (int) schema->columns->len; i++)
	{
		const Column *column = schema->columns->pdata[i];
		json_object *item = json_get_item(json_get_member(json, "columns"), i);

		json_put_string(item, "missing_value", column->missing_value);
		json_put_string(item, "missing_value_exact", column->missing_value_exact);
		json_put_boolean(item, "is_missing_value_unknown", column->is_missing_value_unknown);
	}
	json_put_integer(json, "row_count", schema->row_count);
	json_put_string(json, "skip_reason", schema->skip_reason);
	return json;
}

/* Takes ownership of json. */
static void
print_json(json_object *json)
{
	puts(json_dump(json));
	fflush(stdout);
	json_object_put(json);
}

static uint64_t
get_integer_argument(json_object *call, int index)
{
	return json_object_get_uint64(json_get_item(call, index));
}

static json_object *
get_server_info(json_object *)
{
	ServerInfo server;
	json_object *json = new_result_if(source_get_server_info(source, &server, &error));

	if (json == nullptr)
		return nullptr;
	json_put_string(json, "system_id", server.system_id);
	json_put_integer(json, "timeline", server.timeline);
	json_put_boolean(json, "is_standby", server.is_standby);
	json_put_integer(json, "position", (int64_t) server.position);
	return json;
}

static json_object *
get_timeline_end(json_object *call)
{
	Lsn end;

	return source_get_timeline_end(source, get_integer_argument(call, 1), &end, &error) ? json_object_new_uint64(end)
	                                                                                    : nullptr;
}

static json_object *
get_slot_info(json_object *)
{
	SlotInfo slot;
	json_object *json = new_result_if(source_get_slot_info(source, &slot, &error));

	if (json == nullptr)
		return nullptr;
	json_put_boolean(json, "exists", slot.exists);
	json_put_boolean(json, "is_active", slot.is_active);
	json_put_boolean(json, "uses_pgoutput", source_get_decoder(source) == DECODER_PGOUTPUT);
	json_put_integer(json, "confirmed_lsn", (int64_t) slot.confirmed_lsn);
	json_put_string(json, "invalidation_reason", slot.invalidation_reason);
	return json;
}

static json_object *
create_slot(json_object *)
{
	Lsn start;

	return source_create_slot(source, nullptr, nullptr, &start, &error) && source_enable_slot_failover(source, &error)
	           ? json_object_new_uint64(start)
	           : nullptr;
}

static json_object *
sync_publication(json_object *)
{
	return new_result_if(source_sync_publication(source, &error));
}

/* Releases schemas. */
static json_object *
describe_schemas(GPtrArray *schemas)
{
	json_object *json = schemas != nullptr ? json_object_new_array() : nullptr;

	ARRAY_EACH (const TableSchema, schema, schemas)
		json_push(json, describe_schema(schema));
	g_clear_pointer(&schemas, g_ptr_array_unref);
	return json;
}

static json_object *
read_tables(json_object *call)
{
	return describe_schemas(source_read_tables(source, json_object_get_boolean(json_get_item(call, 1)), &error));
}

/* What the catalog poller does once the fingerprint has changed. */
static json_object *
refresh_tables(json_object *)
{
	return source_sync_changed_tables(source, &error) ? describe_schemas(source_refresh_tables(source, false, &error))
	                                                  : nullptr;
}

static json_object *
parse_schema(json_object *call)
{
	g_autoptr(TableSchema) schema = table_schema_from_json(json_get_item(call, 1), &error);

	return schema != nullptr ? describe_schema(schema) : nullptr;
}

static json_object *
get_fingerprint(json_object *)
{
	uint64_t fingerprint;

	return source_get_catalog_fingerprint(source, &fingerprint, &error) ? json_object_new_uint64(fingerprint) : nullptr;
}

static json_object *
get_row_key(json_object *call)
{
	bool exists;
	g_autofree char *key = source_get_row_key(source, get_integer_argument(call, 1),
	                                          json_object_get_string(json_get_item(call, 2)), &exists, &error);
	json_object *json = key != nullptr ? new_object_with("key", json_object_new_string(key)) : nullptr;

	if (json != nullptr)
		json_put_boolean(json, "exists", exists);
	return json;
}

static json_object *
describe_errors(const GPtrArray *errors)
{
	json_object *json = json_object_new_array();

	ARRAY_EACH (const Error, item, errors)
		json_push(json, describe_error(item));
	return json;
}

static json_object *
check_source(json_object *)
{
	g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	json_object *json = json_object_new_object();

	source_check_server(source, problems, warnings);
	source_check_tables(source, problems, warnings);
	json_put(json, "problems", describe_errors(problems));
	json_put(json, "warnings", describe_errors(warnings));
	return json;
}

static json_object *
open_stream(json_object *call)
{
	return new_result_if((stream = stream_open(source, get_integer_argument(call, 1), &error)) != nullptr);
}

/* Reads up to an LSN, and returns the LSN that it reached. */
static json_object *
read_stream(json_object *call)
{
	double deadline = clock_get_monotonic() + READ_TIMEOUT_SECONDS;
	StreamChunk chunk = {};

	while (chunk.position < get_integer_argument(call, 1) && clock_get_monotonic() < deadline)
	{
		Lsn previous_lsn = chunk.position;

		if (!stream_read(stream, 0.1, &chunk, &error))
			return nullptr;
		if (chunk.position < previous_lsn)
			return new_result_if(error_set(&error, ERROR_INVALID, "StreamChunk.position decreased"));
		fwrite(chunk.lines, 1, discards_lines ? 0 : chunk.len, stdout);
	}
	return json_object_new_uint64(chunk.position);
}

static json_object *
pause_stream(json_object *call)
{
	return new_result_if(stream_pause(stream, json_object_get_double(json_get_item(call, 1)), &error));
}

static json_object *
confirm_lsn(json_object *call)
{
	stream_confirm(stream, get_integer_argument(call, 1));
	return json_object_new_object();
}

static json_object *
close_stream(json_object *)
{
	g_clear_pointer(&stream, stream_close);
	return json_object_new_object();
}

static json_object *
discard_lines(json_object *)
{
	discards_lines = true;
	return json_object_new_object();
}

static Cancellation *copy_token;

/* While stepping, the reply "cancel" cancels copy_token. */
static bool
report_event(const char *name, const CopyRequest *request, json_object *event, const char *lines, size_t len)
{
	char reply[16] = "";

	pthread_mutex_lock(&output_lock);
	fwrite(lines, 1, discards_lines ? 0 : len, stdout);
	json_put_string(event, "event", name);
	json_put_integer(event, "table", request->table);
	print_json(event);
	if (is_stepping && fgets(reply, sizeof(reply), stdin) == nullptr)
		is_stepping = false;
	pthread_mutex_unlock(&output_lock);
	if (string_equal(reply, "cancel\n"))
		cancellation_cancel(copy_token);
	return !string_equal(reply, "no\n");
}

static bool
on_copy_begin(void *request, const CopyPass *pass, const TableSchema *schema)
{
	json_object *event = new_object_with("position", json_object_new_uint64(pass->snapshot.lsn));

	json_put_string(event, "prefix", pass->prefix.digits);
	json_put(event, "schema", describe_schema(schema));
	return report_event("begin", request, event, "", 0);
}

static CopyWriteResult
on_copy_write(void *request, const char *lines, size_t len, int row_count, bool)
{
	return report_event("write", request, new_object_with("row_count", json_object_new_int(row_count)), lines, len)
	           ? COPY_WRITE_DONE
	           : COPY_WRITE_ABORTED;
}

static void
on_copy_end(void *request, const Error *failure)
{
	report_event("end", request, new_object_with("failure", failure != nullptr ? describe_error(failure) : nullptr), "",
	             0);
}

/* The arguments are the tables, whether to step, one leaf or null, and whether to use a token of its own. */
static json_object *
copy_tables(json_object *call)
{
	json_object *tables = json_get_item(call, 1);
	g_autofree CopyRequest *requests = g_new(CopyRequest, json_get_length(tables));
	g_autoptr(OidSet) leaves = oid_set_new();

	is_stepping = json_object_get_boolean(json_get_item(call, 2));
	if (get_integer_argument(call, 3) != 0)
		oid_set_add(leaves, get_integer_argument(call, 3));
	for (int i = 0; i < json_get_length(tables); i++)
		requests[i] = (CopyRequest){get_integer_argument(tables, i), leaves, &requests[i]};
	copy_token = json_object_get_boolean(json_get_item(call, 4)) ? cancellation_new() : nullptr;
	cancellation_set_current(copy_token);
	source_copy(source, requests, json_get_length(tables), &(CopySink){on_copy_begin, on_copy_write, on_copy_end});
	cancellation_set_current(nullptr);
	g_clear_pointer(&copy_token, cancellation_unref);
	return json_object_new_object();
}

#define COMMAND(function) {#function, function}

static const struct
{
	const char *name;
	json_object *(*run)(json_object *call);
} commands[] = {COMMAND(get_server_info),  COMMAND(get_timeline_end), COMMAND(get_slot_info), COMMAND(create_slot),
                COMMAND(sync_publication), COMMAND(read_tables),      COMMAND(parse_schema),  COMMAND(get_fingerprint),
                COMMAND(get_row_key),      COMMAND(check_source),     COMMAND(open_stream),   COMMAND(read_stream),
                COMMAND(pause_stream),     COMMAND(confirm_lsn),      COMMAND(close_stream),  COMMAND(copy_tables),
                COMMAND(discard_lines),    COMMAND(refresh_tables)};

static void
print_response(json_object *result)
{
	print_json(result != nullptr ? new_object_with("result", result)
	                             : new_object_with("error", describe_error(&error)));
}

static void
handle_sigterm(int)
{
	cancellation_cancel_process();
}

int
main(int argc, char **argv)
{
	static Config config;
	char *line = nullptr;
	size_t capacity;

	signal(SIGTERM, handle_sigterm);
	signal(SIGPIPE, SIG_IGN);
	print_response(new_result_if(config_load(&config, "run", argc - 1, argv + 1, &error) &&
	                             secrets_resolve_source(&config, &error) && secrets_resolve_hash_key(&config, &error) &&
	                             (source = source_open(&config, &error)) != nullptr));
	while (source != nullptr && getline(&line, &capacity, stdin) > 0)
	{
		g_autoptr(json_object) call = json_tokener_parse(line);

		for (int i = 0; i < COUNT_OF(commands); i++)
			if (string_equal(json_object_get_string(json_get_item(call, 0)), commands[i].name))
				print_response(commands[i].run(call));
	}
	stream_close(stream);
	source_close(source);
	free(line);
	return EXIT_SUCCESS;
}
