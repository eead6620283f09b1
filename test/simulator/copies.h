/* The workers of a copy, as in runtime/copy_runner.c. */
#pragma once

#include "shipper.h"

void copies_start(Shipper *shipper, const Action *action);

/* The two steps of JOB_SNAPSHOT. */
ErrorKind copies_take_snapshot(Shipper *shipper, const TableState *table);
void copies_handle_snapshot(Shipper *shipper, TableState *table);

void copies_resume(Shipper *shipper, TableState *table, bool should_read);

/* The reader has ended. Chunks may still be pending. */
void copies_handle_end(Shipper *shipper, TableState *table, ErrorKind error);

/* The chunk has been written, or dropped. */
void copies_release_chunk(Shipper *shipper, const PendingRows *rows);
