#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "format/digits.h"
#include "format/json.h"
#include "tables/catalog.h"
#include "tables/type_description.h"
#include "values/encoding.h"

/* types is both the queue of the types to describe and the visited set. */
static void
add_type_reference(struct Buffer *out, const char *prefix, Oid type, List **types)
{
	buffer_add_text(out, prefix);
	buffer_add_integer(out, type);
	*types = list_append_unique_oid(*types, type);
}

/* Scans pg_attribute, because the relation of a row type cannot always be opened (see catalog_can_open_relation). */
static void
add_attributes(struct Buffer *out, Oid relation, List **types)
{
	CatalogKey key = {AttributeRelidNumIndexId, {Anum_pg_attribute_attrelid}, {relation}};
	CatalogScan scan = catalog_begin_scan(AttributeRelationId, key, nullptr);
	const char *separator = "";
	HeapTuple tuple;

	buffer_add_text(out, ",\"attributes\":[");
	while ((tuple = catalog_get_next(&scan)))
	{
		Form_pg_attribute attribute = (Form_pg_attribute) GETSTRUCT(tuple);

		if (attribute->attnum < 0 || attribute->attisdropped)
			continue;
		buffer_add_text(out, separator);
		buffer_add_text(out, "{\"name\":");
		json_add_name(out, encoding_convert_name(NameStr(attribute->attname)));
		add_type_reference(out, ",\"typid\":", attribute->atttypid, types);
		buffer_add_char(out, '}');
		separator = ",";
	}
	buffer_add_char(out, ']');
}

static void
add_base_type_members(struct Buffer *out, Oid type, List **types, List **composite_relations)
{
	Oid relation = get_typ_typrelid(type);
	Oid output, io_parameter;
	int16 length;
	bool is_by_value;
	char alignment, delimiter;

	get_type_io_data(type, IOFunc_output, &length, &is_by_value, &alignment, &delimiter, &io_parameter, &output);
	buffer_add_text(out, ",\"output\":");
	json_add_name(out, get_func_name(output));
	if (output == F_ARRAY_OUT)
	{
		/* An array type has its element's typdelim. */
		add_type_reference(out, ",\"element\":", io_parameter, types);
		buffer_add_text(out, ",\"delimiter\":");
		json_add_name(out, (char[]){delimiter, '\0'});
	}
	if (!OidIsValid(relation))
		return;
	add_attributes(out, relation, types);
	*composite_relations = list_append_unique_oid(*composite_relations, relation);
}

const char *
describe_type(Oid type, List **composite_relations)
{
	List *types = list_make1_oid(type);
	struct Buffer out = {};

	for (int i = 0; i < list_length(types); i++)
	{
		Oid oid = list_nth_oid(types, i);
		Oid base = getBaseType(oid);

		add_type_reference(&out, i == 0 ? "[{\"oid\":" : ",{\"oid\":", oid, &types);
		if (base != oid)
			add_type_reference(&out, ",\"base\":", base, &types);
		else
			add_base_type_members(&out, oid, &types, composite_relations);
		buffer_add_char(&out, '}');
	}
	buffer_add_char(&out, ']');
	return buffer_text(&out);
}
