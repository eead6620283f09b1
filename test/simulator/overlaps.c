#include "overlaps.h"

#include "coverage.h"

/* In the order of the names in coverage.c: these, and then each Mode with the plugin and with pgoutput. */
enum
{
	OVERLAP_KEY_CHANGE,
	OVERLAP_TRUNCATE,
	OVERLAP_DDL,
	OVERLAP_FIRST_VARIANT
};

void
overlaps_count(Operation operation, Oid table, Lsn first_lsn, Lsn end_lsn)
{
	CoverageGroup group = operation == OPERATION_REPAIR ? COVERAGE_REPAIR : COVERAGE_RESUMED_COPY;

	coverage_add(group, OVERLAP_FIRST_VARIANT + 2 * simulation.mode + simulation.needs_catalog_polling);
	for (const Commit *commit = source.commits; commit < source.commits + source.commit_count; commit++)
	{
		if (commit->table != table || commit->lsn < first_lsn || commit->lsn >= end_lsn)
			continue;
		if (commit->key_change_count > 0)
			coverage_add(group, OVERLAP_KEY_CHANGE);
		if (commit->kind == COMMIT_TRUNCATE || commit->kind == COMMIT_TRUNCATE_LEAF)
			coverage_add(group, OVERLAP_TRUNCATE);
		if (commit->kind > COMMIT_STALE)
			coverage_add(group, OVERLAP_DDL);
	}
}
