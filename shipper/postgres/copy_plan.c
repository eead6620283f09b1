#include "postgres/copy_plan.h"

/* One statement in BigQuery writes a replace row for each, and may have a million characters. */
constexpr unsigned MAX_REPLACED_LEAVES = 10'000;

typedef struct LeafSize
{
	Relation *leaf;
	int64_t page_count;
	int64_t byte_count; /* includes TOAST */
} LeafSize;

typedef struct Planner
{
	CopyPlan *plan;
	int64_t chunk_bytes;
	CopyUnit *unit; /* takes the next chunk; NULL if that starts a unit */
} Planner;

static bool
is_requested(const CopyPlan *plan, const Relation *leaf)
{
	return oid_set_get_size(plan->leaves) == 0 || oid_set_contains(plan->leaves, leaf->oid);
}

bool
copy_plan_includes_leaf(const CopyPlan *plan, const Relation *leaf)
{
	return is_requested(plan, leaf) && !copy_progress_has_leaf(plan->progress, leaf->oid);
}

Oid
copy_plan_get_row_leaf(const CopyPlan *plan, const Relation *leaf)
{
	return leaf != plan->table->relation ? leaf->oid : 0;
}

/* Whether a key identifies every row, so that reading one twice does no harm. */
static bool
can_resume_by_range(const SelectedTable *table)
{
	ARRAY_EACH (const Relation, leaf, table->leaves)
		if (relation_is_keyless_child(leaf))
			return false;
	return table->schema.key_count > 0;
}

/* The rows with _leaf 0 are replaced only together with the table, so the first pass must have read them all. */
static bool
can_resume_by_leaf(const CopyPlan *plan)
{
	const SelectedTable *table = plan->table;
	bool has_own_leaf = false;

	/* pgoutput then sends a partition's changes as its table's. */
	if (plan->decoder == DECODER_PGOUTPUT && table->schema.partitioned && table->publication != nullptr &&
	    table->publication->is_via_root)
		return false;
	ARRAY_EACH (const Relation, leaf, table->leaves)
	{
		if (copy_plan_get_row_leaf(plan, leaf) != 0)
			has_own_leaf = true;
		else if (plan->progress->prefix.is_set && copy_plan_includes_leaf(plan, leaf))
			return false;
	}
	return has_own_leaf && table->leaves->len <= MAX_REPLACED_LEAVES;
}

static CopyMethod
select_method(const CopyPlan *plan)
{
	if (plan->progress == nullptr)
		return COPY_METHOD_WHOLE;
	if (can_resume_by_range(plan->table))
		return plan->progress->method == COPY_METHOD_MODIFIED_ROWS ? COPY_METHOD_MODIFIED_ROWS : COPY_METHOD_RANGES;
	return can_resume_by_leaf(plan) ? COPY_METHOD_LEAVES : COPY_METHOD_WHOLE;
}

static CopyRange
make_range(const Relation *leaf, int64_t first_page, int64_t end_page)
{
	return (CopyRange){leaf->oid, leaf->filenode, first_page, end_page};
}

static void
free_unit(void *unit)
{
	g_array_unref(((CopyUnit *) unit)->ranges);
	g_free(unit);
}

static void
clear_chunk(void *chunk)
{
	g_clear_pointer(&((CopyChunk *) chunk)->children, g_ptr_array_unref);
}

/* Takes ranges. */
static CopyUnit *
add_unit(CopyPlan *plan, GArray *ranges)
{
	CopyUnit *unit = g_memdup2(&(CopyUnit){ranges}, sizeof(CopyUnit));

	g_ptr_array_add(plan->units, unit);
	return unit;
}

/* The share of byte_count that lies in page_count of total_page_count pages. */
static int64_t
scale_bytes(int64_t byte_count, int64_t page_count, int64_t total_page_count)
{
	return total_page_count > 0 ? (int64_t) ((double) byte_count * (double) page_count / (double) total_page_count) : 0;
}

/* How many of the first page_count pages lie in the range. */
static int64_t
count_pages(int64_t first_page, int64_t end_page, int64_t page_count)
{
	return MAX(MIN(end_page, page_count) - first_page, 0);
}

