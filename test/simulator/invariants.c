#include "invariants.h"

#include <inttypes.h>

#include "drift.h"
#include "history.h"
#include "model/record_format.h"

/* Whether the log has been deleted since the base copy, which no reader can be protected from. */
static bool
is_log_lost(const Destination *destination, Lsn base_lsn)
{
	return !destination->has_log || base_lsn < destination->deleted_lsn;
}

static void
check_durability(int name, const TableRecord *record)
{
	const Destination *destination = &bigquery.destinations[name];
	Lsn limit_lsn = MIN(bigquery.journal.flushed_lsn, table_record_get_read_limit(record).lsn);
	Lsn base_lsn = record_get_base_lsn(record);

	if (record->target_schema == nullptr || is_log_lost(destination, base_lsn))
		return;
	for (int i = 1; i < source.commit_count && source.commits[i].lsn < limit_lsn; i++)
	{
		const Commit *commit = &source.commits[i];

		if (commit->kind <= COMMIT_DELETE && commit->table == record->target_schema->oid &&
		    commit->lsn > MAX(base_lsn, destination->recovered_lsn) &&
		    catalog_find_oid(&commit->catalog, commit->table)->name == name && (destination->commit_mask >> i & 1) == 0)
			history_fail("durability: the log of %s lacks the commit at %" PRIu64 ", and readers may read to %" PRIu64,
			             record->name, commit->lsn, limit_lsn);
	}
}

/* pgoutput does not report that a relation has lost its name, so its table may keep the rows that it had until then. */
static void
check_rows(const char *object, int name, Oid oid, Lsn lsn, RowSet actual)
{
	const Catalog *catalog = source_get_catalog(lsn);
	RowSet expected = catalog_get_rows(catalog, oid);
	RowSet checked = ~drift_get_rows(name, lsn);

	for (int i = source.commit_count - 1;
	     simulation.needs_catalog_polling && ((actual ^ expected) & checked) != 0 && i >= 0; i--)
	{
		const Commit *commit = &source.commits[i];
		const Relation *relation = catalog_find_oid(&commit->catalog, oid);

		if (commit->lsn < lsn && relation != nullptr && relation->name == name)
		{
			expected = catalog_get_rows(&commit->catalog, oid);
			break;
		}
	}
	if (((actual ^ expected) & checked) != 0)
		history_fail("contents: the %s of %s has rows %" PRIx64 " at %" PRIu64 ", expected %" PRIx64, object,
		             table_names[name], actual, lsn, expected);
}

void
invariants_check_replica(const TableRecord *record)
{
	int name = table_name_get_index(record->name);
	const Destination *destination = &bigquery.destinations[name];

	if (!is_log_lost(destination, record_get_base_lsn(record)))
		check_rows("replica", name, record->target_schema->oid, destination->merged_lsn, destination->replica_rows);
}

static void
check_view(int name, const TableRecord *record)
{
	const Destination *destination = &bigquery.destinations[name];
	const LiveView *view = &destination->view;
	Lsn from_lsn = view->reads_replica ? destination->merged_lsn : view->base_lsn;
	Lsn to_lsn = MIN(bigquery.journal.flushed_lsn, table_record_get_read_limit(record).lsn);

	if (view->schema == nullptr || is_log_lost(destination, view->base_lsn) ||
	    (view->reads_replica && !destination->has_replica))
		return;
	to_lsn = MAX(to_lsn, view->reads_replica ? from_lsn : view->base_end_lsn + 1);
	check_rows("view", name, view->schema->oid, to_lsn,
	           destination_apply_log(destination, view->reads_replica ? destination->replica_rows : 0, from_lsn, to_lsn,
	                                 nullptr));

	/* With pgoutput, DDL that changes no row takes effect at the next row or poll. */
	if (simulation.needs_catalog_polling)
		return;

	const Relation *table = catalog_find_name(source_get_catalog(to_lsn), name);

	if (table == nullptr || table->oid != view->schema->oid)
		history_fail("contents: the view of %s shows OID %u at %" PRIu64 ", which does not have that name",
		             record->name, view->schema->oid, to_lsn);
	if (table->layout.natts > view->schema->natts && !table->layout.attributes[table->layout.natts].is_dropped)
		history_fail("contents: the view of %s lacks attnum %d at %" PRIu64, record->name, table->layout.natts, to_lsn);
}

