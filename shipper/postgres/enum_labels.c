#include "postgres/enum_labels.h"

typedef struct EnumLabel
{
	const char *text;
	size_t len;
} EnumLabel;

typedef struct EnumColumn
{
	int tuple_index;
	GArray *labels; /* of EnumLabel, sorted */
} EnumColumn;

static int
compare_labels(const void *a, const void *b)
{
	const EnumLabel *x = a;
	const EnumLabel *y = b;

	return x->len != y->len ? (x->len > y->len) - (x->len < y->len) : memcmp(x->text, y->text, x->len);
}

static void
clear_column(void *column)
{
	g_array_unref(((EnumColumn *) column)->labels);
}

void
enum_labels_clear(EnumLabels *labels)
{
	g_clear_pointer(&labels->columns, g_array_unref);
	g_clear_pointer(&labels->dependencies, g_ptr_array_unref);
}

static GArray *
start_column(EnumLabels *labels, int tuple_index)
{
	EnumColumn column = {tuple_index, g_array_new(false, false, sizeof(EnumLabel))};

	if (labels->columns == nullptr)
	{
		*labels = (EnumLabels){g_array_new(false, false, sizeof(EnumColumn)), g_ptr_array_new()};
		g_array_set_clear_func(labels->columns, clear_column);
	}
	g_array_append_val(labels->columns, column);
	return column.labels;
}

void
enum_labels_add_column(EnumLabels *labels, const Catalog *catalog, Oid type, int tuple_index)
{
	const PGresult *rows = catalog->dependencies;
	GArray *column_labels = nullptr;

	for (int row = result_find_row(rows, "type", type); result_get_integer(rows, row, "type") == type; row++)
	{
		const char *text = result_get_string(rows, row, "label");

		if (text == nullptr)
			continue;
		column_labels = column_labels ?: start_column(labels, tuple_index);
		g_array_append_vals(column_labels, &(EnumLabel){text, strlen(text)}, 1);
		g_ptr_array_add(labels->dependencies, (void *) result_get_string(rows, row, "dependency"));
	}
	if (column_labels != nullptr)
		g_array_sort(column_labels, compare_labels);
}

bool
enum_labels_cover_tuple(const EnumLabels *labels, const Cell *cells)
{
	for (unsigned i = 0; labels->columns != nullptr && i < labels->columns->len; i++)
	{
		const EnumColumn *column = &g_array_index(labels->columns, EnumColumn, i);
		const Cell *cell = &cells[column->tuple_index];

		if (cell->state == CELL_TEXT && bsearch(&(EnumLabel){cell->text, cell->len}, column->labels->data,
		                                        column->labels->len, sizeof(EnumLabel), compare_labels) == nullptr)
			return false;
	}
	return true;
}
