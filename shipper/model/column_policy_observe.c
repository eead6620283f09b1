/* How a ColumnPolicy learns names. */
#include "model/column_policy_internal.h"

/* A member of column_policy_observe's relations, and what is known of it. */
typedef struct ObservedRelation
{
	Oid oid;
	json_object *columns; /* from a name to its possible attribute numbers */
	TableHistory *by_oid;
	TableHistory *by_name;
	bool is_predecessor; /* as a relative, it passes on only its columns' names */
	bool is_leaf;        /* as a relative, it passes on no name for a row filter, which would drop its siblings' rows */
} ObservedRelation;

/* The column lists of one table, before and after it acquires the names of an observation. */
typedef struct ListChange
{
	ColumnLists before;
	ColumnLists after;
} ListChange;

typedef struct RelationUpdate
{
	ObservedRelation relation;
	const GArray *relatives; /* of ObservedRelation */
	Lsn lsn;
	bool is_known; /* the relation's columns have been observed before */
	ListChange current;
	ListChange previous; /* under previous_rules, or else equal to current */
} RelationUpdate;

/* Whether include_columns rejected the column's names before the change, and accepts them with added_names. */
static bool
is_newly_included(const ListChange *lists, const ColumnHistory *column, const GPtrArray *added_names)
{
	return !column_lists_include(&lists->before, column->names) &&
	       (column_lists_include(&lists->after, column->names) || column_lists_include(&lists->after, added_names));
}

/* Whether DDL, and not an edit of the rules, is what puts the column in include_columns. */
static bool
is_included_by_ddl(const RelationUpdate *update, const ColumnHistory *column, const GPtrArray *names)
{
	/* The catalog is ahead of the stream, so a column's original name can arrive after its later one. */
	if (update->lsn < column->first_seen_lsn && !column_lists_include(&update->current.after, names))
		return column_lists_include(&update->current.after, column->names);
	return is_newly_included(&update->current, column, names) && is_newly_included(&update->previous, column, names);
}

/* Whether the user has just added this name to include_columns. */
static bool
is_included_by_edit(const RelationUpdate *update, const char *name)
{
	return array_contains_string(update->current.after.included, name) &&
	       !array_contains_string(update->previous.after.included, name);
}

static const ColumnHistory *
find_relative_column(const ObservedRelation *relative, const char *name)
{
	json_object *attnums = json_get_member(relative->columns, name);

	if (json_get_length(attnums) == 1)
		return table_history_find_column(relative->by_oid, json_object_get_string(json_get_item(attnums, 0)));
	return attnums != nullptr ? table_history_find_column(relative->by_name, name) : nullptr;
}

/* incoming has the names and the is_withheld of the observation. Returns whether the history changed. */
static bool
update_column(const RelationUpdate *update, const char *attnum, const char *name, const ColumnHistory *incoming)
{
	bool is_new = table_history_find_column(update->relation.by_oid, attnum) == nullptr;
	ColumnHistory *column = table_history_ensure_column(update->relation.by_oid, attnum);
	ColumnHistory *namesake = table_history_ensure_column(update->relation.by_name, name);
	bool was_withheld = column->is_withheld;

	if (column->is_name_guessed && array_contains_string(column->names, name))
		g_ptr_array_set_size(column->names, 0);
	column->is_name_guessed = false;
	column->is_withheld |=
	    incoming->is_withheld || (is_new ? namesake->is_withheld : is_included_by_ddl(update, column, incoming->names));
	column->is_withheld &= !is_included_by_edit(update, name);
	column->first_seen_lsn = is_new ? update->lsn : MIN(column->first_seen_lsn, update->lsn);

	bool has_new_names = column_history_add_names(column, incoming->names);

	column_history_add_names(namesake, column->names);
	namesake->is_withheld = column->is_withheld;
	return has_new_names || column->is_withheld != was_withheld;
}

