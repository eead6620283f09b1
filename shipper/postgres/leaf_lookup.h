/* Finds partitions and inheritance children by name. */
#pragma once

#include "model/oid_set.h"
#include "postgres/types.h"

/* Those of leaves that match pattern, or are below a partition that does. The caller releases the set. */
[[nodiscard]] OidSet *source_find_leaves(Source *source, const OidSet *leaves, const char *pattern, Error *error);

/* An SQL condition for the rows of these partitions. The caller frees it. */
[[nodiscard]] char *source_get_partition_condition(Source *source, const OidSet *leaves, Error *error);
