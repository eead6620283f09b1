/* Says why a table is late, since when, and when the next attempt is. It changes no decision. */
#pragma once

#include "state/transition.h"

/* Call it after each event has been handled. */
void delay_handle_event(Transition *t, const TableEvent *event);
