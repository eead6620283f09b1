/*
 * A shipper always notices that it has lost the slot before another takes it, the slot is never recreated, and a new
 * timeline loses no commit. The end-to-end tests cover the other cases.
 */
#include "history.h"

#include <setjmp.h>
#include <stdio.h>

#include "coverage.h"
#include "drift.h"
#include "invariants.h"
#include "jobs.h"

constexpr int MAX_STEPS = 500;

/* The clock advances further in each, so that they outlast every backoff and rate limit many times. */
constexpr int MAX_RECOVERY_ROUNDS = 300;
constexpr double MAX_ROUND_SECONDS = 600;

/* The highest probability of each fault, in percent: of a request, or of a step in which the process can fail. */
static const int max_fault_percents[FAULT_COUNT] = {
    [FAULT_TRANSIENT] = 12,  [FAULT_QUOTA] = 3,  [FAULT_PERMANENT] = 6,  [FAULT_NOT_FOUND] = 5,
    [FAULT_LOST_REPLY] = 8,  [FAULT_STALL] = 8,  [FAULT_OUTAGE] = 5,     [FAULT_CLOCK_JUMP] = 30,
    [FAULT_DISCONNECT] = 20, [FAULT_CRASH] = 15, [FAULT_CRASH_LOOP] = 70};

typedef struct History
{
	Shipper shippers[2];
	Config config;
	Config changed_config; /* also excludes "note" */
	bool can_change_config;
	int commit_percent;
	bool targets_differences; /* little DDL and more steps, since a difference copy needs a table that was current */
	int repair_percent;       /* of the steps, beside the random requests */
	bool has_commit_kind[COMMIT_KIND_COUNT];
} History;

static History history;
static jmp_buf failure_jump;
static char failure_message[4096];

void
history_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(failure_message, sizeof(failure_message), format, arguments);
	va_end(arguments);
	longjmp(failure_jump, 1);
}

/* NULL if the slot is free. */
static Shipper *
find_slot_holder()
{
	for (int i = 0; i < COUNT_OF(history.shippers); i++)
		if (history.shippers[i].is_connected)
			return &history.shippers[i];
	return nullptr;
}

bool
history_is_connected(const SlotView *view)
{
	const Shipper *holder = find_slot_holder();

	return holder != nullptr && &holder->slot->view == view;
}

static GPtrArray *
create_array(const void *item)
{
	GPtrArray *array = g_ptr_array_new();

	if (item != nullptr)
		g_ptr_array_add(array, (void *) item);
	return array;
}

static void
choose_settings(uint64_t seed)
{
	static Rule rule = {"public.private*"};
	static Rule added_rule = {"*"};
	Config *config = &history.config;

	rule.settings.exclude_columns = rule.settings.exclude_columns ?: create_array("secret");
	rule.settings.hash_columns = rule.settings.hash_columns ?: create_array("email");
	added_rule.settings.exclude_columns = added_rule.settings.exclude_columns ?: create_array("note");

	simulation.mode = random_test_percent(50) ? MODE_MERGE : random_test_percent(50) ? MODE_APPEND : MODE_UPSERT;
	simulation.needs_catalog_polling = random_test_percent(40);
	simulation.has_column_rules = random_test_percent(40);
	simulation.once = random_test_percent(15);
	simulation.config = config;

	*config = (Config){.slot = "slot",
	                   .dataset = "replicas",
	                   .changes_dataset = "changes",
	                   .hash_key = "key",
	                   .load_interval = 1,
	                   .defaults.mode = simulation.mode,
	                   .rules = create_array(simulation.has_column_rules ? &rule : nullptr)};
	config->load_only = simulation.mode != MODE_UPSERT && random_test_percent(20);
	config->min_compaction_rows = random_test_percent(50) ? 2 : INT_MAX;
	config->defaults.freshness = random_test_percent(85) ? 1 : 0;
	config->defaults.log_retention_days = simulation.mode == MODE_MERGE && random_test_percent(30);

	/* A history starts 1,000 seconds after 08:00 UTC, so this is closed from its second to its seventh second. */
	if (config->defaults.freshness == 0 && !simulation.once)
		config->copy_window = (DailyWindow){8 * 3600 + 1007, 8 * 3600 + 1002};

	/* Every table has a size of one byte. */
	config->min_difference_mb = seed % 2 == 0;
	config->verify_interval = seed % 4 == 1 ? 2 : 0;
	history.targets_differences = seed % 8 == 1 || seed % 8 == 3;

	history.can_change_config = random_test_percent(30);
	history.changed_config = *config;
	history.changed_config.rules = g_ptr_array_copy(config->rules, nullptr, nullptr);
	g_ptr_array_add(history.changed_config.rules, &added_rule);
	simulation.column_policies = g_ptr_array_new_with_free_func((GDestroyNotify) column_policy_free);

	coverage_add(COVERAGE_SCENARIO, simulation.mode);
	if (simulation.needs_catalog_polling)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_CATALOG_POLLING);
	if (simulation.has_column_rules)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_COLUMN_RULES);
	if (config->load_only)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_LOAD_ONLY);
	TRACE("settings: mode %s, needs_catalog_polling %d, column rules %d, once %d, load_only %d",
	      mode_get_name(simulation.mode), simulation.needs_catalog_polling, simulation.has_column_rules,
	      simulation.once, config->load_only);
}

