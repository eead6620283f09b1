/* Counts what the histories contained, so that the simulator cannot silently stop reaching a case. */
#pragma once

typedef enum CoverageGroup
{
	COVERAGE_EVENT,
	COVERAGE_TASK,
	COVERAGE_SOURCE_PHASE,
	COVERAGE_REPLICA_PHASE,
	COVERAGE_COPY_PHASE,
	COVERAGE_STATUS,
	COVERAGE_COMMIT,
	COVERAGE_FAULT,
	COVERAGE_SCENARIO,
	COVERAGE_GROUP_COUNT
} CoverageGroup;

/* The first three are the values of Mode. */
typedef enum Scenario
{
	SCENARIO_MERGE_MODE,
	SCENARIO_APPEND_MODE,
	SCENARIO_UPSERT_MODE,
	SCENARIO_CATALOG_POLLING,
	SCENARIO_COLUMN_RULES,
	SCENARIO_LOAD_ONLY,
	SCENARIO_ONCE_FINISHED,
	SCENARIO_SETTINGS_CHANGED,
	SCENARIO_RECONNECTED,
	SCENARIO_TAKEOVER,
	SCENARIO_SUPERSEDED,
	SCENARIO_LATE_JOURNAL_WRITE,
	SCENARIO_ORPHANED_TASK,
	SCENARIO_RETRY_TIMEOUT,
	SCENARIO_LEAF_COPY,
	SCENARIO_COPY_RESTORED,
	SCENARIO_RESUMED_BY_RANGE,
	SCENARIO_RESUMED_BY_LEAF,
	SCENARIO_MODIFIED_ROWS_READ,
	SCENARIO_BLOCKED_TABLE
} Scenario;

void coverage_add(CoverageGroup group, unsigned value);
const char *coverage_get_name(CoverageGroup group, unsigned value);

/* Returns how many of the counts are zero. */
int coverage_print_counts();
