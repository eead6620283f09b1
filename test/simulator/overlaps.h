/* Counts the settings under which resumed copies and repairs have succeeded, and what was committed meanwhile. */
#pragma once

#include "source.h"

typedef enum Operation
{
	OPERATION_RESUMED_COPY,
	OPERATION_REPAIR
} Operation;

/* The operation on this table has lasted from first_lsn to end_lsn. */
void overlaps_count(Operation operation, Oid table, Lsn first_lsn, Lsn end_lsn);
