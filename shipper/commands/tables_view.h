/* Reads this slot's rows of the wal2bq_tables view. */
#pragma once

#include "config/config.h"
#include "destination/resource.h"

/*
 * Returns a non-empty array, ordered by table name, of objects of strings, each with BigQuery's clock as "now". Sets
 * *location, which the caller frees, once the changes dataset has been read, even if a later step fails.
 */
[[nodiscard]] json_object *tables_view_read(const Config *config, char **location, Error *error);
