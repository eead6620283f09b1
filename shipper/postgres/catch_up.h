/*
 * Reads a backlog of pgoutput's messages through the SQL functions, from a temporary copy of the slot. A WAL sender
 * makes one system call for each message, which for narrow rows costs more than decoding them; COPY sends full buffers.
 * Not thread-safe.
 */
#pragma once

#include "postgres/session.h"

typedef struct CatchUp CatchUp;

/* Receives a message with the LSN that a WAL sender would give it. len is 0 for an LSN alone, as in a keepalive. */
typedef bool CatchUpHandler(void *context, Lsn lsn, const char *bytes, size_t len, Error *error);

/*
 * NULL if the stream is the better way to read from start, or if a catch-up cannot be set up. setup_sql runs first on
 * its connection. options alternates the names and values of pgoutput's options, and ends with NULL.
 */
CatchUp *catch_up_open(Source *source, Lsn start, const char *setup_sql, const char *const *options);
void catch_up_close(CatchUp *catch_up); /* takes NULL */

/* It delivers exactly the transactions whose commit starts at or after start and before this LSN. */
Lsn catch_up_get_end_lsn(const CatchUp *catch_up);
bool catch_up_is_finished(const CatchUp *catch_up);

/*
 * Handles up to max_bytes of the messages that have arrived, and returns their count. After an error it returns -1, and
 * no catch-up is opened for a while, so that the stream reads the rest and reports any error of the decoder.
 */
int catch_up_drain(CatchUp *catch_up, size_t max_bytes, CatchUpHandler *handler, void *context, Error *error);
void catch_up_wait(const CatchUp *catch_up, double seconds);

/* Fails without the slot, or once a step has held its snapshot too long. Call it regularly, also while not draining. */
[[nodiscard]] bool catch_up_check(CatchUp *catch_up, bool is_slot_held, Error *error);

/* What a stream has read since it last paused, or was not far behind. */
typedef struct StreamSample
{
	double start_time;
	Lsn start_lsn;
	int64_t message_count;
} StreamSample;

/* Whether the stream, now at received_lsn, should be opened again to start a catch-up. */
bool catch_up_is_due(Source *source, StreamSample *sample, int64_t transaction_message_count, Lsn received_lsn,
                     Lsn server_lsn);
