/* Finds the tables, views and rows of replicas that have been deleted. Both steps are free of charge. */
#pragma once

#include "destination/table_context.h"
#include "model/required_objects.h"
#include "model/task.h"

/* What tables.list returned, with one listing for each dataset. It can lag, so it only selects what to check. */
typedef struct ObjectListing ObjectListing;

ObjectListing *object_listing_new(ChangesDataset *dataset);
void object_listing_free(ObjectListing *listing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ObjectListing, object_listing_free)

/* Whether each RequiredObject is listed, and needs no check. A dataset that cannot be listed counts as empty. */
bool object_listing_has_all(ObjectListing *listing, const GPtrArray *objects);

/* Creates the request table, wal2bq_dead_letters and wal2bq_tables unless they are listed. */
[[nodiscard]] bool object_listing_restore_metadata(ObjectListing *listing, Error *error);

/* Whether a dataset could not be listed because of a transient error. */
bool object_listing_is_partial(const ObjectListing *listing);

/* TASK_CHECK_OBJECTS: reads each of the table's objects. */
[[nodiscard]] bool object_check_run(TableContext *context, Task *task, Error *error);
