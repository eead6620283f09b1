/* Whether, and by which catalog rows, a publication contains a relation. The rules are pgoutput's. */
#pragma once

#include "postgres/catalog.h"

/* The OID of the catalog row by which the publication contains the relation's entire schema; 0 if there is none. */
Oid publication_find_schema_member(const Publication *publication, const Relation *relation);

/* Whether FOR ALL TABLES EXCEPT lists the relation or the root of its partition tree. */
bool publication_excepts_relation(const Relation *relation);

/* The dependency of model/publication_state.h, for a table that has a publication. The caller frees it. */
char *publication_describe_table(const Catalog *catalog, const SelectedTable *table);

/* The catalog rows that once listed a relation, or its schema, in the user's publication, and are not vacuumed yet. */
typedef struct RemovedMembers
{
	uint32_t table_count;
	uint32_t schema_count;
} RemovedMembers;

/* oid_array is from catalog_format_oid_array. *result is NULL unless pgoutput reads a user's publication. */
[[nodiscard]] bool publication_read_removed_members(Source *source, Connection *connection, const char *oid_array,
                                                    PGresult **result, Error *error);
RemovedMembers publication_get_removed_members(const PGresult *result, Oid oid);
