#include "runtime/replication.h"

#include <malloc.h>
#include <unistd.h>

#include "common/log.h"
#include "postgres/copy.h"
#include "runtime/coordinator.h"
#include "runtime/metrics.h"
#include "runtime/reload.h"
#include "runtime/slot_replacement.h"

/* libcurl's wakeup pair, a connection to BigQuery's REST API, and one for a token or a name lookup. */
constexpr int DESCRIPTORS_PER_WORKER = 4;

/* A connection to the Storage Write API has a wakeup pair of its own. */
constexpr int DESCRIPTORS_PER_APPEND_CALL = 3;

/* The stream reader, the journal writer, the two pollers and the three copy workers. */
constexpr int OTHER_WORKER_COUNT = 7;

/* The monitor's 64 connections, its listening socket and its two wakeup descriptors. */
constexpr int MONITOR_DESCRIPTOR_COUNT = 67;

int
replication_count_descriptors(const Config *config)
{
	int reader_count = 2 * config->copy_workers + 1; /* of two passes, and of the one for small tables */
	int sender_count = COPY_SENDERS_PER_READER * reader_count;
	int worker_count = APPEND_POOL_SIZE + TASK_POOL_SIZE + VIEW_POOL_SIZE + PREPARE_POOL_SIZE +
	                   2 * MAX_RUNNING_LOAD_JOBS + OTHER_WORKER_COUNT + sender_count;

	/* An append worker may leave a call of each kind idle; a copy's rows are appended only as upserts. */
	int append_call_count = 2 * APPEND_POOL_SIZE + sender_count;

	/* Each of three passes has a connection for its snapshot and a backlog; a reader has a connection and a load file.
	 */
	return worker_count * DESCRIPTORS_PER_WORKER + append_call_count * DESCRIPTORS_PER_APPEND_CALL +
	       2 * (3 + reader_count) + (config->metrics != nullptr ? MONITOR_DESCRIPTOR_COUNT : 0);
}

/* Whether the run serves requests, and all of them name other tables. */
static bool
is_outside_requests(const RunOptions *options, const TableRecord *record)
{
	ARRAY_EACH (const AdminRequest, request, options->requests)
		if (request->base_name == nullptr || string_equal(request->base_name, record->base_name))
			return false;
	return options->requests != nullptr && options->requests->len > 0;
}

/* The exit code of a --once that has finished. */
static int
report_final_status(const SlotState *slot, const RunOptions *options)
{
	int current_count = 0;
	int exit_code = EXIT_SUCCESS;

	ARRAY_EACH (const TableState, table, slot->tables.all)
	{
		TableStatus status = table_state_get_final_status(table, &slot->view);

		current_count += status == STATUS_CURRENT;
		if (status == STATUS_CURRENT || status == STATUS_NOT_FOLLOWED ||
		    (status == STATUS_BLOCKED && is_outside_requests(options, table->record)))
			continue;
		exit_code = EXIT_NOT_CURRENT;

		g_autofree char *detail = table_format_detail(table, &slot->view);

		log_write(LOG_LEVEL_ERROR, "%s is not current: %s", table->label, detail ?: "BigQuery kept failing");
	}
	if (exit_code == EXIT_SUCCESS)
		log_info("%d %s current as of " LSN_FORMAT, current_count, current_count == 1 ? "table is" : "tables are",
		         LSN_ARGS(slot->view.end_lsn));
	return exit_code;
}

static int
report_failure(const RunOptions *options, const Error *error)
{
	if (error->kind == ERROR_STOPPED || cancellation_is_requested())
	{
		log_info("stopped");
		return options->once ? EXIT_RETRY : EXIT_SUCCESS;
	}
	if (error->message[0] != '\0')
		log_error_value(LOG_LEVEL_ERROR, error);
	return error_get_exit_code(error);
}

/* The configurations that a reload chooses between. */
typedef struct ConfigHistory
{
	const Config *accepted; /* the last one that passed startup, or else the process's first */
	bool is_restored;       /* it is in use again, because startup rejected a later one */
} ConfigHistory;

