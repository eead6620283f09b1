/* The decisions about a replica's layout that need no request to BigQuery. */
#pragma once

#include "model/table_record.h"

bool replica_can_cluster_by(const Column *column);

/* Rejects settings that are invalid for this schema. */
[[nodiscard]] bool replica_check_settings(const TableSettings *settings, const TableSchema *schema, Error *error);

/* The part of that which concerns "types". */
[[nodiscard]] bool replica_check_type_overrides(const TableSettings *settings, const TableSchema *schema, Error *error);
