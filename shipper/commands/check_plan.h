/* The part of wal2bq check that lists the tables with their modelled cost. */
#pragma once

#include "config/config.h"

/* planned is an array of TableRecord, each with the estimates in its source_schema. */
void check_plan_print(const Config *config, const GPtrArray *planned);
