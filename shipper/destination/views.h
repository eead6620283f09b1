/* The views that users query. */
#pragma once

#include "destination/table_context.h"

#define TABLES_VIEW_NAME "wal2bq_tables"

/* The live view, over an inspected replica that is merged at least this far; with WATERMARK_NONE, over the log alone.
 */
[[nodiscard]] bool views_put_live(TableContext *context, Watermark merged, Error *error);
[[nodiscard]] bool views_put_history(TableContext *context, Error *error);

/* The views with Datastream's and Fivetran's schemas, if the configuration asks for them. */
[[nodiscard]] bool views_put_compatibility(TableContext *context, Error *error);

/* wal2bq_tables, over the journals of all the slots that share the changes dataset. */
[[nodiscard]] bool views_put_tables(ChangesDataset *dataset, Error *error);
