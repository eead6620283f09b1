#include "compat.h"

#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "storage/sinval.h"
#include "utils/lsyscache.h"

#include "tables/affected.h"
#include "tables/catalog.h"
#include "tables/history.h"

/* A catcache invalidation identifies a row only by the hash of its key, so a collision can add an unaffected object. */
typedef struct Invalidations
{
	List *relations;
	List *schema_hashes;
	List *label_hashes;
	bool all_tables;
} Invalidations;

static bool
is_publication_hash(const Options *options, uint32 hash)
{
	return options->publication &&
	       hash == GetSysCacheHashValue1(PUBLICATIONNAME, CStringGetDatum(options->publication));
}

static Invalidations
read_invalidations(const Options *options, ReorderBufferTXN *txn)
{
	Invalidations found = {};

	for (uint32 i = 0; i < txn->ninvalidations; i++)
	{
		const SharedInvalidationMessage *message = &txn->invalidations[i];

		/* Publication DDL invalidates all relations, which matters only with the publication option. */
		if (message->id == SHAREDINVALRELCACHE_ID && !OidIsValid(message->rc.relId))
			found.all_tables |= options->publication != nullptr;
		else if (message->id == SHAREDINVALRELCACHE_ID && message->rc.relId >= FirstNormalObjectId)
			found.relations = lappend_oid(found.relations, message->rc.relId);
		else if (message->id == NAMESPACEOID)
			found.schema_hashes = lappend_oid(found.schema_hashes, message->cc.hashValue);
		else if (message->id == ENUMOID)
			found.label_hashes = lappend_oid(found.label_hashes, message->cc.hashValue);
		else if (message->id == PUBLICATIONNAME)
			found.all_tables |= is_publication_hash(options, message->cc.hashValue);
	}
	oid_set_sort(found.relations);
	oid_set_sort(found.schema_hashes);
	oid_set_sort(found.label_hashes);
	return found;
}

/* Returns result_column, an OID, of each row of catalog whose first column, its own OID, has one of hashes. */
static List *
find_by_hash(Oid catalog, int cache, const List *hashes, AttrNumber result_column)
{
	CatalogScan scan;
	HeapTuple tuple;
	List *found = NIL;
	bool is_null;

	if (hashes == NIL)
		return NIL;
	scan = catalog_begin_scan(catalog, (CatalogKey){}, nullptr);
	while ((tuple = catalog_get_next(&scan)))
	{
		TupleDesc columns = RelationGetDescr(scan.catalog);

		if (oid_set_contains(hashes, GetSysCacheHashValue1(cache, heap_getattr(tuple, 1, columns, &is_null))))
			found = lappend_oid(found, DatumGetObjectId(heap_getattr(tuple, result_column, columns, &is_null)));
	}
	oid_set_sort(found);
	return found;
}

