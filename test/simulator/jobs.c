#include "jobs.h"

#include "copies.h"
#include "coverage.h"
#include "invariants.h"
#include "state/journal_schedule.h"
#include "state/slot_machine.h"
#include "state/slot_polls.h"
#include "writes.h"

static GPtrArray *jobs;

const Error *
jobs_get_error(ErrorKind kind)
{
	static Error error = {.message = "the request failed"};

	error.kind = kind;
	return kind != ERROR_NONE ? &error : nullptr;
}

static void
free_job(void *data)
{
	Job *job = data;

	g_clear_pointer(&job->task, task_free);
	g_clear_pointer(&job->journal_write, journal_write_free);
	g_clear_pointer(&job->request_ids, g_ptr_array_unref);
	g_free(job);
}

void
jobs_init()
{
	jobs = g_ptr_array_new_with_free_func(free_job);
}

void
jobs_clear()
{
	g_ptr_array_unref(jobs);
}

static bool
is_cancellable(const Job *job)
{
	return job->kind < JOB_JOURNAL;
}

static void
delay_job(Job *job)
{
	if (simulation_inject_fault(FAULT_STALL))
		job->due_at = simulation.now + 1 + random_get_integer(12);
}

void
jobs_submit(Job job)
{
	if (job.table != nullptr)
		job.name = table_name_get_index(job.table->record->name);
	if (is_cancellable(&job) && !job.shipper->is_connected)
	{
		job.is_executed = true;
		job.error = ERROR_STOPPED;
	}
	delay_job(&job);
	g_ptr_array_add(jobs, g_memdup2(&job, sizeof(job)));
}

static Task *
copy_task(const Task *task)
{
	Task *copy = g_memdup2(task, sizeof(Task));

	copy->record = table_record_copy(task->record);
	copy->settings = nullptr;
	copy->keys = key_set_ref(task->keys);
	copy->hashes = row_hashes_ref(task->hashes);
	copy->progress = copy_progress_copy(task->progress);
	copy->replacements = task->replacements != nullptr ? g_array_ref(task->replacements) : nullptr;
	copy->request = task->request != nullptr ? admin_request_copy(task->request) : nullptr;
	copy->erase_scopes = task->erase_scopes != nullptr ? g_ptr_array_ref(task->erase_scopes) : nullptr;
	return copy;
}

/*
 * BigQuery may already have the request of a job that nobody awaits any more. An upsert is the exception: nothing
 * protects a replica from one that arrives after a purge, so the design assumes that none does.
 */
static void
maybe_add_orphan(Job *job)
{
	bool can_be_late =
	    job->kind == JOB_TASK || job->kind == JOB_JOURNAL || (job->kind == JOB_WRITE && simulation.mode != MODE_UPSERT);

	if (job->is_executed || !can_be_late || random_test_percent(25))
		return;

	Job orphan = {job->kind,
	              .name = job->name,
	              .due_at = simulation.now + 0.25 * random_get_integer(8),
	              .task = job->task != nullptr ? copy_task(job->task) : nullptr,
	              .journal_write = g_steal_pointer(&job->journal_write),
	              .payload = job->payload};

	g_ptr_array_add(jobs, g_memdup2(&orphan, sizeof(orphan)));
}

void
jobs_cancel(const Shipper *shipper)
{
	for (unsigned i = jobs->len; i-- > 0;)
	{
		Job *job = jobs->pdata[i];

		if (job->shipper != shipper || !is_cancellable(job) || (job->is_executed && random_test_percent(50)))
			continue;
		maybe_add_orphan(job);
		job->is_executed = true;
		job->error = ERROR_STOPPED;
	}
}

void
jobs_abandon(const Shipper *shipper)
{
	for (unsigned i = jobs->len; i-- > 0;)
	{
		Job *job = jobs->pdata[i];

		if (job->shipper != shipper)
			continue;
		maybe_add_orphan(job);
		g_ptr_array_remove_index(jobs, i);
	}
}

