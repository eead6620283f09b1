/* Text in aligned columns. A table is an array of its cells, row by row, that frees them with g_free. */
#pragma once

#include "common/memory.h"

/* Takes a string for each column, and then nullptr. Control characters are escaped. */
[[gnu::sentinel]] void text_table_add_row(GPtrArray *cells, ...);

/* Prints to standard output. alignment has an l or an r for each column. */
void text_table_print(const GPtrArray *cells, const char *alignment);
