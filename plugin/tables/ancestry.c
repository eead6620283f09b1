#include "compat.h"

#include "catalog/partition.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/pattern.h"
#include "tables/catalog.h"
#include "tables/ancestry.h"
#include "values/encoding.h"

static bool
has_entry(const Publication *publication, Oid relation)
{
	return SearchSysCacheExists2(PUBLICATIONRELMAP, ObjectIdGetDatum(relation), ObjectIdGetDatum(publication->oid));
}

/* The entries of a FOR ALL TABLES publication are its EXCEPT clause, which names only the root of a partition tree. */
static bool
is_excepted(const Publication *publication, Oid relation)
{
	List *ancestors = get_rel_relispartition(relation) ? get_partition_ancestors(relation) : NIL;

	return has_entry(publication, ancestors != NIL ? llast_oid(ancestors) : relation);
}

/* FOR ALL TABLES and FOR TABLES IN SCHEMA override any row filter or column list. */
static bool
is_published_implicitly(const Publication *publication, Oid relation)
{
	if (publication->alltables)
		return !is_excepted(publication, relation);
	return schema_is_published(ObjectIdGetDatum(get_rel_namespace(relation)), ObjectIdGetDatum(publication->oid));
}

static bool
is_listed(const Publication *publication, Oid relation)
{
	return publication && !publication->alltables && has_entry(publication, relation);
}

static bool
is_published(const Publication *publication, Oid relation)
{
	return is_published_implicitly(publication, relation) || is_listed(publication, relation);
}

/* Returns the index in ancestry of the table that pgoutput would publish the changes under, or -1. */
static int
find_published(const PartitionAncestry *ancestry, bool partitioned)
{
	int top = list_length(ancestry->oids) - 1;

	if (ancestry->publication == nullptr)
		return -1;
	while (top >= 0 && !is_published(ancestry->publication, list_nth_oid(ancestry->oids, top)))
		top--;
	if (top < 0 || ancestry->publication->pubviaroot)
		return top;
	return partitioned ? -1 : 0;
}

static int
find_table(const Options *options, const PartitionAncestry *ancestry, bool partitioned)
{
	int count = list_length(ancestry->oids);
	int index;

	if (options->publication == nullptr)
		return selection_find_table(&options->selection, ancestry->names, count);
	index = find_published(ancestry, partitioned);
	return index >= 0 && selection_find_table(&options->selection, ancestry->names + index, count - index) >= 0 ? index
	                                                                                                            : -1;
}

static PartitionAncestry
read_ancestry(const Options *options, const FormData_pg_class *form)
{
	PartitionAncestry ancestry = {};
	int index;
	if (options->publication)
		ancestry.publication = GetPublicationByName(options->publication, true);
	ancestry.oids = lcons_oid(form->oid, form->relispartition ? get_partition_ancestors(form->oid) : NIL);
	ancestry.names = palloc(sizeof(TableName) * list_length(ancestry.oids));
	for (int i = 0; i < list_length(ancestry.oids); i++)
	{
		Oid oid = list_nth_oid(ancestry.oids, i);

		ancestry.names[i].schema = encoding_convert_name(get_namespace_name(get_rel_namespace(oid)));
		ancestry.names[i].name = encoding_convert_name(get_rel_name(oid));
		ancestry.names[i].is_extension_table = catalog_is_extension_table(oid) && !is_listed(ancestry.publication, oid);
	}

	index = find_table(options, &ancestry, form->relkind == RELKIND_PARTITIONED_TABLE);
	ancestry.table = index < 0 ? InvalidOid : list_nth_oid(ancestry.oids, index);
	return ancestry;
}

PartitionAncestry
ancestry_read(const Options *options, Oid relation)
{
	FormData_pg_class form;

	if (!catalog_get_class(relation, &form) || !catalog_is_logged_table(&form) || !catalog_can_open_relation(relation))
		return (PartitionAncestry){};
	return read_ancestry(options, &form);
}

bool
ancestry_is_selected(const Options *options, Oid relation)
{
	FormData_pg_class form;

	if (!catalog_get_class(relation, &form) || form.relkind != RELKIND_RELATION)
		return false;

	PartitionAncestry ancestry = read_ancestry(options, &form);
	const Selection *selection = &options->selection;

	/* A table that a pattern names is selected even while the publication lacks it. */
	return ancestry.table == relation ||
	       (pattern_matches_table_literally(selection->include_tables, ancestry.names->schema, ancestry.names->name) &&
	        selection_find_table(selection, ancestry.names, list_length(ancestry.oids)) == 0);
}

PublicationRule
ancestry_read_publication_rule(const Publication *publication, Oid relation)
{
	PublicationRule rule = {.is_published = true};
	HeapTuple tuple;
	Datum value;
	bool is_null;

	if (publication == nullptr || is_published_implicitly(publication, relation))
		return rule;
	if (!is_listed(publication, relation))
		return (PublicationRule){};
	tuple = SearchSysCache2(PUBLICATIONRELMAP, ObjectIdGetDatum(relation), ObjectIdGetDatum(publication->oid));
	value = get_published_filter(tuple, &is_null);
	if (!is_null)
		rule.filter = TextDatumGetCString(value);
	value = get_published_columns(tuple, &is_null);
	if (!is_null)
	{
		ArrayType *columns = DatumGetArrayTypeP(value);

		for (int i = 0; i < ARR_DIMS(columns)[0]; i++)
			rule.columns = bms_add_member(rule.columns, ((int16 *) ARR_DATA_PTR(columns))[i]);
	}
	ReleaseSysCache(tuple);
	return rule;
}
