/* Maps PostgreSQL identifiers, in UTF-8, to valid BigQuery names. */
#ifndef WAL2BQ_NAMES_H
#define WAL2BQ_NAMES_H

#include <stdint.h>

#include "buffer.h"

/*
 * Each appends a valid name. Two inputs may map to one output; name_unique resolves the collision. A column name is
 * never that of a metadata column and has no prefix that BigQuery reserves. A table name has neither a suffix (__log
 * and so on) nor the prefix (wal2bq_) that wal2bq reserves.
 */
void name_for_column(struct Buffer *out, const char *name);
void name_for_table(struct Buffer *out, const char *name);
void name_for_dataset(struct Buffer *out, const char *name);

/* Whether BigQuery treats a and b as the same column name. */
bool name_columns_collide(const char *a, const char *b);

/* Returns equal hashes for names that collide. */
uint32_t name_column_hash(const char *name);

/* Tries the suffixes _2, _3 and so on, until is_used returns false for name. */
void name_unique(struct Buffer *name, bool (*is_used)(const char *name, void *context), void *context);

#endif
