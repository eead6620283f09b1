/* Converts row changes and truncations to lines. */
#ifndef WAL2BQ_CHANGE_H
#define WAL2BQ_CHANGE_H

#include "stream/session.h"

/* Allocates in CurrentMemoryContext. */
RowBuffers *row_buffers_new(void);

void send_row_change(DecodingSession *session, Relation relation, ReorderBufferChange *change);
void send_truncate(DecodingSession *session, Relation relations[], int count, XLogRecPtr lsn);

#endif
