/*
 * The labels of a table's enum columns. A label that is added and renamed between two polls leaves no trace in the
 * catalog, and causes no Relation message, so only the values in the stream show it.
 */
#pragma once

#include "format/key.h"
#include "postgres/catalog.h"

/* Borrows from a catalog. Zero is empty. */
typedef struct EnumLabels
{
	GArray *columns;         /* of EnumColumn */
	GPtrArray *dependencies; /* the "facts" of their labels */
} EnumLabels;

void enum_labels_clear(EnumLabels *labels);

/* Does nothing unless type is an enum in the catalog. */
void enum_labels_add_column(EnumLabels *labels, const Catalog *catalog, Oid type, int tuple_index);

/* Whether each enum value of the tuple is one of its column's labels. */
bool enum_labels_cover_tuple(const EnumLabels *labels, const Cell *cells);