static bool
observe_column(const RelationUpdate *update, const char *name, json_object *attnums)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	ColumnHistory *namesake = table_history_ensure_column(update->relation.by_name, name);
	ColumnHistory incoming = {names};
	bool is_changed = column_history_add_name(namesake, name);

	column_history_add_name(&incoming, name);
	for (unsigned i = 0; i < update->relatives->len; i++)
	{
		const ColumnHistory *other = find_relative_column(&g_array_index(update->relatives, ObservedRelation, i), name);

		if (other == nullptr)
			continue;
		is_changed |= column_history_add_names(namesake, other->names);
		column_history_add_names(&incoming, other->names);
		incoming.is_withheld |= other->is_withheld;
	}

	/* A column that is added under a name that another has vacated must not be included for that one's other names. */
	bool is_included_by_namesake = update->is_known && !column_lists_include(&update->current.after, names) &&
	                               column_lists_include(&update->current.after, namesake->names);

	column_history_add_names(&incoming, namesake->names);
	JSON_ARRAY_EACH (item, attnums)
	{
		const char *attnum = json_object_get_string(item) ?: "";
		ColumnHistory own = incoming;

		own.is_withheld |= is_included_by_namesake && !table_history_find_column(update->relation.by_oid, attnum);
		is_changed |= update_column(update, attnum, name, &own);
	}
	return is_changed;
}

static bool
add_relative_names(TableHistory *table, const GPtrArray *rules, const ObservedRelation *relative)
{
	g_autoptr(GPtrArray) passed_rules = g_ptr_array_new();

	ARRAY_EACH (Rule, rule, relative->is_leaf ? rules : nullptr)
		if (rule_restricts_columns(rule))
			g_ptr_array_add(passed_rules, rule);
	return table_history_add_names(table, relative->is_leaf ? passed_rules : rules, relative->by_oid);
}

/* A relative's names come first, so that the name stored for a wildcard rule is that of the topmost ancestor. */
static bool
observe_table_names(const RelationUpdate *update, const GPtrArray *rules, json_object *json)
{
	TableHistory *table = update->relation.by_oid;
	bool is_changed = false;

	for (unsigned i = 0; i < update->relatives->len; i++)
	{
		const ObservedRelation *relative = &g_array_index(update->relatives, ObservedRelation, i);

		is_changed |= !relative->is_predecessor && add_relative_names(table, rules, relative);
	}
	is_changed |= table_history_add_names(table, rules, update->relation.by_name);
	is_changed |= table_history_add_name(table, rules, json_get_string(json, "schema") ?: "",
	                                     json_get_string(json, "name") ?: "");
	return table_history_add_names(update->relation.by_name, rules, table) || is_changed;
}

static ObservedRelation
open_relation(LockedPolicy *policy, json_object *json)
{
	Oid oid = (Oid) json_get_integer(json, "oid");

	return (ObservedRelation){
	    oid, json_get_member(json, "columns"), table_histories_ensure(policy->by_oid, format_key(oid).text),
	    column_policy_ensure_name(policy, json_get_string(json, "schema") ?: "", json_get_string(json, "name") ?: "")};
}

static void
update_relation(LockedPolicy *policy, json_object *json, const GArray *relatives, Lsn lsn)
{
	const GPtrArray *rules = policy->config->rules;
	const GPtrArray *previous_rules = policy->previous_rules ?: rules;
	RelationUpdate update = {open_relation(policy, json), relatives, lsn};
	TableHistory *table = update.relation.by_oid;
	g_auto(ColumnLists) before = column_lists_new(rules, table->table_names);
	g_auto(ColumnLists) previous_before = column_lists_new(previous_rules, table->table_names);
	bool is_changed = observe_table_names(&update, rules, json);
	g_auto(ColumnLists) after = column_lists_new(rules, table->table_names);
	g_auto(ColumnLists) previous_after = column_lists_new(previous_rules, table->table_names);

	if (table->table_names->len == 0)
		return;
	update.is_known = g_hash_table_size(table->columns) > 0;
	update.current = (ListChange){before, after};
	update.previous = (ListChange){previous_before, previous_after};
	JSON_OBJECT_EACH (column, update.relation.columns)
		is_changed |= observe_column(&update, column.key, column.value);
	if (!is_changed)
		return;
	g_array_append_val(policy->changed_oids, update.relation.oid);
	policy->revision = table->revision = policy->changed_oids->len;
}

