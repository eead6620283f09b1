#include "model/erase_scope.h"

#include "model/record_history.h"

bool
table_record_covers_relation(const TableRecord *record, Oid oid)
{
	const TableSchema *schema = record->source_schema;

	return schema != nullptr && (schema->oid == oid || oid_set_contains(schema->leaves, oid));
}

static bool
is_former_relation(const TableRecord *record, Oid oid)
{
	for (unsigned i = 0; i < record->former_relations->len; i++)
		if (g_array_index(record->former_relations, FormerRelation, i).oid == oid)
			return true;
	return false;
}

/* Where other lost its name's last relation that the table has, or has had; unset if there is none. */
static Position
find_shared_end(const TableRecord *table, const TableRecord *other)
{
	for (unsigned i = other->former_relations->len; i-- > 0;)
	{
		FormerRelation relation = g_array_index(other->former_relations, FormerRelation, i);

		if (table_record_covers_relation(table, relation.oid) || is_former_relation(table, relation.oid))
			return relation.end;
	}
	return (Position){};
}

/* No record lists the leaves that it has lost, so every parent with the key's columns is a candidate. */
static bool
may_have_been_parent(const TableSchema *parent, const TableSchema *child)
{
	ARRAY_EACH (const Column, column, child->key)
		if (table_schema_find_name(parent, column->name) == nullptr)
			return false;
	return parent->is_partitioned || oid_set_get_size(parent->leaves) > 1;
}

/* A union's keys are not those of any table, so it gets a request of its own. */
static bool
involves_union(const TableRecord *table, const TableRecord *other)
{
	return table_record_is_union(table) || table_record_is_union(other);
}

static EraseScope *
allocate_scope(EraseScope scope, const TableRecord *record)
{
	scope.record = table_record_copy(record);
	scope.erased_positions = g_array_new(false, false, sizeof(Position));
	return g_memdup2(&scope, sizeof(scope));
}

EraseScope *
erase_scope_new(const TableRecord *table, const TableRecord *other)
{
	if (table->source_schema == nullptr || other->source_schema == nullptr)
		return nullptr;
	if (!string_equal(table->base_name, other->base_name) &&
	    (record_has_stale_oids(table) || record_has_stale_oids(other) || involves_union(table, other)))
		return nullptr;

	/* A former relation that is still replicated under another name is a table of its own, and may have the row. */
	Oid oid = other->source_schema->oid;
	bool is_same = table_record_covers_relation(table, oid) || (!other->is_active && is_former_relation(table, oid));
	EraseScope scope = {.end = is_same ? (Position){} : find_shared_end(table, other)};

	if (!is_same && !scope.end.is_set)
	{
		if (!may_have_been_parent(other->source_schema, table->source_schema))
			return nullptr;
		scope.leaves = oid_set_copy(table->source_schema->leaves);
		oid_set_add(scope.leaves, table->source_schema->oid);
	}
	return allocate_scope(scope, other);
}

EraseScope *
erase_scope_new_unproven(const TableRecord *table, const TableRecord *other)
{
	/* Either other has had the table's relation, or the table has had the relation that other ended with. */
	bool may_be_former_relation = table->unknown_history_below.is_set && !other->is_active;

	if (table->source_schema == nullptr || other->source_schema == nullptr || involves_union(table, other) ||
	    (!other->unknown_history_below.is_set && !may_be_former_relation))
		return nullptr;

	g_autoptr(EraseScope) proven = erase_scope_new(table, other);
	EraseScope scope = {.end = may_be_former_relation ? (Position){} : other->unknown_history_below,
	                    .is_unproven = true};

	if (proven != nullptr && proven->leaves == nullptr)
		return nullptr;
	scope.leaves = proven != nullptr ? g_steal_pointer(&proven->leaves) : nullptr;
	return allocate_scope(scope, other);
}

void
erase_scope_free(EraseScope *scope)
{
	table_record_free(scope->record);
	g_clear_pointer(&scope->leaves, g_array_unref);
	g_array_unref(scope->erased_positions);
	g_free(scope);
}
