#include "runtime/startup.h"

#include "common/backoff.h"
#include "common/clock.h"
#include "common/log.h"
#include "destination/log_table.h"
#include "destination/obsolete_records.h"
#include "destination/views.h"
#include "model/settings_digest.h"
#include "monitor/report.h"
#include "postgres/config_selection.h"
#include "runtime/preflight.h"
#include "runtime/reload.h"
#include "runtime/slot_ownership.h"

/* Seconds that --once waits for a busy slot, since the server takes a moment to notice that a shipper has died. */
constexpr double ONCE_SLOT_TIMEOUT = 5;

constexpr int ONCE_MAX_RETRIES = 3;

/* Returns whether to retry, after the backoff. --once leaves that to whatever runs it, after a few attempts. */
static bool
wait_for_retry(const Session *session, const Error *error, int failure_count)
{
	if (!error_is_transient(error) || cancellation_is_requested() || reload_is_pending() ||
	    (session->options->once && (failure_count >= ONCE_MAX_RETRIES || error->kind == ERROR_BUSY)))
		return false;
	if (error->message[0] != '\0')
		log_warning("%s; trying again", error->message);
	return cancellation_sleep(backoff_get_delay(failure_count, 0.1, 15));
}

static bool
wait_for_free_slot(Session *session, ServerInfo *server, SlotInfo *slot, Error *error)
{
	double started_at = clock_get_monotonic();
	bool once = session->options->once;
	bool ok;

	while ((ok = source_get_slot_info(session->source, slot, error)) && slot->is_active)
	{
		double elapsed = clock_get_monotonic() - started_at;

		if (once && elapsed > ONCE_SLOT_TIMEOUT)
		{
			error_set(error, ERROR_BUSY, "could not use the slot %s: another process is reading it",
			          session->config->slot);
			return error_set_hint(error, "Stop that shipper, or give this one its own --slot.");
		}
		if (!once && !session->is_standby && elapsed > 0.5)
		{
			session->is_standby = true;
			log_info("the slot %s is in use; waiting as a standby", session->config->slot);
			service_notify_ready("waiting as a standby");
		}
		if (!cancellation_sleep(session->is_standby ? 1 : 0.05) || reload_is_pending())
			return error_set(error, ERROR_STOPPED, "stopping");
	}
	session->is_standby = false;
	return ok && source_get_server_info(session->source, server, error);
}

/* A process with the wrong dataset must not wait as a standby until the slot's owner stops. */
static bool
check_active_slot(const Session *session, Error *error)
{
	SlotInfo slot;

	return source_get_slot_info(session->source, &slot, error) &&
	       (!slot.is_active || slot_ownership_check(session->source, session->dataset, nullptr, &slot, error));
}

/* Another shipper may have held the slot between the read of the journal and this call. */
static bool
open_stream(Source *source, Lsn start_lsn, Lsn flushed_lsn, SlotLease *lease, Error *error)
{
	g_autoptr(Stream) stream = stream_open(source, start_lsn, error);
	SlotInfo slot;

	if (stream == nullptr || !source_get_slot_info(source, &slot, error))
		return false;
	if (slot.confirmed_lsn > flushed_lsn)
		return error_set(error, ERROR_BUSY, "the slot's confirmed_flush_lsn advanced while it was being acquired");
	lease->stream = g_steal_pointer(&stream);
	lease->server_clock = slot.clock;
	return true;
}

/* The problems are logged here, so the error has no message of its own. */
static bool
report_preflight(const GPtrArray *problems, const GPtrArray *warnings, Error *error)
{
	ErrorKind kind = preflight_log_errors(problems, warnings);

	return kind == ERROR_NONE || error_set(error, kind, "%s", "");
}

static bool
check_server(Source *source, Error *error)
{
	g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);

	source_check_server(source, problems, warnings);
	return report_preflight(problems, warnings, error);
}

static bool
has_replicable_table(const GPtrArray *catalog)
{
	ARRAY_EACH (const TableSchema, schema, catalog)
		if (schema->skip_reason == nullptr)
			return true;
	return false;
}

/*
 * A mistake in one table's settings rejects a first start; later it must not stop the others. A blocked table reports
 * itself once the shipper runs, and rejects a first start only if the new slot would have nothing to replicate.
 */
