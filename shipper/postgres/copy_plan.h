/* Splits what a pass must read of one table into chunks, and groups those into the units that it can resume after. */
#pragma once

#include "model/copy_progress.h"
#include "postgres/catalog.h"

/* Consecutive chunks that must be read under one snapshot. */
typedef struct CopyUnit
{
	GArray *ranges; /* of CopyRange: the progress that it makes once all its rows are flushed */

	/* The pass updates these, under its lock. */
	int pending_count; /* its chunks that are not read completely, and its batches in the backlog */
	int64_t row_count;
} CopyUnit;

/* One statement: a range of pages of one leaf, or of several children that the role can read only through the table. */
typedef struct CopyChunk
{
	CopyUnit *unit;
	bool starts_unit;
	const Relation *leaf;     /* NULL if it has children */
	GPtrArray *children;      /* of Relation; or NULL */
	const Relation *relation; /* in the FROM clause: the leaf, or its table */
	int64_t first_page;
	int64_t end_page;   /* exclusive; COPY_END_PAGE for unbounded */
	int64_t page_count; /* of that range, as measured */
	int64_t byte_count; /* on disk, with its share of TOAST */
} CopyChunk;

typedef struct CopyPlan
{
	/* The inputs. */
	const SelectedTable *table;
	const OidSet *leaves;         /* NULL or empty for the whole table */
	const CopyProgress *progress; /* NULL if the copy must not be resumed */
	Decoder decoder;

	CopyMethod method;
	int64_t table_bytes; /* as in CopyCounts */
	GArray *chunks;      /* of CopyChunk */
	GPtrArray *units;    /* of CopyUnit */
} CopyPlan;

/* sizes is the result of schema_measure_table. */
void copy_plan_build(CopyPlan *plan, const PGresult *sizes, int64_t chunk_bytes);
void copy_plan_clear(CopyPlan *plan);

/*
 * Removes at most max_page_count pages from the start of chunk, and returns them as a chunk that borrows its children.
 * If that is all of chunk, or chunk cannot be split, returns it unchanged.
 */
CopyChunk copy_plan_split_chunk(CopyPlan *plan, CopyChunk *chunk, int64_t max_page_count);

/* The size of the largest part of the table that must be read under one snapshot; 0 if any range of pages will do. */
int64_t copy_plan_get_max_unit_bytes(const CopyPlan *plan);

/* These two need only the inputs. */
bool copy_plan_includes_leaf(const CopyPlan *plan, const Relation *leaf);

/* The _leaf of the leaf's rows. */
Oid copy_plan_get_row_leaf(const CopyPlan *plan, const Relation *leaf);
