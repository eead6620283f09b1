/* The preflight checks of unions, and of the names that rules give. Each Error is added as a g_new'd copy. */
#pragma once

#include "model/table_record.h"

/*
 * A new array with the schema that each union would get from the catalog, including the sum of the estimates. A member
 * that would be blocked is a warning.
 */
GPtrArray *union_preflight_build_schemas(const Config *config, const GPtrArray *catalog, GPtrArray *warnings);

/* Rejects two rules with one name, unless they form a union or records, the journal's, has both tables so named. */
void union_preflight_check_names(const Config *config, const GPtrArray *records, const GPtrArray *catalog,
                                 GPtrArray *problems);

/* Rejects a change of source_name, after which no shipper would delete the rows with the earlier one. */
void union_preflight_check_source_name(const Config *config, const GPtrArray *records, GPtrArray *problems);
