#include "destination/erase_unproven.h"

#include "destination/sql.h"
#include "model/record_history.h"

static const char journal_relations_sql[] = {
#embed "bigquery/journal_relations.sql" suffix(, )
    0};
static const char shared_values_sql[] = {
#embed "bigquery/shared_values.sql" suffix(, )
    0};

typedef struct Search
{
	TableContext *context;
	const Task *task;
	const GPtrArray *targets;
	const char *is_erased; /* a condition on t */
	EraseReport *report;
} Search;

/* Whether one record has held another's relation, in ascending order of certainty. */
typedef enum Evidence
{
	EVIDENCE_NONE,
	EVIDENCE_UNKNOWN, /* the journal cannot tell */
	EVIDENCE_COLUMNS, /* nor can it here, but their columns are alike */
	EVIDENCE_OID
} Evidence;

static bool
has_log_columns_of(const TableRecord *record, const TableRecord *other)
{
	ARRAY_EACH (const LogColumn, column, other->log_columns)
		if (!table_record_has_log_column(record, column))
			return false;
	return true;
}

static bool
covers_any_relation(const TableRecord *record, const OidSet *oids)
{
	OID_SET_EACH (oid, oids)
		if (table_record_covers_relation(record, oid))
			return true;
	return false;
}

/* rows are those of journal_relations.sql. */
static Evidence
find_evidence(json_object *rows, const TableRecord *holder, const TableRecord *owner)
{
	bool has_valid_oids = !holder->oids_valid_from.is_set && !record_has_stale_oids(owner);
	bool has_first_record = false;
	bool has_cleared_record = false;

	if (!holder->unknown_history_below.is_set)
		return EVIDENCE_NONE;
	if (has_valid_oids && covers_any_relation(owner, holder->former_oids))
		return EVIDENCE_OID;
	JSON_ARRAY_EACH (row, has_valid_oids ? rows : nullptr)
	{
		if (!string_equal(json_get_string(row, "stem"), holder->base_name))
			continue;

		g_autoptr(json_object) relations = json_tokener_parse(json_get_string(row, "relations"));
		g_autoptr(OidSet) oids = oid_set_from_json(relations, "leaves");

		oid_set_add(oids, (Oid) json_get_integer(relations, "oid"));
		if (covers_any_relation(owner, oids))
			return EVIDENCE_OID;
		has_first_record |= json_get_integer(row, "copy_count") == 0;
		has_cleared_record |= json_get_integer(row, "cleared_count") > 0;
	}
	if (has_first_record && !has_cleared_record)
		return EVIDENCE_NONE;
	return has_log_columns_of(holder, owner) || has_log_columns_of(owner, holder) ? EVIDENCE_COLUMNS : EVIDENCE_UNKNOWN;
}

/* Whether the log has a value that identifies a row there, and that the erased row has had in a column of that name. */
static bool
find_shared_value(const Search *search, const StoredTable *log, const char *bound, bool *is_found, Error *error)
{
	g_autofree char *digests = erase_format_value_digests(log, search->task->record);
	g_autofree char *erased_values = erase_targets_format_values(search->targets, search->is_erased, log->record);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	if (erased_values == nullptr)
		return true;
	sql_add_template(&sql, shared_values_sql, "log", log->context->replica_sql, "digests", digests, "bound", bound,
	                 "is_erased", search->is_erased, "erased_values", erased_values, nullptr);
	if (!table_context_run_query(search->context, "erase", buffer_text(&sql), &rows, error))
		return false;
	*is_found = json_get_integer(json_get_item(rows, 0), "row_count") > 0;
	return true;
}

static bool
search_scope(const Search *search, const EraseScope *scope, Evidence evidence, Error *error)
{
	g_autoptr(GPtrArray) tables = stored_table_list(search->context, scope->record, error);
	g_autofree char *bound = scope->end.is_set ? sql_format("_pos < %Q", scope->end.digits) : g_strdup("TRUE");
	g_auto(Buffer) condition = {};
	bool is_related = evidence > EVIDENCE_UNKNOWN;

	/* Under another key, any row may be the erased one. */
	bool is_any_row = evidence == EVIDENCE_OID &&
	                  !table_schema_keys_match(scope->record->source_schema, search->task->record->source_schema);

	ARRAY_EACH (const StoredTable, table, tables)
		if (!is_related && table->replica == nullptr && !find_shared_value(search, table, bound, &is_related, error))
			return false;
	sql_add(&condition, "%s AND %s", is_any_row ? "TRUE" : search->is_erased, bound);
	OID_SET_EACH (leaf, scope->leaves)
		sql_add(&condition, " AND (t._leaf != %L OR t._pos < %Q)", (int64_t) leaf,
		        scope->record->oids_valid_from.digits);
	ARRAY_EACH (StoredTable, table, is_related ? tables : nullptr)
	{
		int64_t row_count;

		if (!stored_table_count(table, "*", buffer_text(&condition), &row_count, error))
			return false;
		if (row_count > 0)
			erase_report_add_warning(search->report,
			                         "%s may hold it from before a rename or a detach that the journal has no record "
			                         "of, among the rows WHERE %s. If so, also erase it from %s.%s",
			                         table->label, bound, scope->record->schema, scope->record->name);
	}
	return tables != nullptr;
}

/* Nothing is deleted from such a table, since it may be a user's copy of the replica. */
static bool
search_unrecorded_replicas(const Search *search, const EraseScope *scope, Error *error)
{
	g_autoptr(GPtrArray) tables = stored_table_list_unrecorded(search->context, scope->record, error);

	ARRAY_EACH (StoredTable, table, tables)
	{
		int64_t row_count;

		if (!stored_table_count(table, "*", search->is_erased, &row_count, error))
			return false;
		if (row_count > 0)
			erase_report_add_warning(search->report,
			                         "%s holds its key, and is a former replica or a copy that the journal has no "
			                         "record of. Delete that table, or the row in it",
			                         table->label);
	}
	return tables != nullptr;
}

bool
erase_check_unproven(TableContext *context, const Task *task, const GPtrArray *targets, const GPtrArray *ranges,
                     EraseReport *report, Error *error)
{
	g_autofree char *is_erased = key_ranges_format_condition(ranges, "t._key", "t._pos");
	Search search = {context, task, targets, is_erased, report};
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, journal_relations_sql, "journal", context->dataset->journal.sql, nullptr);
	ARRAY_EACH (const EraseScope, scope, task->erase_scopes)
	{
		if (!scope->is_unproven && scope->leaves == nullptr && !scope->end.is_set &&
		    !search_unrecorded_replicas(&search, scope, error))
			return false;
		if (!scope->is_unproven)
			continue;
		if (rows == nullptr && !table_context_run_query(context, "journal", buffer_text(&sql), &rows, error))
			return false;

		const TableRecord *other = scope->record;
		Evidence of_former_name = find_evidence(rows, other, task->record);
		Evidence of_former_relation = other->is_active ? EVIDENCE_NONE : find_evidence(rows, task->record, other);
		Evidence evidence = MAX(of_former_name, of_former_relation);

		if (evidence != EVIDENCE_NONE && !search_scope(&search, scope, evidence, error))
			return false;
	}
	return true;
}
