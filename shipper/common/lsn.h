/* WAL positions, and PostgreSQL's object identifiers. */
#pragma once

#include <stdint.h>

typedef uint64_t Lsn;
typedef unsigned int Oid; /* as libpq defines it */

constexpr Lsn LSN_MAX = UINT64_MAX;
#define LSN_FORMAT "%X/%X"
#define LSN_ARGS(lsn) (unsigned) ((lsn) >> 32), (unsigned) (lsn)

/* A line's _pos is commit LSN, change LSN and ordinal, in lower-case hex. In BigQuery the epoch precedes it. */
constexpr int POS_DIGITS = 16 + 16 + 8;
constexpr int EPOCH_DIGITS = 4;

/* The rows of one copy share this many leading digits of a line's _pos. */
constexpr int COPY_DIGITS = 16 + 8;

typedef struct CopyPrefix
{
	char digits[COPY_DIGITS + 1];
} CopyPrefix;
