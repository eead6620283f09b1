/* Conversion from the database's encoding to UTF-8. An unmappable character becomes invalid UTF-8 (format/utf8.h). */
#ifndef WAL2BQ_ENCODING_H
#define WAL2BQ_ENCODING_H

#include "mb/pg_wchar.h"

static inline bool
encoding_is_utf8(void)
{
	return GetDatabaseEncoding() == PG_UTF8;
}

/* Returns text itself, or a copy in CurrentMemoryContext, and updates len. Requires a transaction. */
const char *encoding_convert(const char *text, size_t *len);

/* Always returns a copy. */
char *encoding_convert_name(const char *name);

#endif
