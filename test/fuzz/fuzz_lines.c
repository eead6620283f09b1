/* Lines, through the scanner and the three writers, under each style of layout. */
#include "fuzz.h"

#include "google/grpc.h"
#include "rows/rows.h"

static Layout *layouts[LAYOUT_PLAIN + 1];

/* Columns a to l are one of each kind, and A to L are arrays of them. */
static void
create_layouts()
{
	static char names[2 * (KIND_JSON + 1)][2];
	LayoutColumn columns[COUNT_OF(names) + 3] = {
	    [COUNT_OF(names)] = {"left out", "a_name_longer_than_a_chunk", nullptr, KIND_STRING, false, KIND_STRING},
	    {"x", "x", "x 2", KIND_INT64, false, KIND_STRING},
	    {"y", "y", "y", KIND_DATETIME, false, KIND_TIMESTAMP},
	};

	for (int i = 0; i < COUNT_OF(names); i++)
	{
		bool array = i > KIND_JSON;
		ValueKind kind = i % (KIND_JSON + 1);

		names[i][0] = (array ? 'A' : 'a') + kind;
		columns[i] = (LayoutColumn){names[i], names[i], names[i], kind, array, kind};
	}
	for (int style = 0; style < COUNT_OF(layouts); style++)
		layouts[style] = layout_new(style, 1, columns, COUNT_OF(columns));
}

static void
check_protobuf(const Buffer *out, int row_count)
{
	Bytes message = {out->data, out->len};
	ProtoField row, field;

	for (; proto_read_field(&message, &row); row_count--)
	{
		while (proto_read_field(&row.bytes, &field))
			;
		assert(row.bytes.len == 0);
	}
	assert(message.len == 0 && row_count == 0);
}

/* Any line with a head is treated as a copied row, so that every input reaches the values. */
static void
convert_to_avro(Line line)
{
	g_auto(Buffer) out = {};

	line.head.op = OP_COPY;
	if (row_add_avro(layouts[LAYOUT_LOG], &line, &out))
		assert(out.len > EPOCH_DIGITS + POS_DIGITS);
}

static void
convert_lines(LayoutStyle style, const char *at, const char *end)
{
	g_auto(Line) line = {};
	g_auto(Buffer) out = {};

	for (; line_scan(layouts[style], at, end, &line); at = line.head.next)
	{
		assert(line.head.next - 1 == memchr(at, '\n', end - at));
		out.len = 0;
		check_protobuf(&out, row_add_proto(layouts[style], &line, &out));
		if (style == LAYOUT_UPSERT)
			continue;
		if (style == LAYOUT_LOG)
			convert_to_avro(line);
		out.len = 0;
		row_add_json(layouts[style], &line, &out);
		assert(memchr(out.data, '\n', out.len) == out.data + out.len - 1);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *) data;
	g_auto(Buffer) unescaped = {};

	if (layouts[0] == nullptr)
		create_layouts();
	for (int style = 0; style < COUNT_OF(layouts); style++)
		convert_lines(style, text, text + size);
	assert(line_get_value_length(text, text + size) <= size);
	line_unescape(&unescaped, (Span){text, size});
	return 0;
}
