#include "postgres/policy_filter.h"

#include "postgres/line_rewrite.h"

struct PolicyFilter
{
	ColumnPolicy *policy;
	unsigned revision;
	GHashTable *selections;  /* from a table's OID to its last "selection" */
	OidSet *skipped_tables;  /* their lines are removed */
	GHashTable *row_filters; /* from an OID to the condition that the plugin was started with */
};

PolicyFilter *
policy_filter_new(ColumnPolicy *policy)
{
	PolicyFilter filter = {policy, column_policy_get_revision(policy),
	                       g_hash_table_new_full(nullptr, nullptr, nullptr, g_free), oid_set_new()};

	filter.row_filters = column_policy_list_row_filters(policy);
	return g_memdup2(&filter, sizeof(filter));
}

char *
policy_filter_format_row_filters(const PolicyFilter *filter)
{
	GHashTableIter iterator;
	Buffer option = {};

	g_hash_table_iter_init(&iterator, filter->row_filters);
	for (void *oid, *condition; g_hash_table_iter_next(&iterator, &oid, &condition);)
		buffer_printf(&option, "%u:%s;", GPOINTER_TO_UINT(oid), (const char *) condition);
	return option.len > 0 ? buffer_text(&option) : nullptr;
}

void
policy_filter_free(PolicyFilter *filter)
{
	if (filter == nullptr)
		return;
	g_hash_table_unref(filter->selections);
	g_array_unref(filter->skipped_tables);
	g_hash_table_unref(filter->row_filters);
	g_free(filter);
}

/* relation is the table or one of its leaves, which has the table's condition unless the plugin was given its own. */
static bool
check_row_filter(const PolicyFilter *filter, Oid table, Oid relation, Error *error)
{
	g_autofree char *expected = column_policy_get_row_filter(filter->policy, relation, nullptr, nullptr);
	const char *actual = g_hash_table_lookup(filter->row_filters, GUINT_TO_POINTER(relation))
	                         ?: g_hash_table_lookup(filter->row_filters, GUINT_TO_POINTER(table));

	return expected == nullptr || string_equal(expected, actual) ||
	       error_set(error, ERROR_RETRY, "the stream must restart, to apply the row filter of the table with OID %u",
	                 relation);
}

static bool
check_selection(const PolicyFilter *filter, Oid table, Error *error)
{
	const char *letters = g_hash_table_lookup(filter->selections, GUINT_TO_POINTER(table)) ?: "";

	for (int i = 0; letters[i] != '\0'; i++)
		if (letters[i] != COLUMN_SELECTION_UNKNOWN &&
		    letters[i] != column_policy_get_restriction(filter->policy, (ColumnId){table, i + 1}))
			return error_set(error, ERROR_RETRY,
			                 "the stream must restart, so that the rules follow column %d of the table with OID %u "
			                 "through its DDL",
			                 i + 1, table);
	return !g_hash_table_contains(filter->selections, GUINT_TO_POINTER(table)) ||
	       check_row_filter(filter, table, table, error);
}

/* Any thread that reads the catalog can change the policy. */
static bool
check_changed_tables(PolicyFilter *filter, Error *error)
{
	g_autoptr(OidSet) tables = column_policy_list_changes(filter->policy, &filter->revision);

	OID_SET_EACH (table, tables)
		if (!check_selection(filter, table, error))
			return false;
	return true;
}

static bool
reject_line(Error *error)
{
	error_set(error, ERROR_REPAIR, "could not apply the column rules: a line from the plugin is malformed");
	return error_set_hint(error, "Install the same release of the plugin and the shipper.");
}

static bool
handle_names(PolicyFilter *filter, const char *line, const LineHead *head, Buffer *out, Error *error)
{
	g_autoptr(json_tokener) tokener = json_tokener_new();
	g_autoptr(json_object) json = json_tokener_parse_ex(tokener, line, (int) (head->next - line));
	json_object *relations = json_get_member(json, "relations");
	const char *selection = json_get_string(json, "selection");

	if (relations == nullptr || selection == nullptr)
		return reject_line(error);
	column_policy_observe(filter->policy, relations, head->commit);
	g_hash_table_insert(filter->selections, GUINT_TO_POINTER(head->table), g_strdup(selection));

	g_autofree char *reason = column_policy_find_missing_column(filter->policy, relations, head->table);

	if (reason == nullptr)
		oid_set_remove(filter->skipped_tables, head->table);
	else if (oid_set_add(filter->skipped_tables, head->table))
		line_rewrite_as_control(out, line, head, "gone", reason);
	JSON_OBJECT_EACH (relation, relations)
		if (json_get_member(relation.value, "table") != nullptr &&
		    !check_row_filter(filter, head->table, (Oid) json_get_integer(relation.value, "oid"), error))
			return false;
	return check_selection(filter, head->table, error);
}

bool
policy_filter_apply(PolicyFilter *filter, Buffer *lines, Error *error)
{
	if (filter == nullptr)
		return true;

	const char *uncopied = buffer_text(lines);
	const char *end = uncopied + lines->len;
	g_auto(Buffer) out = {};
	LineHead head;

	/* Usually every line passes, and nothing is copied. */
	for (const char *line = uncopied; line < end; line = head.next)
	{
		if (!line_parse_head(line, end, &head))
			return reject_line(error);
		if (head.op != OP_NAMES && (head.op == OP_GONE || !oid_set_contains(filter->skipped_tables, head.table)))
			continue;
		buffer_add(&out, uncopied, line - uncopied);
		uncopied = head.next;
		if (head.op == OP_NAMES && !handle_names(filter, line, &head, &out, error))
			return false;
	}
	if (uncopied != lines->data)
	{
		buffer_add(&out, uncopied, end - uncopied);
		lines->len = 0;
		buffer_add(lines, out.data, out.len);
	}
	return check_changed_tables(filter, error);
}
