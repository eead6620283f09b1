/* Starts a table's tasks, and applies their results. One runs at a time, except that TASK_PREPARE runs beside it. */
#pragma once

#include "state/transition.h"

/* Starts whatever is due. */
void tasks_advance(Transition *t);

void tasks_handle_finished(Transition *t, const Task *task);
