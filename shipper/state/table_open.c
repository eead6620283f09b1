#include "state/table_open.h"

#include "state/table_leaves.h"
#include "model/naming.h"
#include "model/record_history.h"
#include "model/settings_digest.h"
#include "state/table_billing.h"
#include "state/table_ddl.h"
#include "state/table_policy.h"
#include "state/table_scrub.h"
#include "state/table_union.h"

/* Takes the digest. Returns whether another one was stored. */
static bool
replace_digest(char **stored, char *digest)
{
	bool is_changed = *stored != nullptr && !string_equal(*stored, digest);

	g_free(*stored);
	*stored = digest;
	return is_changed;
}

static void
apply_settings(Transition *t, bool is_renamed)
{
	TableRecord *record = t->record;
	const TableSettings *settings = &t->table->settings;
	const Config *config = t->slot->config;
	bool is_selection_changed = replace_digest(&record->selection_digest, settings_digest_selection(config, settings));
	bool is_publication_changed = is_selection_changed && !string_equal(record->publication, config->publication ?: "");
	bool is_layout_changed = replace_digest(&record->layout_digest, settings_digest_layout(config, settings));
	bool is_membership_changed = union_apply_membership(t);
	bool is_log_sufficient =
	    !is_membership_changed && record->mode != MODE_UPSERT && settings->mode != MODE_UPSERT && !record->is_trimmed;
	int expiry_days = settings->partitioning.expiry_days;

	/* A longer expiry brings back rows that the replica has lost, which is as if it were new. */
	bool is_new_replica = is_renamed || is_membership_changed || record->mode != settings->mode ||
	                      (record->expiry_days > 0 && (expiry_days == 0 || expiry_days > record->expiry_days));

	/* A member's own replica does not exist. */
	is_new_replica &= is_membership_changed || !table_record_is_member(record);

	/*
	 * An inactive table keeps its deleted rows whatever its rule says, and an incomplete log cannot be rebuilt from.
	 * The next copy applies the setting to both.
	 */
	bool are_deletes_changed =
	    record->is_active && !record->is_trimmed && record->has_soft_deletes != (settings->deletes == DELETES_SOFT);

	record->has_soft_deletes ^= are_deletes_changed;

	/* After a recovery by difference, no copy is pending. */
	record->needs_copy |= record->is_active && record->has_soft_deletes != (settings->deletes == DELETES_SOFT);
	if (is_new_replica)
		record->replica_created_at = 0;
	string_assign(&record->publication, config->publication ?: "");
	record->mode = settings->mode;
	record->expiry_days = expiry_days;
	if (record->mode != MODE_UPSERT)
		record->purge_below = (Position){};
	if (is_selection_changed || is_new_replica)
		transition_cancel_copy(t);
	if (record->source_schema == nullptr)
		return;
	record->is_selection_changed |= is_selection_changed;
	if (is_publication_changed || (is_new_replica && !is_log_sufficient))
	{
		record->schema_position = (Position){};
		transition_invalidate_destination(t);
		transition_record_incompatible_change(t, t->slot->pending_flush_lsn, "its settings changed");
	}
	if (is_new_replica && !is_log_sufficient)
	{
		record->has_destination = record->is_trimmed = false;
		table_schema_assign(&record->target_schema, nullptr);
		table_schema_assign(&record->replica_schema, nullptr);
		record->view_limit = WATERMARK_NONE;
	}
	record->needs_rebuild = table_record_is_merged(record) && record->target_schema != nullptr &&
	                        (record->needs_rebuild || is_new_replica || are_deletes_changed);
	if (record->is_active && (is_new_replica || is_layout_changed || are_deletes_changed))
		transition_require_view_update(t, 0);
}

/* pg_upgrade keeps the OIDs of tables, but not their files or their entries in a publication. */
static bool
has_same_columns(const TableRecord *record, const ResumeInfo *resume)
{
	return resume->current_schema != nullptr && record->source_schema != nullptr &&
	       table_schema_columns_equal(record->source_schema, resume->current_schema);
}

static void
resume_in_new_epoch(Transition *t, const ResumeInfo *resume)
{
	TableRecord *record = t->record;

	g_array_set_size(record->removed_leaves, 0);
	if (has_same_columns(record, resume))
		ddl_update_commit_time_fields(t, resume->current_schema, true);
	else if (record->is_active)
	{
		bool allows_difference = transition_allows_difference(t);

		transition_record_gap(t, t->slot->pending_flush_lsn, "the slot was recreated");
		record->allows_difference = allows_difference;
		record->gap_limit = watermark_min(record->gap_limit, resume->last_flushed);
	}
}

/* The old timeline may have had transactions above last_flushed that the new one lacks. */
static void
resume_after_failover(Transition *t, const ResumeInfo *resume)
{
	TableRecord *record = t->record;
	const char *reason = "the server has failed over";

	if (resume->has_invalid_rows)
	{
		record->allows_difference = transition_allows_difference(t);
		record->needs_copy |= record->is_active;
		record->gap_limit = watermark_min(record->gap_limit, resume->last_flushed);
		string_assign(&record->reason, reason);
	}

	/* Upserts cannot be deleted again, and the record's schema may itself come from such a transaction. */
	if (record->mode != MODE_UPSERT &&
	    watermark_is_below(position_to_watermark(record->schema_position), resume->last_flushed))
		return;
	record->schema_position = (Position){};
	g_array_set_size(record->removed_leaves, 0);
	transition_record_incompatible_change(t, t->slot->pending_flush_lsn, reason);
}

void
table_handle_opened(Transition *t, const TableEvent *event)
{
	TableRecord *record = t->record;
	const ResumeInfo *resume = event->resume;

	if (resume == nullptr)
	{
		record->is_active = true;
		record->gap_limit = (Watermark){};
		record->needs_copy = !t->table->settings.no_copy;
	}
	t->table->view_limit_set_at = t->table->catalog_limit_set_at = t->slot->now;
	transition_save_record(t);
	apply_settings(t, event->is_renamed);
	scrub_handle_opened(t);
	billing_handle_opened(t);
	record_infer_history(record, t->table->settings.no_copy);
	record_note_hash_key(record, t->slot->config->hash_key);
	if (resume != nullptr && resume->has_new_oids && !has_same_columns(record, resume))
		record_note_new_oids(record, slot_get_position(t->slot, 0));
	if (resume != nullptr && resume->has_new_oids)
		table_record_retain_bindings(record, nullptr);
	policy_restrict_log_columns(t);
	if (resume != nullptr && resume->is_new_epoch)
		resume_in_new_epoch(t, resume);
	else if (resume != nullptr && resume->is_failover)
		resume_after_failover(t, resume);
	for (unsigned i = 0; i < record->removed_leaves->len; i++)
		if (g_array_index(record->removed_leaves, RemovedLeaf, i).commit_lsn >= t->slot->pending_flush_lsn)
			leaves_write_truncation(t, g_array_index(record->removed_leaves, RemovedLeaf, i));
}