/* Takes the chunk's children. */
static void
add_chunk(Planner *planner, CopyChunk chunk)
{
	CopyPlan *plan = planner->plan;

	chunk.starts_unit = planner->unit == nullptr || plan->method == COPY_METHOD_RANGES;
	if (chunk.starts_unit)
		planner->unit = add_unit(plan, g_array_new(false, false, sizeof(CopyRange)));
	chunk.unit = planner->unit;
	chunk.unit->pending_count++;
	g_array_append_val(plan->chunks, chunk);
}

/* Adds the last chunk's part of the leaf to its unit: its pages, or the whole leaf if only that can be resumed after.
 */
static void
add_unit_range(Planner *planner, const Relation *leaf, int64_t first_page, int64_t end_page)
{
	CopyMethod method = planner->plan->method;
	CopyRange range = make_range(leaf, first_page, method == COPY_METHOD_RANGES ? end_page : COPY_END_PAGE);

	if (method == COPY_METHOD_RANGES || (method != COPY_METHOD_WHOLE && first_page == 0))
		g_array_append_val(planner->unit->ranges, range);
}

/* The last chunk is unbounded, in case the file has grown since it was measured. */
static void
split_leaf(Planner *planner, const LeafSize *size)
{
	const CopyPlan *plan = planner->plan;
	const Relation *leaf = size->leaf;

	/* A role may have privileges on a table and none on its partitions. ctid needs the table-level one. */
	const Relation *relation = relation_is_accessible(leaf) ? leaf : plan->table->relation;
	const CopyProgress *progress = relation->is_readable ? plan->progress : nullptr;
	int64_t count = relation->is_readable ? size->byte_count / planner->chunk_bytes + 1 : 1;
	int64_t step = size->page_count / count + 1;

	for (CopyRange range = {}; range.end_page < COPY_END_PAGE;)
	{
		range = copy_progress_find_missing(progress, make_range(leaf, range.end_page, COPY_END_PAGE));
		if (range.first_page >= range.end_page)
			return;
		if (range.first_page + step < MIN(range.end_page, size->page_count))
			range.end_page = range.first_page + step;

		int64_t page_count = count_pages(range.first_page, range.end_page, size->page_count);

		add_chunk(planner, (CopyChunk){.leaf = leaf,
		                               .relation = relation,
		                               .first_page = range.first_page,
		                               .end_page = range.end_page,
		                               .page_count = page_count,
		                               .byte_count = scale_bytes(size->byte_count, page_count, size->page_count)});
		add_unit_range(planner, leaf, range.first_page, range.end_page);
	}
}

/* Leaves out the children whose pages in that range are all flushed. */
static void
add_children_chunk(Planner *planner, const GArray *sizes, CopyChunk chunk)
{
	g_autoptr(GPtrArray) children = g_ptr_array_new();

	for (unsigned i = 0; i < sizes->len; i++)
	{
		const LeafSize *size = &g_array_index(sizes, LeafSize, i);
		int64_t page_count = count_pages(chunk.first_page, chunk.end_page, size->page_count);
		CopyRange missing = copy_progress_find_missing(planner->plan->progress,
		                                               make_range(size->leaf, chunk.first_page, chunk.end_page));

		if (missing.first_page >= missing.end_page)
			continue;
		g_ptr_array_add(children, size->leaf);
		chunk.page_count = MAX(chunk.page_count, page_count);
		chunk.byte_count += scale_bytes(size->byte_count, page_count, size->page_count);
	}
	if (children->len == 0)
		return;
	chunk.children = g_ptr_array_ref(children);
	add_chunk(planner, chunk);
	ARRAY_EACH (const Relation, child, children)
		add_unit_range(planner, child, chunk.first_page, chunk.end_page);
}

/*
 * A statement on an inheritance parent scans every child, so each chunk takes the same range of pages from all the
 * children in sizes. The range widens as the smaller children end.
 */
