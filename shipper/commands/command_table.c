#include "commands/command_table.h"

#include <limits.h>
#include <stdio.h>

#include "commands/commands.h"
#include "config/config_options.h"

constexpr int NEEDS_BOTH_DATABASES = NEEDS_PROJECT | NEEDS_TRANSPORT | NEEDS_SOURCE | NEEDS_HASH_KEY;

static const Command commands[] = {
    {"run", command_run, NEEDS_BOTH_DATABASES | NEEDS_TIMESTAMPS | NEEDS_TABLES, 0, 0, "[--once]",
     "copy the tables and keep them current",
     "Creates the slot, datasets and tables that are missing, copies the existing rows and replicates the changes.\n"
     "With --once it catches up to the source's position at startup, and exits 0 only if every table is current.",
     "  wal2bq run --source 'host=db dbname=shop user=wal2bq' --table 'public.*' --project acme --location EU\n"
     "  wal2bq run --config wal2bq.json --metrics 9477\n"
     "  wal2bq run --config wal2bq.json --once --transport load"},
    {"check", command_check, NEEDS_BOTH_DATABASES, 0, 0, "", "test both databases and print the plan",
     "Lists each problem with the statement, setting or role that fixes it, and prints each table's destination.\n"
     "It creates nothing.",
     "  wal2bq check --source 'host=db dbname=shop user=wal2bq' --table 'public.*' --project acme --location EU"},
    {"status", command_status, NEEDS_PROJECT | TRIES_SOURCE, 0, 0, "[--json] [--watch]",
     "show each table's state and lag",
     "Shows each table's state, rows and lag, and the WAL that the slot retains. Works from any machine, whether or\n"
     "not the service is running. Exits 0 only if the slot and every table are healthy.",
     "  wal2bq status --config wal2bq.json\n"
     "  wal2bq status --config wal2bq.json --json | jq '.tables[] | select(.healthy | not)'"},
    {"verify", command_verify, NEEDS_BOTH_DATABASES, 0, INT_MAX, "[TABLE...] [--json] [--repair]",
     "compare the source with BigQuery",
     "Compares the named tables, or all, and exits 0 only if they are equal.\n"
     "With --repair it first has the rows that differ replaced, by a running service if there is one.",
     "  wal2bq verify --config wal2bq.json\n"
     "  wal2bq verify public.orders --repair --config wal2bq.json"},
    {"resync", command_resync, NEEDS_BOTH_DATABASES | NEEDS_TIMESTAMPS, 0, INT_MAX, "TABLE... [--where SQL] | --all",
     "copy tables again",
     "Copies the tables, or the named partitions, again. Readers keep the old rows until the new ones are complete.\n"
     "With --where it replaces only the rows that meet the condition, in PostgreSQL or in BigQuery, and differ.\n"
     "A running service does the work if there is one.",
     "  wal2bq resync public.orders --config wal2bq.json\n"
     "  wal2bq resync public.orders --where 'id > 1000' --config wal2bq.json\n"
     "  wal2bq resync --all --config wal2bq.json"},
    {"erase", command_erase, NEEDS_BOTH_DATABASES | NEEDS_TIMESTAMPS, 1, 1, "TABLE --key JSON",
     "remove every stored version of a deleted row",
     "Removes every stored version of a row, and prints how many each table held. Delete it at the source first.\n"
     "Exits with 1 if it found none, or cannot be sure that none is left.",
     "  wal2bq erase public.customers --key '{\"id\": 7}' --config wal2bq.json"},
    {"peek", command_peek, NEEDS_SOURCE | NEEDS_HASH_KEY, 0, 0, "", "print the slot's pending changes",
     "Prints the pending changes as JSON lines, from a temporary copy of the slot, so that nothing is consumed.",
     "  wal2bq peek --source 'host=db dbname=shop user=wal2bq' | head"},
    {"drop", command_drop, NEEDS_SOURCE, 0, 0, "", "remove the replication slot",
     "Removes the slot, so that PostgreSQL stops retaining WAL for it. The data in BigQuery is kept.\n"
     "If the settings name a project, the slot must belong to their dataset, unless --adopt-slot is given.",
     "  wal2bq drop --source 'host=db dbname=shop user=wal2bq' --slot wal2bq"},
    {"import-datastream", command_import_datastream, 0, 1, INT_MAX, "SOURCE.json DESTINATION.json [MORE.json...]",
     "turn a Datastream configuration into one for wal2bq",
     "Prints a configuration that runs beside the stream, with its own slot and datasets, and lists what it could\n"
     "not import. Also reads rule sets, a connection profile, or a complete stream as gcloud describes it.\n"
     "--source, --project, --location, --slot, --dataset, --dataset-prefix, --changes-dataset, --datastream-views and\n"
     "--no-copy go into the result.",
     "  wal2bq import-datastream source_config.json destination_config.json > wal2bq.json\n"
     "  wal2bq import-datastream stream.json profile.json > wal2bq.json"},
    {"export", command_export, NEEDS_PROJECT, 2, 2, "dataform|dbt DIR", "write a Dataform or dbt project",
     "Writes a source declaration and a staging model for each replicated table. Files that you have changed or\n"
     "written yourself are not overwritten.",
     "  wal2bq export dataform analytics --config wal2bq.json\n"
     "  wal2bq export dbt analytics --project acme --dataset shop"},
};

