#include "copies.h"

#include <inttypes.h>

#include "coverage.h"
#include "invariants.h"
#include "jobs.h"
#include "names.h"
#include "writes.h"

/* The rows of each page. */
static const RowSet page_masks[] = {0x5555555555555555, 0xaaaaaaaaaaaaaaaa};

/* How often a pass releases its snapshot before a chunk. */
constexpr int SUSPEND_PERCENT = 30;

static CopyRun *
get_copy(Shipper *shipper, const TableState *table)
{
	return &shipper->copies[table_name_get_index(table->record->name)];
}

void
copies_start(Shipper *shipper, const Action *action)
{
	CopyRun *copy = get_copy(shipper, action->table);

	g_assert(copy->reference_count == 0);
	*copy = (CopyRun){.reference_count = 1, .oid = action->table->oid, .is_resumable = action->progress != nullptr};
	OID_SET_EACH (leaf, action->leaves)
		copy->leaf_mask |= 1U << (leaf - FIRST_OID);
	if (copy->leaf_mask != 0)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_LEAF_COPY);
	if (action->table->copy.lsn != 0 && action->table->copy.schema == nullptr)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_COPY_RESTORED);
	jobs_submit((Job){JOB_SNAPSHOT, shipper, action->table});
}

ErrorKind
copies_take_snapshot(Shipper *shipper, const TableState *table)
{
	CopyRun *copy = get_copy(shipper, table);

	/* The OID is read when the copy leaves its queue, which may be at any time since it was started. */
	if (random_test_percent(50))
		copy->oid = table->oid;

	const Relation *relation = catalog_find_oid(source_get_catalog(LSN_MAX), copy->oid);

	copy->lsn = source_advance_lsn();
	TRACE("source: snapshot at %" PRIu64 " for %s, OID %u, leaf mask %x", copy->lsn, table->record->name, copy->oid,
	      copy->leaf_mask);
	return relation == nullptr || relation->name == NAME_UNSELECTED ? ERROR_NOT_FOUND : ERROR_NONE;
}

/* Half of the partitioned tables stand for tables with no key. */
static CopyMethod
select_method(const CopyRun *copy, const TableState *table, const Relation *relation)
{
	if (!copy->is_resumable)
		return COPY_METHOD_WHOLE;
	if (relation->is_partitioned && simulation.mode != MODE_UPSERT && relation->oid % 2 == 0)
		return simulation.needs_catalog_polling ? COPY_METHOD_WHOLE : COPY_METHOD_LEAVES;
	return table->copy.progress->method == COPY_METHOD_MODIFIED_ROWS ? COPY_METHOD_MODIFIED_ROWS : COPY_METHOD_RANGES;
}

void
copies_handle_snapshot(Shipper *shipper, TableState *table)
{
	CopyRun *copy = get_copy(shipper, table);
	const Catalog *catalog = source_get_catalog(copy->lsn);
	ColumnPolicy *policy = shipper->slot->view.column_policy;
	CopyPass pass = {{copy->lsn}, .method = select_method(copy, table, catalog_find_oid(catalog, copy->oid))};

	g_snprintf(pass.prefix.digits, sizeof(pass.prefix.digits), "%016" PRIx64 "12345678", copy->lsn - 1);
	copy->method = pass.method;
	copy->is_waiting = true;
	RELATION_EACH (relation, catalog)
		if (relation->oid == copy->oid || relation->parent == copy->oid)
			names_observe_relation(policy, catalog, relation, source.lsn);
	slot_apply_event(shipper->slot, table,
	                 &(TableEvent){EVENT_COPY_STARTED, .pass = &pass,
	                               .schema = schema_cache_get(policy, catalog, catalog_find_oid(catalog, copy->oid))});
	if (table->copy.is_cancelled)
		copies_resume(shipper, table, false);
}

