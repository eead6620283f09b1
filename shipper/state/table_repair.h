/* What a table does when an object in BigQuery, or part of its log, is lost. */
#pragma once

#include "state/transition.h"

/* The replica is missing or has the wrong columns. It is filled from the log if that is complete, or else copied. */
void repair_require_rebuild(Transition *t);

/* The log, or in upsert mode the replica, was deleted, with whatever a copy in progress had written to it. */
void repair_handle_lost_destination(Transition *t);

/* The task's proof failed. */
void repair_handle_incomplete_log(Transition *t, const Task *task);

/* These take a task that has succeeded. The first returns false if it found another table than the record's. */
bool repair_check_prepared_destination(Transition *t, const Task *task);
void repair_handle_checked_objects(Transition *t, const Task *task);

/*
 * No copy recreates the deleted replica of an inactive upsert table, so its view update and its purge are discarded.
 * Returns whether the task has failed for that reason.
 */
bool repair_discard_inactive_tasks(Transition *t, const Task *task);
