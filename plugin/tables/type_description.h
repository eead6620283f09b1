/* The "source_types" of docs/format.md: what a consumer needs to parse a type's text representation. */
#ifndef WAL2BQ_TYPE_DESCRIPTION_H
#define WAL2BQ_TYPE_DESCRIPTION_H

#include "nodes/pg_list.h"

/* Returns the JSON, and adds the relation of each composite type that it describes to *composite_relations. */
const char *describe_type(Oid type, List **composite_relations);

#endif
