#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

/* Truncation must not split a UTF-8 character, because messages are stored in BigQuery. arguments may point into out.
 */
[[gnu::format(printf, 3, 0)]] static void
format_truncated(char *out, size_t size, const char *format, va_list arguments)
{
	char text[sizeof((Error){}.message) + 1];

	g_assert(size < sizeof(text));
	vsnprintf(text, sizeof(text), format, arguments);

	size_t length = strnlen(text, size - 1);

	while (length > 0 && (text[length] & 0xC0) == 0x80)
		length--;
	memcpy(out, text, length);
	out[length] = '\0';
}

bool
error_set(Error *error, ErrorKind kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	format_truncated(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	error->kind = kind;
	error->hint[0] = '\0';
	return false;
}

bool
error_set_hint(Error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	format_truncated(error->hint, sizeof(error->hint), format, arguments);
	va_end(arguments);
	return false;
}

bool
error_is_transient(const Error *error)
{
	return error->kind < ERROR_NOT_FOUND;
}

int
error_get_exit_code(const Error *error)
{
	if (error->kind == ERROR_USAGE)
		return EXIT_USAGE;
	return error_is_transient(error) ? EXIT_RETRY : EXIT_REPAIR;
}
