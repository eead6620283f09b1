/* Logs each change to a table's columns, with what it costs. */
#pragma once

#include "state/transition.h"

/* Both schemas are bound. old may be NULL. needs_copy is whether the change is incompatible. */
void ddl_log_schema_change(Transition *t, const TableSchema *old, const TableSchema *new, bool needs_copy);
