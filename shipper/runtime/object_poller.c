#include "runtime/object_poller.h"

#include "bigquery/read_access.h"
#include "common/log.h"
#include "common/parallel.h"
#include "destination/object_check.h"
#include "state/slot_polls.h"

/* A listing has no numRows, so each replica takes a request. After the first poll each poll reads only some. */
constexpr unsigned MAX_REPLICAS_PER_POLL = 100;
constexpr int REPLICA_THREAD_COUNT = 8;

typedef struct PolledTable
{
	GPtrArray *objects; /* of RequiredObject */
	bool reads_replica;
	int64_t replica_row_count;
	bool is_listed; /* and its replica has those rows */
} PolledTable;

typedef struct ObjectPoll
{
	ChangesDataset *dataset;
	PolledTable *tables; /* by table ID */
	unsigned table_count;
	bool is_partial;
} ObjectPoll;

/* A merge may be running, so a difference only selects the table for a check. */
static void
read_replica(void *dataset, void *item)
{
	PolledTable *table = item;

	ARRAY_EACH (const RequiredObject, object, table->objects)
	{
		if (object->kind != REQUIRED_REPLICA)
			continue;

		g_autoptr(json_object) resource =
		    bigquery_get_table(((ChangesDataset *) dataset)->bq, (TableId){object->dataset, object->name}, &(Error){});
		int64_t row_count = json_get_integer(resource, "numRows");

		/* The check records a count that is unknown. */
		table->is_listed = resource == nullptr ||
		                   (table->replica_row_count > 0 ? row_count >= table->replica_row_count : row_count == 0);

		/* The check also carries policy tags to the log. */
		table->is_listed &= !read_access_has_protected_columns(resource);
	}
}

static void
run_poll(void *data)
{
	ObjectPoll *poll = data;
	g_autoptr(ObjectListing) listing = object_listing_new(poll->dataset);
	g_autoptr(GPtrArray) replica_tables = g_ptr_array_new();
	Error error;

	for (unsigned id = 0; id < poll->table_count; id++)
	{
		PolledTable *table = &poll->tables[id];

		table->is_listed = object_listing_has_all(listing, table->objects);
		if (table->is_listed && table->reads_replica)
			g_ptr_array_add(replica_tables, table);
	}
	parallel_for_each(replica_tables, REPLICA_THREAD_COUNT, read_replica, poll->dataset);
	if (!object_listing_restore_metadata(listing, &error) && error.kind != ERROR_STOPPED)
		log_error_value(LOG_LEVEL_WARNING, &error);
	poll->is_partial = object_listing_is_partial(listing);
}

static void
complete_poll(Runtime *runtime, void *data)
{
	g_autofree ObjectPoll *poll = data;
	g_autofree PolledTable *tables = poll->tables;
	SlotState *slot = runtime->slot;

	/* During an outage the service waits for its next poll. --once has none, so it checks each table. */
	bool is_usable = !runtime->is_stopping && (!poll->is_partial || slot->view.once);

	for (unsigned id = 0; id < poll->table_count; id++)
	{
		if (is_usable && !tables[id].is_listed)
			runtime_apply_event(runtime, slot->tables.all->pdata[id], (TableEvent){EVENT_OBJECT_UNLISTED});
		g_ptr_array_unref(tables[id].objects);
	}
	slot_handle_objects_polled(slot);
}

void
object_poller_start(Runtime *runtime)
{
	const SlotState *slot = runtime->slot;
	const GPtrArray *tables = slot->tables.all;
	unsigned period = slot->object_poll_count == 0 ? 1 : tables->len / MAX_REPLICAS_PER_POLL + 1;
	ObjectPoll *poll = g_new(ObjectPoll, 1);

	*poll = (ObjectPoll){runtime->session.dataset, g_new0(PolledTable, tables->len), tables->len};

	/* With skip_merges, verify is to report the missing rows. */
	ARRAY_EACH (const TableState, table, tables)
		poll->tables[table->id] = (PolledTable){
		    required_objects_list(table->record, runtime->session.config),
		    .reads_replica = required_objects_include_merged_replica(table->record) && !slot->view.skip_merges &&
		                     (table->id + slot->object_poll_count) % period == 0,
		    .replica_row_count = table->record->replica_row_count};
	executor_submit(runtime->session.executor, (WorkerJob){run_poll, complete_poll, poll, runtime->slot_token});
}
