#include "drift.h"

#include <inttypes.h>

#include "bigquery.h"
#include "overlaps.h"

/* Above the initial rows of every relation. */
constexpr RowSet EXTRA_ROW = UINT64_C(1) << 63;

typedef struct Drift
{
	RowSet rows;
	Lsn lsn;          /* the end of the WAL when they were last changed */
	Lsn repaired_lsn; /* they are correct from here on; LSN_MAX until a repair */
	bool is_abandoned;
} Drift;

static Drift drifts[NAME_COUNT];

void
drift_init()
{
	memset(drifts, 0, sizeof(drifts));
}

void
drift_corrupt_table(int name)
{
	Destination *destination = &bigquery.destinations[name];
	Lsn base_lsn = record_get_base_lsn(bigquery.journal.rows[name].record);
	RowSet copied = destination_apply_log(destination, 0, base_lsn, base_lsn + 1, nullptr);
	RowSet missing = copied & -copied;

	TRACE("bigquery: %s loses the rows %" PRIx64 ", and gains %" PRIx64, table_names[name], missing, EXTRA_ROW);
	destination_add_entry(destination, (LogEntry){base_lsn, INT_MAX, CHANGE_REMOVAL, missing, EXTRA_ROW});
	destination->replica_rows = (destination->replica_rows & ~missing) | EXTRA_ROW;
	drifts[name] = (Drift){drifts[name].rows | missing | EXTRA_ROW, source.lsn, LSN_MAX};
}

void
drift_handle_repaired(int name, Lsn lsn)
{
	Drift *drift = &drifts[name];

	if (drift->repaired_lsn != LSN_MAX)
		return;
	drift->repaired_lsn = lsn;
	overlaps_count(OPERATION_REPAIR, bigquery.journal.rows[name].record->target_schema->oid, drift->lsn, source.lsn);
}

void
drift_handle_log(const TableState *table, const char *message)
{
	if (g_str_has_prefix(message, "could not replace the requested rows"))
		drifts[table_name_get_index(table->record->name)].is_abandoned = true;
}

RowSet
drift_get_rows(int name, Lsn lsn)
{
	return lsn <= drifts[name].repaired_lsn ? drifts[name].rows : 0;
}

RowSet
drift_get_abandoned_rows(int name)
{
	return drifts[name].is_abandoned ? drifts[name].rows : 0;
}
