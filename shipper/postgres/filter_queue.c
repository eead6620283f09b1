#include "postgres/filter_queue.h"

#include "postgres/line_rewrite.h"
#include "postgres/rule_filter.h"

/* The distinct inputs of one RuleFilter.statement. */
typedef struct FilterBatch
{
	unsigned column_count;
	Buffer *arrays;      /* its parameters, without the closing brace */
	GHashTable *indexes; /* from the elements of one input to its index, plus 1 */
	PGresult *result;    /* NULL if the filter raised an error */
} FilterBatch;

/* A line that applies if the filter's results for the old and the new row are as expected. */
typedef struct Candidate
{
	size_t start;
	size_t end;
	const FilterBatch *batch;
	int old_index;
	int new_index;
	bool expects_old_match;
	bool expects_new_match;
} Candidate;

struct FilterQueue
{
	Source *source;
	Buffer *lines;
	RowWriter *writer;
	GHashTable *batches; /* from a statement to its FilterBatch */
	GArray *candidates;
	Buffer elements;
};

static void
free_batch(FilterBatch *batch)
{
	for (unsigned i = 0; i < batch->column_count; i++)
		buffer_free(&batch->arrays[i]);
	g_free(batch->arrays);
	g_hash_table_unref(batch->indexes);
	PQclear(batch->result);
	g_free(batch);
}

FilterQueue *
filter_queue_new(Source *source, Buffer *lines, RowWriter *writer)
{
	FilterQueue queue = {source, lines, writer,
	                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify) free_batch),
	                     g_array_new(false, false, sizeof(Candidate))};

	return g_memdup2(&queue, sizeof(queue));
}

void
filter_queue_free(FilterQueue *queue)
{
	g_hash_table_unref(queue->batches);
	g_array_unref(queue->candidates);
	buffer_free(&queue->elements);
	g_free(queue);
}