void
jobs_finish_orphaned_tasks()
{
	for (unsigned i = jobs->len; i-- > 0;)
	{
		Job *job = jobs->pdata[i];

		if (job->shipper != nullptr || job->kind != JOB_TASK)
			continue;
		coverage_add(COVERAGE_SCENARIO, SCENARIO_ORPHANED_TASK);
		bigquery_run_task(job->task);
		g_ptr_array_remove_index(jobs, i);
	}
}

/* The error with which a request for one table fails before it has any effect, or ERROR_NONE. */
static ErrorKind
inject_table_fault(const Job *job)
{
	Destination *destination = &bigquery.destinations[job->name];

	if (simulation_inject_fault(FAULT_OUTAGE))
	{
		destination->outage_until = simulation.now + 30 * (1 + random_get_integer(30));
		destination->outage_error = random_test_percent(70) ? ERROR_RETRY : ERROR_DENIED;
	}
	if (!simulation.is_recovering && simulation.now < destination->outage_until)
		return destination->outage_error;
	if (simulation_inject_fault(FAULT_NOT_FOUND))
		bigquery_delete_object(job->name, job->task != nullptr ? job->task->kind : TASK_NONE);
	return simulation_inject_fault(FAULT_PERMANENT) ? ERROR_DENIED
	       : simulation_inject_fault(FAULT_QUOTA)   ? ERROR_QUOTA
	                                                : ERROR_NONE;
}

static void
poll_catalog(Job *job)
{
	const Catalog *catalog = source_get_catalog(LSN_MAX);

	if (job->is_forced || catalog->last_version != job->shipper->catalog_fingerprint)
		job->catalog = catalog;

	/* The position is read before the tables, so commits may lie between the two. */
	if (random_test_percent(70))
		job->lsn = source.lsn;

	/* And it is read again after them: now, or else when the result arrives. */
	if (random_test_percent(70))
		job->last_lsn = source.lsn;
}

static void
poll_requests(Job *job)
{
	ARRAY_EACH (const char, id, job->request_ids)
	{
		StoredRequest *request = &bigquery.requests[g_ascii_digit_value(id[0])];

		invariants_check_removed_request(request);
		request->is_removed = true;
	}
	job->are_requests_removed = true;
	job->lsn = source.lsn;
	for (int i = 0; i < bigquery.request_count; i++)
		job->listed_request_mask |= (unsigned) !bigquery.requests[i].is_removed << i;
}

static ErrorKind
execute_job(Job *job)
{
	if (simulation_inject_fault(FAULT_TRANSIENT))
		return ERROR_RETRY;

	switch (job->kind)
	{
		case JOB_TASK:
			return inject_table_fault(job) ?: bigquery_run_task(job->task);
		case JOB_WRITE:
			return inject_table_fault(job) ?: bigquery_write_rows(job->name, &job->payload);
		case JOB_SNAPSHOT:
			return copies_take_snapshot(job->shipper, job->table);
		case JOB_COPY_END:
			return simulation_inject_fault(FAULT_PERMANENT) ? ERROR_DENIED : ERROR_NONE;
		case JOB_AWAIT_ORPHANS:
			jobs_finish_orphaned_tasks();
			break;
		case JOB_CATALOG:
			poll_catalog(job);
			break;
		case JOB_REQUESTS:
			poll_requests(job);
			break;
		case JOB_OBJECTS:
			break;
		case JOB_JOURNAL:
			if (job->journal_write->first_version >> GENERATION_SHIFT < source.connection_count)
				coverage_add(COVERAGE_SCENARIO, SCENARIO_LATE_JOURNAL_WRITE);
			bigquery_write_journal(job->journal_write);
			break;
	}
	return ERROR_NONE;
}

