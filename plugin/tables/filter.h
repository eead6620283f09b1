/* A table's row filter: a publication's, a condition of the row-filters option, or both. */
#ifndef WAL2BQ_FILTER_H
#define WAL2BQ_FILTER_H

#include "utils/rel.h"

typedef struct RowFilter RowFilter;

typedef enum FilterResult
{
	FILTER_NO_MATCH,
	FILTER_MATCH,
	FILTER_UNKNOWN /* it raised an error, or reads an unchanged TOAST value */
} FilterResult;

/* A deformed row, in its leaf's column order. */
typedef struct RowValues
{
	Datum *values;
	bool *nulls;
} RowValues;

/* Compiles the conjunction of expressions, on the columns of table, for the rows of leaf, in CurrentMemoryContext. */
RowFilter *filter_new(List *expressions, Relation table, Relation leaf);

/* Its result for every row is FILTER_UNKNOWN. */
RowFilter *filter_new_invalid(void);

/* Allocates in CurrentMemoryContext. */
FilterResult filter_evaluate(RowFilter *filter, const RowValues *row);

#endif
