/* Selects the lines of a subset copy. _key may be hashed or a digest of the row, so PostgreSQL cannot select by it. */
#pragma once

#include "model/key_set.h"

/* Appends to out the lines whose _key may be in keys, and returns their number. */
int copy_filter_lines(const KeySet *keys, const char *lines, size_t length, Buffer *out);
