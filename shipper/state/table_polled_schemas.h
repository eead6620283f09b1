/*
 * With pgoutput, the schema from a catalog poll takes the role of the plugin's commit-time schema. Its DDL committed
 * somewhere between the previous poll and this one, so it enters the stream at the end of that range.
 */
#pragma once

#include "state/transition.h"

/* Queues a schema that was read between min_lsn and max_lsn, unless it shows no change. */
void polled_schemas_add(Transition *t, const TableSchema *schema, Lsn min_lsn, Lsn max_lsn);

/* No poll can show what DDL preceded the removal of a table, so its readers stop at the last poll that listed it. */
void polled_schemas_handle_missing(Transition *t);

/* Stops the table's readers at the last poll, until the next one has been applied. */
void polled_schemas_limit_until_poll(Transition *t);

/* Applies those that the stream has reached, and the schema of a copy, in order. */
void polled_schemas_apply(Transition *t, Lsn reached_lsn);

/* For EVENT_TIMER. Also clears catalog_limit once the flush watermark has passed the schemas that it was set for. */
void polled_schemas_advance(Transition *t);

/* For schemas that may be of commits that the server has lost. */
void polled_schemas_discard(Transition *t);

/* Before a copy's schema enters the stream: no poll would then see the DDL in it, so readers stop at the last one. */
void polled_schemas_handle_copy_schema(Transition *t, const TableSchema *schema);
