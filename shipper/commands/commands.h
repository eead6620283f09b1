/* The commands. Each logs its own errors and returns the exit code. */
#pragma once

#include "common/log.h"
#include "config/config.h"

int command_run(const Config *config);
int command_resync(const Config *config);
int command_erase(const Config *config);
int command_verify(const Config *config);
int command_check(const Config *config);
int command_status(const Config *config);
int command_peek(const Config *config);
int command_drop(const Config *config);
int command_import_datastream(const Config *config);
int command_export(const Config *config);

/* Logs the error, and returns its exit code. */
static inline int
command_report_error(const Error *error)
{
	log_error_value(LOG_LEVEL_ERROR, error);
	return error_get_exit_code(error);
}
