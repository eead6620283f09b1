/* The slot's changes, as lines. Not thread-safe. */
#pragma once

#include "postgres/decoding_failure.h"

typedef struct Stream Stream;

typedef struct StreamChunk
{
	const char *lines;       /* complete lines, each ending in a newline; valid until the next call */
	size_t len;              /* may be 0 */
	Lsn position;            /* with these lines, every transaction whose commit starts below it has been delivered */
	Lsn server_lsn;          /* the server's flush LSN at the latest probe; 0 before the first */
	int64_t server_time;     /* wall-clock time, taken before that was read */
	bool is_reply_requested; /* the server is waiting for a confirmation, as it does during a shutdown */
} StreamChunk;

/*
 * Delivers the transactions whose commit starts at or after start. Fails with ERROR_BUSY if the slot is in use. If the
 * previous stream ended at a change that pgoutput cannot decode for lack of a publication, this one starts after the
 * last such change instead: the caller must compare stream_get_start_lsn with start.
 */
[[nodiscard]] Stream *stream_open(Source *source, Lsn start, Error *error);
Lsn stream_get_start_lsn(const Stream *stream);

/* The same for a temporary copy of the slot, so that the slot itself neither advances nor needs to be inactive. */
[[nodiscard]] Stream *stream_open_temporary(Source *source, Lsn start, Error *error);

/*
 * Waits at most that many seconds, and sends a status update when one is due. Fails with ERROR_RETRY if the server
 * stops responding, shuts down or changes its timeline.
 */
[[nodiscard]] bool stream_read(Stream *stream, double seconds, StreamChunk *chunk, Error *error);

/* Waits without reading, but keeps the connection alive. Fails if the server is shutting down, so as not to block it.
 */
[[nodiscard]] bool stream_pause(Stream *stream, double seconds, Error *error);

/* Lets the slot advance to position with the next status update. */
void stream_confirm(Stream *stream, Lsn position);

/* Sends the last confirmation if the connection allows, even after cancellation, and releases the slot. Takes NULL. */
void stream_close(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_close)
