/* Builds a Config from the command line, the environment and the configuration file. */
#pragma once

#include "config/config.h"
#include "config/config_options.h"

/*
 * Parses the arguments that follow the command into a zeroed Config, which is never freed. Rejects contradictory
 * settings. Secrets are not resolved: see commands/secrets.h.
 */
[[nodiscard]] bool config_load(Config *config, const char *command, int argc, char **argv, Error *error);

/* The name that follows from dataset or dataset_prefix. The caller frees it. */
char *config_format_default_changes_dataset(const Config *config);

/* Settings that only some commands require. */
[[nodiscard]] bool config_require_project(const Config *config, Error *error);
[[nodiscard]] bool config_require_transport(const Config *config, Error *error);
[[nodiscard]] bool config_require_tables(const Config *config, Error *error);
