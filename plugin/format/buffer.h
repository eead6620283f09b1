/* A growable byte buffer. The plugin and the shipper each implement its allocation: palloc in one, malloc in the other.
 */
#ifndef WAL2BQ_BUFFER_H
#define WAL2BQ_BUFFER_H

#include <stddef.h>
#include <string.h>

/* A zero-initialized Buffer is empty. Any write may move data, so hold offsets across writes, not pointers. */
struct Buffer
{
	char *data;
	size_t len;
	size_t cap;
};

/* PostgreSQL defines its own Buffer, so a file that includes postgres.h must write "struct Buffer". */
#ifndef POSTGRES_H
typedef struct Buffer Buffer;
#endif

/* Makes cap at least len + extra. Does not return on failure. */
void buffer_grow(struct Buffer *buffer, size_t extra);

/* Leaves the buffer empty and reusable. */
void buffer_free(struct Buffer *buffer);

/* Returns the end of the contents, with capacity for extra bytes and a terminator. Does not change len. */
static inline char *
buffer_reserve(struct Buffer *buffer, size_t extra)
{
	if (buffer->cap - buffer->len <= extra)
		buffer_grow(buffer, extra + 1);
	return buffer->data + buffer->len;
}

/* Extends len over the bytes written since buffer_reserve, up to end. */
static inline void
buffer_commit(struct Buffer *buffer, const char *end)
{
	buffer->len = end - buffer->data;
}

static inline void
buffer_add(struct Buffer *buffer, const void *bytes, size_t len)
{
	char *end = buffer_reserve(buffer, len);

	if (len > 0)
		memcpy(end, bytes, len);
	buffer->len += len;
}

static inline void
buffer_add_char(struct Buffer *buffer, char c)
{
	*buffer_reserve(buffer, 1) = c;
	buffer->len++;
}

static inline void
buffer_add_text(struct Buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

/* Returns the contents as a C string, valid until the next write. */
static inline char *
buffer_text(struct Buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return buffer->data;
}

#endif
