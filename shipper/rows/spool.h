/* The file of a load job, in a temporary file. It is not state: a crash loses nothing by it. */
#pragma once

#include "rows/rows.h"

typedef struct Spool Spool;

/* A single-member gzip file. Does no I/O: the first addition, or else spool_finish, opens the temporary file. */
Spool *spool_new();

/*
 * The same, but its descriptor comes from the thread's reserve and not from the spool files' budget. Load files can
 * wait for a journal write, so they must not be able to prevent one. A thread may have one at a time.
 */
Spool *spool_new_reserved();

/* An Avro object container file with the deflate codec. It is valid once it has a block. */
Spool *spool_new_avro();
bool spool_is_avro(const Spool *spool);

/* These two are thread-safe; concurrent calls compress in parallel. A failure leaves the contents unchanged. */
[[nodiscard]] bool spool_add(Spool *spool, const char *bytes, size_t length, Error *error);

/* rows is the output of row_add_avro. The layout of every block of a file must have the same Avro schema. */
[[nodiscard]] bool spool_add_avro_block(Spool *spool, const Layout *layout, const Buffer *rows, int row_count,
                                        Error *error);

/* The size of the file after spool_finish. */
size_t spool_get_size(Spool *spool);

/* Completes the file and returns the descriptor, which the spool still owns; -1 on failure. Idempotent. */
[[nodiscard]] int spool_finish(Spool *spool, Error *error);
void spool_free(Spool *spool); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spool, spool_free)
