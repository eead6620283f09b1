/*
 * With pgoutput, a report of the event triggers gives one statement's schema at its exact position. A report that does
 * not follow from the record's schema is ignored, and the catalog poll then judges that DDL as if there were no
 * triggers.
 */
#pragma once

#include "state/transition.h"

void ddl_reports_apply(Transition *t, const TableEvent *event);
