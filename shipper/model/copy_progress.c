#include "model/copy_progress.h"

/* COPY_METHOD_WHOLE is never stored. */
static const char *const method_names[] = {
    [COPY_METHOD_RANGES] = "ranges", [COPY_METHOD_LEAVES] = "leaves", [COPY_METHOD_MODIFIED_ROWS] = "modified_rows"};

CopyProgress *
copy_progress_new()
{
	CopyProgress progress = {.ranges = g_array_new(false, false, sizeof(CopyRange)),
	                         .replacements = g_array_new(false, false, sizeof(CopyReplacement)),
	                         .leaves = oid_set_new()};

	return g_memdup2(&progress, sizeof(progress));
}

CopyProgress *
copy_progress_copy(const CopyProgress *progress)
{
	if (progress == nullptr)
		return nullptr;

	CopyProgress *copy = g_memdup2(progress, sizeof(CopyProgress));

	copy->ranges = g_array_copy(progress->ranges);
	copy->replacements = g_array_copy(progress->replacements);
	copy->leaves = oid_set_copy(progress->leaves);
	copy->dead_letters = dead_letter_set_copy(&progress->dead_letters);
	return copy;
}

void
copy_progress_free(CopyProgress *progress)
{
	if (progress == nullptr)
		return;
	g_array_unref(progress->ranges);
	g_array_unref(progress->replacements);
	g_array_unref(progress->leaves);
	dead_letter_set_clear(&progress->dead_letters);
	g_free(progress);
}

