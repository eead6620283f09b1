/* The bounds are spelled as pg_get_expr prints them, and the values as pgoutput sends them. */
#include <assert.h>

#include "model/partition_router.h"

constexpr Oid BOOL_OID = 16;
constexpr Oid INT8_OID = 20;
constexpr Oid INT4_OID = 23;
constexpr Oid TEXT_OID = 25;
constexpr Oid TIMESTAMPTZ_OID = 1184;
constexpr Oid NUMERIC_OID = 1700;

static const int cell_indexes[] = {-1, 0, 1};

/* The partitions get the OIDs 1, 2 and so on. second_type is 0 for a key of one column. */
static PartitionRouter *
create_router(char strategy, Oid first_type, Oid second_type, const char *const *bounds)
{
	PartitionRouter *router = partition_router_new(strategy);
	bool is_valid = partition_router_add_column(router, 1, first_type) &&
	                (second_type == 0 || partition_router_add_column(router, 2, second_type));

	for (Oid i = 0; bounds[i] != nullptr; i++)
		is_valid &= partition_router_add_partition(router, i + 1, bounds[i], nullptr);
	assert(is_valid);
	partition_router_sort(router);
	return router;
}

static Cell
make_cell(const char *text)
{
	return text != nullptr ? (Cell){CELL_TEXT, text, strlen(text)} : (Cell){CELL_NULL};
}

static Oid
find_leaf(const PartitionRouter *router, const char *first, const char *second)
{
	Oid leaf;
	bool is_found =
	    partition_router_find_leaf(router, (Cell[]){make_cell(first), make_cell(second)}, cell_indexes, &leaf);

	assert(is_found);
	return leaf;
}

static void
test_integer_ranges()
{
	g_autoptr(PartitionRouter) router = create_router(
	    'r', INT8_OID, INT4_OID,
	    (const char *[]){"FOR VALUES FROM ('9', 5) TO ('10', MAXVALUE)", "FOR VALUES FROM ('-3', MINVALUE) TO ('9', 5)",
	                     "FOR VALUES FROM (MINVALUE, MINVALUE) TO ('-20', '-1')", nullptr});

	assert(find_leaf(router, "-9223372036854775808", "0") == 3);
	assert(find_leaf(router, "-20", "-2") == 3);
	assert(find_leaf(router, "-20", "-1") == 0);
	assert(find_leaf(router, "-3", "-2147483648") == 2);
	assert(find_leaf(router, "9", "4") == 2);
	assert(find_leaf(router, "9", "5") == 1);
	assert(find_leaf(router, "10", "2147483647") == 1);
	assert(find_leaf(router, "11", "0") == 0);
	assert(find_leaf(router, "0", nullptr) == 0);
}

static void
test_timestamp_ranges()
{
	g_autoptr(PartitionRouter) router = create_router(
	    'r', TIMESTAMPTZ_OID, 0,
	    (const char *[]){"FOR VALUES FROM ('0044-03-15 00:00:00+00 BC') TO ('2027-01-01 00:00:00.5+00')",
	                     "FOR VALUES FROM ('2027-01-01 00:00:00.5+00') TO ('infinity')", "DEFAULT", nullptr});

	assert(find_leaf(router, "-infinity", nullptr) == 3);
	assert(find_leaf(router, "0045-12-01 00:00:00+00 BC", nullptr) == 3);
	assert(find_leaf(router, "0044-03-14 23:59:59.9+00 BC", nullptr) == 3);
	assert(find_leaf(router, "0044-03-15 00:00:00+00 BC", nullptr) == 1);
	assert(find_leaf(router, "2027-01-01 00:00:00+00", nullptr) == 1);
	assert(find_leaf(router, "2027-01-01 00:00:00.49+00", nullptr) == 1);
	assert(find_leaf(router, "2027-01-01 00:00:00.5+00", nullptr) == 2);
	assert(find_leaf(router, "2027-01-01 00:00:00.51+00", nullptr) == 2);
	assert(find_leaf(router, "10000-01-01 00:00:00+00", nullptr) == 2);
	assert(find_leaf(router, "infinity", nullptr) == 3);
	assert(find_leaf(router, nullptr, nullptr) == 3);
}

static void
test_lists_and_subpartitions()
{
	g_autoptr(PartitionRouter) router = create_router(
	    'l', TEXT_OID, 0,
	    (const char *[]){"FOR VALUES IN ('it''s', NULL, 'a, b)')", "FOR VALUES IN ('', 'NULL')", nullptr});
	PartitionRouter *subrouter = partition_router_new('l');
	bool is_valid = partition_router_add_column(subrouter, 2, BOOL_OID) &&
	                partition_router_add_partition(subrouter, 8, "FOR VALUES IN (true)", nullptr) &&
	                partition_router_add_partition(router, 7, "DEFAULT", subrouter);

	assert(is_valid);
	assert(find_leaf(router, "it's", "t") == 1);
	assert(find_leaf(router, "a, b)", "t") == 1);
	assert(find_leaf(router, nullptr, "t") == 1);
	assert(find_leaf(router, "", "t") == 2);
	assert(find_leaf(router, "NULL", "t") == 2);
	assert(find_leaf(router, "it", "t") == 8);
	assert(find_leaf(router, "it", "f") == 0);
	assert(!partition_router_find_leaf(router, (Cell[]){{CELL_UNCHANGED}, {}}, cell_indexes, &(Oid){}));
}

static void
test_unsupported_keys()
{
	g_autoptr(PartitionRouter) router = partition_router_new('r');

	assert(partition_router_new('h') == nullptr);
	assert(!partition_router_add_column(router, 1, TEXT_OID));
	assert(!partition_router_add_column(router, 1, NUMERIC_OID));
	assert(partition_router_add_column(router, 1, INT4_OID));
	assert(!partition_router_add_partition(router, 1, "FOR VALUES FROM ('1) TO (2)", nullptr));
	assert(!partition_router_add_partition(router, 1, "FOR VALUES IN (1)", nullptr));
}

int
main()
{
	test_integer_ranges();
	test_timestamp_ranges();
	test_lists_and_subpartitions();
	test_unsupported_keys();
	return 0;
}
