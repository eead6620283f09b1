/* wal2bq erase */
#include <inttypes.h>
#include <stdio.h>

#include "commands/commands.h"
#include "commands/request_client.h"
#include "destination/erase_trace.h"
#include "destination/policy_tags.h"
#include "format/pattern.h"
#include "model/erase_scope.h"
#include "model/union_schema.h"

/* A table that is no longer replicated keeps its objects, but counts only if the pattern matches no other. */
static const TableRecord *
find_table(const RequestClient *client, Error *error)
{
	const char *pattern = client->config->arguments->pdata[0];
	g_autoptr(GPtrArray) records = request_client_find_tables(client, pattern, error);

	if (records == nullptr && pattern_check(pattern, 2) == nullptr)
	{
		records = g_ptr_array_new();
		ARRAY_EACH (TableRecord, record, client->journal->records)
			if (record->source_schema != nullptr && pattern_matches_table(pattern, record->schema, record->name))
				g_ptr_array_add(records, record);
	}
	if (records != nullptr && records->len > 1)
		error_set(error, ERROR_USAGE, "several tables match \"%s\"; name one as schema.table", pattern);
	return records != nullptr && records->len == 1 ? records->pdata[0] : nullptr;
}

/* An active record's rows may be erased only if the source is known not to have them. */
static bool
check_unreadable_table(const RequestClient *client, const TableRecord *record, Error *error)
{
	ARRAY_EACH (const TableRecord, other, client->journal->records)
		if (other->is_active && table_record_covers_relation(other, record->source_schema->oid))
		{
			error_set(error, ERROR_USAGE, "could not erase from %s.%s: its rows are now replicated as %s.%s",
			          record->schema, record->name, other->schema, other->name);
			return error_set_hint(error, "Name that table.");
		}
	return true;
}

/* Returns the row's _key, or NULL with an error if the source still has the row. */
static char *
get_deleted_row_key(RequestClient *client, const TableRecord *record, RowPresence *presence, Error *error)
{
	const char *key_json = client->config->key;
	bool exists = false;
	g_autofree char *key =
	    record->is_active ? source_get_row_key(client->source, record->source_schema->oid, key_json, &exists, error)
	                      : source_get_stored_row_key(client->source, record->source_schema, key_json, presence, error);

	if (key == nullptr || (*presence == ROW_UNKNOWN && !check_unreadable_table(client, record, error)))
		return nullptr;
	if (!exists && *presence != ROW_PRESENT)
		return g_steal_pointer(&key);
	error_set(error, ERROR_REPAIR, "could not erase the row: %s.%s still holds it", record->schema, record->name);
	error_set_hint(error, "Delete it in PostgreSQL first.");
	return nullptr;
}

/* The request holds the key, and the service may not have seen its tag yet. A failure must not delay an erasure. */
static void
tag_request_table(const RequestClient *client, const TableRecord *record)
{
	g_autoptr(TableContext) context = table_context_new(client->dataset, record, record->target_schema, nullptr);
	Error error = {};

	if (!policy_tags_apply_to_metadata(context, &error))
		log_error_value(LOG_LEVEL_WARNING, &error);
}

/* Whether the union's log may have rows of the record's table under its name. */
static bool
has_member_rows(const TableRecord *union_record, const TableRecord *record)
{
	for (unsigned i = 0; i < record->former_relations->len; i++)
		if (union_has_held_relation(union_record, g_array_index(record->former_relations, FormerRelation, i).oid))
			return true;
	return string_equal(record->union_name, union_record->name) ||
	       union_has_held_relation(union_record, record->source_schema->oid);
}

/* A union has the row under a key of its own for each name that the table has had. */
static void
add_union_requests(RequestClient *client, const TableRecord *record, const char *key, Watermark below)
{
	ARRAY_EACH (const TableRecord, union_record, client->journal->records)
		ARRAY_EACH (const TableRecord, other, table_record_is_union(union_record) ? client->journal->records : nullptr)
		{
			g_autoptr(EraseScope) scope = erase_scope_new(record, other);

			if (scope == nullptr || scope->leaves != nullptr || scope->end.is_set ||
			    !has_member_rows(union_record, other))
				continue;

			g_autofree char *source =
			    union_format_source(&(Config){.source_name = union_record->union_source}, other->schema, other->name);
			g_autofree char *union_key = union_format_key(source, key);

			request_client_add(client, REQUEST_ERASE, union_record->base_name, union_key)->below = below;
		}
}

static bool
add_erase_request(RequestClient *client, const TableRecord *record, Error *error)
{
	if (table_record_is_union(record))
	{
		error_set(error, ERROR_USAGE, "could not erase from %s.%s: it is a union", record->schema, record->name);
		return error_set_hint(error, "Name the member that had the row.");
	}
	if (record->source_schema == nullptr || record->source_schema->key->len == 0)
	{
		error_set(error, ERROR_USAGE, "could not erase from %s.%s: it has no key to trace a row by", record->schema,
		          record->name);
		return error_set_hint(error, "Set log_retention_days for it, so that its past rows expire.");
	}

	/* The row must be absent both before and after the LSN is read, so that it is absent at that LSN. */
	RowPresence presence = ROW_ABSENT;
	g_autofree char *key_before = get_deleted_row_key(client, record, &presence, error);
	g_autofree char *key = nullptr;
	Watermark flushed = client->journal->flushed;
	ServerInfo server;

	if (key_before == nullptr || !source_get_server_info(client->source, &server, error) ||
	    (key = get_deleted_row_key(client, record, &presence, error)) == nullptr)
		return false;
	if (presence == ROW_UNKNOWN)
		log_warning("%s.%s cannot be read; if it still holds the row, a later copy will store the row again",
		            record->schema, record->name);
	tag_request_table(client, record);

	/* The table was inactive at the flush watermark, so the rows of a later copy are above that. */
	Watermark below = presence == ROW_UNKNOWN ? flushed : (Watermark){flushed.epoch, server.position};

	request_client_add(client, REQUEST_ERASE, record->base_name, key)->below = below;
	add_union_requests(client, record, key, below);
	return true;
}

