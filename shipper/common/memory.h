/* What GLib lacks for strings, Buffer and GPtrArray. Allocation failure ends the process, which loses nothing. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <stdlib.h>

#include "format/buffer.h"

#define COUNT_OF(array) ((int) G_N_ELEMENTS(array))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* NULL equals only NULL. */
static inline bool
string_equal(const char *a, const char *b)
{
	return g_strcmp0(a, b) == 0;
}

/* Replaces *target with a copy of value, which may be NULL or *target itself. */
void string_assign(char **target, const char *value);

void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_add_hex(Buffer *buffer, const void *bytes, size_t length);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_free)

/* Iterates over a GPtrArray, which may be NULL and must not change inside the loop. */
#define ARRAY_EACH(Type, item, array)                                                                                  \
	for (Type * item, **item##_next = (Type **) array_get_bound(array, false),                                         \
	                  **item##_end = (Type **) array_get_bound(array, true);                                           \
	     item##_next != item##_end && ((item) = *item##_next, true); item##_next++)

static inline void **
array_get_bound(const GPtrArray *array, bool end)
{
	return array == nullptr || array->len == 0 ? nullptr : array->pdata + (end ? array->len : 0);
}

/* A linear search. array may be NULL. */
bool array_contains_string(const GPtrArray *array, const char *string);