void
invariants_check_state()
{
	const Journal *journal = &bigquery.journal;

	if (source.confirmed_lsn > journal->flushed_lsn)
		history_fail("durability: the slot is confirmed to %" PRIu64 ", above the committed watermark %" PRIu64,
		             source.confirmed_lsn, journal->flushed_lsn);

	for (int name = 0; bigquery.is_changed && name < NAME_COUNT; name++)
	{
		const TableRecord *record = journal->rows[name].record;

		if (record == nullptr)
			continue;
		check_durability(name, record);

		/* Upserts are visible without a watermark. */
		if (simulation.mode != MODE_UPSERT)
			check_view(name, record);
	}
	bigquery.is_changed = false;
}

void
invariants_check_scheduled_task(const Task *task, bool is_connected)
{
	const Journal *journal = &bigquery.journal;
	const char *name = task->record->name;
	const TableRecord *committed = journal->rows[table_name_get_index(name)].record;

	if (!is_connected)
		history_fail("leadership: a task of kind %d was started for %s without the slot", task->kind, name);
	if (task->kind == TASK_MERGE || task->kind == TASK_REBUILD)
	{
		Lsn limit_lsn =
		    committed != nullptr ? MIN(journal->flushed_lsn, table_record_get_read_limit(committed).lsn) : 0;

		if (task->merge_limit.lsn > limit_lsn)
			history_fail("read limit: %s is merged to %" PRIu64 ", above the committed limit %" PRIu64, name,
			             task->merge_limit.lsn, limit_lsn);
	}
	if (task->kind == TASK_ERASE && task->request->below.lsn > journal->flushed_lsn)
		history_fail("durability: a row of %s is erased below %" PRIu64 ", but a replay can start at %" PRIu64, name,
		             task->request->below.lsn, journal->flushed_lsn);
}

/* Values are not modelled, so this stands for the rows that an update moved from an unread page to a flushed one. */
static void
check_modified_rows(const TableState *table)
{
	const CopyState *copy = &table->copy;

	for (int i = 0; copy->progress->method == COPY_METHOD_RANGES && i < source.commit_count; i++)
	{
		const Commit *commit = &source.commits[i];

		if (commit->has_unchanged_toast && commit->table == copy->progress->table && commit->lsn >= copy->lsn &&
		    commit->lsn < copy->last_lsn)
			history_fail("contents: the copy of %s may lack the TOAST values that the commit at %" PRIu64 " omits",
			             table->record->name, commit->lsn);
	}
}

void
invariants_check_committed_copy(const TableState *table)
{
	if (table->copy.last_lsn > bigquery.journal.flushed_lsn)
		history_fail("read limit: the copy of %s at %" PRIu64 " is committed above the watermark %" PRIu64,
		             table->record->name, table->copy.last_lsn, bigquery.journal.flushed_lsn);
	if (!table_is_verifying(table))
		check_modified_rows(table);
}

void
invariants_check_pass(const TableState *table)
{
	Destination *destination = &bigquery.destinations[table_name_get_index(table->record->name)];
	int64_t index = table->copy.progress->pass_index;

	if (destination->pass_lsn != table->copy.lsn)
		destination->pass_mask = 0;
	destination->pass_lsn = table->copy.lsn;
	if (index < 64 && (destination->pass_mask >> index & 1) != 0)
		history_fail("contents: two passes of the copy of %s have index %" PRId64, table->record->name, index);
	destination->pass_mask |= index < 64 ? 1ULL << index : 0;
}

void
invariants_check_removed_request(const StoredRequest *request)
{
	if (request->kind == REQUEST_ERASE && !request->is_erased)
		history_fail("liveness: an erase request for %s was removed unserved", table_names[request->name]);
}

void
invariants_check_column_policy(const TableSchema *schema, const Relation *leaf)
{
	for (int attnum = ATTNUM_SECRET; attnum <= ATTNUM_EMAIL; attnum++)
	{
		const Column *column = table_schema_find_attnum(schema, attnum);

		if ((leaf->restricted_mask >> attnum & 1) != 0 && column != nullptr && !column->is_hashed)
			history_fail("policy: %s is sent the restricted column \"%s\" of OID %u", schema->name, column->name,
			             leaf->oid);
	}
}