/* Each history has only some kinds of fault and of DDL, since with all of them no table would be healthy for long. */
static void
choose_workload()
{
	for (Fault fault = 0; fault < FAULT_COUNT; fault++)
		simulation.fault_percents[fault] =
		    random_test_percent(45) ? 1 + random_get_integer(max_fault_percents[fault]) : 0;
	for (CommitKind kind = 0; kind < COMMIT_KIND_COUNT; kind++)
		history.has_commit_kind[kind] = random_test_percent(history.targets_differences ? 15 : 45);
	history.commit_percent = history.targets_differences ? 3 : 4 + random_get_integer(14);
	history.repair_percent = !history.targets_differences && random_test_percent(50) ? 5 : 0;
}

static void
commit_transaction()
{
	CommitKind kind = random_get_integer(COMMIT_KIND_COUNT);

	bool has_current_table = false;

	for (int name = 0; name < NAME_COUNT; name++)
		has_current_table |=
		    bigquery.journal.rows[name].record != nullptr && bigquery.journal.rows[name].status == STATUS_CURRENT;
	if (history.targets_differences && has_current_table && random_test_percent(15))
		source_try_commit(COMMIT_STALE);
	else
		source_try_commit(history.has_commit_kind[kind] ? kind
		                  : random_test_percent(70)     ? COMMIT_INSERT
		                                                : COMMIT_DELETE);
}

/* As the commands do, it names a table that the journal has. */
static void
store_request(bool is_repair)
{
	int name = random_get_integer(NAME_COUNT);
	RequestKind kind = is_repair || random_test_percent(33) ? REQUEST_REPAIR
	                   : random_test_percent(50)            ? REQUEST_RESYNC
	                                                        : REQUEST_ERASE;

	if (kind == REQUEST_RESYNC && random_test_percent(40))
		kind = REQUEST_RESYNC_LEAF;
	if (bigquery.request_count == MAX_REQUESTS || bigquery.journal.rows[name].status != STATUS_CURRENT ||
	    bigquery.journal.rows[name].record == nullptr)
		return;
	TRACE("user: requests %s of %s",
	      kind == REQUEST_REPAIR  ? "repair"
	      : kind == REQUEST_ERASE ? "erase"
	                              : "resync",
	      table_names[name]);
	if (kind == REQUEST_REPAIR)
		drift_corrupt_table(name);
	bigquery.requests[bigquery.request_count++] = (StoredRequest){kind, name, source.lsn};
}

static void
advance_shippers()
{
	for (int i = 0; i < COUNT_OF(history.shippers); i++)
		if (history.shippers[i].slot != nullptr)
			shipper_advance(&history.shippers[i]);
	invariants_check_state();
}

/* The slot must be free. */
static void
acquire_slot(int index)
{
	Shipper *shipper = &history.shippers[index];
	bool is_other_running = history.shippers[1 - index].slot != nullptr;

	if (shipper->slot != nullptr)
	{
		shipper_reconnect(shipper);
		return;
	}
	if (is_other_running)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_TAKEOVER);
	else if (history.can_change_config && !simulation.is_note_excluded && bigquery.journal.version != 0 &&
	         !simulation.is_recovering)
	{
		TRACE("user: excludes the column \"note\"");
		coverage_add(COVERAGE_SCENARIO, SCENARIO_SETTINGS_CHANGED);
		simulation.config = &history.changed_config;
		simulation.is_note_excluded = true;
	}
	shipper_start(shipper);
	if (simulation_inject_fault(FAULT_CRASH_LOOP))
	{
		shipper_advance(shipper);
		shipper_stop(shipper);
	}
}