static bool
share_table_name(const TableHistory *a, const TableHistory *b)
{
	ARRAY_EACH (const Label, x, a != nullptr ? a->table_names : nullptr)
		ARRAY_EACH (const Label, y, b->table_names)
			if (string_equal(x->key, y->key) && string_equal(x->value, y->value))
				return true;
	return false;
}

/*
 * Appends the relations that have had the name of a new one. It may be a copy of one of them, made after a column was
 * renamed, and pgoutput would not have shown that column's name under the table's.
 */
static void
add_predecessors(GArray *relatives, LockedPolicy *policy, json_object *relations, json_object *json)
{
	ObservedRelation relation = open_relation(policy, json);

	if (g_hash_table_size(relation.by_oid->columns) > 0 || relation.by_name->table_names->len == 0)
		return;
	JSON_OBJECT_EACH (other, relations)
	{
		const TableHistory *history = column_policy_find_relation(policy, (Oid) json_get_integer(other.value, "oid"));

		if (other.value == json || !share_table_name(history, relation.by_name))
			continue;

		ObservedRelation predecessor = open_relation(policy, other.value);

		predecessor.is_predecessor = true;
		g_array_append_val(relatives, predecessor);
	}
}

/* Observes the relation's ancestors, and then the relation. json may be NULL. */
static void
observe_lineage(LockedPolicy *policy, json_object *relations, json_object *json, GHashTable *visited, Lsn lsn)
{
	g_autoptr(GArray) relatives = g_array_new(false, false, sizeof(ObservedRelation));

	if (!g_hash_table_add(visited, json))
		return;
	JSON_ARRAY_EACH (oid, json_get_member(json, "parents"))
	{
		json_object *parent = json_get_member(relations, json_object_get_string(oid) ?: "");

		if (parent == nullptr)
			continue;
		observe_lineage(policy, relations, parent, visited, lsn);

		ObservedRelation relative = open_relation(policy, parent);

		g_array_append_val(relatives, relative);
	}
	add_predecessors(relatives, policy, relations, json);
	update_relation(policy, json, relatives, lsn);
}

static void
observe_lineages(LockedPolicy *policy, json_object *relations, Lsn lsn)
{
	g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);

	JSON_OBJECT_EACH (relation, relations)
		observe_lineage(policy, relations, relation.value, visited, lsn);
}

/* Gives each table the names of the leaves whose rows it holds. Returns whether that changed the policy. */
static bool
observe_leaves(LockedPolicy *policy, json_object *relations, Lsn lsn)
{
	g_autoptr(GArray) leaf = g_array_new(false, false, sizeof(ObservedRelation));
	unsigned revision = policy->revision;

	g_array_set_size(leaf, 1);
	JSON_OBJECT_EACH (relation, relations)
	{
		json_object *table = json_get_member(relations, json_get_string(relation.value, "table") ?: "");

		if (table == nullptr || table == relation.value)
			continue;
		g_array_index(leaf, ObservedRelation, 0) = open_relation(policy, relation.value);
		g_array_index(leaf, ObservedRelation, 0).is_leaf = true;
		update_relation(policy, table, leaf, lsn);
	}
	return policy->revision != revision;
}

void
column_policy_observe(ColumnPolicy *policy, json_object *relations, Lsn lsn)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);

	observe_lineages(locked, relations, lsn);

	/* What a table acquires from one leaf applies to its other children too. */
	if (observe_leaves(locked, relations, lsn))
		observe_lineages(locked, relations, lsn);
}

void
column_policy_finish_reconfiguration(ColumnPolicy *policy)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);

	g_clear_pointer(&locked->previous_rules, g_ptr_array_unref);
}
