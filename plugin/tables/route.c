#include "compat.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "tables/catalog.h"
#include "tables/route.h"

/* Replica identity is set per partition, and need not cover the key of the selected table. */
static const char *
get_identity_remediation_sql(Relation relation, const Bitmapset *key)
{
	char replica_identity = relation->rd_rel->relreplident;
	bool primary_key_covers_key;

	if (replica_identity == REPLICA_IDENTITY_FULL ||
	    (key && bms_is_subset(key, catalog_get_identity_columns(relation))))
		return nullptr;
	primary_key_covers_key = key && bms_is_subset(key, catalog_get_primary_key(relation));
	if (primary_key_covers_key && replica_identity == REPLICA_IDENTITY_DEFAULT)
		return nullptr;
	return psprintf("ALTER TABLE %s REPLICA IDENTITY %s", catalog_get_qualified_name(relation),
	                primary_key_covers_key ? "DEFAULT" : "FULL");
}

/* A child inherits no index, so the table's key is unique in it only if it contains the child's own key. */
static bool
is_key_unique(Relation child, const Bitmapset *key)
{
	Bitmapset *child_key = catalog_get_key(child);

	return child_key && bms_is_subset(child_key, key);
}

static const char *
get_key_remediation_sql(const RelationSchema *schema, Relation child)
{
	const char *separator = "";
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "ALTER TABLE %s ADD PRIMARY KEY (", catalog_get_qualified_name(child));
	for (int i = 0; i < schema->column_count; i++)
		if (schema->columns[i].key)
		{
			appendStringInfo(&sql, "%s%s", separator, quote_identifier(schema->columns[i].name));
			separator = ", ";
		}
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

static bool
has_all_columns(const SelectedTable *table, Oid child)
{
	for (int i = 0; i < table->schema.column_count; i++)
		if (get_atttype(child, get_attnum(child, table->attribute_names[i])) != table->attribute_types[i])
			return false;
	return true;
}

/* Whether the relation's updates and deletes log the old value of each column that the condition uses. */
static bool
logs_condition_columns(const TableCondition *condition, Relation relation)
{
	for (int i = 0; i < list_length(condition->column_names); i++)
		if (relation->rd_rel->relreplident != REPLICA_IDENTITY_FULL &&
		    !bms_is_member(get_attnum(RelationGetRelid(relation), list_nth(condition->column_names, i)),
		                   catalog_get_identity_columns(relation)))
			return false;
	return true;
}

/* A condition that is invalid, or that only the leaf has, lets no row pass. */
static RowFilter *
build_filter(const Options *options, const SelectedTable *table, Relation relation)
{
	const TableCondition *condition = &table->condition;
	const char *leaf_text = conditions_get_text(options->row_filters, RelationGetRelid(relation));
	List *expressions = table->filter ? list_make1(stringToNode(table->filter)) : NIL;

	if ((condition->text && condition->expression == nullptr) ||
	    (leaf_text && (condition->text == nullptr || strcmp(leaf_text, condition->text) != 0)))
		return filter_new_invalid();
	if (condition->text)
		expressions = lappend(expressions, stringToNode(condition->expression));
	if (expressions == NIL)
		return nullptr;

	Relation root = catalog_open_relation(table->schema.oid);
	RowFilter *filter = filter_new(expressions, root, relation);

	RelationClose(root);
	return filter;
}

Route *
route_new(const Options *options, SelectedTable *table, Oid oid)
{
	const RelationSchema *schema = &table->schema;
	bool is_child = oid != schema->oid && !schema->partitioned;
	Bitmapset *key = nullptr;

	Assert(table->skip_reason == nullptr);
	if (is_child && (!has_all_columns(table, oid) || table_check_child_publication(table, oid)))
		return nullptr;

	Route *route = palloc0(sizeof(Route));
	Relation relation = catalog_open_relation(oid);

	route->has_own_key = is_child || (table->can_have_leaf_keys && relation->rd_rel->relkind == RELKIND_RELATION);
	route->table = table;
	route->leaf = oid == schema->oid ? InvalidOid : oid;
	route->columns = palloc(sizeof(RouteColumn) * schema->column_count);
	for (int i = 0; i < schema->column_count; i++)
	{
		int attnum = oid == schema->oid ? schema->columns[i].attnum : get_attnum(oid, table->attribute_names[i]);

		if (attnum <= 0)
			elog(ERROR, "partition %u has no column \"%s\"", oid, table->attribute_names[i]);
		route->columns[i] = (RouteColumn){
		    .index = attnum - 1,
		    .is_varlena = TupleDescAttr(RelationGetDescr(relation), attnum - 1)->attlen == -1,
		    .in_key = schema->columns[i].key || schema->key_count == 0,
		};
		if (schema->columns[i].key)
			key = bms_add_member(key, attnum);
	}
	route->is_keyless_child = route->has_own_key && key && !is_key_unique(relation, key);
	route->remediation_sql = route->is_keyless_child ? get_key_remediation_sql(schema, relation)
	                                                 : get_identity_remediation_sql(relation, key);
	if (!route->is_keyless_child && !logs_condition_columns(&table->condition, relation))
		route->remediation_sql = psprintf("ALTER TABLE %s REPLICA IDENTITY FULL", catalog_get_qualified_name(relation));
	route->filter = build_filter(options, table, relation);
	RelationClose(relation);
	return route;
}
