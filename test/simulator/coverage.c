#include "coverage.h"

#include <inttypes.h>
#include <stdio.h>

#include "source.h"

constexpr int MAX_VALUES = 48;

#define NAMED(value) [value] = #value
#define OVERLAP_NAMES(operation)                                                                                       \
	{operation " during a key change with unchanged TOAST values",                                                     \
	 operation " during TRUNCATE",                                                                                     \
	 operation " during DDL",                                                                                          \
	 operation " in merge mode",                                                                                       \
	 operation " in merge mode with pgoutput",                                                                         \
	 operation " in append mode",                                                                                      \
	 operation " in append mode with pgoutput",                                                                        \
	 operation " in upsert mode",                                                                                      \
	 operation " in upsert mode with pgoutput"}

static const char *const names[COVERAGE_GROUP_COUNT][MAX_VALUES] = {
    [COVERAGE_EVENT] = {NAMED(EVENT_OPENED),
                        NAMED(EVENT_TIMER),
                        NAMED(EVENT_SCHEMA_RECEIVED),
                        NAMED(EVENT_POLICY_CHANGED),
                        NAMED(EVENT_TABLE_REMOVED),
                        NAMED(EVENT_LOG_GAP),
                        NAMED(EVENT_TRUNCATED),
                        NAMED(EVENT_CATALOG_LISTED),
                        NAMED(EVENT_CATALOG_MISSING),
                        NAMED(EVENT_RESYNC_REQUESTED),
                        NAMED(EVENT_ERASE_REQUESTED),
                        NAMED(EVENT_ROWS_ERASED),
                        NAMED(EVENT_SUBSET_REQUESTED),
                        NAMED(EVENT_SNAPSHOT_INVALID),
                        NAMED(EVENT_COPY_STARTED),
                        NAMED(EVENT_COPY_FLUSHED),
                        NAMED(EVENT_COPY_SUSPENDED),
                        NAMED(EVENT_COPY_FINISHED),
                        NAMED(EVENT_ROWS_WAITING),
                        NAMED(EVENT_OBJECT_UNLISTED),
                        NAMED(EVENT_ROWS_ACCEPTED),
                        NAMED(EVENT_ROWS_FLUSHED),
                        NAMED(EVENT_STREAM_REWOUND),
                        NAMED(EVENT_BATCH_WRITTEN),
                        NAMED(EVENT_KEYS_CHANGED),
                        NAMED(EVENT_WRITE_FAILED),
                        NAMED(EVENT_ROWS_DROPPED),
                        NAMED(EVENT_TASK_FINISHED),
                        NAMED(EVENT_SAVE_REQUESTED),
                        NAMED(EVENT_JOURNAL_WRITE_STARTED),
                        NAMED(EVENT_JOURNAL_COMMITTED),
                        NAMED(EVENT_CATALOG_BLOCKED)},
    [COVERAGE_TASK] = {NAMED(TASK_PREPARE), NAMED(TASK_COMMIT_COPY), NAMED(TASK_CHECK_OBJECTS), NAMED(TASK_CHECK_LOG),
                       NAMED(TASK_MEASURE_CHAINS), NAMED(TASK_UPDATE_VIEWS), NAMED(TASK_REBUILD), NAMED(TASK_PURGE),
                       NAMED(TASK_MERGE), NAMED(TASK_SCRUB), NAMED(TASK_ERASE), NAMED(TASK_FIND_EXPIRED),
                       NAMED(TASK_TRIM), NAMED(TASK_READ_KEYS), NAMED(TASK_READ_HASHES), NAMED(TASK_COMMIT_DIFFERENCE),
                       NAMED(TASK_DROP_HASHES), NAMED(TASK_COMMIT_SUBSET)},
    [COVERAGE_SOURCE_PHASE] = {NAMED(SOURCE_INACTIVE), NAMED(SOURCE_STREAMING), NAMED(SOURCE_NEEDS_COPY),
                               NAMED(SOURCE_COPYING), NAMED(SOURCE_COPY_LOADED), NAMED(SOURCE_DISCARDING)},
    [COVERAGE_REPLICA_PHASE] = {NAMED(REPLICA_ABSENT), NAMED(REPLICA_UPDATING_VIEWS), NAMED(REPLICA_REBUILDING),
                                NAMED(REPLICA_PURGING), NAMED(REPLICA_READY)},
    [COVERAGE_COPY_PHASE] = {NAMED(COPY_NONE), NAMED(COPY_QUEUED), NAMED(COPY_AWAITING_STREAM),
                             NAMED(COPY_AWAITING_SCHEMA), NAMED(COPY_READING), NAMED(COPY_SUSPENDED),
                             NAMED(COPY_LOADED)},
    [COVERAGE_STATUS] = {NAMED(STATUS_CURRENT), NAMED(STATUS_COPYING), NAMED(STATUS_FROZEN), NAMED(STATUS_SET_ASIDE),
                         NAMED(STATUS_BLOCKED), NAMED(STATUS_NOT_FOLLOWED)},
    [COVERAGE_COMMIT] = {NAMED(COMMIT_INSERT),
                         NAMED(COMMIT_DELETE),
                         NAMED(COMMIT_TRUNCATE),
                         NAMED(COMMIT_TRUNCATE_LEAF),
                         NAMED(COMMIT_STALE),
                         NAMED(COMMIT_REWRITE),
                         NAMED(COMMIT_ADD_COLUMN),
                         NAMED(COMMIT_ADD_DEFAULT_COLUMN),
                         NAMED(COMMIT_DROP_COLUMN),
                         NAMED(COMMIT_RENAME_COLUMN),
                         NAMED(COMMIT_RENAME_RESTRICTED_COLUMN),
                         NAMED(COMMIT_VACUUM_FULL),
                         NAMED(COMMIT_CREATE_TABLE),
                         NAMED(COMMIT_DROP_TABLE),
                         NAMED(COMMIT_RENAME_TABLE),
                         NAMED(COMMIT_SWAP_TABLES),
                         NAMED(COMMIT_TOGGLE_BLOCK),
                         NAMED(COMMIT_CREATE_LEAF),
                         NAMED(COMMIT_ATTACH_LEAF),
                         NAMED(COMMIT_DETACH_LEAF)},
    [COVERAGE_FAULT] = {NAMED(FAULT_TRANSIENT), NAMED(FAULT_QUOTA), NAMED(FAULT_PERMANENT), NAMED(FAULT_NOT_FOUND),
                        NAMED(FAULT_LOST_REPLY), NAMED(FAULT_STALL), NAMED(FAULT_OUTAGE), NAMED(FAULT_CLOCK_JUMP),
                        NAMED(FAULT_DISCONNECT), NAMED(FAULT_CRASH), NAMED(FAULT_CRASH_LOOP)},
    [COVERAGE_RESUMED_COPY] = OVERLAP_NAMES("resumed copy"),
    [COVERAGE_REPAIR] = OVERLAP_NAMES("repair of drift"),
    [COVERAGE_SCENARIO] = {NAMED(SCENARIO_MERGE_MODE),         NAMED(SCENARIO_APPEND_MODE),
                           NAMED(SCENARIO_UPSERT_MODE),        NAMED(SCENARIO_CATALOG_POLLING),
                           NAMED(SCENARIO_COLUMN_RULES),       NAMED(SCENARIO_LOAD_ONLY),
                           NAMED(SCENARIO_ONCE_FINISHED),      NAMED(SCENARIO_SETTINGS_CHANGED),
                           NAMED(SCENARIO_RECONNECTED),        NAMED(SCENARIO_TAKEOVER),
                           NAMED(SCENARIO_SUPERSEDED),         NAMED(SCENARIO_LATE_JOURNAL_WRITE),
                           NAMED(SCENARIO_ORPHANED_TASK),      NAMED(SCENARIO_RETRY_TIMEOUT),
                           NAMED(SCENARIO_LEAF_COPY),          NAMED(SCENARIO_COPY_RESTORED),
                           NAMED(SCENARIO_RESUMED_BY_RANGE),   NAMED(SCENARIO_RESUMED_BY_LEAF),
                           NAMED(SCENARIO_MODIFIED_ROWS_READ), NAMED(SCENARIO_RECOVERED_BY_DIFFERENCE),
                           NAMED(SCENARIO_RECOVERY_RESUMED),   NAMED(SCENARIO_VERIFICATION_RESUMED),
                           NAMED(SCENARIO_BLOCKED_TABLE)},
};

static int64_t counts[COVERAGE_GROUP_COUNT][MAX_VALUES];

void
coverage_add(CoverageGroup group, unsigned value)
{
	g_assert(value < MAX_VALUES && names[group][value] != nullptr);
	counts[group][value]++;
}

const char *
coverage_get_name(CoverageGroup group, unsigned value)
{
	return names[group][value];
}

int
coverage_print_counts()
{
	int zero_count = 0;

	for (CoverageGroup group = 0; group < COVERAGE_GROUP_COUNT; group++)
		for (int value = 0; value < MAX_VALUES; value++)
		{
			if (names[group][value] == nullptr)
				continue;
			printf("%12" PRId64 "  %s\n", counts[group][value], names[group][value]);
			zero_count += counts[group][value] == 0;
		}
	return zero_count;
}
