/* Settings from WAL2BQ_<KEY> variables. Every option that has a key has such a variable. */
#pragma once

#include "config/config.h"
#include "config/options.h"

/* The value of WAL2BQ_CONFIG; NULL if it is unset or empty. */
const char *environment_get_config_path();

/*
 * Reads the variables of the options that flags, by flag name, does not have. Removes the keys that they override from
 * file.
 */
[[nodiscard]] bool environment_read_settings(Config *config, json_object *flags, json_object *file, Error *error);
