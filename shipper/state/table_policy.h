/* Finds the stored values that the column policy has come to restrict, after an edit of the rules or after DDL. */
#pragma once

#include "state/transition.h"

/* Marks such log columns for scrubbing, and requires a copy without them. Call it whenever a column is bound, too. */
void policy_restrict_log_columns(Transition *t);

void policy_handle_changed(Transition *t);

/* Requires a copy, and then a scrub of the earlier rows, if the relation's row filter is not the record's. */
void policy_apply_row_filter(Transition *t, Oid oid);

/* Forgets which earlier tables wrote to the log columns, except those that are still replicated under another name. */
void policy_prune_bindings(Transition *t);

/* Requires a copy if new settings give the table other values than it has, as schema, from the catalog, shows. */
void policy_apply_selection(Transition *t, const TableSchema *schema);
