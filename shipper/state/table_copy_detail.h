/* What the journal, and so `status`, says about a table's copy: its percentage, rate and time left, and why it waits.
 */
#pragma once

#include "state/transition.h"

void copy_detail_handle_reported(Transition *t, const TableEvent *event);

/* error may be NULL. */
void copy_detail_handle_pass_ended(Transition *t, const Error *error);

/* reason is NULL once the copy no longer waits. */
void copy_detail_set_wait_reason(Transition *t, const char *reason);

/* Updates TableState.copy_detail now. */
void copy_detail_refresh(Transition *t);

/* Follows each timer, and updates it if that is due. */
void copy_detail_advance(Transition *t);
