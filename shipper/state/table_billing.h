/* What a table's queries may cost: the backoff after a billed failure, and its share of the daily budget. */
#pragma once

#include "state/transition.h"

void billing_handle_opened(Transition *t);

/* Call it after transition_record_failure, whose retry it may delay. */
void billing_handle_failure(Transition *t, RetrySchedule *retry, const TaskResult *result);

void billing_handle_budget(Transition *t, int64_t seconds);
void billing_add_bytes(Transition *t, int64_t bytes);
