/*
 * Errors with which the server ends a stream while it decodes. The slot cannot pass a transaction whose error recurs,
 * so such an error is permanent, and only a new slot recovers from it. The exception is a missing publication, which
 * the next stream skips.
 */
#pragma once

#include "postgres/types.h"

/* What a stream knows about the error that ended it. */
typedef struct DecodingFailure
{
	Lsn received_lsn;
	bool is_final_attempt;         /* the caller will not reconnect */
	uint32_t announced_relation;   /* if pgoutput's last message was a Relation message, its OID; otherwise 0 */
	const GArray *known_relations; /* the OIDs of all its Relation messages; NULL for the plugin */
} DecodingFailure;

/*
 * Takes the error that the server reported on connection. If it arose in decoding, adds the table and the hint, and
 * makes it ERROR_RETRY until it has recurred, and ERROR_REPAIR after that.
 */
void decoding_failure_classify(Source *source, const struct Connection *connection, const DecodingFailure *failure,
                               Error *error);

/* Forgets the failure once a stream has passed it. */
void decoding_failure_note_progress(Source *source, Lsn received_lsn);

/* The number of consecutive streams that have failed at one LSN. */
int decoding_failure_get_count(const Source *source);

/* That LSN, if the failure has recurred; otherwise 0. */
Lsn decoding_failure_get_lsn(const Source *source);