static void
split_children(Planner *planner, const GArray *sizes)
{
	int64_t total_pages = 0;
	int64_t max_pages = 0;
	int64_t byte_count = 0;

	for (unsigned i = 0; i < sizes->len; i++)
	{
		const LeafSize *size = &g_array_index(sizes, LeafSize, i);

		total_pages += size->page_count;
		max_pages = MAX(max_pages, size->page_count);
		byte_count += size->byte_count;
	}

	int64_t count = byte_count / planner->chunk_bytes + 1;

	for (int64_t first = 0, end = 0; end < COPY_END_PAGE; first = end)
	{
		int child_count = 0;

		for (unsigned i = 0; i < sizes->len; i++)
			child_count += g_array_index(sizes, LeafSize, i).page_count > first;
		end = first + total_pages / count / MAX(child_count, 1) + 1;
		end = end < max_pages ? end : COPY_END_PAGE;
		add_children_chunk(
		    planner, sizes,
		    (CopyChunk){.relation = planner->plan->table->relation, .first_page = first, .end_page = end});
	}
}

static void
end_unit(Planner *planner)
{
	if (planner->plan->method != COPY_METHOD_WHOLE)
		planner->unit = nullptr;
}

void
copy_plan_build(CopyPlan *plan, const PGresult *sizes, int64_t chunk_bytes)
{
	g_autoptr(GArray) indirect_children = g_array_new(false, false, sizeof(LeafSize));
	Planner planner = {plan, chunk_bytes};

	plan->method = select_method(plan);
	plan->chunks = g_array_new(false, false, sizeof(CopyChunk));
	plan->units = g_ptr_array_new_with_free_func(free_unit);
	g_array_set_clear_func(plan->chunks, clear_chunk);
	for (int i = 0; i < (int) plan->table->leaves->len; i++)
	{
		LeafSize size = {plan->table->leaves->pdata[i], result_get_integer(sizes, i, "page_count"),
		                 result_get_integer(sizes, i, "byte_count")};

		if (is_requested(plan, size.leaf) && size.page_count > 0)
			plan->table_bytes += size.byte_count;
		if (!copy_plan_includes_leaf(plan, size.leaf))
			continue;
		if (size.leaf->child != nullptr && !relation_is_accessible(size.leaf))
			g_array_append_val(indirect_children, size);
		else
			split_leaf(&planner, &size);
		end_unit(&planner);
	}
	split_children(&planner, indirect_children);
}

/* Gives head, which precedes rest, the part of their unit's ranges that it reads. */
static void
split_unit(CopyPlan *plan, CopyChunk *head, const CopyChunk *rest)
{
	head->unit = add_unit(plan, g_array_copy(rest->unit->ranges));
	for (unsigned i = 0; i < rest->unit->ranges->len; i++)
	{
		g_array_index(head->unit->ranges, CopyRange, i).end_page = head->end_page;
		g_array_index(rest->unit->ranges, CopyRange, i).first_page = head->end_page;
	}
}

CopyChunk
copy_plan_split_chunk(CopyPlan *plan, CopyChunk *chunk, int64_t max_page_count)
{
	CopyChunk head = *chunk;

	if (chunk->page_count <= max_page_count || !chunk->relation->is_readable)
		return head;
	head.page_count = max_page_count;
	head.byte_count = scale_bytes(chunk->byte_count, max_page_count, chunk->page_count);
	head.end_page = chunk->first_page += max_page_count;
	chunk->page_count -= head.page_count;
	chunk->byte_count -= head.byte_count;
	chunk->starts_unit = plan->method == COPY_METHOD_RANGES;
	if (chunk->starts_unit)
		split_unit(plan, &head, chunk);
	head.unit->pending_count++;
	return head;
}

int64_t
copy_plan_get_max_unit_bytes(const CopyPlan *plan)
{
	int64_t max_bytes = 0;
	int64_t unit_bytes = 0;

	for (unsigned i = 0; i < plan->chunks->len; i++)
	{
		const CopyChunk *chunk = &g_array_index(plan->chunks, CopyChunk, i);

		unit_bytes = (chunk->starts_unit ? 0 : unit_bytes) + chunk->byte_count;
		if (plan->method != COPY_METHOD_RANGES || !chunk->relation->is_readable)
			max_bytes = MAX(max_bytes, unit_bytes);
	}
	return max_bytes;
}

void
copy_plan_clear(CopyPlan *plan)
{
	g_clear_pointer(&plan->chunks, g_array_unref);
	g_clear_pointer(&plan->units, g_ptr_array_unref);
}
