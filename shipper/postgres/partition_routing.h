/* With publish_via_partition_root, pgoutput omits a row's partition, so the decoder finds it from the catalog's bounds.
 */
#pragma once

#include "postgres/catalog.h"

/* With pgoutput, sets SelectedTable.router and Relation.is_default. Call it after table_analyze. */
[[nodiscard]] bool partition_routing_read(const Catalog *catalog, Connection *connection, Error *error);