const Command *
command_find(const char *name, Error *error)
{
	const char *closest = nullptr;

	for (int i = 0; i < COUNT_OF(commands); i++)
	{
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
		closest = options_get_closer_name(name, closest, commands[i].name);
	}
	if (name[0] == '-')
		error_set(error, ERROR_USAGE, "the command must come before the options");
	else
		error_set(error, ERROR_USAGE, "unknown command \"%.*s\"", (int) strcspn(name, "=:"), name);
	if (closest != nullptr)
		error_set_hint(error, "Did you mean \"wal2bq %s\"?", closest);
	else
		error_set_hint(error, "\"wal2bq --help\" lists the commands.");
	return nullptr;
}

/* NULL prints the options common to all commands. */
static void
print_options(const char *command)
{
	OPTIONS_EACH (option, config_options)
		if (option->flag != nullptr &&
		    (command ? strstr(option->commands ?: "", command) != nullptr : !option->commands))
			printf("  --%s %-*s  %s\n", option->flag, 27 - (int) strlen(option->flag), option->argument ?: "",
			       option->help);
}

void
command_print_overview()
{
	puts("wal2bq copies PostgreSQL tables to BigQuery and keeps them current.\n\n"
	     "Usage: wal2bq COMMAND [OPTION...]\n\nCommands:");
	for (int i = 0; i < COUNT_OF(commands); i++)
		printf("  %-19s %s\n", commands[i].name, commands[i].summary);
	puts("\nOptions:");
	print_options(nullptr);
	puts("  --help                          show this; after a command, its own options and examples\n"
	     "  --version                       show the version\n\n"
	     "Each key of the file is also a variable, such as WAL2BQ_PROJECT or WAL2BQ_TABLES=a.*,b.*. Flags override "
	     "those.\n\n"
	     "Exit codes:\n"
	     "  0   success\n"
	     "  1   a table differs or is behind\n"
	     "  64  invalid options or configuration\n"
	     "  75  a transient error: retry\n"
	     "  78  a permanent error: the message gives the fix");
	printf("\nExamples:\n%s\n", commands[0].examples);
}

void
command_print_help(const Command *command)
{
	printf("Usage: wal2bq %s %s%s[OPTION...]\n\n%s\n\nExamples:\n%s\n\nOptions:\n", command->name, command->usage,
	       *command->usage ? " " : "", command->description, command->examples);
	print_options(command->name);
	print_options(nullptr);
}
