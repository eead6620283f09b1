/* The key of a partitioned table that has none of its own. The plugin's partition_key.h follows the same rules. */
#pragma once

#include "postgres/catalog.h"

/*
 * If the table has no key and its leaves share one among the selected columns, makes that the key in table->schema and
 * sets has_leaf_keys. Call it before relation_schema_prepare.
 */
void partition_key_derive(const Catalog *catalog, SelectedTable *table);

/*
 * A new partition inherits no key from a table with has_leaf_keys, and publishing it would make its UPDATEs fail. So
 * the managed publication lists the partitions, which this makes the table's children.
 */
void partition_key_list_partitions(const Catalog *catalog, SelectedTable *table);
