#include "runtime/slot_ownership.h"

#include "destination/slot_intent.h"

typedef struct OwnershipQuery
{
	Source *source;
	ChangesDataset *dataset;
	Lsn confirmed_lsn;
	ServerInfo server;
	bool is_owned;
} OwnershipQuery;

static bool
match_journal(OwnershipQuery *query, const Journal *journal, Error *error)
{
	const Origin *origin = &journal->origin;
	Lsn timeline_end = journal->flushed.lsn;

	if (!journal->has_watermark || !string_equal(origin->system_id, query->server.system_id) ||
	    !string_equal(origin->database, query->server.database))
		return true;

	/* Past the end of the journal's timeline, the same LSNs refer to other WAL. */
	if (origin->timeline != query->server.timeline &&
	    !source_get_timeline_end(query->source, origin->timeline, &timeline_end, error))
		return false;
	query->is_owned = query->confirmed_lsn <= MIN(journal->flushed.lsn, timeline_end);
	return true;
}

/* The journal is read after the slot, so a running service cannot have confirmed past it. */
static bool
match_current_journal(OwnershipQuery *query, Error *error)
{
	g_auto(Journal) journal = {};

	return journal_read(query->dataset, &journal, error) && match_journal(query, &journal, error);
}

bool
slot_ownership_check(Source *source, ChangesDataset *dataset, const Journal *journal, const SlotInfo *slot,
                     Error *error)
{
	const Config *config = dataset->config;
	OwnershipQuery query = {source, dataset, slot->confirmed_lsn};

	/* A slot that is being created has no LSN yet. It cannot be used before it is inactive, and checked again. */
	if (!slot->exists || config->adopt_slot || (slot->is_active && slot->confirmed_lsn == 0))
		return true;
	if (!source_get_server_info(source, &query.server, error) ||
	    (journal != nullptr && !match_journal(&query, journal, error)) ||
	    (!query.is_owned &&
	     !slot_intent_find(dataset, query.server.system_id, slot->confirmed_lsn, &query.is_owned, error)) ||
	    (!query.is_owned && !match_current_journal(&query, error)))
		return false;
	if (query.is_owned)
		return true;
	error_set(error, ERROR_REPAIR,
	          "could not use replication slot \"%s\": the dataset %s has no record of it at " LSN_FORMAT
	          ", so it may belong to another destination",
	          config->slot, config->changes_dataset, LSN_ARGS(slot->confirmed_lsn));
	return error_set_hint(error, "Correct --project and --dataset, or give this destination its own --slot. If nothing "
	                             "else needs the slot's changes, repeat the command with --adopt-slot.");
}

static bool
set_race_error(const ChangesDataset *dataset, Error *error)
{
	return error_set(error, ERROR_BUSY, "another process has just created, dropped or advanced replication slot \"%s\"",
	                 dataset->config->slot);
}

/* Returns the intent's key. */
static char *
add_intent(Source *source, ChangesDataset *dataset, Lsn lsn, Error *error)
{
	ServerInfo server;

	return source_get_server_info(source, &server, error) ? slot_intent_add(dataset, server.system_id, lsn, error)
	                                                      : nullptr;
}

bool
slot_ownership_sync_publication(Source *source, ChangesDataset *dataset, const SlotInfo *slot, Error *error)
{
	SlotInfo current;

	if (!source_get_slot_info(source, &current, error))
		return false;
	if (current.exists != slot->exists || current.confirmed_lsn != slot->confirmed_lsn)
		return set_race_error(dataset, error);
	return source_sync_publication(source, error);
}

typedef struct SlotCreation
{
	Source *source;
	ChangesDataset *dataset;
	char *intent_key;
} SlotCreation;

/* A slot that exists already could be confirmed up to exactly start, so it must not get an intent. */
static bool
record_creation(Lsn start, void *context, Error *error)
{
	SlotCreation *creation = context;
	SlotInfo slot;

	if (!source_get_slot_info(creation->source, &slot, error))
		return false;
	if (slot.exists)
		return set_race_error(creation->dataset, error);
	creation->intent_key = add_intent(creation->source, creation->dataset, start, error);
	return creation->intent_key != nullptr;
}

bool
slot_ownership_create(Source *source, ChangesDataset *dataset, Lsn *start, Error *error)
{
	SlotCreation creation = {source, dataset};
	bool is_created = source_create_slot(source, record_creation, &creation, start, error);
	g_autofree char *key = creation.intent_key;

	/* After any other error the slot may exist, and its intent must stay. */
	if (!is_created && error->kind == ERROR_BUSY && key != nullptr && !slot_intent_remove(dataset, key, error))
		return false;
	return is_created && source_enable_slot_failover(source, error);
}

bool
slot_ownership_adopt(Source *source, ChangesDataset *dataset, const SlotInfo *slot, Error *error)
{
	g_autofree char *key = add_intent(source, dataset, slot->confirmed_lsn, error);

	return key != nullptr && source_enable_slot_failover(source, error);
}