/* Appends the relations that depend on object and, unless types is null, the types. */
static void
add_dependents(Oid catalog, Oid object, List **relations, List **types)
{
	CatalogKey key = {DependReferenceIndexId, {Anum_pg_depend_refclassid, Anum_pg_depend_refobjid}, {catalog, object}};
	CatalogScan scan = catalog_begin_scan(DependRelationId, key, nullptr);
	HeapTuple tuple;

	while ((tuple = catalog_get_next(&scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependency->classid == RelationRelationId)
			*relations = lappend_oid(*relations, dependency->objid);
		else if (dependency->classid == TypeRelationId && types)
			*types = lappend_oid(*types, dependency->objid);
	}
}

static List *
list_row_types(const List *relations)
{
	List *types = NIL;

	for (int i = 0; i < list_length(relations); i++)
	{
		Oid type = get_rel_type_id(list_nth_oid(relations, i));

		if (OidIsValid(type))
			types = lappend_oid(types, type);
	}
	return types;
}

static List *
subtract_oids(const List *oids, const List *sorted)
{
	List *difference = NIL;

	for (int i = 0; i < list_length(oids); i++)
		if (!oid_set_contains(sorted, list_nth_oid(oids, i)))
			difference = lappend_oid(difference, list_nth_oid(oids, i));
	oid_set_sort(difference);
	return difference;
}

/* Returns the relations with a column that contains one of types at any depth, by breadth-first search of pg_depend. */
static List *
find_type_users(List *types)
{
	List *users = NIL;
	List *seen = NIL;

	while ((types = subtract_oids(types, seen)))
	{
		List *relations = NIL;
		List *next = NIL;

		for (int i = 0; i < list_length(types); i++)
			add_dependents(TypeRelationId, list_nth_oid(types, i), &relations, &next);
		seen = list_concat(seen, types);
		oid_set_sort(seen);
		users = list_concat(users, relations);
		types = list_concat(next, list_row_types(relations));
	}
	return users;
}

static List *
list_all_tables(void)
{
	CatalogScan scan = catalog_begin_scan(RelationRelationId, (CatalogKey){}, nullptr);
	HeapTuple tuple;
	List *tables = NIL;

	while ((tuple = catalog_get_next(&scan)))
		if (catalog_is_logged_table((Form_pg_class) GETSTRUCT(tuple)))
			tables = lappend_oid(tables, ((Form_pg_class) GETSTRUCT(tuple))->oid);
	return tables;
}

/* A table's selection depends on the name of its schema, and a partition's on the names of its ancestors. */
static List *
find_moved_relations(const Invalidations *invalidations)
{
	List *schemas =
	    find_by_hash(NamespaceRelationId, NAMESPACEOID, invalidations->schema_hashes, Anum_pg_namespace_oid);
	List *moved_relations = NIL;

	for (int i = 0; i < list_length(schemas); i++)
		add_dependents(NamespaceRelationId, list_nth_oid(schemas, i), &moved_relations, nullptr);
	for (int i = 0; i < list_length(invalidations->relations); i++)
	{
		Oid relation = list_nth_oid(invalidations->relations, i);

		if (get_rel_relkind(relation) == RELKIND_PARTITIONED_TABLE && history_read(relation).was_moved)
			moved_relations = lappend_oid(moved_relations, relation);
	}
	for (int i = 0, count = list_length(moved_relations); i < count; i++)
		moved_relations = list_concat(moved_relations, catalog_list_descendants(list_nth_oid(moved_relations, i)));
	return moved_relations;
}

/*
 * Rows sent before such a change have outdated text. The schema dependencies cannot reveal that, because the type may
 * have appeared in no earlier commit-time schema.
 */
static List *
find_changed_type_users(const List *enums, const List *relations)
{
	List *types = NIL;
	List *users;

	for (int i = 0; i < list_length(enums); i++)
		if (history_has_renamed_label(list_nth_oid(enums, i)))
			types = lappend_oid(types, list_nth_oid(enums, i));
	for (int i = 0; i < list_length(relations); i++)
	{
		Oid type = get_rel_type_id(list_nth_oid(relations, i));

		if (OidIsValid(type) && history_has_column_changes(list_nth_oid(relations, i)))
			types = lappend_oid(types, type);
	}
	users = find_type_users(types);
	oid_set_sort(users);
	return users;
}

/* Attaching the last index of its partitions makes a table's primary key valid, and invalidates only the indexes. */
static List *
list_indexed_parents(const List *relations)
{
	List *tables = NIL;

	for (int i = 0; i < list_length(relations); i++)
		if (get_rel_relkind(list_nth_oid(relations, i)) == RELKIND_PARTITIONED_INDEX)
			tables = lappend_oid(tables, IndexGetRelation(list_nth_oid(relations, i), false));
	return tables;
}

AffectedRelations
find_affected_relations(const Options *options, ReorderBufferTXN *txn, bool all_tables, bool has_rows)
{
	Invalidations invalidations = read_invalidations(options, txn);
	List *enums = find_by_hash(EnumRelationId, ENUMOID, invalidations.label_hashes, Anum_pg_enum_enumtypid);
	AffectedRelations affected = {
	    .relations = find_type_users(list_concat(list_row_types(invalidations.relations), enums)),
	    .changed_type_users = has_rows ? find_changed_type_users(enums, invalidations.relations) : NIL,
	    .moved_relations = invalidations.all_tables ? list_all_tables() : find_moved_relations(&invalidations),
	};

	/* Adding a table to a publication or removing it leaves only a relcache invalidation of that table. */
	if (options->publication)
		affected.moved_relations = list_concat(affected.moved_relations, invalidations.relations);
	affected.relations =
	    list_concat(list_concat(affected.relations, invalidations.relations), affected.moved_relations);
	affected.relations = list_concat(affected.relations, list_indexed_parents(invalidations.relations));
	if (all_tables)
		affected.relations = list_concat(affected.relations, list_all_tables());
	oid_set_sort(affected.relations);
	oid_set_sort(affected.moved_relations);
	return affected;
}