/* Where partitions are replicated under their own names, a move is a delete in one log and an insert in another. */
static bool
check_sibling_partitions(RequestClient *client, EraseReport *report, Error *error)
{
	if (report->insert_commits->len == 0)
		return true;

	Oid oid = find_table(client, error)->source_schema->oid;
	g_autoptr(OidSet) siblings = source_list_sibling_partitions(client->source, oid, error);

	ARRAY_EACH (const TableRecord, record, client->journal->records)
		if (record->source_schema != nullptr && oid_set_contains(siblings, record->source_schema->oid) &&
		    !erase_trace_sibling(client->dataset, record, report, error))
			return false;
	return siblings != nullptr;
}

static int
print_report(const EraseReport *report)
{
	int64_t total = erase_report_get_version_count(report);

	json_object_object_foreach (report->version_counts, table, member)
	{
		int64_t count = json_object_get_int64(member);

		printf("removed %" PRId64 " %s from %s\n", count, count == 1 ? "version" : "versions", table);
	}
	ARRAY_EACH (const char, warning, report->warnings)
		log_write(LOG_LEVEL_ERROR, "cannot be sure that the row is erased: %s", warning);
	if (total == 0)
		log_write(LOG_LEVEL_ERROR, "found no stored version with that key");
	if (total == 0 || report->warnings->len > 0)
		return EXIT_NOT_CURRENT;
	log_info("the row is erased, and a second search found no version of it");
	return EXIT_SUCCESS;
}

/* Under a name that another table has had too, a union's row with the key may be that table's, and so is not erased. */
static void
report_shared_sources(const RequestClient *client, const TableRecord *record, EraseReport *report)
{
	ARRAY_EACH (const TableRecord, union_record, client->journal->records)
		ARRAY_EACH (const TableRecord, other, table_record_is_union(union_record) ? client->journal->records : nullptr)
		{
			g_autoptr(EraseScope) scope = erase_scope_new(record, other);

			if (scope != nullptr && has_member_rows(union_record, other) &&
			    (scope->end.is_set ||
			     (scope->leaves != nullptr && oid_set_contains(other->former_oids, record->source_schema->oid))))
				erase_report_add_warning(report,
				                         "the union %s may have the row under %s.%s; erase it from that table too",
				                         union_record->name, other->schema, other->name);
		}
}

/* Adds the reports of add_union_requests. A union does not know what its members' keys were made of. */
static bool
add_union_reports(RequestClient *client, EraseReport *report, Error *error)
{
	const TableRecord *record = find_table(client, error);

	for (unsigned i = 1; i < client->requests->len; i++)
	{
		g_auto(EraseReport) part = erase_report_new();

		if (!erase_report_take(client->dataset, ((const AdminRequest *) client->requests->pdata[i])->id, &part, error))
			return false;
		report->is_verified &= part.is_verified;
		json_object_object_foreach (part.version_counts, table, count)
			json_put_integer(report->version_counts, table,
			                 json_get_integer(report->version_counts, table) + json_object_get_int64(count));
		ARRAY_EACH (const char, warning, part.warnings)
			erase_report_add_warning(report, "%s", warning);
	}
	report_shared_sources(client, record, report);
	if (client->requests->len > 1 && (record->rekeyed_below.is_set || record->rehashed_below.is_set))
		erase_report_add_warning(report, "its union may have rows of %s.%s from when that had another key or hash_key",
		                         record->schema, record->name);
	return true;
}

/* The state of the other tables does not count. */
static int
report_result(RequestClient *client)
{
	const AdminRequest *request = client->requests->pdata[0];
	g_auto(EraseReport) report = erase_report_new();
	Error error = {};

	if (!erase_report_take(client->dataset, request->id, &report, &error) ||
	    !check_sibling_partitions(client, &report, &error) || !add_union_reports(client, &report, &error))
		return command_report_error(&error);
	if (report.is_verified)
		return print_report(&report);
	log_write(LOG_LEVEL_ERROR, "cannot be sure that the row is erased: the request was not completed; run erase again");
	return EXIT_NOT_CURRENT;
}

static bool
build_requests(RequestClient *client, Error *error)
{
	if (client->config->key == nullptr)
		return error_set(error, ERROR_USAGE, "erase needs the row's key, such as --key '{\"id\": 7}'");

	const TableRecord *record = find_table(client, error);

	client->report_result = report_result;
	return record != nullptr && add_erase_request(client, record, error);
}

int
command_erase(const Config *config)
{
	return request_client_run(config, build_requests, nullptr);
}
