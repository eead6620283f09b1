/* Matching Relation messages to attribute numbers, and what two catalog versions say about a rewrite. */
#include <assert.h>

#include "model/column_match.h"

constexpr int MAX_NATTS = 16;
constexpr Oid INT4_OID = 23;
constexpr Oid TEXT_OID = 25;

typedef struct TestAttribute
{
	const char *name; /* NULL once it is dropped */
	Oid type;
	uint32_t xmin;
} TestAttribute;

typedef struct TestTable
{
	int natts;
	TestAttribute attributes[MAX_NATTS];
	LeafVersion leaf;
} TestTable;

static const TestTable initial_table = {3, {{"id", INT4_OID}, {"a", TEXT_OID}, {"b", TEXT_OID}}, {100, 100}};

static CatalogVersion *
make_version(const TestTable *table)
{
	CatalogVersion *version = catalog_version_new(table->natts);

	version->is_truncate_published = true;
	for (int i = 0; i < table->natts; i++)
	{
		TestAttribute attribute = table->attributes[i];
		AttributeVersion item = {i + 1, attribute.xmin, attribute.type, attribute.type == INT4_OID ? 4 : -1, true};

		g_array_append_vals(version->attributes, &item, attribute.name != nullptr);
	}
	g_array_append_vals(version->leaves, &table->leaf, 1);
	return version;
}

/* Matches the message of written. A unique match must be the true one. */
static MatchResult
match_message(const TestTable *earlier, const TestTable *written, const TestTable *later, int min_natts)
{
	g_autoptr(CatalogVersion) earlier_version = make_version(earlier);
	g_autoptr(CatalogVersion) later_version = make_version(later);
	MessageColumn columns[MAX_NATTS];
	const char *names[MAX_NATTS];
	int expected[MAX_NATTS];
	int attnums[MAX_NATTS];
	int column_count = 0;

	for (int i = 0, count = 0; i < later->natts; i++)
		if (later->attributes[i].name != nullptr)
			names[count++] = later->attributes[i].name;
	for (int i = 0; i < written->natts; i++)
		if (written->attributes[i].name != nullptr)
		{
			expected[column_count] = i >= MAX(earlier->natts, min_natts) && !later->attributes[i].name ? 0 : i + 1;
			columns[column_count++] = (MessageColumn){written->attributes[i].name, written->attributes[i].type};
		}

	MatchResult result = column_match_find(&(MatchBounds){earlier_version, later_version, names, min_natts}, columns,
	                                       column_count, attnums);

	assert(result != MATCH_NONE);
	assert(result != MATCH_UNIQUE || memcmp(attnums, expected, column_count * sizeof(int)) == 0);
	return result;
}

static void
add_column(TestTable *table, const char *name, Oid type)
{
	table->attributes[table->natts++] = (TestAttribute){name, type};
}

static void
rename_column(TestTable *table, int index, const char *name)
{
	table->attributes[index].name = name;
	table->attributes[index].xmin++;
}

static bool
has_column(const TestTable *table, const char *name)
{
	for (int i = 0; i < table->natts; i++)
		if (string_equal(table->attributes[i].name, name))
			return true;
	return false;
}

static void
alter_randomly(TestTable *table, GRand *rng)
{
	static const char *const names[] = {"a", "b", "c", "d"};
	const char *name = names[g_rand_int_range(rng, 0, COUNT_OF(names))];
	int index = g_rand_int_range(rng, 1, table->natts);
	int kind = g_rand_int_range(rng, 0, 4);

	if (kind == 0 && !has_column(table, name))
		add_column(table, name, g_rand_boolean(rng) ? INT4_OID : TEXT_OID);
	else if (kind == 1)
		table->attributes[index].name = nullptr;
	else if (kind == 2 && table->attributes[index].name != nullptr && !has_column(table, name))
		rename_column(table, index, name);
	else if (kind == 3 && table->attributes[index].name != nullptr)
	{
		table->attributes[index].type = INT4_OID + TEXT_OID - table->attributes[index].type;
		table->attributes[index].xmin++;
		table->leaf.filenode++;
	}
}

static void
test_random_histories()
{
	g_autoptr(GRand) rng = g_rand_new_with_seed(1);
	int counts[MATCH_NONE] = {};

	for (int history = 0; history < 20'000; history++)
	{
		TestTable tables[4] = {initial_table};

		for (int i = 1; i < COUNT_OF(tables); i++)
		{
			tables[i] = tables[i - 1];
			for (int count = g_rand_int_range(rng, 0, 5); count > 0; count--)
				alter_randomly(&tables[i], rng);
		}
		counts[match_message(&tables[1], &tables[2], &tables[3], 0)]++;
	}
	assert(counts[MATCH_AMBIGUOUS] > 0 && counts[MATCH_UNIQUE] > 4 * counts[MATCH_AMBIGUOUS]);
}

static void
test_swapped_names()
{
	TestTable swapped = initial_table;

	rename_column(&swapped, 1, "b");
	rename_column(&swapped, 2, "a");

	TestTable restored = swapped;

	rename_column(&restored, 1, "a");
	rename_column(&restored, 2, "b");
	assert(match_message(&initial_table, &swapped, &restored, 0) == MATCH_UNIQUE);
}

static void
test_replaced_column()
{
	TestTable same_type = initial_table;

	same_type.attributes[2].name = nullptr;

	TestTable other_type = same_type;

	add_column(&same_type, "b", TEXT_OID);
	add_column(&other_type, "b", INT4_OID);
	assert(match_message(&initial_table, &same_type, &same_type, 0) == MATCH_AMBIGUOUS);
	assert(match_message(&initial_table, &same_type, &same_type, 4) == MATCH_UNIQUE);
	assert(match_message(&initial_table, &other_type, &other_type, 0) == MATCH_UNIQUE);
}

static bool
is_rewrite_followed(const TestTable *old, const TestTable *new)
{
	g_autoptr(CatalogVersion) old_version = make_version(old);
	g_autoptr(CatalogVersion) new_version = make_version(new);

	return catalog_version_get_leaf_change(old_version, new_version, new->leaf.oid) == nullptr;
}

static void
test_rewrites()
{
	TestTable old = initial_table;
	TestTable new = initial_table;

	new.leaf.filenode++;
	assert(is_rewrite_followed(&old, &new));
	new.leaf.can_be_unlogged = true;
	assert(!is_rewrite_followed(&old, &new));
	new.leaf.can_be_unlogged = false;
	rename_column(&new, 1, "c");
	assert(!is_rewrite_followed(&old, &new));
	old.leaf.toast_oid = new.leaf.toast_oid = 200;
	assert(is_rewrite_followed(&old, &new));
	new.leaf.toast_oid++;
	assert(!is_rewrite_followed(&old, &new));
}

static void
test_serialization()
{
	g_autoptr(CatalogVersion) version = make_version(&initial_table);
	g_autoptr(json_object) json = json_object_new_object();

	g_array_index(version->attributes, AttributeVersion, 0).xmin = UINT32_MAX;
	catalog_version_to_json(json, "version", version);

	g_autoptr(CatalogVersion) parsed = catalog_version_from_json(json, "version");

	assert(catalog_version_equal(version, parsed));
}

int
main()
{
	test_random_histories();
	test_swapped_names();
	test_replaced_column();
	test_rewrites();
	test_serialization();
	return 0;
}
