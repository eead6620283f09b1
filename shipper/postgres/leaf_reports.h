/* The partitions that the decoder has reported for a table whose rows pgoutput sends via the root. */
#pragma once

#include "postgres/row_schema.h"

/* Zero-initialize it. */
typedef struct LeafReports
{
	int *cell_indexes;       /* for partition_router_find_leaf */
	GHashTable *attach_xids; /* from each reported leaf to its attach_xid at that time */
	Oid last_leaf;           /* the last argument of leaf_reports_add under the present catalog */
} LeafReports;

void leaf_reports_clear(LeafReports *reports);

/* Call it whenever the layout has been matched to a catalog. */
void leaf_reports_set_layout(LeafReports *reports, const MessageLayout *layout, const SelectedTable *table);

/* Returns whether the leaf, which must be in the catalog, has yet to be reported since it was last attached. */
bool leaf_reports_add(LeafReports *reports, const Catalog *catalog, Oid leaf);

/* Appends the shape line of rows, with leaf as its "leaf" and is_omitted as its "leaf_omitted". */
void leaf_reports_add_line(const RowSchema *rows, Oid leaf, bool is_omitted, Buffer *out, const LinePosition *position);