/* A chunk that is not read completely still writes rows, but completes no pages. */
static void
write_chunk(Shipper *shipper, TableState *table, RowSet rows, CopyRange pages)
{
	CopyRun *copy = get_copy(shipper, table);
	Lsn lsn = copy->method == COPY_METHOD_RANGES ? table->copy.lsn : copy->lsn;
	LogEntry entry = {lsn - 1, 0, CHANGE_TRUNCATION, .added = rows,
	                  .is_uncommitted_copy = simulation.mode != MODE_UPSERT};

	copy->is_suspended =
	    copy->method != COPY_METHOD_WHOLE && !simulation.is_recovering && random_test_percent(SUSPEND_PERCENT);
	copy->reference_count++;
	writes_enqueue(shipper, (PendingRows){table, table->copy.schema, .payload = {.has_entry = true, .entry = entry},
	                                      .pages = copy->is_suspended ? (CopyRange){} : pages});
}

static void
read_leaf(Shipper *shipper, TableState *table, const Relation *leaf)
{
	const CopyRun *copy = get_copy(shipper, table);
	CopyRange whole = {leaf->oid, (uint32_t) leaf->storage, 0, COPY_END_PAGE};

	if (leaf->rows != 0)
		invariants_check_column_policy(table->copy.schema, leaf);
	if (copy->method != COPY_METHOD_RANGES)
		write_chunk(shipper, table, leaf->rows, copy->method != COPY_METHOD_WHOLE ? whole : (CopyRange){});
	for (int page = 0; copy->method == COPY_METHOD_RANGES && !copy->is_suspended && page < COUNT_OF(page_masks); page++)
	{
		CopyRange pages = {whole.leaf, whole.filenode, page,
		                   page + 1 < COUNT_OF(page_masks) ? page + 1 : COPY_END_PAGE};

		pages = copy_progress_find_missing(table->copy.progress, pages);
		if (pages.first_page < pages.end_page)
			write_chunk(shipper, table, leaf->rows & page_masks[page], pages);
	}
}

static void
read_chunks(Shipper *shipper, TableState *table, const CopyRun *copy)
{
	static const Scenario scenarios[] = {[COPY_METHOD_RANGES] = SCENARIO_RESUMED_BY_RANGE,
	                                     [COPY_METHOD_LEAVES] = SCENARIO_RESUMED_BY_LEAF,
	                                     [COPY_METHOD_MODIFIED_ROWS] = SCENARIO_MODIFIED_ROWS_READ};

	if (shipper->is_connected)
		invariants_check_pass(table);
	if (table->copy.progress->pass_index > 0)
		coverage_add(COVERAGE_SCENARIO, scenarios[copy->method]);
	RELATION_EACH (leaf, source_get_catalog(copy->lsn))
		if (!copy->is_suspended && relation_belongs_to(leaf, copy->oid) && !leaf->is_partitioned &&
		    (copy->leaf_mask == 0 || (copy->leaf_mask >> (leaf->oid - FIRST_OID) & 1) != 0) &&
		    !copy_progress_has_leaf(table->copy.progress, leaf->oid))
			read_leaf(shipper, table, leaf);
}

void
copies_resume(Shipper *shipper, TableState *table, bool should_read)
{
	CopyRun *copy = get_copy(shipper, table);

	if (!copy->is_waiting)
		return;
	copy->is_waiting = false;
	if (should_read)
		read_chunks(shipper, table, copy);
	jobs_submit((Job){JOB_COPY_END, shipper, table, .is_executed = !should_read,
	                  .error = should_read ? ERROR_NONE : ERROR_STOPPED});
}

static void
release_reference(Shipper *shipper, TableState *table)
{
	CopyRun *copy = get_copy(shipper, table);
	bool is_suspended = copy->is_suspended && copy->error == ERROR_NONE;

	if (--copy->reference_count == 0)
		slot_apply_event(shipper->slot, table,
		                 &(TableEvent){is_suspended ? EVENT_COPY_SUSPENDED : EVENT_COPY_FINISHED,
		                               .error = jobs_get_error(copy->error), .read_seconds = 0.02});
}

void
copies_handle_end(Shipper *shipper, TableState *table, ErrorKind error)
{
	get_copy(shipper, table)->error = error;
	release_reference(shipper, table);
}

void
copies_release_chunk(Shipper *shipper, const PendingRows *rows)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(CopyRange));

	g_array_append_val(ranges, rows->pages);
	if (rows->pages.leaf != 0)
		slot_apply_event(shipper->slot, rows->table,
		                 &(TableEvent){EVENT_COPY_FLUSHED, .ranges = ranges, .range_row_count = 1});
	release_reference(shipper, rows->table);
}
