#include "compat.h"

#include "access/htup_details.h"

#include "stream/change.h"
#include "tables/inheritance.h"
#include "tables/oid_set.h"

/* The old or new version of a row: as Datums in the leaf's column order, and as cells in the schema's. */
typedef struct RowVersion
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	Cell cells[MaxHeapAttributeNumber];
	char text_buffers[MaxHeapAttributeNumber][ENCODER_TEXT_CAPACITY];
} RowVersion;

struct RowBuffers
{
	RowVersion old_row;
	RowVersion new_row;
};

typedef struct Change
{
	const Route *route;
	RowOp op;
	RowVersion *row; /* for a delete, the old one */
	RowVersion *old; /* the old row or old key of an update, or nullptr */
	int sqlstate;    /* 0, or the error from encoder_get_text for a non-key column */
} Change;

RowBuffers *
row_buffers_new(void)
{
	return palloc(sizeof(RowBuffers));
}

/*
 * An update does not log an out-of-line value that it leaves unchanged. Never dereference such a pointer: the slot
 * retains only catalog rows, so VACUUM may have removed the value, and the error would block the slot permanently.
 * Logged values arrive as indirect pointers, which is why VARATT_IS_EXTERNAL is not the test.
 */
static inline bool
is_unchanged_toast(Datum varlena)
{
	return VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(varlena));
}

static RowVersion *
deform_tuple(RowVersion *version, HeapTuple tuple, TupleDesc descriptor)
{
	if (tuple == nullptr)
		return nullptr;
	heap_deform_tuple(tuple, descriptor, version->values, version->nulls);
	return version;
}

/* The old row has every value under REPLICA IDENTITY FULL, and otherwise those of the key. */
static void
copy_unchanged_from_old(RowVersion *row, const RowVersion *old, TupleDesc descriptor)
{
	for (int i = 0; i < descriptor->natts; i++)
		if (!row->nulls[i] && !old->nulls[i] && TupleDescAttr(descriptor, i)->attlen == -1 &&
		    is_unchanged_toast(row->values[i]))
			row->values[i] = old->values[i];
}

/* Returns 0, or the SQLSTATE with which the output function of a key column failed. */
static inline int
build_cells(const Route *route, RowVersion *version, bool keys_only)
{
	const SelectedTable *table = route->table;
	int sqlstate = 0;

	for (int i = 0; i < table->schema.column_count; i++)
	{
		const RouteColumn *column = &route->columns[i];
		Datum value = version->values[column->index];
		Cell *cell = &version->cells[i];

		if (version->nulls[column->index] || (keys_only && !column->in_key))
			cell->state = CELL_NULL;
		else if (column->is_varlena && is_unchanged_toast(value))
			cell->state = CELL_UNCHANGED;
		else if (!column->in_key)
			cell->state = CELL_DEFERRED;
		else if (sqlstate == 0)
			sqlstate = encoder_get_text(&table->encoders[i], value, cell, version->text_buffers[i]);
	}
	return sqlstate;
}

static bool
encode_deferred_cell(struct Buffer *out, int column, Cell *cell, void *context)
{
	Change *change = context;
	Encoder *encoder = &change->route->table->encoders[column];
	Datum value = change->row->values[change->route->columns[column].index];

	if (!encoder_is_oversize(encoder, value))
	{
		if (encoder->json_path != DIRECT_NONE && encoder_add_json(encoder, value, out))
			return true;
		change->sqlstate = encoder_get_text(encoder, value, cell, change->row->text_buffers[column]);
		if (change->sqlstate == 0)
			return false;
	}
	*cell = (Cell){CELL_TEXT, nullptr, CELL_MAX_BYTES + 1}; /* makes line_add_row reject the row */
	return false;
}

/* Omits the error's message, which could quote a value that is to be hashed. */
static const char *
describe_output_error(int code)
{
	return psprintf("PostgreSQL cannot print one of the row's values (SQLSTATE %s)", unpack_sql_state(code));
}

/* Returns nullptr, or the reason for a "stale" line if the change cannot be represented. */
static const char *
write_row(DecodingSession *session, Change *change)
{
	const Route *route = change->route;
	const RelationSchema *schema = &route->table->schema;
	Row row = {.op = change->op,
	           .leaf = route->leaf,
	           .is_keyless_child = route->is_keyless_child,
	           .cells = change->row->cells,
	           .old = change->old ? change->old->cells : nullptr,
	           .encode_deferred = encode_deferred_cell,
	           .context = change};
	int sqlstate = build_cells(route, change->row, change->op == ROW_DELETE);
	RowWriter *writer = &session->output.writer;
	struct Buffer *out = output_begin_line(&session->output);
	size_t start = out->len;

	if (sqlstate == 0 && change->old)
		sqlstate = build_cells(route, change->old, true);
	if (sqlstate != 0)
		return describe_output_error(sqlstate);
	if (line_add_row(out, writer, schema, session_get_position(session), &row) == ROW_INCOMPLETE)
		return "a change did not log an out-of-line value that the replica needs";
	if (change->sqlstate != 0)
	{
		out->len = start;
		line_add_rejected(out, writer, schema, &session->position, &row, describe_output_error(change->sqlstate));
	}
	return nullptr;
}

static FilterResult
evaluate_filter(RowFilter *filter, RowVersion *version)
{
	return filter_evaluate(filter, &(RowValues){version->values, version->nulls});
}

