/*
 * Decides whether a slot belongs to this destination. PostgreSQL stores no owner, so the proof is the slot's
 * confirmed_flush_lsn: wal2bq records every LSN in the destination, as a watermark or as an intent, before its slot has
 * that LSN. A slot that another destination has created or consumed is above all of them.
 */
#pragma once

#include "destination/journal.h"
#include "postgres/source.h"

/*
 * Fails if the slot exists and the destination has no record of it, unless --adopt-slot is given. journal may be NULL
 * or older than slot; it only saves a query. Changes nothing.
 */
[[nodiscard]] bool slot_ownership_check(Source *source, ChangesDataset *dataset, const Journal *journal,
                                        const SlotInfo *slot, Error *error);

/* The rest need the journal table, and fail with ERROR_BUSY if another process has created or advanced the slot. */

/* source_sync_publication, if the slot is still as it was checked. */
[[nodiscard]] bool slot_ownership_sync_publication(Source *source, ChangesDataset *dataset, const SlotInfo *slot,
                                                   Error *error);

/* Creates the slot, which belongs to the destination from the moment that it exists. */
[[nodiscard]] bool slot_ownership_create(Source *source, ChangesDataset *dataset, Lsn *start, Error *error);

/* Records an existing slot, which has passed slot_ownership_check, as the destination's. */
[[nodiscard]] bool slot_ownership_adopt(Source *source, ChangesDataset *dataset, const SlotInfo *slot, Error *error);
