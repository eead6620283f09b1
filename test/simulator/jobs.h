/*
 * The requests in flight. A job takes effect in one step and is reported in a later one, and any number of other steps
 * may come before each. Faults in requests are injected here.
 */
#pragma once

#include "shipper.h"

typedef enum JobKind
{
	/* Losing the slot cancels these. */
	JOB_TASK,
	JOB_WRITE,
	JOB_AWAIT_ORPHANS,
	JOB_CATALOG,
	JOB_REQUESTS,
	JOB_OBJECTS,

	JOB_JOURNAL,
	JOB_SNAPSHOT,
	JOB_COPY_END
} JobKind;

typedef struct Job
{
	JobKind kind;
	Shipper *shipper; /* NULL for an orphan, which takes effect and is reported to no one */
	TableState *table;
	int name;
	double due_at;
	bool is_executed;
	ErrorKind error;

	Task *task;
	JournalWrite *journal_write;
	PendingRows *rows;
	Payload payload;

	/* Polls */
	bool is_forced;
	Lsn lsn;
	Lsn last_lsn; /* after the catalog was read */
	const Catalog *catalog;
	GPtrArray *request_ids;
	bool are_requests_removed;
	unsigned listed_request_mask;
} Job;

void jobs_init();
void jobs_clear();

void jobs_submit(Job job);

/* Takes one step of a random job that is due. */
void jobs_advance_random();

/* Finishes the jobs that exist now. */
void jobs_finish_all();

/* What bigquery_wait_for_jobs does. */
void jobs_finish_orphaned_tasks();

/* The first is for the loss of the slot, the second for the end of the process. Both may leave orphans. */
void jobs_cancel(const Shipper *shipper);
void jobs_abandon(const Shipper *shipper);

/* NULL for ERROR_NONE. Valid until the next call. */
const Error *jobs_get_error(ErrorKind kind);
