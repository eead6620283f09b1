/* Reconciles a table's record with this run's settings, epoch and timeline. */
#pragma once

#include "state/transition.h"

void table_handle_opened(Transition *t, const TableEvent *event);
