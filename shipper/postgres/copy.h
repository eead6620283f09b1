/* Copies of tables, as lines. */
#pragma once

#include "model/copy_progress.h"
#include "model/table_schema.h"
#include "postgres/types.h"

/* The threads that write with can_wait. In upsert mode each batch costs one of them a round trip. */
constexpr int COPY_SENDERS_PER_READER = 2;

/* A table with at most this much on disk left to read never waits for a larger one. */
constexpr int64_t MAX_SMALL_TABLE_BYTES = 64 << 20;

typedef struct CopyRequest
{
	Oid table;
	const OidSet *leaves; /* NULL or empty for the whole table */
	void *context;
	const CopyProgress *progress; /* of the earlier passes, which may be none; NULL for COPY_METHOD_WHOLE */
	const char *condition;        /* NULL, or SQL that row_condition_open has accepted: only such rows are read */
	bool is_empty;                /* it asks only for the snapshot: no table is read, and begin gets no schema */
} CopyRequest;

typedef enum CopyWriteResult
{
	COPY_WRITE_DONE,
	COPY_WRITE_DEFERRED, /* the sink has taken none of the lines */
	COPY_WRITE_ABORTED
} CopyWriteResult;

/*
 * The callbacks receive the request's context. They run on several threads, with the caller's cancellation token. Only
 * write with can_wait may wait for another server or for disk space: its thread has no connection.
 */
typedef struct CopySink
{
	/*
	 * The _pos of each row starts with pass->prefix, or with that of the request's progress if the pass continues it by
	 * COPY_METHOD_RANGES, and never continues with only zeroes. schema is as source_read_tables returns it with the key
	 * range; it is borrowed, and may be referenced. Returning false skips the table.
	 */
	bool (*begin)(void *context, const CopyPass *pass, const TableSchema *schema);

	/* About half a megabyte of complete lines; batches come in any order. With can_wait it must not defer them. */
	CopyWriteResult (*write)(void *context, const char *lines, size_t len, int row_count, bool can_wait);

	/*
	 * This or suspend is called once for every request, last, even if begin was not called. error is NULL if the copy
	 * is complete; ERROR_NOT_FOUND if the table is dropped, no longer selected or skipped (the message is then only the
	 * reason); ERROR_RETRY if it changed during the copy; ERROR_STOPPED if a callback skipped or aborted it.
	 */
	void (*end)(void *context, const Error *error);

	/* A sink that never defers, and gives no request a progress, may omit the rest. */

	/* write has taken every row of these ranges, an array of CopyRange. */
	void (*complete_ranges)(void *context, const GArray *ranges, int64_t row_count);

	/*
	 * The snapshot was released before the table was read completely. A pass whose sink has this callback also ends
	 * with copy_window; if it starts outside that, it completes only the tables that have no pages.
	 */
	void (*suspend)(void *context);

	/* Seconds after which the snapshot is released, as soon as the units in progress are read. */
	double max_snapshot_age;

	/* Any sink may omit these two. */
	void (*report_counts)(void *context, const CopyCounts *counts);
	void (*report_wait)(void *context, const char *reason); /* for the snapshot; NULL once that reason has ended */

	/* The pass has one reader, and suspends each table that exceeds MAX_SMALL_TABLE_BYTES. */
	bool is_for_small_tables;
} CopySink;

/* One pass: reads the tables under one snapshot, in parallel across and within them. */
void source_copy(Source *source, const CopyRequest *requests, int count, const CopySink *sink);