static bool
check_tables(const Startup *startup, Error *error)
{
	const Session *session = startup->session;
	g_autoptr(GPtrArray) catalog = source_read_tables(session->source, false, error);
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);

	if (catalog == nullptr)
		return false;
	source_check_tables(session->source, found, warnings);
	ARRAY_EACH (const Error, problem, found)
		if (problem->kind != ERROR_INVALID && problem->kind != ERROR_DENIED)
			preflight_add_error(problems, problem);
		else if (problem->kind == ERROR_INVALID || (!startup->journal.has_watermark && !has_replicable_table(catalog)))
			preflight_add_error(startup->journal.has_watermark ? warnings : problems, problem);
	preflight_check_tables(session->config, source_get_column_policy(session->source), session->dataset,
	                       &startup->journal, catalog, problems, warnings, nullptr);
	return report_preflight(problems, warnings, error);
}

static bool
check_table_settings(const Config *config, const Selection *selection, const TableRecord *record, Error *error)
{
	g_auto(TableSettings) settings = {};

	if ((record->is_active || record->block_reason != nullptr) && !table_record_is_union(record) &&
	    selection_find_table(selection, &(TableName){record->schema, record->name}, 1) != 0)
		return error_set(error, ERROR_USAGE, "the settings would deselect %s.%s", record->schema, record->name);
	config_get_table_settings(config, record->schema, record->name, &settings);
	return !record->is_active ||
	       (settings.mode == record->mode && settings_match_selection(config, &settings, record)) ||
	       error_set(error, ERROR_USAGE, "the settings for %s.%s are not those that it was last replicated with",
	                 record->schema, record->name);
}

/* A command that was given only some of the service's settings must not stop a table or send a restricted column. */
static bool
check_same_settings(const Session *session, const Journal *journal, Error *error)
{
	g_auto(Selection) selection = selection_from_config(session->config);
	bool ok = true;

	ARRAY_EACH (const TableRecord, record, journal->records)
		ok = ok && check_table_settings(session->config, &selection, record, error);
	ok = ok && source_check_insert_only_tables(session->source, error);
	if (!ok && error->kind == ERROR_USAGE)
		error_set_hint(error, "Give this command the same settings as \"wal2bq run\", and name tables as its "
		                      "arguments. To change the settings, use \"wal2bq run\".");
	return ok;
}

static bool
is_slot_undecodable(const Startup *startup)
{
	return startup->undecodable_lsn != 0 && startup->slot.confirmed_lsn <= startup->undecodable_lsn;
}

static bool
run_preflight(Startup *startup, Error *error)
{
	Session *session = startup->session;
	const Config *config = session->config;
	Journal *journal = &startup->journal;
	ResumeInfo *resume = &startup->resume;
	ServerInfo *server = &startup->lease.server;
	SlotInfo *slot = &startup->slot;

	if (!check_server(session->source, error) || (session->dataset = changes_dataset_open(config, error)) == nullptr ||
	    !check_active_slot(session, error) || !wait_for_free_slot(session, server, slot, error) ||
	    !journal_read(session->dataset, journal, error) ||
	    !preflight_load_column_policy(session->source, journal, error))
		return false;

	Error gap = {};
	bool can_resume =
	    preflight_check_continuity(session->source, config, journal, journal->flushed.lsn, server, slot, &gap);

	if (!can_resume && (!session->options->allow_new_epoch || gap.kind != ERROR_REPAIR))
	{
		*error = gap;
		return false;
	}
	if (!slot_ownership_check(session->source, session->dataset, journal, slot, error) ||
	    (session->options->require_same_settings && !check_same_settings(session, journal, error)))
		return false;
	if (!can_resume)
		log_info("%s; starting a new epoch", gap.message);
	*resume = (ResumeInfo){.is_new_epoch = !journal->has_watermark || !can_resume || is_slot_undecodable(startup),
	                       .last_flushed = journal->flushed};
	resume->has_new_oids = !preflight_has_same_origin(journal, server);
	resume->is_failover = !resume->is_new_epoch && server->timeline != journal->origin.timeline;
	return (!journal->has_watermark || source_await_publication(session->source, error)) &&
	       check_tables(startup, error);
}

/* A log may hold rows above the flush watermark from transactions that the new primary never had. */
static bool
discard_diverged_rows(Startup *startup, Error *error)
{
	ARRAY_EACH (TableRecord, record, startup->journal.records)
	{
		g_autoptr(TableContext) context = table_context_new(startup->session->dataset, record, nullptr, nullptr);

		if (record->mode == MODE_UPSERT || table_record_is_member(record) ||
		    log_table_discard(context, startup->journal.flushed, error))
			continue;

		/* One denied log must not stop the others. Its copy puts those rows below base_copy. */
		if (error->kind != ERROR_DENIED)
			return false;
		g_hash_table_add(startup->invalid_logs, record);
	}

	/* Upserts cannot be discarded, so those of the new timeline must outrank them. */
	startup->journal.flushed.epoch++;
	return true;
}