static void
inject_process_fault(Shipper *holder)
{
	if (simulation_inject_fault(FAULT_DISCONNECT))
		shipper_disconnect(holder);
	else if (simulation_inject_fault(FAULT_CRASH))
		shipper_stop(holder);
	else if (simulation_inject_fault(FAULT_CLOCK_JUMP))
		simulation.now += random_test_percent(50) ? 11 : random_test_percent(90) ? 310 : 90'000;
}

static void
take_random_step()
{
	Shipper *holder = find_slot_holder();
	int choice = random_get_integer(100);

	if (choice < history.commit_percent)
		commit_transaction();
	else if (choice < history.commit_percent + history.repair_percent)
		store_request(true);
	else if (choice < 70)
		jobs_advance_random();
	else if (choice < 71)
		store_request(false);
	else if (holder == nullptr)
		acquire_slot(random_get_integer(COUNT_OF(history.shippers)));
	else if (choice < 80)
		decoder_advance(&holder->decoder);
	else if (choice < 94)
	{
		decoder_advance(&holder->decoder);
		while (shipper_receive_line(holder) && random_test_percent(80))
			continue;
	}
	else
		inject_process_fault(holder);

	/* The coordinator may handle several messages in one iteration. */
	if (random_test_percent(25))
		invariants_check_state();
	else
	{
		simulation.now += 0.01 * random_get_integer(12);
		advance_shippers();
	}
}

static void
run_recovery()
{
	double round_seconds = POLL_INTERVAL;
	const char *work = nullptr;
	int name = 0;

	TRACE("faults and commits stop");
	simulation.is_recovering = true;
	for (int round = 0; round < MAX_RECOVERY_ROUNDS; round++)
	{
		Shipper *holder = find_slot_holder();

		if (holder == nullptr)
			acquire_slot(history.shippers[1].slot != nullptr);
		while (holder != nullptr && (shipper_receive_line(holder) || decoder_advance(&holder->decoder)))
			continue;
		jobs_finish_all();

		/* A table runs one task in a round, so if every round were long a periodic check would starve the others. */
		simulation.now += round % 4 == 3 ? POLL_INTERVAL : round_seconds;
		round_seconds = fmin(round_seconds * 1.2, MAX_ROUND_SECONDS);
		advance_shippers();

		work = invariants_find_remaining_work(&name);
		if (work == nullptr && (!simulation.once || find_slot_holder() == nullptr))
			return;
	}
	if (work == nullptr)
		history_fail("liveness: --once has not ended after %d rounds", MAX_RECOVERY_ROUNDS);
	history_fail("liveness: %s has not recovered after %d rounds: %s", table_names[name], MAX_RECOVERY_ROUNDS, work);
}

static void
clear_history()
{
	for (int name = 0; name < NAME_COUNT; name++)
		if (bigquery.journal.rows[name].status == STATUS_BLOCKED)
			coverage_add(COVERAGE_SCENARIO, SCENARIO_BLOCKED_TABLE);
	for (int i = 0; i < COUNT_OF(history.shippers); i++)
		if (history.shippers[i].slot != nullptr)
			shipper_stop(&history.shippers[i]);
	jobs_clear();
	bigquery_clear();
	g_ptr_array_unref(history.config.rules);
	g_ptr_array_unref(history.changed_config.rules);
	g_ptr_array_unref(simulation.column_policies);
}

const char *
history_run(uint64_t seed, bool is_tracing)
{
	/* The state machine takes a time of 0 for none. */
	simulation = (Simulation){seed * 0xd1342543de82ef95, is_tracing, .now = 1000};
	history = (History){};
	schema_cache_clear();
	if (setjmp(failure_jump) != 0)
		return failure_message;

	choose_settings(seed);
	choose_workload();
	source_init();
	bigquery_init();
	jobs_init();

	int step_count =
	    history.targets_differences ? 2 * MAX_STEPS : MAX_STEPS / 5 + random_get_integer(MAX_STEPS * 4 / 5);

	for (; step_count > 0; step_count--)
		take_random_step();
	run_recovery();
	clear_history();
	return nullptr;
}