static bool
are_schemas_equal(const TableSchema *a, const TableSchema *b)
{
	return a == nullptr || b == nullptr ? a == b : table_schema_equal(a, b) && table_schema_has_same_version(a, b);
}

/* Compares the members that decide a table's phases and its column policy. b is the loaded one. */
static bool
are_records_equal(const TableRecord *a, const TableRecord *b)
{
	for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
		if (table_record_has_unmerged(a, kind) != (b->unmerged[kind].lsn != 0))
			return false;
	return a->mode == b->mode && a->is_active == b->is_active && a->needs_copy == b->needs_copy &&
	       a->allows_difference == b->allows_difference && a->needs_rebuild == b->needs_rebuild &&
	       a->is_trimmed == b->is_trimmed && a->has_destination == b->has_destination &&
	       a->is_selection_changed == b->is_selection_changed && watermark_equal(a->gap_limit, b->gap_limit) &&
	       watermark_equal(a->view_limit, b->view_limit) && watermark_equal(a->catalog_limit, b->catalog_limit) &&
	       catalog_version_equal(a->replay_version, b->replay_version) && watermark_equal(a->merged, b->merged) &&
	       string_equal(a->base_copy.digits, b->base_copy.digits) &&
	       string_equal(a->purge_below.digits, b->purge_below.digits) &&
	       string_equal(a->schema_position.digits, b->schema_position.digits) &&
	       oid_set_equal(a->leaves_to_copy, b->leaves_to_copy) && a->removed_leaves->len == b->removed_leaves->len &&
	       a->log_columns->len == b->log_columns->len && are_schemas_equal(a->source_schema, b->source_schema) &&
	       are_schemas_equal(a->target_schema, b->target_schema) &&
	       are_schemas_equal(a->replica_schema, b->replica_schema) &&
	       (a->target_schema == a->source_schema) == (b->target_schema == b->source_schema);
}

TableRecord *
invariants_reload_record(const TableRecord *record, Watermark flushed)
{
	g_autoptr(json_object) json = table_record_to_json(record);
	Error error;
	TableRecord *loaded = table_record_parse(json_dump(json), flushed, &error);

	if (loaded == nullptr || !are_records_equal(record, loaded))
		history_fail("record: %s: %s", loaded == nullptr ? error.message : "a load changed it", json_dump(json));
	return loaded;
}

void
invariants_check_journal_entry(const JournalEntry *entry, const JournalWrite *write)
{
	const TableRecord *record = entry->record;

	if (record_get_base_lsn(record) >= write->flushed.lsn)
		history_fail("read limit: the base copy of %s at %" PRIu64 " is saved above the watermark %" PRIu64,
		             record->name, record_get_base_lsn(record), write->flushed.lsn);

	/* Serialization would dominate the run time, so it is applied to a sample, and to each record that is read. */
	if (random_test_percent(3))
		table_record_free(invariants_reload_record(record, write->flushed));
}

/* Why BigQuery does not show the table as the source has it now, apart from the ignored rows; NULL if it does. */
static const char *
find_difference(int name, const Relation *table, RowSet ignored)
{
	const Catalog *catalog = source_get_catalog(LSN_MAX);
	const Destination *destination = &bigquery.destinations[name];
	ColumnPolicy *policy = simulation.current_policy;
	const LiveView *view = &destination->view;
	RowSet expected = catalog_get_rows(catalog, table->oid) | ignored;

	/* The shipper notices a deleted object only when it next uses it. */
	if ((!destination->has_log && destination->deleted_lsn != 0) ||
	    (!destination->has_replica && destination->merged_lsn != 0))
		return nullptr;

	if (view->schema == nullptr || !table_schema_columns_equal(view->schema, schema_cache_get(policy, catalog, table)))
		return "its view has other columns than its source";
	if (simulation.mode == MODE_MERGE)
		return (destination->replica_rows | ignored) != expected ? "its replica has other rows than its source"
		                                                         : nullptr;
	if ((destination_apply_log(destination, 0, simulation.mode == MODE_UPSERT ? 0 : view->base_lsn, LSN_MAX, nullptr) |
	     ignored) != expected)
		return "its log has other rows than its source";
	return nullptr;
}

