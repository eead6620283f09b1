#include "model/table_status.h"

const char *
table_status_get_name(TableStatus status)
{
	static const char *const names[] = {[STATUS_CURRENT] = "current", [STATUS_COPYING] = "copying",
	                                    [STATUS_FROZEN] = "frozen",   [STATUS_SET_ASIDE] = "set_aside",
	                                    [STATUS_BLOCKED] = "blocked", [STATUS_NOT_FOLLOWED] = "not_followed"};

	return names[status];
}

TableStatus
table_get_status(const TableRecord *record, TableHealth health)
{
	bool has_gap = watermark_is_below(record->gap_limit, health.as_of != nullptr ? *health.as_of : WATERMARK_NONE);
	bool awaits_copy = record->needs_copy && watermark_is_none(record->gap_limit);

	if (record->block_reason != nullptr || (record->union_conflict != nullptr && record->is_active))
		return STATUS_BLOCKED;
	if (!record->is_active && (record->needs_scrub || (record->rescrub_at > 0 && health.has_permanent_error)))
		return health.has_permanent_error ? STATUS_SET_ASIDE : STATUS_FROZEN;
	if (!record->is_active)
		return health.is_removal_unconfirmed ? STATUS_COPYING : STATUS_NOT_FOLLOWED;
	if (health.has_permanent_error)
		return STATUS_SET_ASIDE;
	if (record->target_schema == nullptr ||
	    (record->replica_schema == nullptr && !has_gap && !table_record_is_member(record)))
		return STATUS_COPYING;
	if (has_gap || health.is_view_update_overdue)
		return STATUS_FROZEN;
	if (!health.ignores_dead_letters && !dead_letter_set_is_empty(&record->dead_letters))
		return STATUS_BLOCKED;
	if (awaits_copy || record->needs_rebuild || record->purge_below.is_set || health.has_unviewed_copy)
		return STATUS_COPYING;
	return record->needs_scrub ? STATUS_FROZEN : STATUS_CURRENT;
}
