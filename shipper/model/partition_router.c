#include "model/partition_router.h"

/* PARTITION_MAX_KEYS, unless the server was built with another. */
constexpr int MAX_KEY_COLUMNS = 32;

/* How the text of a type is ordered. */
typedef enum Ordering
{
	ORDERING_NONE,
	ORDERING_EQUALITY, /* equal values have equal text, which suffices for a list */
	ORDERING_BYTES,
	ORDERING_INTEGER,
	ORDERING_DATETIME /* under DateStyle ISO and TimeZone UTC */
} Ordering;

typedef struct KeyColumn
{
	int attnum;
	Ordering ordering;
} KeyColumn;

typedef enum ValueRank
{
	RANK_MINVALUE,
	RANK_FINITE,
	RANK_MAXVALUE,
	RANK_NULL
} ValueRank;

/* Values are ordered by rank, then number, then the bytes of text. */
typedef struct KeyValue
{
	ValueRank rank;
	int64_t number;
	const char *text;
	size_t len;
} KeyValue;

/* A range, or one value of a list. */
typedef struct Bound
{
	unsigned value_index; /* in values. A range has its lower bound there, and then its upper bound */
	Oid oid;
	const PartitionRouter *subrouter;
} Bound;

struct PartitionRouter
{
	bool is_range;
	int column_count;
	KeyColumn columns[MAX_KEY_COLUMNS];
	GArray *bounds;      /* of Bound, ascending */
	Bound default_bound; /* its oid is 0 if there is no default partition */
	GArray *values;      /* of KeyValue */
	GStringChunk *texts;
	GPtrArray *subrouters;
};

PartitionRouter *
partition_router_new(char strategy)
{
	if (strategy != 'r' && strategy != 'l')
		return nullptr;

	PartitionRouter router = {.is_range = strategy == 'r',
	                          .bounds = g_array_new(false, false, sizeof(Bound)),
	                          .values = g_array_new(false, false, sizeof(KeyValue)),
	                          .texts = g_string_chunk_new(256),
	                          .subrouters = g_ptr_array_new_with_free_func((GDestroyNotify) partition_router_free)};

	return g_memdup2(&router, sizeof(router));
}

void
partition_router_free(PartitionRouter *router)
{
	if (router == nullptr)
		return;
	g_array_unref(router->bounds);
	g_array_unref(router->values);
	g_string_chunk_free(router->texts);
	g_ptr_array_unref(router->subrouters);
	g_free(router);
}

static Ordering
get_ordering(Oid type)
{
	switch (type)
	{
		case 20: /* int8 */
		case 21: /* int2 */
		case 23: /* int4 */
			return ORDERING_INTEGER;
		case 1082: /* date */
		case 1114: /* timestamp */
		case 1184: /* timestamptz */
			return ORDERING_DATETIME;
		case 16:   /* bool */
		case 2950: /* uuid */
			return ORDERING_BYTES;
		case 25:   /* text, and varchar through it */
		case 3500: /* anyenum */
			return ORDERING_EQUALITY;
		default:
			return ORDERING_NONE;
	}
}

bool
partition_router_add_column(PartitionRouter *router, int attnum, Oid type)
{
	Ordering ordering = get_ordering(type);

	if (ordering == ORDERING_NONE || (ordering == ORDERING_EQUALITY && router->is_range) ||
	    router->column_count == MAX_KEY_COLUMNS)
		return false;
	router->columns[router->column_count++] = (KeyColumn){attnum, ordering};
	return true;
}

/* Moves the leading integer of value->text to value->number. */
static void
take_integer(KeyValue *value)
{
	bool is_negative = value->len > 0 && value->text[0] == '-';
	uint64_t magnitude = 0;
	size_t i = is_negative;

	for (; i < value->len && g_ascii_isdigit(value->text[i]); i++)
		magnitude = magnitude * 10 + (value->text[i] - '0');
	value->number = (int64_t) (is_negative ? -magnitude : magnitude);
	value->text += i;
	value->len -= i;
}

/* After the year every field has a fixed width, but for the fraction: '.' and its digits sort above "+00". */
static KeyValue
parse_value(Ordering ordering, const char *text, size_t len)
{
	KeyValue value = {RANK_FINITE, 0, text, len};

	if (ordering == ORDERING_DATETIME && len > 0 && text[len - 1] == 'y') /* infinity */
		return (KeyValue){RANK_FINITE, text[0] == '-' ? INT64_MIN : INT64_MAX, "", 0};
	if (ordering == ORDERING_INTEGER || ordering == ORDERING_DATETIME)
		take_integer(&value);
	if (ordering == ORDERING_DATETIME && value.len > strlen(" BC") && text[len - 1] == 'C')
	{
		value.number = -value.number;
		value.len -= strlen(" BC");
	}
	return value;
}

static int
compare_keys(const KeyValue *a, const KeyValue *b, int count)
{
	for (int i = 0; i < count; i++, a++, b++)
	{
		if (a->rank != b->rank)
			return a->rank < b->rank ? -1 : 1;
		if (a->rank != RANK_FINITE)
			return 0;
		if (a->number != b->number)
			return a->number < b->number ? -1 : 1;

		int order = memcmp(a->text, b->text, MIN(a->len, b->len));

		if (order != 0 || a->len != b->len)
			return order ?: a->len < b->len ? -1 : 1;
	}
	return 0;
}

