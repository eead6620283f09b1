/* Maps the rows of one relation (a table, a leaf partition or an inheritance child) to those of its selected table. */
#ifndef WAL2BQ_ROUTE_H
#define WAL2BQ_ROUTE_H

#include "tables/filter.h"
#include "tables/table.h"

/* The source of one column of the schema. */
typedef struct RouteColumn
{
	int index; /* in the relation, whose column order can differ from the table's */
	bool is_varlena;
	bool in_key; /* true for every column of a table without a key */
} RouteColumn;

typedef struct Route
{
	SelectedTable *table;
	Oid leaf;              /* InvalidOid if the relation is the table itself */
	bool has_own_key;      /* it inherits none: an inheritance child, or a leaf of a table with can_have_leaf_keys */
	bool is_keyless_child; /* as in Row */
	RouteColumn *columns;
	RowFilter *filter;           /* or nullptr */
	const char *remediation_sql; /* the ALTER TABLE that makes changes log the old key; nullptr if they do */
} Route;

/*
 * Allocates in CurrentMemoryContext. The route borrows table, and must not be used after table is freed.
 *
 * Returns nullptr for a child that lacks a column of table. NO INHERIT does not wait for the writers of a grandchild,
 * so their changes can be decoded after later DDL on its former ancestor. It also does for a child that is not
 * published as table is: until the commit, table may have been built without reading its children.
 */
Route *route_new(const Options *options, SelectedTable *table, Oid relation);

#endif
