/* Google Secret Manager. */
#pragma once

#include "config/config.h"

/*
 * Reads projects/P/secrets/S/versions/V, and registers the value for masking in the log. The caller frees it.
 * Uses only credentials, impersonate, secret_manager_endpoint (NULL is Google's) and ca_file of the config.
 */
[[nodiscard]] char *secret_manager_read(const Config *config, const char *name, Error *error);