/* No job may be running. */
static void
use_config(Session *session, const Config *config)
{
	session_close(session);
	session->config = config;
	log_configure(config->log_json, config->verbose);
}

/* Returns whether there was one. */
static bool
apply_pending_config(Session *session, ConfigHistory *history)
{
	const Config *config = cancellation_is_requested() ? nullptr : reload_take_config();

	if (config == nullptr)
		return false;
	use_config(session, config);
	history->is_restored = false;
	log_info("applying the new configuration");
	return true;
}

/* After a failed startup. Returns whether its configuration was a reloaded one, which must not end the service. */
static bool
restore_accepted_config(Session *session, ConfigHistory *history, const Error *error)
{
	if (session->config == history->accepted || cancellation_is_requested())
		return false;
	if (error->message[0] != '\0')
		log_error_value(LOG_LEVEL_ERROR, error);
	log_warning(RELOAD_IGNORED_MESSAGE);
	use_config(session, history->accepted);
	history->is_restored = true;
	return true;
}

static int
run_replication_loop(Runtime *runtime, bool *has_slot)
{
	const RunOptions *options = runtime->session.options;
	Session *session = &runtime->session;
	ConfigHistory history = {session->config};
	bool can_replace_slot = true;

	for (Lsn undecodable_lsn = 0;;)
	{
		g_auto(Startup) startup = {.session = &runtime->session,
		                           .undecodable_lsn = undecodable_lsn,
		                           .retries_connection = history.is_restored};

		executor_run_and_wait(runtime->session.executor, startup_run, &startup);
		*has_slot |= startup.has_slot;
		if (startup.lease.stream == nullptr)
		{
			if (apply_pending_config(session, &history) || restore_accepted_config(session, &history, &startup.error))
				continue;
			return report_failure(options, &startup.error);
		}
		if (session->config != history.accepted)
			log_info("the configuration is reloaded");
		history.accepted = session->config;
		coordinator_run(runtime, &startup);
		undecodable_lsn = can_replace_slot ? slot_replacement_get_lsn(&runtime->session, &runtime->failure) : 0;

		/* While such changes keep being written, resync would copy every table endlessly. */
		can_replace_slot &= undecodable_lsn == 0 || !options->allow_new_epoch;
		if (runtime->is_superseded)
			log_info("another shipper has used the slot meanwhile; restarting from the journal");
		else if (undecodable_lsn == 0 && (!reload_is_pending() || cancellation_is_requested()))
			break;
		coordinator_clear(runtime);
		apply_pending_config(session, &history);
	}

	int exit_code = runtime->failure.kind == ERROR_NONE ? report_final_status(runtime->slot, options)
	                                                    : report_failure(options, &runtime->failure);

	coordinator_clear(runtime);
	return exit_code;
}

int
replication_run(const Config *config, const RunOptions *options)
{
	/*
	 * Batches are allocated on one thread and freed on another. This keeps them in few arenas, without system calls. It
	 * must precede the first thread, which would get an arena of its own.
	 */
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 32 << 20);

	Runtime runtime = {.session = {config, options}};
	Executor *executor = runtime.session.executor = executor_new(&runtime);
	Error error = {};
	bool has_slot = false;
	Monitor *monitor = monitor_start(config->metrics, config->slot, metrics_collect, executor, &error);

	reload_start(config, executor);

	int exit_code = monitor != nullptr ? run_replication_loop(&runtime, &has_slot) : report_failure(options, &error);

	reload_stop();

	/* The monitor's threads may be waiting for a report, so messages are handled until they have ended. */
	executor_run_and_wait(executor, (JobFunction) monitor_stop, monitor);
	executor_free(executor);
	session_close(&runtime.session);
	if (has_slot && isatty(STDERR_FILENO))
		log_info("the slot %s makes PostgreSQL retain WAL until wal2bq runs again; \"wal2bq drop\" removes it",
		         config->slot);
	return exit_code;
}
