/* Datastream's JSON files, as gcloud takes or prints them. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/*
 * Detects each file's type from its keys, validates it, and merges them all into one object in camel case, with any of
 * the members source, destination, profile, notBackfilled, backfillNone, ruleSets and name. Warns of unsupported
 * fields.
 */
[[nodiscard]] json_object *datastream_read_files(const GPtrArray *paths, Error *error);