static bool
start_epoch(Startup *startup, Error *error)
{
	Source *source = startup->session->source;
	ChangesDataset *dataset = startup->session->dataset;
	const SlotInfo *slot = &startup->slot;
	Lsn lsn = slot->confirmed_lsn;
	bool is_usable = slot->exists && slot->invalidation_reason[0] == '\0' && !is_slot_undecodable(startup);

	if (slot->exists && !is_usable && !source_drop_slot(source, error))
		return false;
	if (is_usable ? !slot_ownership_adopt(source, dataset, slot, error)
	              : !slot_ownership_create(source, dataset, &lsn, error))
		return false;
	log_info("%s the slot %s", is_usable ? "adopted" : "created", startup->session->config->slot);
	startup->journal.flushed = (Watermark){startup->journal.flushed.epoch + 1, lsn};
	startup->journal.flushed_time = clock_get_wall_time();
	return true;
}

/* It only saves resources, so an error does not prevent the start. A command's request may name such a record. */
static void
remove_obsolete_records(Startup *startup)
{
	const GPtrArray *requests = startup->session->options->requests;
	Error error = {};

	if (startup->resume.is_new_epoch || startup->resume.is_failover || (requests != nullptr && requests->len > 0))
		return;
	if (!obsolete_records_remove(startup->session->dataset, &startup->journal, &error) && error.kind != ERROR_STOPPED)
		log_error_value(LOG_LEVEL_WARNING, &error);
}

static bool
try_startup(Startup *startup, Error *error)
{
	Session *session = startup->session;
	Source *source = session->source;

	/* DDL cannot be fenced by a transaction, so a dead shipper's jobs must end first. */
	if (!run_preflight(startup, error) || !changes_dataset_create_metadata_tables(session->dataset, error) ||
	    !views_put_tables(session->dataset, error) ||
	    (startup->journal.has_watermark && !bigquery_wait_for_jobs(session->dataset->bq, error)) ||
	    (startup->resume.is_failover && !discard_diverged_rows(startup, error)) ||
	    !slot_ownership_sync_publication(source, session->dataset, &startup->slot, error) ||
	    (startup->resume.is_new_epoch && !start_epoch(startup, error)))
		return false;
	startup->has_slot = true;
	remove_obsolete_records(startup);
	if (!startup->resume.is_new_epoch)
		source_load_versions(source, startup->journal.records, startup->resume.last_flushed);

	/* The catalog is read again, since the publication may have changed and the slot must be older than the read. */
	return source_get_catalog_fingerprint(source, &startup->catalog_fingerprint, error) &&
	       source_get_server_info(source, &startup->lease.server, error) &&
	       (startup->catalog = source_refresh_tables(source, true, error)) != nullptr &&
	       source_get_catalog_end(source, &startup->lease.server, &startup->catalog_end_lsn, error) &&
	       open_stream(source, startup->journal.flushed.lsn, startup->journal.flushed.lsn, &startup->lease, error);
}

void
startup_clear(Startup *startup)
{
	journal_clear(&startup->journal);
	startup->journal = (Journal){};
	g_clear_pointer(&startup->invalid_logs, g_hash_table_unref);
	g_clear_pointer(&startup->catalog, g_ptr_array_unref);
}

void
session_close(Session *session)
{
	g_clear_pointer(&session->dataset, changes_dataset_close);
	g_clear_pointer(&session->source, source_close);
}

void
startup_run(void *data)
{
	Startup *startup = data;
	Session *session = startup->session;

	do
	{
		startup_clear(startup);
		session_close(session);
		startup->invalid_logs = g_hash_table_new(nullptr, nullptr);

		/* A failure to connect is more often a mistake than an outage, so it is left to a supervisor to retry. */
		session->source = source_open(session->config, &startup->error);
	} while ((session->source != nullptr ? !try_startup(startup, &startup->error) : startup->retries_connection) &&
	         wait_for_retry(session, &startup->error, startup->failure_count++));
}

bool
startup_reconnect(Session *session, const Journal *journal, Lsn received_lsn, Lsn reached_lsn, SlotLease *lease,
                  bool *is_superseded, Error *error)
{
	/* A stream that opens but fails to decode backs off too. */
	for (int failure_count = decoding_failure_get_count(session->source);
	     !*is_superseded && wait_for_retry(session, error, failure_count); failure_count++)
	{
		SlotInfo slot;

		if (wait_for_free_slot(session, &lease->server, &slot, error) &&
		    journal_is_superseded(session->dataset, journal->version, is_superseded, nullptr, error) &&
		    !*is_superseded &&
		    preflight_check_continuity(session->source, session->config, journal, reached_lsn, &lease->server, &slot,
		                               error) &&
		    open_stream(session->source, received_lsn, journal->flushed.lsn, lease, error))
			return true;
	}
	return false;
}
