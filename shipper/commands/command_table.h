/* The table of commands, with each one's requirements and help text. */
#pragma once

#include "config/config.h"

enum
{
	NEEDS_PROJECT = 1 << 0,
	NEEDS_TRANSPORT = 1 << 1,
	NEEDS_TABLES = 1 << 2,
	NEEDS_SOURCE = 1 << 3,
	NEEDS_HASH_KEY = 1 << 4,
	TRIES_SOURCE = 1 << 5,    /* runs even if the source's secrets cannot be resolved */
	NEEDS_TIMESTAMPS = 1 << 6 /* is long-running, so its log lines carry timestamps */
};

typedef struct Command
{
	const char *name;
	int (*run)(const Config *config);
	int requirements;
	int min_argument_count, max_argument_count;
	const char *usage; /* what follows the name */
	const char *summary;
	const char *description;
	const char *examples;
} Command;

[[nodiscard]] const Command *command_find(const char *name, Error *error);

void command_print_overview();
void command_print_help(const Command *command);