/* A deleted upsert replica is copied again only if a write notices, and the journal records that before any crash. */
static bool
needs_resync(int name, const TableRecord *record)
{
	const Destination *destination = &bigquery.destinations[name];

	return simulation.mode == MODE_UPSERT && record->target_schema != nullptr &&
	       is_log_lost(destination, record_get_base_lsn(record));
}

/* A selected table that exists is either replicated or unhealthy. */
static void
check_reported_as_blocked(const SlotState *slot, const char *name)
{
	const TableState *table = table_index_find_name(&slot->tables, "public", name);

	if (table == nullptr || table_state_get_final_status(table, &slot->view) != STATUS_BLOCKED)
		history_fail("contents: --once does not report %s as blocked", name);
}

void
invariants_check_final_status(const Shipper *shipper)
{
	const SlotState *slot = shipper->slot;

	/* Later commits may or may not be in BigQuery. */
	if (source.commits[source.commit_count - 1].lsn >= shipper->start_lsn)
		return;
	RELATION_EACH (relation, source_get_catalog(LSN_MAX))
	{
		if (relation->is_blocked)
			check_reported_as_blocked(slot, table_names[relation->blocked_name]);
		if (relation->name == NAME_UNSELECTED)
			continue;

		const char *name = table_names[relation->name];
		const TableState *table = table_index_find_name(&slot->tables, "public", name);
		TableStatus status = table != nullptr ? table_state_get_final_status(table, &slot->view) : STATUS_NOT_FOLLOWED;
		const char *difference =
		    status == STATUS_CURRENT
		        ? find_difference(relation->name, relation, drift_get_rows(relation->name, shipper->start_lsn))
		        : nullptr;

		if (table != nullptr && needs_resync(relation->name, table->record))
			continue;

		/* Nothing can be promised of a log that was deleted during the run. */
		if (difference != nullptr && bigquery.destinations[relation->name].deleted_lsn < shipper->start_lsn)
			history_fail("contents: --once reports %s as current, but %s", name, difference);
		if (status == STATUS_NOT_FOLLOWED)
			history_fail("contents: --once succeeds without replicating %s", name);
		if (status != STATUS_CURRENT && status != STATUS_NOT_FOLLOWED && shipper->is_started_in_recovery &&
		    !shipper->has_missed_object)
			history_fail("liveness: --once leaves %s %s without any fault", name, table_status_get_name(status));
	}
}

static const char *
find_remaining_table_work(int name)
{
	const JournalRow *row = &bigquery.journal.rows[name];
	const Relation *table = catalog_find_name(source_get_catalog(LSN_MAX), name);

	/* A predecessor's late write may have added a record that this generation has never read. */
	bool is_of_generation = row->version >> GENERATION_SHIFT == source.connection_count;

	if (catalog_find_blocked(source_get_catalog(LSN_MAX), name) != nullptr)
		return is_of_generation && row->status == STATUS_BLOCKED ? nullptr : "it is not reported as blocked";
	if (table == nullptr)
		return is_of_generation && row->status != STATUS_NOT_FOLLOWED ? "it does not exist, and is still followed"
		                                                              : nullptr;
	if (!is_of_generation)
		return "it has no record";
	if (needs_resync(name, row->record))
		return nullptr;
	if (row->status != STATUS_CURRENT)
		return "it is not current";

	for (int i = 0; i < bigquery.request_count; i++)
		if (bigquery.requests[i].name == name && bigquery.requests[i].kind == REQUEST_RESYNC &&
		    MAX(record_get_base_lsn(row->record), bigquery.destinations[name].recovered_lsn) < bigquery.requests[i].lsn)
			return "it has not been copied since a resync request";
	return find_difference(name, table, drift_get_abandoned_rows(name));
}

const char *
invariants_find_remaining_work(int *name)
{
	for (*name = 0; *name < NAME_COUNT; ++*name)
	{
		const char *work = find_remaining_table_work(*name);

		if (work != nullptr)
			return work;
	}
	for (int i = 0; i < bigquery.request_count; i++)
	{
		*name = bigquery.requests[i].name;
		if (!bigquery.requests[i].is_removed)
			return "a request for it is still stored";
	}
	*name = 0;
	return source.confirmed_lsn <= source.commits[source.commit_count - 1].lsn ? "the slot is not confirmed" : nullptr;
}