static void
report_requests(const Job *job)
{
	SlotState *slot = job->shipper->slot;

	slot_handle_requests_polled(slot, job->request_ids, job->are_requests_removed || job->request_ids->len == 0);
	for (int i = 0; job->error == ERROR_NONE && i < bigquery.request_count; i++)
	{
		const StoredRequest *stored = &bigquery.requests[i];
		AdminRequest request = {(char[]){(char) ('0' + i), '\0'},
		                        stored->kind,
		                        bigquery.journal.rows[stored->name].record->base_name,
		                        "101", /* as an OID, the first leaf */
		                        {EPOCH, stored->lsn}};

		if ((job->listed_request_mask >> i & 1) != 0)
			slot_apply_request(slot, &request, job->lsn, true);
	}
}

/* A listing can lack a table that exists. */
static void
report_objects(const Job *job)
{
	SlotState *slot = job->shipper->slot;

	ARRAY_EACH (TableState, table, slot->tables.all)
	{
		bool is_deleted[REQUIRED_KIND_COUNT] = {};

		if (bigquery_find_deleted_objects(table->record, is_deleted) ||
		    (!simulation.is_recovering && random_test_percent(5)))
			slot_apply_event(slot, table, &(TableEvent){EVENT_OBJECT_UNLISTED});
	}
	slot_handle_objects_polled(slot);
}

static void
report_job(const Job *job)
{
	Shipper *shipper = job->shipper;
	SlotState *slot = shipper->slot;
	const Error *error = jobs_get_error(job->error);

	shipper->has_missed_object |= job->error == ERROR_NOT_FOUND && job->kind != JOB_SNAPSHOT;
	switch (job->kind)
	{
		case JOB_TASK:
			if (error != nullptr)
				job->task->result.error = *error;
			slot_apply_event(slot, job->table, &(TableEvent){EVENT_TASK_FINISHED, .task = job->task});
			break;
		case JOB_WRITE:
			writes_handle_result(shipper, job->rows, error);
			break;
		case JOB_AWAIT_ORPHANS:
			slot_handle_jobs_awaited(slot, error == nullptr);
			break;
		case JOB_CATALOG:
			TRACE("shipper: catalog poll ends with error %d", job->error);
			if (error == nullptr && job->catalog != nullptr)
				shipper_apply_catalog(shipper, job->catalog, job->lsn, job->last_lsn != 0 ? job->last_lsn : source.lsn);
			slot_handle_catalog_polled(slot, error == nullptr);
			break;
		case JOB_REQUESTS:
			report_requests(job);
			break;
		case JOB_OBJECTS:
			report_objects(job);
			break;
		case JOB_JOURNAL:
			journal_schedule_handle_committed(slot, job->journal_write, simulation.config->load_only);
			break;
		case JOB_SNAPSHOT:
		case JOB_COPY_END:
			if (job->kind == JOB_SNAPSHOT && error == nullptr)
				copies_handle_snapshot(shipper, job->table);
			else
				copies_handle_end(shipper, job->table, job->error);
			break;
	}
}

/* Returns whether the job has ended, and is freed. */
static bool
advance_job(Job *job)
{
	if (!job->is_executed)
	{
		job->error = execute_job(job) ?: simulation_inject_fault(FAULT_LOST_REPLY) ? ERROR_RETRY : ERROR_NONE;

		/* The journal writer retries by itself. */
		job->is_executed = job->kind != JOB_JOURNAL || job->error == ERROR_NONE;
		delay_job(job);
		if (job->shipper != nullptr)
			return false;
	}
	if (job->shipper != nullptr)
		report_job(job);
	g_ptr_array_remove(jobs, job);
	return true;
}

void
jobs_advance_random()
{
	Job *chosen = nullptr;
	int count = 0;

	ARRAY_EACH (Job, job, jobs)
		if (job->due_at <= simulation.now && random_get_integer(++count) == 0)
			chosen = job;
	if (chosen != nullptr && !advance_job(chosen) && chosen->due_at <= simulation.now && random_test_percent(50))
		advance_job(chosen);
}

void
jobs_finish_all()
{
	for (unsigned count = jobs->len; count > 0 && jobs->len > 0; count--)
		for (Job *job = jobs->pdata[0]; !advance_job(job);)
			continue;
}
