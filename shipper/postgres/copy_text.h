/* The text format of COPY TO. */
#pragma once

#include "format/key.h"

/* Splits one row, with its newline, and unescapes it in place. Accepts any bytes; false unless it has count cells. */
bool copy_text_split_row(char *row, size_t len, Cell *cells, int count);
