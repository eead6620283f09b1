/* The members of Source, its shared connection for short statements, and replication connections to the same server. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/rate_limiter.h"
#include "model/column_policy.h"
#include "postgres/config_selection.h"
#include "postgres/connection.h"
#include "postgres/types.h"
#include "postgres/version_history.h"

/* An SQL condition. Only while it holds is pgoutput asked for messages, which any role can make large and frequent. */
#define HAS_EVENT_TRIGGERS_SQL "EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'wal2bq_ddl_command_end')"

typedef enum PublicationIndex
{
	PUBLICATION_NONE = -1,
	PUBLICATION_MAIN,
	PUBLICATION_INSERT_ONLY,
	PUBLICATION_COUNT
} PublicationIndex;

struct Source
{
	/* Immutable once open. */
	const Config *config;
	Decoder decoder;
	Selection selection;
	ColumnPolicy *column_policy;
	pthread_mutex_t policy_lock;
	VersionHistory *version_history;
	RateLimiter *copy_limiter;                  /* NULL without copy_rate */
	bool manages_publications;                  /* pgoutput with table patterns */
	char *publication_names[PUBLICATION_COUNT]; /* NULL if unused; the user's publication is PUBLICATION_MAIN */

	/* Guarded by lock. */
	pthread_mutex_t lock;
	Connection *connection;
	ServerInfo server;
	char *postmaster_start_time; /* when it changes, the identity in server is read again */
	Lsn awaited_insert_lsn;      /* source_get_server_info has already waited for the WAL to be flushed up to here */
	double server_check_time;
	struct CatalogTracker *catalog_tracker;
	GHashTable *omitted_column_warnings; /* a set of messages; NULL before the first catalog read */

	/* The decoder adds to it, and the catalog poller empties it. */
	pthread_mutex_t decoded_xids_lock;
	GArray *decoded_xids; /* of uint32_t: the transactions that a new snapshot may not see yet */

	/* Used by startup, and then by the stream reader. Monotonic times before which catch_up.c does neither. */
	double next_catch_up_time;
	double next_reopen_time;

	/* Used by startup, and then by the catalog poller. */
	struct TableCache *table_cache;
	uint64_t synced_generation; /* of the catalog tracker: the managed publications reflect it */

	atomic_uint catalog_change_count; /* observed changes of the fingerprint */
	atomic_bool has_skipped_changes;  /* the pgoutput decoder has, since source_refresh_tables last returned */
	atomic_uint sync_failure_count;   /* added to the fingerprint, so that the caller retries source_sync_publication */
	atomic_bool has_event_triggers;   /* as of the last probe, or the start of a stream */
	atomic_bool has_object_names;     /* a catalog read has found a type of object_names.h */
	atomic_bool has_timescaledb;      /* a catalog read has found it, and it has not been dropped */
	_Atomic Lsn decoding_failure_lsn;
	atomic_int decoding_failure_count;      /* consecutive, at that LSN */
	atomic_bool is_publication_undecodable; /* the last stream ended at a change from while a publication was missing */
	atomic_int stream_timeout_count;        /* since a stream last advanced */
};

/* A Source whose lock is held and whose connection is open. */
typedef Source Session;

/* Locks the shared connection and opens it if necessary. On failure the lock is not held. */
[[nodiscard]] Session *session_begin(Source *source, Error *error);
void session_end(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_end)

[[nodiscard]] PGresult *session_query(Source *source, const char *action, const char *sql,
                                      const char *const *parameters, Error *error);

/*
 * Whether pid is the slot's active_pid. If so, sets *flush_lsn to the server's flush LSN, or a standby's replay LSN.
 * Returns true without a query, and leaves *flush_lsn alone, if another thread holds the lock. Never waits for a token.
 */
bool session_probe_slot(Source *source, const char *slot_name, int pid, Lsn *flush_lsn);

/* A replication connection to address. Sets the system_id and timeline of server. */
[[nodiscard]] Connection *session_identify_system(const Config *config, const ServerAddress *address,
                                                  ServerInfo *server, Error *error);

/* A replication connection; fails if the system_id or timeline has changed since source_get_server_info. */
[[nodiscard]] Connection *session_open_replication(Source *source, Error *error);
