/* Allocation for format/buffer.h. A buffer belongs to the memory context that was current at its first allocation. */
#include "compat.h"

#include "utils/memutils.h"

#include "format/buffer.h"

void
buffer_grow(struct Buffer *buffer, size_t extra)
{
	size_t cap = Max(buffer->len + extra, buffer->cap + buffer->cap / 2 + 128);

	buffer->data = buffer->data ? repalloc_huge(buffer->data, cap) : MemoryContextAllocHuge(CurrentMemoryContext, cap);
	buffer->cap = cap;
}

void
buffer_free(struct Buffer *buffer)
{
	if (buffer->data)
		pfree(buffer->data);
	*buffer = (struct Buffer){};
}
