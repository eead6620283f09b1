#include "runtime/reload.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "common/log.h"

static struct
{
	ConfigLoader *loader;
	sem_t signals;
	GThread *thread;
	Cancellation *token;
	Executor *executor;
	const Config *first_config;
	GPtrArray *loaded_configs;
	const Config *_Atomic pending_config;
} reloader;

static void
handle_reload_signal(int)
{
	int saved_errno = errno;

	sem_post(&reloader.signals);
	errno = saved_errno;
}

void
reload_enable(ConfigLoader *loader)
{
	reloader.loader = loader;
	sem_init(&reloader.signals, 0, 0);
	sigaction(SIGHUP, &(struct sigaction){.sa_handler = handle_reload_signal, .sa_flags = SA_RESTART}, nullptr);
}

/* These identify the slot and its journal, or size what the process sets up once. */
static bool
check_restart_settings(const Config *old, const Config *new, Error *error)
{
	const struct
	{
		const char *key;
		bool is_equal;
	} settings[] = {
	    {"slot", string_equal(old->slot, new->slot)},
	    {"decoder", old->decoder == new->decoder},
	    {"project", string_equal(old->project, new->project)},
	    {"changes_dataset", string_equal(old->changes_dataset, new->changes_dataset)},
	    {"endpoint", string_equal(old->endpoint, new->endpoint)},
	    {"copy_workers", old->copy_workers == new->copy_workers},
	    {"metrics", string_equal(old->metrics, new->metrics)},
	};

	for (int i = 0; i < COUNT_OF(settings); i++)
		if (!settings[i].is_equal)
		{
			error_set(error, ERROR_USAGE, "a change of \"%s\" needs a restart", settings[i].key);
			return error_set_hint(error, "Restart wal2bq, or revert that setting and reload again.");
		}
	return true;
}

static void
wake_coordinator(Runtime *, void *)
{
}

static void
load_pending_config()
{
	Config *config = g_new0(Config, 1);
	Error error = {};

	g_ptr_array_add(reloader.loaded_configs, config);
	if (reloader.loader(config, &error) && check_restart_settings(reloader.first_config, config, &error))
	{
		reloader.pending_config = config;
		executor_post(reloader.executor, wake_coordinator, nullptr);
	}
	else if (!cancellation_is_requested())
	{
		log_error_value(LOG_LEVEL_ERROR, &error);
		log_warning(RELOAD_IGNORED_MESSAGE);
	}
}

static void *
run_reload_thread(void *)
{
	cancellation_set_current(reloader.token);
	while (!cancellation_is_requested())
		if (sem_wait(&reloader.signals) == 0 && !cancellation_is_requested())
			load_pending_config();
	return nullptr;
}

void
reload_start(const Config *config, Executor *executor)
{
	if (reloader.loader == nullptr)
		return;
	reloader.first_config = config;
	reloader.executor = executor;
	reloader.loaded_configs = g_ptr_array_new();
	reloader.token = cancellation_new();
	reloader.thread = g_thread_new("reload", run_reload_thread, nullptr);
}

void
reload_stop()
{
	if (reloader.thread == nullptr)
		return;
	cancellation_cancel(reloader.token);
	sem_post(&reloader.signals);
	g_thread_join(g_steal_pointer(&reloader.thread));
	cancellation_unref(reloader.token);
}

bool
reload_is_pending()
{
	return reloader.pending_config != nullptr;
}

const Config *
reload_take_config()
{
	return atomic_exchange(&reloader.pending_config, nullptr);
}
