/* A row of COPY text, split and written as a line. Any text is valid for these columns, so the line must scan. */
#include "fuzz.h"

#include "format/line.h"
#include "rows/rows.h"
#include "postgres/copy_text.h"
#include "postgres/column_hasher.h"

#define COLUMNS 3

static RelationSchema keyed, keyless;
static Layout *layout;

static void
build_schema(RelationSchema *schema, RelationColumn *columns, bool with_key)
{
	ColumnType text = map_column_type(&(CatalogType){.oid = 25, .length = -1}, false);
	ColumnType texts = map_column_type(
	    &(CatalogType){.length = -1, .output = "array_out", .element_oid = 25, .delimiter = ','}, false);

	columns[0] = (RelationColumn){.attnum = 1, .name = "a", .type = text, .key = with_key};
	columns[1] = (RelationColumn){.attnum = 2, .name = "b", .type = text};
	columns[2] = (RelationColumn){.attnum = 3, .name = "c", .type = texts};
	*schema =
	    (RelationSchema){.oid = 1, .namespace_name = "s", .name = "t", .columns = columns, .column_count = COLUMNS};
	relation_schema_prepare(schema);
}

static void
set_up()
{
	static RelationColumn columns[2][COLUMNS];
	const LayoutColumn mapped[COLUMNS] = {
	    {"a", "a", "a", KIND_STRING, false, KIND_STRING},
	    {"b", "b", "b", KIND_STRING, false, KIND_STRING},
	    {"c", "c", "c", KIND_STRING, true, KIND_STRING},
	};

	build_schema(&keyed, columns[0], true);
	build_schema(&keyless, columns[1], false);
	layout = layout_new(LAYOUT_LOG, 1, mapped, COLUMNS);
}

static void
check_line(const RelationSchema *schema, Cell *cells)
{
	RowWriter writer = {.sha256 = sha256_compute};
	g_auto(Buffer) out = {};
	g_auto(Line) line = {};
	LinePosition position;

	line_position_begin_transaction(&position, 1, 0);
	line_position_set_change(&position, 1, 0);
	assert(line_add_row(&out, &writer, schema, &position, &(Row){.op = ROW_COPY, .cells = cells}) == ROW_WRITTEN);
	assert(line_scan(layout, out.data, out.data + out.len, &line) && line.head.next == out.data + out.len);
	assert((line.values[1].len == 0) == (cells[1].state == CELL_NULL));
	row_writer_free(&writer);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *row = g_memdup2(data, size);
	Cell cells[COLUMNS];

	if (layout == nullptr)
		set_up();
	if (copy_text_split_row(row, size, cells, COLUMNS))
	{
		check_line(&keyless, cells);
		if (cells[0].state == CELL_TEXT)
			check_line(&keyed, cells);
	}
	return 0;
}
