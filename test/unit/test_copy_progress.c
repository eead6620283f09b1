/* The ranges that a copy has flushed, against a bitmap of pages. */
#include <assert.h>

#include "model/copy_progress.h"

constexpr int PAGE_COUNT = 40;
constexpr Oid LEAF = 20000;

static void
check_missing_ranges(const CopyProgress *progress, const bool *is_flushed)
{
	for (int first = 0; first < PAGE_COUNT; first++)
	{
		CopyRange missing = copy_progress_find_missing(progress, (CopyRange){LEAF, 2, first, PAGE_COUNT});
		int page = first;

		while (page < PAGE_COUNT && is_flushed[page])
			page++;
		assert(missing.first_page == page);
		while (page < PAGE_COUNT && !is_flushed[page])
			page++;
		assert(missing.end_page == page);
	}
}

static void
test_random_ranges(uint32_t seed)
{
	g_autoptr(GRand) rng = g_rand_new_with_seed(seed);
	g_autoptr(CopyProgress) progress = copy_progress_new();
	bool is_flushed[PAGE_COUNT] = {};

	progress->method = COPY_METHOD_RANGES;
	for (int i = 0; i < 100; i++)
	{
		int first = g_rand_int_range(rng, 0, PAGE_COUNT - 4);
		CopyRange range = {LEAF + g_rand_int_range(rng, -1, 2), g_rand_int_range(rng, 1, 4), first,
		                   first + g_rand_int_range(rng, 1, 6)};

		copy_progress_add_range(progress, range);
		for (int64_t page = first; range.leaf == LEAF && range.filenode == 2 && page < range.end_page; page++)
			is_flushed[page] = true;
		check_missing_ranges(progress, is_flushed);
	}

	g_autoptr(json_object) json = copy_progress_to_json(progress);
	g_autoptr(CopyProgress) loaded = copy_progress_from_json(json);

	check_missing_ranges(loaded, is_flushed);
}

static void
test_a_leaf_is_complete_only_within_one_file()
{
	g_autoptr(CopyProgress) progress = copy_progress_new();

	copy_progress_add_range(progress, (CopyRange){LEAF + 1, 1, 0, COPY_END_PAGE});
	copy_progress_add_range(progress, (CopyRange){LEAF, 1, 0, 10});
	copy_progress_add_range(progress, (CopyRange){LEAF, 2, 10, COPY_END_PAGE});
	assert(!copy_progress_has_leaf(progress, LEAF));
	copy_progress_add_range(progress, (CopyRange){LEAF, 2, 0, 10});
	assert(copy_progress_has_leaf(progress, LEAF) && !copy_progress_has_leaf(progress, LEAF - 1));
}

int
main()
{
	for (uint32_t seed = 0; seed < 50; seed++)
		test_random_ranges(seed);
	test_a_leaf_is_complete_only_within_one_file();
	assert(copy_progress_from_json(nullptr) == nullptr);
	return 0;
}
