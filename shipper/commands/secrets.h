/* Resolves the secrets that the settings refer to, and registers them for masking in the log. */
#pragma once

#include "config/config.h"

/* Fills in source_login. */
[[nodiscard]] bool secrets_resolve_source(Config *config, Error *error);

/* Fills in hash_key. */
[[nodiscard]] bool secrets_resolve_hash_key(Config *config, Error *error);

/* Sets config->copy_source, if one is configured. */
[[nodiscard]] bool secrets_resolve_copy_source(Config *config, Error *error);
