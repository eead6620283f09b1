/* Sets up the process, and runs one command. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "commands/command_table.h"
#include "commands/commands.h"
#include "commands/secrets.h"
#include "common/cancellation.h"
#include "common/descriptors.h"
#include "config/load.h"
#include "runtime/reload.h"
#include "runtime/replication.h"

/* For a command with one connection to each server. */
constexpr int BASE_DESCRIPTOR_COUNT = 16;

/* With fewer, tables would mostly wait for a load file. */
constexpr int MIN_SPOOL_COUNT = 32;

static void
handle_stop_signal(int)
{
	int saved_errno = errno;

	cancellation_cancel_process();
	errno = saved_errno;
}

/* GLib calls this for g_error, as when an allocation fails, so it must not allocate. A restart loses nothing. */
static void
handle_glib_error(const char *, GLogLevelFlags, const char *message, void *)
{
	static const char prefix[] = "wal2bq: fatal error: ";
	const struct iovec parts[] = {
	    {(char *) prefix, sizeof(prefix) - 1}, {(char *) message, strlen(message)}, {"\n", 1}};
	[[maybe_unused]] ssize_t length = writev(STDERR_FILENO, parts, COUNT_OF(parts));

	_exit(EXIT_RETRY);
}

/* It runs before the other constructors, one of which opens a descriptor. */
[[gnu::constructor(101)]] static void
prepare_descriptors()
{
	if (descriptors_prepare())
		return;
	perror("wal2bq: could not open /dev/null for a closed standard descriptor");
	_exit(EXIT_REPAIR);
}

static void
prepare_process()
{
	/* A second signal ends the process at once, which loses nothing. */
	struct sigaction stop = {.sa_handler = handle_stop_signal, .sa_flags = SA_RESTART | SA_RESETHAND};

	sigaction(SIGTERM, &stop, nullptr);
	sigaction(SIGINT, &stop, nullptr);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* a write past RLIMIT_FSIZE then fails, as on a full disk */
	log_wrap_stderr();
	g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, handle_glib_error, nullptr);
	g_log_set_handler(nullptr, G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, handle_glib_error, nullptr);
}

/* No argument is echoed, since an unexpected one is often part of an unquoted connection string. */
static bool
check_arguments(const Command *command, int count, Error *error)
{
	if (count >= command->min_argument_count && count <= command->max_argument_count)
		return true;
	error_set(error, ERROR_USAGE, "too %s arguments for: wal2bq %s %s",
	          count < command->min_argument_count ? "few" : "many", command->name, command->usage);
	if (count < command->min_argument_count)
		return error_set_hint(error, "\"wal2bq %s --help\" has examples.", command->name);
	return error_set_hint(error,
	                      "Put a connection string or a pattern in quotes, and give each pattern its own --table.");
}

static bool
reserve_descriptors(int requirements, const Config *config, Error *error)
{
	if (requirements & NEEDS_TRANSPORT)
		return descriptors_reserve(BASE_DESCRIPTOR_COUNT + replication_count_descriptors(config), MIN_SPOOL_COUNT,
		                           error);
	return descriptors_reserve(BASE_DESCRIPTOR_COUNT, 0, error);
}

static bool
satisfy_requirements(int requirements, Config *config, Error *error)
{
	if ((requirements & TRIES_SOURCE) && secrets_resolve_source(config, &config->secrets_error))
		config->secrets_error.kind = ERROR_NONE;
	return (!(requirements & NEEDS_TABLES) || config_require_tables(config, error)) &&
	       (!(requirements & NEEDS_PROJECT) || config_require_project(config, error)) &&
	       (!(requirements & NEEDS_TRANSPORT) || config_require_transport(config, error)) &&
	       (!(requirements & NEEDS_SOURCE) || secrets_resolve_source(config, error)) &&
	       (!(requirements & NEEDS_SOURCE) || !(requirements & NEEDS_TRANSPORT) ||
	        secrets_resolve_copy_source(config, error)) &&
	       (!(requirements & NEEDS_HASH_KEY) || secrets_resolve_hash_key(config, error));
}

/* The command line that a reload reads again. */
typedef struct Invocation
{
	const Command *command;
	int argc;
	char **argv;
} Invocation;

static Invocation invocation;

static bool
reload_config(Config *config, Error *error)
{
	return config_load(config, invocation.command->name, invocation.argc, invocation.argv, error) &&
	       satisfy_requirements(invocation.command->requirements, config, error);
}

static bool
has_argument(int argc, char **argv, const char *argument)
{
	return argc > 0 && g_strv_contains((const char *const *) argv + 1, argument);
}

static int
run_command(int argc, char **argv)
{
	static Config config;
	const Command *command;
	Error error = {};
	bool is_help_command = argc > 1 && strcmp(argv[1], "help") == 0;
	bool is_help = is_help_command || has_argument(argc, argv, "--help") || has_argument(argc, argv, "-h");
	const char *name = argv[1 + is_help_command];

	if (has_argument(argc, argv, "--version"))
	{
		puts("wal2bq " WAL2BQ_VERSION);
		return EXIT_SUCCESS;
	}
	if (name == nullptr || (is_help && name[0] == '-'))
	{
		command_print_overview();
		return is_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if ((command = command_find(name, &error)) == nullptr)
		return command_report_error(&error);
	if (is_help)
	{
		command_print_help(command);
		return EXIT_SUCCESS;
	}

	if (!config_load(&config, command->name, argc - 2, argv + 2, &error) ||
	    !check_arguments(command, (int) config.arguments->len, &error))
		return command_report_error(&error);
	if (config.log_json || config.verbose || (command->requirements & NEEDS_TIMESTAMPS))
		log_configure(config.log_json, config.verbose);
	if (command->run == command_run && !config.once)
	{
		invocation = (Invocation){command, argc - 2, argv + 2};
		reload_enable(reload_config);
	}
	if (!reserve_descriptors(command->requirements, &config, &error) ||
	    !satisfy_requirements(command->requirements, &config, &error))
		return command_report_error(&error);
	return command->run(&config);
}

int
main(int argc, char **argv)
{
	prepare_process();

	int code = run_command(argc, argv);

	/* A full disk must not be reported as success. A closed pipe, as with head, is not an error. */
	if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
	{
		log_write(LOG_LEVEL_ERROR, "could not write to standard output: %s", strerror(errno));
		return code ?: EXIT_REPAIR;
	}
	return code;
}
