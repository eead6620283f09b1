/* Finds a row's leaf partition from the partition bounds, for a publication that sends it under its root's OID. */
#pragma once

#include "common/lsn.h"
#include "common/memory.h"
#include "format/key.h"

/* One partitioned table, and those below it. */
typedef struct PartitionRouter PartitionRouter;

/* strategy is pg_partitioned_table.partstrat. Returns NULL for hash partitioning. */
PartitionRouter *partition_router_new(char strategy);
void partition_router_free(PartitionRouter *router); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartitionRouter, partition_router_free)

/*
 * Appends a column to the partition key. attnum is the root's, and type the input type of a default operator class.
 * Returns false if the values of that type cannot be compared by their text.
 */
[[nodiscard]] bool partition_router_add_column(PartitionRouter *router, int attnum, Oid type);

/*
 * bound is as pg_get_expr prints it. subrouter is NULL for a leaf; the router takes ownership of it. Returns false if
 * bound is malformed.
 */
[[nodiscard]] bool partition_router_add_partition(PartitionRouter *router, Oid oid, const char *bound,
                                                  PartitionRouter *subrouter);

/* Call it after the last partition_router_add_partition. */
void partition_router_sort(PartitionRouter *router);

/*
 * Sets *leaf, to 0 if no partition accepts the row. cell_indexes has the index in cells of each attnum, or -1. Returns
 * false if the row lacks a value of the partition key.
 */
[[nodiscard]] bool partition_router_find_leaf(const PartitionRouter *router, const Cell *cells, const int *cell_indexes,
                                              Oid *leaf);
