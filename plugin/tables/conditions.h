/* The row-filters option (docs/format.md): SQL conditions by table OID, which need no publication. */
#ifndef WAL2BQ_CONDITIONS_H
#define WAL2BQ_CONDITIONS_H

#include "utils/hsearch.h"
#include "utils/rel.h"

/* A table's condition, resolved against its columns as of one change. */
typedef struct TableCondition
{
	const char *text;        /* nullptr if the table has none; the other members are then zero */
	char *expression;        /* as from nodeToString; nullptr if text is not valid for these columns */
	List *column_names;      /* of the columns that text uses, in the database's encoding */
	List *column_types;      /* their OIDs */
	const char *description; /* "filter_columns" */
} TableCondition;

/* Raises an error if the option is malformed. Allocates in CurrentMemoryContext. */
HTAB *conditions_parse(const char *value);

/* conditions may be nullptr. Returns nullptr if the relation has none. */
const char *conditions_get_text(HTAB *conditions, Oid relation);

/* Allocates in CurrentMemoryContext. */
TableCondition conditions_resolve(HTAB *conditions, Relation table);

#endif
