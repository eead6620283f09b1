/* Sorts the stream's lines into one batch for each table. It belongs to the stream reader's thread. */
#pragma once

#include "runtime/stream_router.h"

typedef struct StreamBatcher
{
	StreamControl *control;
	int epoch;

	GHashTable *open_batches; /* from Oid to StreamItem */
	StreamPoint first_open;   /* no open batch starts below it; valid only while there is one */
	GPtrArray *closed_items;
	int64_t recent_row_count; /* since stream_batcher_close_all */

	StreamPoint received;
	StreamPoint server;  /* the server's flush LSN at some time, which received takes once it reaches that LSN */
	Lsn last_commit_lsn; /* of any line; at or above received.lsn while a transaction is incomplete */
} StreamBatcher;

void stream_batcher_init(StreamBatcher *batcher, StreamControl *control, const SlotView *slot,
                         const ServerInfo *server);
void stream_batcher_clear(StreamBatcher *batcher);

[[nodiscard]] bool stream_batcher_add_chunk(StreamBatcher *batcher, const StreamChunk *chunk, Error *error);

void stream_batcher_close_all(StreamBatcher *batcher);