/* The index of the first range that is of a later file, or of that file and ends at or above range's first page. */
static unsigned
find_index(const GArray *ranges, CopyRange range)
{
	unsigned low = 0;

	for (unsigned high = ranges->len; low < high;)
	{
		unsigned middle = (low + high) / 2;
		const CopyRange *other = &g_array_index(ranges, CopyRange, middle);
		bool is_below = other->leaf != range.leaf           ? other->leaf < range.leaf
		                : other->filenode != range.filenode ? other->filenode < range.filenode
		                                                    : other->end_page < range.first_page;

		if (is_below)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* NULL unless there is a range at index, and it is of the same file as range. */
static const CopyRange *
get_range_of_file(const GArray *ranges, unsigned index, CopyRange range)
{
	const CopyRange *other = index < ranges->len ? &g_array_index(ranges, CopyRange, index) : nullptr;

	return other != nullptr && other->leaf == range.leaf && other->filenode == range.filenode ? other : nullptr;
}

void
copy_progress_add_range(CopyProgress *progress, CopyRange range)
{
	unsigned index = find_index(progress->ranges, range);
	const CopyRange *other;

	while ((other = get_range_of_file(progress->ranges, index, range)) != nullptr &&
	       other->first_page <= range.end_page)
	{
		range.first_page = MIN(range.first_page, other->first_page);
		range.end_page = MAX(range.end_page, other->end_page);
		g_array_remove_index(progress->ranges, index);
	}
	g_array_insert_val(progress->ranges, index, range);
}

bool
copy_progress_has_leaf(const CopyProgress *progress, Oid leaf)
{
	if (progress == nullptr)
		return false;
	for (unsigned i = find_index(progress->ranges, (CopyRange){leaf}); i < progress->ranges->len; i++)
	{
		const CopyRange *range = &g_array_index(progress->ranges, CopyRange, i);

		if (range->leaf != leaf || (range->first_page == 0 && range->end_page == COPY_END_PAGE))
			return range->leaf == leaf;
	}
	return false;
}

CopyRange
copy_progress_find_missing(const CopyProgress *progress, CopyRange range)
{
	if (progress == nullptr)
		return range;

	unsigned index = find_index(progress->ranges, range);
	const CopyRange *flushed = get_range_of_file(progress->ranges, index, range);

	if (flushed != nullptr && flushed->first_page <= range.first_page)
	{
		range.first_page = flushed->end_page;
		flushed = get_range_of_file(progress->ranges, index + 1, range);
	}
	if (flushed != nullptr)
		range.end_page = MIN(range.end_page, flushed->first_page);
	return range;
}

/* A table can have thousands of leaves, so a range is an array: leaf, filenode, first page, end page. */
static void
write_ranges(json_object *json, const GArray *ranges)
{
	json_object *items = json_put(json, "ranges", json_object_new_array());

	for (unsigned i = 0; i < ranges->len; i++)
	{
		const CopyRange *range = &g_array_index(ranges, CopyRange, i);
		const int64_t numbers[] = {range->leaf, range->filenode, range->first_page, range->end_page};
		json_object *item = json_push(items, json_object_new_array());

		for (int j = 0; j < COUNT_OF(numbers); j++)
			json_push(item, json_object_new_int64(numbers[j]));
	}
}

static CopyRange
read_range(json_object *item)
{
	return (CopyRange){(Oid) json_object_get_int64(json_get_item(item, 0)),
	                   (uint32_t) json_object_get_int64(json_get_item(item, 1)),
	                   json_object_get_int64(json_get_item(item, 2)), json_object_get_int64(json_get_item(item, 3))};
}

Lsn
copy_progress_get_last_range_lsn(const CopyProgress *progress)
{
	if (progress->replacements->len == 0)
		return progress->snapshot.lsn;

	const char *digits = g_array_index(progress->replacements, CopyReplacement, 0).prefix.digits;

	return g_ascii_strtoull(digits + EPOCH_DIGITS + COPY_DIGITS, nullptr, 16);
}

static void
write_replacements(json_object *json, const GArray *replacements)
{
	json_object *items = json_put(json, "replacements", json_object_new_array());

	for (unsigned i = 0; i < replacements->len; i++)
	{
		const CopyReplacement *replacement = &g_array_index(replacements, CopyReplacement, i);
		json_object *item = json_push(items, json_object_new_object());

		json_put_string(item, "prefix", replacement->prefix.digits);
		json_put_integer(item, "leaf", replacement->leaf);
		json_put_integer(item, "time", replacement->time);
	}
}

json_object *
copy_progress_to_json(const CopyProgress *progress)
{
	json_object *json = json_object_new_object();

	g_assert(progress->method != COPY_METHOD_WHOLE);
	json_put_string(json, "prefix", progress->prefix.digits);
	json_put_integer(json, "lsn", (int64_t) progress->snapshot.lsn);
	json_put_integer(json, "xmin", progress->snapshot.xmin);
	json_put_integer(json, "source_time", progress->snapshot.time);
	json_put_integer(json, "time", progress->time);
	json_put_integer(json, "oid", progress->table);
	json_put_integer(json, "estimated_rows", progress->row_estimate);
	json_put_integer(json, "object_names", progress->object_names_digest);
	json_put_string(json, "method", method_names[progress->method]);
	json_put_integer(json, "pass", progress->pass_index);
	if (progress->difference != DIFFERENCE_NONE)
	{
		json_put_integer(json, "difference", progress->difference);
		json_put_integer(json, "buckets", progress->bucket_count);
	}
	write_ranges(json, progress->ranges);
	write_replacements(json, progress->replacements);
	json_put_integer(json, "rows", progress->row_count);
	oid_set_to_json(json, "leaves", progress->leaves);
	json_put_integer(json, "rejected_rows", progress->rejected_row_count);
	json_put(json, "unresolved", dead_letter_set_to_json(&progress->dead_letters, true));
	json_put_boolean(json, "unchanged_toast", progress->has_unchanged_toast);
	return json;
}

CopyProgress *
copy_progress_from_json(json_object *json)
{
	g_autoptr(CopyProgress) progress = copy_progress_new();

	for (CopyMethod method = COPY_METHOD_RANGES; method <= COPY_METHOD_MODIFIED_ROWS; method++)
		if (string_equal(json_get_string(json, "method"), method_names[method]))
			progress->method = method;
	if (progress->method == COPY_METHOD_WHOLE)
		return nullptr;
	progress->prefix = position_parse(json_get_string(json, "prefix"));
	progress->snapshot = (CopySnapshot){(Lsn) json_get_integer(json, "lsn"), json_get_integer(json, "xmin"),
	                                    json_get_integer(json, "source_time")};
	progress->time = json_get_integer(json, "time");
	progress->table = (Oid) json_get_integer(json, "oid");
	progress->row_estimate = json_get_integer(json, "estimated_rows");
	progress->object_names_digest = json_get_integer(json, "object_names");
	progress->pass_index = json_get_integer(json, "pass");
	progress->difference = (DifferenceKind) json_get_integer(json, "difference");
	progress->bucket_count = json_get_integer(json, "buckets");
	JSON_ARRAY_EACH (item, json_get_member(json, "ranges"))
		copy_progress_add_range(progress, read_range(item));
	JSON_ARRAY_EACH (item, json_get_member(json, "replacements"))
	{
		CopyReplacement replacement = {position_parse(json_get_string(item, "prefix")),
		                               (Oid) json_get_integer(item, "leaf"), json_get_integer(item, "time")};

		g_array_append_val(progress->replacements, replacement);
	}
	progress->row_count = json_get_integer(json, "rows");
	g_array_unref(progress->leaves);
	progress->leaves = oid_set_from_json(json, "leaves");
	progress->rejected_row_count = json_get_integer(json, "rejected_rows");
	progress->dead_letters = dead_letter_set_from_json(json_get_member(json, "unresolved"));
	progress->has_unchanged_toast = json_get_boolean(json, "unchanged_toast");
	return g_steal_pointer(&progress);
}
