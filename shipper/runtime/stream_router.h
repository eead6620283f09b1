/* The coordinator's side of the stream: applies what the reader sends to the slot's state. */
#pragma once

#include "rows/rows.h"
#include "runtime/runtime.h"

/* A batch of one table's rows, or a single truncate or control line. */
typedef struct StreamItem
{
	Operation op; /* of its first line */
	Oid oid;
	StreamPoint start;
	Lsn last_lsn;
	Buffer lines;    /* its capacity counts in StreamControl.buffered_bytes */
	GArray *commits; /* of CommitRows: what the lines add to the log, other than a stale row */

	/* For a single line */
	Position position;
	int64_t commit_time;
	Oid leaf;
	TableSchema *schema;
	DdlReport *report;
	char *reason;
} StreamItem;

typedef struct StreamUpdate
{
	GPtrArray *items;     /* of StreamItem, in the stream's order for each OID */
	StreamPoint received; /* never above a batch that the reader still holds */
	bool is_reply_requested;
} StreamUpdate;

void stream_item_free(void *item);

/* A Handler, which takes a StreamUpdate. */
void stream_router_handle_update(Runtime *runtime, void *update);

/* Performs ACTION_TRUNCATE_LEAF. */
void stream_router_truncate_leaf(Runtime *runtime, const Action *action);

/* Fills in the error for a line that does not follow the format, and returns false. */
bool stream_router_reject_line(Lsn received_lsn, Error *error);