static bool
skip_prefix(const char **rest, const char *prefix)
{
	bool has_prefix = strncmp(*rest, prefix, strlen(prefix)) == 0;

	*rest += has_prefix ? strlen(prefix) : 0;
	return has_prefix;
}

/* Appends the text that the type's output function gives for the constant. */
static bool
read_constant(const char **rest, Buffer *text)
{
	if (skip_prefix(rest, "true"))
		buffer_add_char(text, 't');
	else if (skip_prefix(rest, "false"))
		buffer_add_char(text, 'f');
	else if (g_ascii_isdigit(**rest))
		while (g_ascii_isdigit(**rest))
			buffer_add_char(text, *(*rest)++);
	else if (!skip_prefix(rest, "'"))
		return false;
	else
		while (!skip_prefix(rest, "'") || **rest == '\'')
		{
			if (**rest == '\0')
				return false;
			buffer_add_char(text, *(*rest)++);
		}
	return true;
}

static bool
read_value(PartitionRouter *router, const char **rest, Ordering ordering)
{
	g_auto(Buffer) text = {};
	KeyValue value = {};

	if (skip_prefix(rest, "MINVALUE"))
		value.rank = RANK_MINVALUE;
	else if (skip_prefix(rest, "MAXVALUE"))
		value.rank = RANK_MAXVALUE;
	else if (skip_prefix(rest, "NULL"))
		value.rank = RANK_NULL;
	else if (read_constant(rest, &text))
		value = parse_value(ordering, g_string_chunk_insert(router->texts, buffer_text(&text)), text.len);
	else
		return false;
	g_array_append_val(router->values, value);
	return true;
}

static bool
read_range_key(PartitionRouter *router, const char **rest)
{
	for (int i = 0; i < router->column_count; i++)
		if (!skip_prefix(rest, i == 0 ? "(" : ", ") || !read_value(router, rest, router->columns[i].ordering))
			return false;
	return skip_prefix(rest, ")");
}

static bool
add_range(PartitionRouter *router, Bound bound, const char *rest)
{
	bound.value_index = router->values->len;
	if (!skip_prefix(&rest, "FOR VALUES FROM ") || !read_range_key(router, &rest) || !skip_prefix(&rest, " TO ") ||
	    !read_range_key(router, &rest))
		return false;
	g_array_append_val(router->bounds, bound);
	return *rest == '\0';
}

static bool
add_list(PartitionRouter *router, Bound bound, const char *rest)
{
	for (const char *separator = "FOR VALUES IN ("; skip_prefix(&rest, separator); separator = ", ")
	{
		bound.value_index = router->values->len;
		if (!read_value(router, &rest, router->columns[0].ordering))
			return false;
		g_array_append_val(router->bounds, bound);
	}
	return string_equal(rest, ")");
}

bool
partition_router_add_partition(PartitionRouter *router, Oid oid, const char *bound, PartitionRouter *subrouter)
{
	Bound partition = {.oid = oid, .subrouter = subrouter};

	if (subrouter != nullptr)
		g_ptr_array_add(router->subrouters, subrouter);
	if (!string_equal(bound, "DEFAULT"))
		return router->is_range ? add_range(router, partition, bound) : add_list(router, partition, bound);
	router->default_bound = partition;
	return true;
}

static const KeyValue *
get_values(const PartitionRouter *router, const Bound *bound)
{
	return &g_array_index(router->values, KeyValue, bound->value_index);
}

static int
compare_bounds(const void *a, const void *b, void *router)
{
	return compare_keys(get_values(router, a), get_values(router, b), ((PartitionRouter *) router)->column_count);
}

void
partition_router_sort(PartitionRouter *router)
{
	g_array_sort_with_data(router->bounds, compare_bounds, router);
}

static const Bound *
find_bound(const PartitionRouter *router, const KeyValue *key)
{
	int count = router->column_count;
	unsigned low = 0;

	/* Afterwards, low bounds start at or below key. */
	for (unsigned high = router->bounds->len; low < high;)
	{
		unsigned middle = low + (high - low) / 2;

		if (compare_keys(get_values(router, &g_array_index(router->bounds, Bound, middle)), key, count) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return &router->default_bound;

	const Bound *bound = &g_array_index(router->bounds, Bound, low - 1);
	const KeyValue *values = get_values(router, bound);
	bool is_inside =
	    router->is_range ? compare_keys(key, values + count, count) < 0 : compare_keys(key, values, count) == 0;

	return is_inside ? bound : &router->default_bound;
}

bool
partition_router_find_leaf(const PartitionRouter *router, const Cell *cells, const int *cell_indexes, Oid *leaf)
{
	KeyValue key[MAX_KEY_COLUMNS];
	bool has_null = false;

	for (int i = 0; i < router->column_count; i++)
	{
		int index = cell_indexes[router->columns[i].attnum];

		if (index < 0 || cells[index].state == CELL_UNCHANGED)
			return false;
		has_null |= cells[index].state == CELL_NULL;
		key[i] = cells[index].state == CELL_NULL
		             ? (KeyValue){RANK_NULL}
		             : parse_value(router->columns[i].ordering, cells[index].text, cells[index].len);
	}

	/* No range contains a key with a NULL. */
	const Bound *bound = router->is_range && has_null ? &router->default_bound : find_bound(router, key);

	*leaf = bound->oid;
	return bound->subrouter == nullptr || partition_router_find_leaf(bound->subrouter, cells, cell_indexes, leaf);
}
