/* Produces the output of jsonb_out directly from the on-disk representation. */
#ifndef WAL2BQ_JSONB_H
#define WAL2BQ_JSONB_H

#include "format/buffer.h"

/*
 * data is the VARDATA of a UTF-8 value, at any alignment. Returns false, leaving partial output for the caller to
 * discard, unless BigQuery would store the value exactly.
 */
bool jsonb_add(struct Buffer *out, const char *data);

#endif
