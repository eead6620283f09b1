/* What the libFuzzer targets share. */
#ifndef WAL2BQ_FUZZ_H
#define WAL2BQ_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdint.h>

#include "common/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Splits the input at each separator. Each string has its own allocation, which the array owns. */
static inline GPtrArray *
fuzz_split(const uint8_t *data, size_t size, char separator)
{
	GPtrArray *parts = g_ptr_array_new_with_free_func(g_free);

	for (size_t start = 0, end = 0; end <= size; end++)
		if (end == size || data[end] == separator)
		{
			g_ptr_array_add(parts, memcpy(g_malloc0(end - start + 1), data + start, end - start));
			start = end + 1;
		}
	return parts;
}

#endif