/* Converts an update that enters or leaves the row filter to an insert or a delete, as pgoutput does. */
static FilterResult
apply_filter(Change *change)
{
	FilterResult new_result = evaluate_filter(change->route->filter, change->row);
	FilterResult old_result = change->old ? evaluate_filter(change->route->filter, change->old) : new_result;

	if (new_result == FILTER_UNKNOWN || old_result == FILTER_UNKNOWN)
		return FILTER_UNKNOWN;
	if (new_result == old_result)
		return new_result;
	change->op = new_result == FILTER_MATCH ? ROW_INSERT : ROW_DELETE;
	change->row = new_result == FILTER_MATCH ? change->row : change->old;
	change->old = nullptr;
	return FILTER_MATCH;
}

static void
send_row(DecodingSession *session, CacheEntry *target, Change *change)
{
	FilterResult result = change->route->filter ? apply_filter(change) : FILTER_MATCH;
	const char *stale_reason = "its row filter cannot be applied to a change";

	/* The schema shows which columns a condition has read, which also matters for a row that it rejects. */
	if (result != FILTER_NO_MATCH || change->route->table->condition.text)
		session_send_schema(session, target);
	if (result == FILTER_NO_MATCH)
		return;
	if (result == FILTER_MATCH)
		stale_reason = write_row(session, change);
	if (stale_reason)
		session_send_stale(session, target, stale_reason, nullptr);
}

static bool
is_published(const PublicationActions *actions, RowOp op)
{
	return op == ROW_INSERT ? actions->pubinsert : op == ROW_UPDATE ? actions->pubupdate : actions->pubdelete;
}

/* A rewrite inserts into a transient heap. Its rows may differ from the old ones in any column, including the key. */
static void
handle_rewrite(DecodingSession *session, Oid relation)
{
	CacheEntry *entry = session_track_relation(session, relation);

	if (entry->route)
		session_send_stale(session, entry->target, "the table was rewritten", nullptr);
}

static RowOp
get_row_op(const ReorderBufferChange *wal_change)
{
	return wal_change->action == REORDER_BUFFER_CHANGE_INSERT   ? ROW_INSERT
	       : wal_change->action == REORDER_BUFFER_CHANGE_UPDATE ? ROW_UPDATE
	                                                            : ROW_DELETE;
}

static void
send_change(DecodingSession *session, CacheEntry *entry, Relation relation, ReorderBufferChange *wal_change)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	Change change = {.route = entry->route, .op = get_row_op(wal_change)};
	RowVersion *old_row, *new_row;

	/* A stale route would point into the freed memory of its table. */
	Assert(entry->route->table == entry->target->table);
	Assert(descriptor->natts <= MaxHeapAttributeNumber);

	if (!is_published(&entry->route->table->actions, change.op))
		return;
	old_row = deform_tuple(&session->row_buffers->old_row, get_change_tuple(wal_change->data.tp.oldtuple), descriptor);
	new_row = deform_tuple(&session->row_buffers->new_row, get_change_tuple(wal_change->data.tp.newtuple), descriptor);
	if (old_row && new_row)
		copy_unchanged_from_old(new_row, old_row, descriptor);
	change.row = change.op == ROW_DELETE ? old_row : new_row;
	change.old = change.op == ROW_UPDATE ? old_row : nullptr;

	if (change.row && (change.op == ROW_INSERT || entry->route->remediation_sql == nullptr))
		send_row(session, entry->target, &change);
	else
	{
		session_send_schema(session, entry->target);
		session_send_stale(session, entry->target, "an update or a delete did not log which row it changed",
		                   entry->route->remediation_sql);
	}
}

void
send_row_change(DecodingSession *session, Relation relation, ReorderBufferChange *change)
{
	CacheEntry *entry;

	session_count_change(session, change->lsn);
	if (OidIsValid(relation->rd_rel->relrewrite))
	{
		handle_rewrite(session, relation->rd_rel->relrewrite);
		return;
	}
	entry = session_track_relation(session, RelationGetRelid(relation));
	if (entry->route)
		send_change(session, entry, relation, change);
}

/* A table's own rows have no _leaf, so a truncate line cannot remove them alone. */
static bool
has_untruncated_child(const DecodingSession *session, Oid table, const List *truncated)
{
	List *children = session->options.include_children ? inheritance_list_children(&session->options, table) : NIL;

	for (int i = 0; i < list_length(children); i++)
		if (!oid_set_contains(truncated, list_nth_oid(children, i)))
			return true;
	return false;
}

/* Truncating a partitioned table lists it and all its descendants. Only the line for the table is sent. */
void
send_truncate(DecodingSession *session, Relation relations[], int count, XLogRecPtr lsn)
{
	List *parents = NIL;
	List *truncated = NIL;

	for (int i = 0; i < count; i++)
		truncated = lappend_oid(truncated, RelationGetRelid(relations[i]));
	oid_set_sort(truncated);
	for (int i = 0; i < count; i++)
		if (relations[i]->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
			parents = lappend_oid(parents, RelationGetRelid(relations[i]));

	for (int i = 0; i < count; i++)
	{
		const Route *route;
		CacheEntry *entry;

		session_count_change(session, lsn);
		entry = session_track_relation(session, RelationGetRelid(relations[i]));
		route = entry->route;
		if (route == nullptr || !route->table->actions.pubtruncate)
			continue;
		if (entry != entry->target && (relations[i]->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		                               list_member_oid(parents, entry->target->oid)))
			continue;
		session_send_schema(session, entry->target);
		if (entry == entry->target && has_untruncated_child(session, entry->oid, truncated))
			session_send_stale(session, entry, "it was truncated without its children", nullptr);
		else
			line_add_truncate(output_begin_line(&session->output), &route->table->schema, session_get_position(session),
			                  route->leaf);
	}
}
