/* The slot-wide facts that a table's transitions read and never write. */
#pragma once

#include "model/column_policy.h"

/* Seconds between evaluations of a table that is waiting for the slot to progress. */
constexpr double POLL_INTERVAL = 0.05;

typedef struct SlotView
{
	/* Fixed for a run. */
	const Config *config;
	bool once;
	bool skip_merges;
	bool needs_catalog_polling;  /* the decoder does not report DDL */
	char *patterns_digest;       /* see settings_digest_table_patterns */
	ColumnPolicy *column_policy; /* other threads add to it; see EVENT_POLICY_CHANGED */
	int epoch;

	double now;        /* monotonic seconds */
	int64_t wall_time; /* microseconds since 1970 */

	/* Invariant: flushed_lsn <= pending_flush_lsn <= received_lsn; with pgoutput, pending_flush_lsn <=
	 * catalog_checked_lsn. */
	Lsn received_lsn;        /* every commit below it has been routed to its table */
	Lsn pending_flush_lsn;   /* the highest watermark that has been, or is being, written to the journal */
	Lsn flushed_lsn;         /* the highest that is committed there */
	int64_t flushed_time;    /* the commit time that flushed_lsn stands for */
	Lsn requested_flush_lsn; /* something is waiting for flushed_lsn to reach it */
	Lsn catalog_checked_lsn; /* the catalog was read after received_lsn had reached it */
	Lsn end_lsn;             /* with once */

	/* Journal writes are numbered from 1. */
	uint64_t started_write;
	uint64_t committed_write;
	int64_t journal_version;

	/* The slot is held and this generation is in the journal, so that no predecessor's late write can outrank it. */
	bool is_leader;
	bool has_orphaned_jobs;        /* a cancelled task may have left a job running in BigQuery */
	bool is_catalog_check_pending; /* a full read of the catalog has been requested, and has not finished */

	const struct TableIndex *tables;
	unsigned key_event_count; /* the sum of table_count_key_events */
} SlotView;

static inline Watermark
slot_get_watermark(const SlotView *slot, Lsn lsn)
{
	return (Watermark) {slot->epoch, lsn};
}

static inline Watermark
slot_get_flushed(const SlotView *slot)
{
	return slot_get_watermark(slot, slot->flushed_lsn);
}

static inline Position
slot_get_position(const SlotView *slot, Lsn lsn)
{
	return watermark_to_position(slot_get_watermark(slot, lsn));
}
