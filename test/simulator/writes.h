/* The write queue, as in runtime/write_queue.c, append_queue.c and load_queue.c. */
#pragma once

#include "shipper.h"

/* Takes a reference to the schema. */
void writes_enqueue(Shipper *shipper, PendingRows rows);
void writes_truncate_leaf(Shipper *shipper, const Action *action);
void writes_unblock(Shipper *shipper, const TableState *table);

/* Drops, spools, blocks or submits the rows that are due. */
void writes_dispatch(Shipper *shipper);
void writes_handle_result(Shipper *shipper, PendingRows *rows, const Error *error);

/* Frees the rows without telling their tables. */
void writes_clear(Shipper *shipper);