static FilterBatch *
get_batch(FilterQueue *queue, const RuleFilter *filter)
{
	FilterBatch *batch = g_hash_table_lookup(queue->batches, filter->statement);

	if (batch != nullptr)
		return batch;
	batch = g_new(FilterBatch, 1);
	*batch = (FilterBatch){filter->attributes->len, g_new0(Buffer, filter->attributes->len),
	                       g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
	g_hash_table_insert(queue->batches, g_strdup(filter->statement), batch);
	return batch;
}

/* An update omits an unchanged TOAST value, which its old row may have. Returns NULL if it does not. */
static const Cell *
get_filter_cell(const FilteredChange *change, const Cell *tuple, unsigned column_index)
{
	int index = change->tuple_indexes[column_index];

	if (tuple[index].state != CELL_UNCHANGED)
		return &tuple[index];
	return change->old_tuple != nullptr && change->old_tuple[index].state == CELL_TEXT ? &change->old_tuple[index]
	                                                                                   : nullptr;
}

static void
add_array_element(Buffer *array, const Cell *cell)
{
	buffer_add_char(array, array->len == 0 ? '{' : ',');
	if (cell->state == CELL_NULL)
	{
		buffer_add_text(array, "NULL");
		return;
	}
	buffer_add_char(array, '"');
	for (const char *c = cell->text; c < cell->text + cell->len; c++)
	{
		if (*c == '"' || *c == '\\')
			buffer_add_char(array, '\\');
		buffer_add_char(array, *c);
	}
	buffer_add_char(array, '"');
}

/* Returns the index of the tuple's values among the batch's inputs, or -1 if one of them is missing. */
static int
add_input(FilterQueue *queue, FilterBatch *batch, const FilteredChange *change, const Cell *tuple)
{
	queue->elements.len = 0;
	for (unsigned i = 0; i < batch->column_count; i++)
	{
		const Cell *cell = get_filter_cell(change, tuple, i);

		if (cell == nullptr)
			return -1;
		add_array_element(&queue->elements, cell);
	}

	int index = GPOINTER_TO_INT(g_hash_table_lookup(batch->indexes, buffer_text(&queue->elements))) - 1;

	if (index >= 0)
		return index;
	index = (int) g_hash_table_size(batch->indexes);
	g_hash_table_insert(batch->indexes, g_strdup(buffer_text(&queue->elements)), GINT_TO_POINTER(index + 1));
	for (unsigned i = 0; i < batch->column_count; i++)
		add_array_element(&batch->arrays[i], get_filter_cell(change, tuple, i));
	return index;
}

static void
add_candidate(FilterQueue *queue, const FilteredChange *change, Row *row, Candidate candidate)
{
	candidate.start = queue->lines->len;
	if (line_add_row(queue->lines, queue->writer, change->schema, change->position, row) == ROW_INCOMPLETE)
	{
		g_autofree char *hint = relation_get_identity_hint(change->relation);

		line_add_stale(queue->lines, change->schema, change->position,
		               "an UPDATE did not log a long value that the replica needs", hint);
	}
	candidate.end = queue->lines->len;
	g_array_append_val(queue->candidates, candidate);
}

bool
filter_queue_add(FilterQueue *queue, FilteredChange *change)
{
	FilterBatch *batch = get_batch(queue, change->filter);
	int old_index = add_input(queue, batch, change, change->old_tuple ?: change->new_tuple);
	int new_index = change->old_tuple != nullptr && change->new_tuple != nullptr
	                    ? add_input(queue, batch, change, change->new_tuple)
	                    : old_index;
	Candidate candidate = {.batch = batch, old_index, new_index, true, true};

	if (old_index < 0 || new_index < 0)
		return false;

	/* First, because this fills the row's unchanged cells from its old ones, as an insert needs. */
	add_candidate(queue, change, &change->row, candidate);
	if (old_index == new_index)
		return true;

	Row entering = {.op = ROW_INSERT, .leaf = change->row.leaf, .cells = change->row.cells};
	Row leaving = {.op = ROW_DELETE, .leaf = change->row.leaf, .cells = (Cell *) change->row.old};

	add_candidate(queue, change, &entering, (Candidate){.batch = batch, old_index, new_index, false, true});
	add_candidate(queue, change, &leaving, (Candidate){.batch = batch, old_index, new_index, true, false});
	return true;
}

/* The error of a condition is not reported, since its message can quote a filtered row. */
static bool
evaluate_batch(Source *source, const char *statement, FilterBatch *batch, Error *error)
{
	if (g_hash_table_size(batch->indexes) == 0)
		return true;

	g_autofree const char **parameters = g_new0(const char *, batch->column_count + 1);
	g_autoptr(Session) session = session_begin(source, error);

	if (session == nullptr)
		return false;
	for (unsigned i = 0; i < batch->column_count; i++)
	{
		buffer_add_char(&batch->arrays[i], '}');
		parameters[i] = buffer_text(&batch->arrays[i]);
	}
	batch->result = connection_query(session->connection, "evaluate a row filter", statement, parameters, error);
	g_assert(batch->result == nullptr || PQntuples(batch->result) == (int) g_hash_table_size(batch->indexes));
	return batch->result != nullptr || rule_filter_is_condition_error(session->connection);
}

static bool
is_candidate_selected(const Candidate *candidate)
{
	const PGresult *result = candidate->batch->result;

	return (*PQgetvalue(result, candidate->old_index, 0) == 't') == candidate->expects_old_match &&
	       (*PQgetvalue(result, candidate->new_index, 0) == 't') == candidate->expects_new_match;
}

/* previous is the head of the last line that this has replaced. */
static void
replace_with_stale_line(Buffer *out, const char *line, const char *end, LineHead *previous)
{
	LineHead head;
	bool is_parsed = line_parse_head(line, end, &head);

	g_assert(is_parsed);
	if (head.table != previous->table || head.commit != previous->commit)
		line_rewrite_as_control(out, line, &head, "stale", "its row filter raised an error for a change");
	*previous = head;
}

static void
remove_unselected_lines(FilterQueue *queue)
{
	const char *lines = queue->lines->data;
	g_auto(Buffer) out = {};
	LineHead last_stale = {};
	size_t offset = 0;

	for (unsigned i = 0; i < queue->candidates->len; i++)
	{
		const Candidate *candidate = &g_array_index(queue->candidates, Candidate, i);

		if (candidate->batch->result != nullptr && is_candidate_selected(candidate))
			continue;
		buffer_add(&out, lines + offset, candidate->start - offset);
		offset = candidate->end;
		if (candidate->batch->result == nullptr)
			replace_with_stale_line(&out, lines + candidate->start, lines + candidate->end, &last_stale);
	}
	if (offset == 0)
		return;
	buffer_add(&out, lines + offset, queue->lines->len - offset);
	queue->lines->len = 0;
	buffer_add(queue->lines, buffer_text(&out), out.len);
}

bool
filter_queue_flush(FilterQueue *queue, Error *error)
{
	GHashTableIter iterator;
	bool succeeded = true;

	g_hash_table_iter_init(&iterator, queue->batches);
	for (void *statement, *batch; succeeded && g_hash_table_iter_next(&iterator, &statement, &batch);)
		succeeded = evaluate_batch(queue->source, statement, batch, error);
	if (succeeded)
		remove_unselected_lines(queue);
	filter_queue_clear(queue);
	return succeeded;
}

void
filter_queue_clear(FilterQueue *queue)
{
	g_array_set_size(queue->candidates, 0);
	g_hash_table_remove_all(queue->batches);
}
