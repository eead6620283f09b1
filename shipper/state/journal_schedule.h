/*
 * When the journal is written, and with what. The order is fixed: rows are acknowledged, then the changed records and
 * the flush watermark are written together, then the slot is confirmed up to that watermark.
 */
#pragma once

#include "state/slot_state.h"

/* Emits ACTION_WRITE_JOURNAL if a write is due. Returns the time at which the next one is. */
double journal_schedule_advance(SlotState *slot);

/* load_job_count is how many load jobs the write used. */
void journal_schedule_handle_committed(SlotState *slot, const JournalWrite *write, int load_job_count);

/* Each time that the slot is acquired, since its previous holder's last write may not have arrived yet. */
void journal_schedule_start_generation(SlotState *slot, int64_t first_version);
