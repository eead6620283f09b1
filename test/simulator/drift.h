/* Stored rows that something else has changed, and that a repair must correct. */
#pragma once

#include "source.h"

void drift_init();

/* Removes one stored row of a current table, and adds one that the source never had. */
void drift_corrupt_table(int name);

/* A subset copy with this snapshot has been committed. */
void drift_handle_repaired(int name, Lsn lsn);

/* Notices the log message with which a shipper gives up a request. */
void drift_handle_log(const TableState *table, const char *message);

/* The rows that may be wrong as of lsn. */
RowSet drift_get_rows(int name, Lsn lsn);

/* The same once every request has been served: none, unless one was given up. */
RowSet drift_get_abandoned_rows(int name);
