#include "common/memory.h"

#include <stdarg.h>
#include <stdio.h>

#include "format/digits.h"

void
string_assign(char **target, const char *value)
{
	char *copy = g_strdup(value);

	g_free(*target);
	*target = copy;
}

void
buffer_grow(Buffer *buffer, size_t extra)
{
	buffer->cap = MAX(buffer->len + extra, buffer->cap + buffer->cap / 2 + 128);
	buffer->data = g_realloc(buffer->data, buffer->cap);
}

void
buffer_printf(Buffer *buffer, const char *format, ...)
{
	for (size_t length = 64;;)
	{
		char *end = buffer_reserve(buffer, length);
		va_list arguments;

		va_start(arguments, format);
		length = vsnprintf(end, buffer->cap - buffer->len, format, arguments);
		va_end(arguments);
		if (length < buffer->cap - buffer->len)
		{
			buffer->len += length;
			return;
		}
	}
}

void
buffer_add_hex(Buffer *buffer, const void *bytes, size_t length)
{
	buffer_commit(buffer, put_hex(buffer_reserve(buffer, 2 * length), bytes, length));
}

void
buffer_free(Buffer *buffer)
{
	g_free(buffer->data);
	*buffer = (Buffer){};
}

bool
array_contains_string(const GPtrArray *array, const char *string)
{
	ARRAY_EACH (const char, item, array)
		if (string_equal(item, string))
			return true;
	return false;
}
