/*
 * SIGHUP. A thread of its own reads and validates the new configuration, so an invalid one never interrupts
 * replication. No Config is ever freed, since logins and secrets borrow from it.
 */
#pragma once

#include "config/config.h"
#include "runtime/executor.h"

#define RELOAD_IGNORED_MESSAGE "the configuration was not reloaded; the previous settings stay in effect"

/* Reads the settings and their secrets into a zeroed config, as at the start of the process. */
typedef bool ConfigLoader(Config *config, Error *error);

/* Installs the signal handler. Without this call the other functions do nothing. */
void reload_enable(ConfigLoader *loader);

/* Starts the thread, which wakes executor when a configuration is pending. config is the process's first. */
void reload_start(const Config *config, Executor *executor);
void reload_stop();

/* Both are thread-safe. The second returns the latest valid configuration once, and otherwise NULL. */
bool reload_is_pending();
const Config *reload_take_config();
