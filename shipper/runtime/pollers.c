/* Performs ACTION_POLL_CATALOG and ACTION_POLL_REQUESTS. */
#include "runtime/workers.h"

#include "common/log.h"
#include "destination/requests.h"

typedef struct CatalogPoll
{
	Source *source;
	bool is_forced;
	uint64_t fingerprint; /* the known one, and then the current one */
	GPtrArray *catalog;   /* NULL if it was not read */
	ServerInfo server;
	Lsn end_lsn;
	SlotInfo slot;
	bool is_successful;
	Error error;
} CatalogPoll;

typedef struct RequestPoll
{
	const Session *session;
	GPtrArray *completed_ids;
	bool are_removed;
	GPtrArray *requests;
	ServerInfo server;
	bool is_successful;
	Error error;
} RequestPoll;

/* Logs each error once. A transient one is a lost connection, which the stream reader or the journal writer reports. */
static void
log_poll_result(char **last_message, bool is_successful, const Error *error)
{
	if (!is_successful && error->kind != ERROR_STOPPED && !string_equal(*last_message, error->message))
		log_error_value(error_is_transient(error) ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR, error);
	string_assign(last_message, is_successful ? nullptr : error->message);
}

static bool
read_catalog(CatalogPoll *poll, Error *error)
{
	uint64_t known_fingerprint = poll->fingerprint;

	if (!source_get_catalog_fingerprint(poll->source, &poll->fingerprint, error))
		return false;
	if (!poll->is_forced && poll->fingerprint == known_fingerprint)
		return true;
	return (poll->is_forced ? source_sync_publication : source_sync_changed_tables)(poll->source, error) &&
	       source_get_server_info(poll->source, &poll->server, error) &&
	       (poll->catalog = source_refresh_tables(poll->source, poll->is_forced, error)) != nullptr &&
	       source_get_catalog_end(poll->source, &poll->server, &poll->end_lsn, error);
}

static void
run_catalog_poll(void *data)
{
	CatalogPoll *poll = data;

	poll->is_successful = read_catalog(poll, &poll->error);

	/* It feeds only a metric. */
	if (!poll->is_successful || !source_get_slot_info(poll->source, &poll->slot, &(Error){}))
		poll->slot.exists = false;
}

static void
complete_catalog_poll(Runtime *runtime, void *data)
{
	g_autofree CatalogPoll *poll = data;
	g_autoptr(GPtrArray) catalog = poll->catalog;

	log_poll_result(&runtime->last_catalog_error, poll->is_successful, &poll->error);
	if (poll->slot.exists)
		runtime->retained_wal_bytes = poll->slot.retained_bytes;
	if (poll->is_successful)
		runtime->catalog_fingerprint = poll->fingerprint;
	if (catalog != nullptr && poll->is_successful && !runtime->is_stopping)
		slot_apply_catalog(runtime->slot, catalog, poll->server.position, poll->end_lsn);
	slot_handle_catalog_polled(runtime->slot, poll->is_successful);
}

void
catalog_poller_start(Runtime *runtime, bool is_forced)
{
	CatalogPoll *poll = g_new(CatalogPoll, 1);

	*poll = (CatalogPoll){runtime->session.source, is_forced, runtime->catalog_fingerprint};
	executor_submit(runtime->session.executor,
	                (WorkerJob){run_catalog_poll, complete_catalog_poll, poll, runtime->slot_token});
}

/* The removal comes first, so that the list cannot return a request that the slot is about to forget. */
static void
run_request_poll(void *data)
{
	RequestPoll *poll = data;
	const Session *session = poll->session;
	Error list_error;

	poll->are_removed =
	    poll->completed_ids->len == 0 || requests_remove(session->dataset, poll->completed_ids, &poll->error);
	poll->requests = requests_list(session->dataset, &list_error);
	poll->is_successful =
	    poll->requests != nullptr &&
	    (poll->requests->len == 0 || source_get_server_info(session->source, &poll->server, &list_error));
	if (!poll->is_successful)
		poll->error = list_error;
}

static void
complete_request_poll(Runtime *runtime, void *data)
{
	g_autofree RequestPoll *poll = data;
	g_autoptr(GPtrArray) completed_ids = poll->completed_ids;
	g_autoptr(GPtrArray) requests = poll->requests;

	log_poll_result(&runtime->last_request_error, poll->is_successful && poll->are_removed, &poll->error);
	if (poll->is_successful || !error_is_transient(&poll->error))
		runtime->poll_unanswered_since = 0;
	slot_handle_requests_polled(runtime->slot, completed_ids, poll->are_removed);
	ARRAY_EACH (const AdminRequest, request, poll->is_successful && !runtime->is_stopping ? requests : nullptr)
		slot_apply_request(runtime->slot, request, poll->server.position, true);
}

void
request_poller_start(Runtime *runtime, GPtrArray *completed_ids)
{
	RequestPoll *poll = g_new(RequestPoll, 1);

	if (runtime->poll_unanswered_since == 0)
		runtime->poll_unanswered_since = runtime->slot->view.now;
	*poll = (RequestPoll){&runtime->session, completed_ids};
	executor_submit(runtime->session.executor,
	                (WorkerJob){run_request_poll, complete_request_poll, poll, runtime->slot_token});
}
