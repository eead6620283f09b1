#include "compat.h"

#include "common/hashfn.h"
#include "utils/lsyscache.h"

#include "stream/session.h"
#include "tables/lineage.h"

/* The part of startup that reads the catalogs, and so must wait for the first transaction. */
static void
start_session(DecodingSession *session)
{
	MemoryContext old_context = MemoryContextSwitchTo(session->context);
	const char *publication = session->options.publication;

	options_convert_to_utf8(&session->options);
	if (publication && !OidIsValid(get_publication_oid(publication, true)))
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_OBJECT),
		        errmsg("publication \"%s\" does not exist at this point in the WAL", publication),
		        errdetail("No changes are sent until it is created."));
	session->is_started = true;
	MemoryContextSwitchTo(old_context);
}

void
session_begin_transaction(DecodingSession *session, XLogRecPtr commit_lsn, TimestampTz commit_time)
{
	/* sent.stale_commit_lsn and activity.commit_lsn identify a transaction by commit_lsn, so it must never repeat. */
	Assert(commit_lsn > session->commit_lsn);
	Assert(session->output.lines.len == 0 && !session->output.is_committing);

	if (!session->is_started)
		start_session(session);
	line_position_begin_transaction(&session->position, commit_lsn, commit_time);
	session->commit_lsn = commit_lsn;
	session->change_lsn = InvalidXLogRecPtr;
	session->changed_entries = nullptr;
	session->needs_commit_check = false;
}

void
session_count_change(DecodingSession *session, XLogRecPtr change_lsn)
{
	session->ordinal = change_lsn == session->change_lsn ? session->ordinal + 1 : 0;
	session->change_lsn = change_lsn;
}

const LinePosition *
session_get_position(DecodingSession *session)
{
	line_position_set_change(&session->position, session->change_lsn, session->ordinal);
	return &session->position;
}

static inline bool
has_unsent_names(const DecodingSession *session, const CacheEntry *entry)
{
	return session->options.report_names && entry->target && entry->names_build_id != entry->build_id;
}

void
session_send_names(DecodingSession *session, CacheEntry *entry, const LinePosition *position)
{
	struct Buffer members = {};
	uint64 hash;

	if (!has_unsent_names(session, entry))
		return;
	lineage_add_members(&members, entry->oid, entry->target->table);
	hash = hash_bytes_extended((const unsigned char *) members.data, members.len, 0);
	if (hash != entry->names_hash)
	{
		line_add_names(output_begin_line(&session->output), &entry->target->table->schema, position,
		               buffer_text(&members));

		/* The consumer may have discarded the table's schema because of its earlier names. */
		entry->target->sent.schema_hash = 0;
	}
	entry->names_build_id = entry->build_id;
	entry->names_hash = hash;
	buffer_free(&members);
}

CacheEntry *
session_track_relation(DecodingSession *session, Oid relation)
{
	CacheEntry *entry = cache_get(session->cache, relation);
	Oid table = entry->route ? entry->target->oid : InvalidOid;

	if (entry->activity.commit_lsn != session->commit_lsn)
	{
		entry->activity =
		    (TransactionActivity){.commit_lsn = session->commit_lsn, .table = table, .next = session->changed_entries};
		session->changed_entries = entry;
	}
	else if (entry->activity.table != table)
	{
		if (OidIsValid(table) && OidIsValid(entry->activity.table) && entry->activity.table != relation)
		{
			session_retract_leaf(session, relation, entry->activity.table);

			/* session_retract_leaf may have rebuilt the table that entry->route points to, so revalidate. */
			cache_get(session->cache, relation);
		}
		entry->activity.is_mixed = true;
		entry->activity.table = OidIsValid(table) ? table : entry->activity.table;
	}
	if (entry->route == nullptr && entry->target && !entry->target->sent.gone)
		session->needs_commit_check = true;
	else if (entry->route && entry->route->has_own_key)
	{
		session->needs_commit_check = true;
		entry->activity.was_keyless_child |= entry->route->is_keyless_child;
	}
	if (has_unsent_names(session, entry))
		session_send_names(session, entry, session_get_position(session));
	return entry;
}

void
session_send_schema(DecodingSession *session, CacheEntry *entry)
{
	Assert(entry->table != nullptr);
	if (has_unsent_names(session, entry))
		session_send_names(session, entry, session_get_position(session));
	if (entry->sent.schema_hash == entry->table->schema_hash)
		return;
	line_add_schema(output_begin_line(&session->output), &entry->table->schema, session_get_position(session), nullptr);
	entry->sent =
	    (SentSchemaState){.schema_hash = entry->table->schema_hash, .stale_commit_lsn = entry->sent.stale_commit_lsn};
}

void
session_retract_leaf(DecodingSession *session, Oid leaf, Oid table)
{
	CacheEntry *entry = cache_get(session->cache, table);

	if (entry->table == nullptr || entry->route == nullptr)
		return;
	session_send_schema(session, entry);
	line_add_truncate(output_begin_line(&session->output), &entry->table->schema, session_get_position(session), leaf);
}

void
session_send_stale(DecodingSession *session, CacheEntry *entry, const char *reason, const char *remediation_sql)
{
	Assert(entry->table != nullptr);
	if (entry->sent.stale_commit_lsn == session->commit_lsn)
		return;
	line_add_stale(output_begin_line(&session->output), &entry->table->schema, session_get_position(session), reason,
	               remediation_sql);
	entry->sent.stale_commit_lsn = session->commit_lsn;
}
