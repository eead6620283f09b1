/* pgoutput's messages, in version 1 of its protocol, with values as text. */
#pragma once

#include "common/lsn.h"
#include "common/memory.h"
#include "format/key.h"

typedef struct Tuple
{
	Cell *cells;
	int count;
	int capacity;
} Tuple;

/* Points into the parsed bytes. Zero it before its first use; it can then be reused. */
typedef struct PgoutputMessage
{
	char type; /* B begin, C commit, R relation, I insert, U update, D delete, T truncate, M message; others are ignored
	            */
	Lsn commit_lsn;
	int64_t commit_time;
	uint32_t xid;
	Oid relation;
	bool has_old;
	Tuple old;
	Tuple new;
	Buffer layout;         /* of a relation, as text: relreplident, then name\0type,typmod and + or - for each */
	Buffer names;          /* of a relation: its schema, itself and each column, each with a terminator */
	Buffer truncated_oids; /* of Oid */

	/* Of a logical decoding message, which any role can emit. */
	bool is_transactional;
	const char *prefix;
	const char *content;
	size_t content_len;
} PgoutputMessage;

/* Accepts any bytes; returns false if they are not a valid message. */
bool pgoutput_message_parse(PgoutputMessage *message, const char *bytes, size_t len);
void pgoutput_message_clear(PgoutputMessage *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PgoutputMessage, pgoutput_message_clear)
