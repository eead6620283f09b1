/* Reads the value that a Secret refers to. */
#pragma once

#include "config/config.h"

/* Registers a value that was fetched for masking in the log. Leaves *value unchanged if the secret is not set. */
[[nodiscard]] bool secret_read_value(const Config *config, const Secret *secret, const char *name, char **value,
                                     Error *error);
