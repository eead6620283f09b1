/* Acquires the slot and finds where the journal ends. It blocks, and creates nothing until every check has passed. */
#pragma once

#include "runtime/runtime.h"

/* An open stream, and what was read while acquiring it. */
typedef struct SlotLease
{
	Stream *stream;
	ServerInfo server;
	int64_t server_clock;
} SlotLease;

typedef struct Startup
{
	Session *session;    /* gets its source and dataset */
	Lsn undecodable_lsn; /* a slot that has not passed it is replaced; 0 if none */
	int failure_count;
	Error error;

	SlotInfo slot; /* before start_epoch, and while no process held it */
	bool has_slot; /* it exists, and retains WAL after this process ends */
	SlotLease lease;
	Journal journal; /* flushed is in this run's epoch */
	ResumeInfo resume;
	GHashTable *invalid_logs; /* the set of records whose ResumeInfo.has_invalid_rows is true */
	GPtrArray *catalog;       /* of TableSchema, read with the server at lease.server.position */
	uint64_t catalog_fingerprint;
	Lsn catalog_end_lsn;     /* as from source_get_catalog_end */
	bool retries_connection; /* an input: the configuration has worked before, so a failure to connect is an outage */
} Startup;

/* A JobFunction on a Startup. It retries transient errors; lease.stream is NULL if it failed. */
void startup_run(void *startup);
void startup_clear(Startup *startup);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Startup, startup_clear)

/* Closes the source and the dataset. */
void session_close(Session *session);

/*
 * Acquires the slot again, after the error has ended the stream, and retries transient errors. journal is as this
 * process last committed it. It has received every commit below received_lsn, and some rows below reached_lsn.
 */
[[nodiscard]] bool startup_reconnect(Session *session, const Journal *journal, Lsn received_lsn, Lsn reached_lsn,
                                     SlotLease *lease, bool *is_superseded, Error *error);
