/*
 * The part of a copy that outlives its snapshot and the process. The record has it only while no gap lies at or above
 * the copy's first snapshot, and the flush watermark has passed every snapshot whose ranges it lists.
 */
#pragma once

#include "state/transition.h"

/* Makes the record's progress, if it has any, a suspended copy. Later gaps then cancel it like any other. */
void copy_progress_restore(Transition *t);

void copy_progress_handle_flushed(Transition *t, const TableEvent *event);

/* After a pass has read every range. An erase needs to know how much newer than their _pos the rows can be. */
void copy_progress_record_last_snapshot(CopyState *copy);

/* The caller has checked that the stream has passed the last snapshot. */
void copy_progress_save(Transition *t);

/* Follows every event. Cancels a copy that a gap has invalidated, and keeps the record's progress true. */
void copy_progress_validate(Transition *t);

/* Whether its passes may have missed a row that the stream cannot supply either. */
bool copy_progress_needs_modified_rows(const TableState *table);
