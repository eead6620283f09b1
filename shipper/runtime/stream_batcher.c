#include "runtime/stream_batcher.h"

#include "runtime/batch.h"

void
stream_batcher_init(StreamBatcher *batcher, StreamControl *control, const SlotView *slot, const ServerInfo *server)
{
	*batcher = (StreamBatcher){.control = control,
	                           .epoch = slot->epoch,
	                           .open_batches = g_hash_table_new(nullptr, nullptr),
	                           .closed_items = g_ptr_array_new_with_free_func(stream_item_free),
	                           .received = {slot->received_lsn, slot->flushed_time},
	                           .server = {server->position, server->time}};
}

void
stream_batcher_clear(StreamBatcher *batcher)
{
	stream_batcher_close_all(batcher);
	g_hash_table_unref(batcher->open_batches);
	g_ptr_array_unref(batcher->closed_items);
}

static gboolean
close_entry(void *, void *batch, void *batcher)
{
	g_ptr_array_add(((StreamBatcher *) batcher)->closed_items, batch);
	return true;
}

void
stream_batcher_close_all(StreamBatcher *batcher)
{
	g_hash_table_foreach_remove(batcher->open_batches, close_entry, batcher);
	batcher->recent_row_count = 0;
}

static void
close_batch(StreamBatcher *batcher, Oid oid)
{
	void *batch;

	if (g_hash_table_steal_extended(batcher->open_batches, GUINT_TO_POINTER(oid), nullptr, &batch))
		g_ptr_array_add(batcher->closed_items, batch);
}

static StreamItem *
create_item(const StreamBatcher *batcher, const LineHead *head)
{
	StreamItem *item = g_new(StreamItem, 1);

	*item = (StreamItem){head->op, head->table, .start = {head->commit, batcher->received.time},
	                     .commits = g_array_new(false, false, sizeof(CommitRows))};
	return item;
}

static void
reserve_capacity(StreamBatcher *batcher, StreamItem *item, size_t length)
{
	size_t capacity = item->lines.cap;

	if (capacity - item->lines.len > length)
		return;
	buffer_reserve(&item->lines, length);
	batcher->control->buffered_bytes += item->lines.cap - capacity;
}

static void
count_row(GArray *commits, Lsn commit_lsn)
{
	if (commits->len > 0 && g_array_index(commits, CommitRows, commits->len - 1).lsn == commit_lsn)
		g_array_index(commits, CommitRows, commits->len - 1).row_count++;
	else
		g_array_append_vals(commits, &(CommitRows){commit_lsn, 1}, 1);
}

static void
add_line(StreamBatcher *batcher, StreamItem *item, const char *line, const LineHead *head)
{
	reserve_capacity(batcher, item, head->next - line);
	buffer_add(&item->lines, line, head->next - line);
	item->last_lsn = head->commit;
	if (head->op != OP_STALE)
		count_row(item->commits, head->commit);
}

/* previous is the batch of the line before, or NULL. */
static StreamItem *
add_row(StreamBatcher *batcher, StreamItem *previous, const char *line, const LineHead *head)
{
	StreamItem *batch = previous != nullptr && previous->oid == head->table
	                        ? previous
	                        : g_hash_table_lookup(batcher->open_batches, GUINT_TO_POINTER(head->table));
	bool is_full = batch != nullptr && batch->lines.len + (head->next - line) >= MAX_BATCH_BYTES;

	if (is_full)
		close_batch(batcher, head->table);
	if (is_full || batch == nullptr)
	{
		batch = create_item(batcher, head);
		if (g_hash_table_size(batcher->open_batches) == 0)
			batcher->first_open = batch->start;
		g_hash_table_insert(batcher->open_batches, GUINT_TO_POINTER(head->table), batch);
	}

	/* A table that has filled one batch will fill the next, so that one is allocated whole. */
	if (is_full)
		reserve_capacity(batcher, batch, MAX_BATCH_BYTES - 1);
	add_line(batcher, batch, line, head);
	batcher->recent_row_count++;
	return batch;
}

static bool
parse_control_line(StreamItem *item, const char *line, const LineHead *head, Error *error)
{
	g_autoptr(json_tokener) tokener = json_tokener_new();
	g_autoptr(json_object) json = json_tokener_parse_ex(tokener, line, (int) (head->next - line));
	const char *fix = json_get_string(json, "mend") ?: "";

	if (json == nullptr)
		return stream_router_reject_line(head->commit, error);
	if (head->op == OP_DDL && (item->report = ddl_report_from_json(json_get_member(json, "report"))) == nullptr)
		return stream_router_reject_line(head->commit, error);
	if (head->op == OP_SHAPE || (head->op == OP_DDL && json_get_member(json, "shape") != nullptr))
		return (item->schema = table_schema_from_json(json_get_member(json, "shape"), error)) != nullptr;
	item->reason =
	    g_strconcat(json_get_string(json, "reason") ?: "",
	                head->op == OP_STALE && fix[0] != '\0' ? "; to avoid this, run: " : nullptr, fix, nullptr);
	return true;
}

/* What such a line means depends on the table's state, which only the coordinator has. */
static bool
add_single_line(StreamBatcher *batcher, const char *line, const LineHead *head, Error *error)
{
	StreamItem *item = create_item(batcher, head);

	item->position = position_from_line(batcher->epoch, head->pos, POS_DIGITS);
	item->commit_time = line_parse_time(head->commit_time);
	item->leaf = line_get_leaf(head);
	if (head->op != OP_TRUNCATE && !parse_control_line(item, line, head, error))
	{
		stream_item_free(item);
		return false;
	}
	if (head->op == OP_TRUNCATE || head->op == OP_STALE)
		add_line(batcher, item, line, head);
	close_batch(batcher, head->table);
	g_ptr_array_add(batcher->closed_items, item);
	return true;
}

/*
 * A silent stream may be stalled, so its time advances only to a commit's, or to one at which the server had flushed no
 * more than has now been received. That sample is kept until it is reached, since a busy server's latest never is.
 */
static void
advance_received(StreamBatcher *batcher, const StreamChunk *chunk, int64_t commit_time)
{
	StreamPoint *received = &batcher->received;
	StreamPoint latest = {chunk->server_lsn, chunk->server_time};

	*received = (StreamPoint){MAX(received->lsn, chunk->position), MAX(received->time, commit_time)};
	if (received->lsn >= batcher->server.lsn)
	{
		received->time = MAX(received->time, batcher->server.time);
		batcher->server = latest;
	}
	if (received->lsn >= latest.lsn)
		received->time = MAX(received->time, latest.time);
}

bool
stream_batcher_add_chunk(StreamBatcher *batcher, const StreamChunk *chunk, Error *error)
{
	const char *end = chunk->len > 0 ? chunk->lines + chunk->len : chunk->lines;
	StreamItem *batch = nullptr;
	LineHead head = {};

	for (const char *line = chunk->lines; line < end; line = head.next)
	{
		if (!line_parse_head(line, end, &head))
			return stream_router_reject_line(batcher->received.lsn, error);
		batch = head.op < OP_SHAPE && head.op != OP_TRUNCATE ? add_row(batcher, batch, line, &head) : nullptr;
		if (batch == nullptr && !add_single_line(batcher, line, &head, error))
			return false;
	}
	advance_received(batcher, chunk, chunk->len > 0 ? line_parse_time(head.commit_time) : 0);
	batcher->last_commit_lsn = MAX(batcher->last_commit_lsn, head.commit);
	return true;
}
