/*
 * Applies the row filters of rules to pgoutput's rows. The server evaluates them, so that the stream and a copy agree,
 * and once for a chunk of lines, so that a row costs no round trip. Until then the chunk holds every line that a change
 * could become.
 */
#pragma once

#include "format/line.h"
#include "postgres/catalog.h"

typedef struct FilterQueue FilterQueue;

typedef struct FilteredChange
{
	const RuleFilter *filter;
	const int *tuple_indexes; /* for each of its attributes */
	const Cell *old_tuple;    /* NULL for an insert, and for an update that changed none of them */
	const Cell *new_tuple;    /* NULL for a delete */
	Row row;                  /* as it would be sent with no filter */
	const RelationSchema *schema;
	const LinePosition *position;
	const Relation *relation; /* for which REPLICA IDENTITY FULL would log every value */
} FilteredChange;

/* Borrows lines and writer. */
FilterQueue *filter_queue_new(Source *source, Buffer *lines, RowWriter *writer);
void filter_queue_free(FilterQueue *queue);

/* Appends the change's candidate lines. Returns false, and appends none, if a value of the filter was not logged. */
[[nodiscard]] bool filter_queue_add(FilterQueue *queue, FilteredChange *change);

/* Removes the candidates that do not apply. A row whose filter raises an error becomes a "stale" line. */
[[nodiscard]] bool filter_queue_flush(FilterQueue *queue, Error *error);

/* Forgets the candidates, whose lines the caller discards. */
void filter_queue_clear(FilterQueue *queue);
