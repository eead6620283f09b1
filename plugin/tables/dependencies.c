#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"

#include "tables/catalog.h"
#include "tables/dependencies.h"
#include "values/encoding.h"

typedef struct TypeTraversal
{
	List *types; /* both the queue and the visited set */
	List *dependencies;
} TypeTraversal;

static void
enqueue_type(TypeTraversal *traversal, Oid type)
{
	if (type >= FirstNormalObjectId)
		traversal->types = list_append_unique_oid(traversal->types, type);
}

static void
add_labels(TypeTraversal *traversal, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		traversal->dependencies = lappend(
		    traversal->dependencies, psprintf("e%u:%s", label->oid, encoding_convert_name(NameStr(label->enumlabel))));
	}
	ReleaseSysCacheList(labels);
}

/* Scans pg_attribute, because the relation of a row type cannot always be opened (see catalog_can_open_relation). */
static void
add_attributes(TypeTraversal *traversal, Oid type)
{
	Oid relation = get_typ_typrelid(type);
	CatalogKey key = {AttributeRelidNumIndexId, {Anum_pg_attribute_attrelid}, {relation}};
	CatalogScan scan = catalog_begin_scan(AttributeRelationId, key, nullptr);
	HeapTuple tuple;
	const char *separator = "";
	StringInfoData dependency;

	initStringInfo(&dependency);
	appendStringInfo(&dependency, "c%u:", relation);
	while ((tuple = catalog_get_next(&scan)))
	{
		Form_pg_attribute attribute = (Form_pg_attribute) GETSTRUCT(tuple);

		if (attribute->attnum < 0 || attribute->attisdropped)
			continue;
		appendStringInfo(&dependency, "%s%d", separator, attribute->attnum);
		separator = ",";
		enqueue_type(traversal, attribute->atttypid);
	}
	traversal->dependencies = lappend(traversal->dependencies, dependency.data);
}

static void
visit_type(TypeTraversal *traversal, Oid type)
{
	switch (get_typtype(type))
	{
		case TYPTYPE_ENUM:
			add_labels(traversal, type);
			break;
		case TYPTYPE_COMPOSITE:
			add_attributes(traversal, type);
			break;
		case TYPTYPE_DOMAIN:
			enqueue_type(traversal, getBaseType(type));
			break;
		case TYPTYPE_RANGE:
			enqueue_type(traversal, get_range_subtype(type));
			break;
		case TYPTYPE_MULTIRANGE:
			enqueue_type(traversal, get_multirange_range(type));
			break;
		default:
			enqueue_type(traversal, get_element_type(type));
			break;
	}
}

List *
read_schema_dependencies(const SelectedTable *table)
{
	const PublicationActions *actions = &table->actions;
	bool publishes_all_actions = actions->pubinsert && actions->pubupdate && actions->pubdelete && actions->pubtruncate;
	TypeTraversal traversal = {NIL, list_make1(psprintf("f:%s%s", publishes_all_actions ? "" : "partial ",
	                                                    encoding_convert_name(table->filter ? table->filter : "")))};

	for (int i = 0; i < table->schema.column_count; i++)
		enqueue_type(&traversal, table->schema.columns[i].type.oid);
	for (int i = 0; i < list_length(table->condition.column_types); i++)
		enqueue_type(&traversal, list_nth_oid(table->condition.column_types, i));
	for (int i = 0; i < list_length(traversal.types); i++)
		visit_type(&traversal, list_nth_oid(traversal.types, i));
	return traversal.dependencies;
}
