/* A slot's tables, by ID, by name and by OID. */
#pragma once

#include "state/table_state.h"

typedef struct TableIndex
{
	GPtrArray *all; /* of TableState, owned, by ID */
	GHashTable *by_name;
	GHashTable *by_oid;
} TableIndex;

void table_index_init(TableIndex *index);
void table_index_clear(TableIndex *index);

/* Takes the table, and associates it with every OID in its record. */
void table_index_add(TableIndex *index, TableState *table);

/* Associates the schema's OID and leaves with the table. An association is never removed. */
void table_index_add_schema(TableIndex *index, TableState *table, const TableSchema *schema);

TableState *table_index_find_name(const TableIndex *index, const char *schema, const char *name);

/* Every table that has ever been associated with the OID, so the caller must test each. May be NULL. */
const GPtrArray *table_index_find_oid(const TableIndex *index, Oid oid);
