#include "postgres/leaf_lookup.h"

#include "format/pattern.h"
#include "postgres/session.h"

static char *
format_oid_array(const OidSet *leaves)
{
	g_auto(Buffer) oids = {};

	OID_SET_EACH (leaf, leaves)
		buffer_printf(&oids, "%s%u", oids.len > 0 ? "," : "", leaf);
	return g_strdup_printf("{%s}", buffer_text(&oids));
}

OidSet *
source_find_leaves(Source *source, const OidSet *leaves, const char *pattern, Error *error)
{
	const char *sql = "SELECT leaf, n.nspname, c.relname FROM unnest($1::oid[]) AS leaf, "
	                  "LATERAL (SELECT leaf AS oid UNION SELECT relid::oid FROM pg_partition_ancestors(leaf)) AS a "
	                  "JOIN pg_class AS c ON c.oid = a.oid JOIN pg_namespace AS n ON n.oid = c.relnamespace";
	g_autofree char *array = format_oid_array(leaves);
	g_autoptr(PGresult) result = session_query(source, "list the partitions", sql, PARAMETERS(array), error);
	OidSet *found = result != nullptr ? oid_set_new() : nullptr;

	for (int i = 0; i < PQntuples(result); i++)
		if (pattern_matches_table(pattern, result_get_string(result, i, "nspname"),
		                          result_get_string(result, i, "relname")))
			oid_set_add(found, (Oid) result_get_integer(result, i, "leaf"));
	return found;
}

/* A default partition with no sibling has no constraint. */
char *
source_get_partition_condition(Source *source, const OidSet *leaves, Error *error)
{
	const char *sql = "SELECT string_agg('(' || coalesce(pg_get_partition_constraintdef(oid), 'true') || ')', ' OR ') "
	                  "AS condition FROM pg_class WHERE oid = ANY ($1::oid[]) AND relispartition";
	g_autofree char *array = format_oid_array(leaves);
	g_autoptr(PGresult) result = session_query(source, "read the partitions' bounds", sql, PARAMETERS(array), error);

	return result != nullptr ? g_strdup(result_get_string(result, 0, "condition") ?: "false") : nullptr;
}
