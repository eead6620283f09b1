/*
 * A commit reaches the stream before other sessions see it: just before, or for as long as it waits for a synchronous
 * standby. A catalog that is read in between lacks that transaction's DDL.
 */
#pragma once

#include "postgres/session.h"

/* What a later snapshot is sure to see. Zero sees nothing. */
typedef struct VisibleCommits
{
	Lsn lsn;              /* those below it, */
	uint32_t xmax;        /* if their transaction ID precedes this one */
	GArray *running_xids; /* of uint32_t: and is not among these */
} VisibleCommits;

void visible_commits_clear(VisibleCommits *visible);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VisibleCommits, visible_commits_clear)

[[nodiscard]] bool visible_commits_read(Source *source, VisibleCommits *visible, Error *error);

bool visible_commits_contain(const VisibleCommits *visible, Lsn commit_lsn, uint32_t xid);

/* Returns once every new snapshot sees the transaction. Fails with ERROR_RETRY after a few seconds. */
[[nodiscard]] bool visible_commits_wait(Source *source, Lsn commit_lsn, uint32_t xid, Error *error);

/* Notes a transaction of the stream. Needs no query, and does not take the lock of the shared connection. */
void visible_commits_add_decoded(Source *source, uint32_t xid);

/* As visible_commits_wait, for every transaction that was noted before the call. */
[[nodiscard]] bool visible_commits_wait_for_decoded(Source *source, Error *error);
