/* Environment variables that select credentials. */
#pragma once

#include <stdlib.h>

/* NULL if the variable is unset or empty. */
static inline const char *
environment_get_value(const char *name)
{
	const char *value = getenv(name);

	return value != nullptr && *value != '\0' ? value : nullptr;
}
