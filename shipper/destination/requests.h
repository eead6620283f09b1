/* The table through which resync and erase reach the service. A request's row stays until the request is served. */
#pragma once

#include "destination/changes_dataset.h"
#include "model/request.h"

/* requests holds at least one AdminRequest. */
[[nodiscard]] bool requests_post(ChangesDataset *dataset, const GPtrArray *requests, Error *error);

/* Returns an array that owns its AdminRequests, or NULL on error. One may be listed twice. Free of charge. */
[[nodiscard]] GPtrArray *requests_list(ChangesDataset *dataset, Error *error);

[[nodiscard]] bool requests_remove(ChangesDataset *dataset, const GPtrArray *ids, Error *error);
