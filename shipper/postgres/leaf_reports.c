#include "postgres/leaf_reports.h"

void
leaf_reports_clear(LeafReports *reports)
{
	g_free(reports->cell_indexes);
	g_clear_pointer(&reports->attach_xids, g_hash_table_unref);
}

void
leaf_reports_set_layout(LeafReports *reports, const MessageLayout *layout, const SelectedTable *table)
{
	int natts = table->relation->natts;

	reports->last_leaf = 0;
	reports->attach_xids = reports->attach_xids ?: g_hash_table_new(nullptr, nullptr);
	reports->cell_indexes = g_renew(int, reports->cell_indexes, natts + 1);
	for (int attnum = 0; attnum <= natts; attnum++)
		reports->cell_indexes[attnum] = -1;
	for (int i = 0; i < (int) layout->columns->len; i++)
		if (layout->attnums[i] <= natts)
			reports->cell_indexes[layout->attnums[i]] = i;
}

bool
leaf_reports_add(LeafReports *reports, const Catalog *catalog, Oid leaf)
{
	uint32_t attach_xid = 0;

	if (leaf == reports->last_leaf)
		return false;
	reports->last_leaf = leaf;
	for (const Relation *partition = catalog_find_relation(catalog, leaf); partition != nullptr;
	     partition = partition->parent)
		attach_xid += partition->attach_xid;
	if (g_hash_table_lookup(reports->attach_xids, GUINT_TO_POINTER(leaf)) == GUINT_TO_POINTER(attach_xid))
		return false;
	g_hash_table_insert(reports->attach_xids, GUINT_TO_POINTER(leaf), GUINT_TO_POINTER(attach_xid));
	return true;
}

void
leaf_reports_add_line(const RowSchema *rows, Oid leaf, bool is_omitted, Buffer *out, const LinePosition *position)
{
	RowSchema report = *rows;

	report.schema.row_leaf = leaf;
	report.schema.is_row_leaf_omitted = is_omitted;
	row_schema_add_line(&report, out, position);
}
