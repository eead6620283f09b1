/* The line scanner and the two writers. Expected numbers come from the C library, and bytes from the wire format. */
#undef NDEBUG
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "rows/decode.h"
#include "rows/rows.h"

#define POS "00000001016b374800000001016b36f000000002"
#define TIME "2027-01-04 10:00:00.123456Z"
#define HEAD(op)                                                                                                       \
	"{\"_rel\":16384,\"_table\":\"public.a\\\"b\",\"_op\":\"" op "\",\"_pos\":\"" POS "\",\"_lsn\":\"1/16B3748\""      \
	",\"_commit_time\":\"" TIME "\""
#define LOG_ROW_START(op, leaf)                                                                                        \
	"{\"_op\":\"" op "\",\"_leaf\":" leaf ",\"_commit_time\":\"" TIME "\",\"_pos\":\"002a" POS "\""

static const LayoutColumn columns[] = {
    {"id", "id", "id", KIND_INT64, false, KIND_INT64},
    {"Body Text", "a_field_name_past_one_chunk", "body", KIND_STRING, false, KIND_STRING},
    {"secret", "secret", nullptr, KIND_STRING, false, KIND_STRING},
    {"day", "day", "day_2", KIND_DATE, false, KIND_DATE},
    {"doc", "doc", "doc", KIND_JSON, false, KIND_JSON},
    {"tags", "tags", "tags", KIND_STRING, true, KIND_STRING},
};

static const char key_change_line[] =
    HEAD("update") ",\"_leaf\":7,\"_key\":\"2\",\"_old_key\":\"1\",\"id\":\"2\",\"day\":\"9999-12-31\","
                   "\"doc\":{\"a\": [1, \"}\\\"\\\\\"]},\"tags\":[\"x\",\"],\\n\"],\"_old\":{\"id\":\"1\"},"
                   "\"_unchanged\":[\"a_field_name_past_one_chunk\",\"secret\"],"
                   "\"_exact\":{\"secret\":\"s\",\"day\":\"infinity\"}}\n";

static Line line;
static Buffer out;

static Span
make_span(const char *text)
{
	return (Span){text, strlen(text)};
}

static bool
scan_line(const Layout *layout, const char *text)
{
	out.len = 0;
	return line_scan(layout, text, text + strlen(text), &line);
}

static bool
output_contains(const void *bytes, size_t len)
{
	return memmem(out.data, out.len, bytes, len) != nullptr;
}

#define OUTPUT_CONTAINS(text) output_contains(text, sizeof(text) - 1)

static void
expect_json(const Layout *layout, const char *text, const char *expected)
{
	assert(scan_line(layout, text));
	row_add_json(layout, &line, &out);
	if (strcmp(buffer_text(&out), expected) != 0)
	{
		fprintf(stderr, "expected %sbut got  %s", expected, out.data);
		abort();
	}
}

static void
test_head()
{
	const char text[] = HEAD("shape") ",\"shape\":{}}\nnext";
	LineHead head;

	assert(line_parse_head(text, text + strlen(text), &head));
	assert(head.table == 16384 && head.op == OP_SHAPE && head.commit == 0x1016B3748);
	assert(strncmp(head.pos, POS, POS_DIGITS) == 0 && strcmp(head.next, "next") == 0);
	assert(line_parse_time(head.commit_time) == 1799056800123456);
	assert(line_get_value_length(head.rest + strlen(",\"shape\":"), head.next) == 2);
}

static void
test_synthetic_line()
{
	g_auto(Buffer) text = {};
	LineHead head;

	line_start_synthetic(&text, "replace", POS "ignored", 1799056800123456, 7);
	buffer_add_text(&text, "}\n");
	assert(line_parse_head(text.data, text.data + text.len, &head) && head.op == OP_REPLACE && head.table == 0);
	assert(strncmp(head.pos, POS, POS_DIGITS) == 0 && line_get_leaf(&head) == 7);
	assert(line_parse_time(head.commit_time) == 1799056800123456);
}

static void
test_log_rows()
{
	g_autoptr(Layout) layout = layout_new(LAYOUT_LOG, 42, columns, COUNT_OF(columns));

	expect_json(
	    layout, key_change_line,
	    LOG_ROW_START("update", "7") ",\"_key\":\"2\",\"_old_key\":\"1\",\"_unchanged\":[\"body\"],"
	                                 "\"_exact\":{\"day_2\":\"infinity\"},\"id\":\"2\",\"day_2\":\"9999-12-31\","
	                                 "\"doc\":{\"a\": [1, \"}\\\"\\\\\"]},\"tags\":[\"x\",\"],\\n\"]}\n");
	expect_json(layout,
	            HEAD("insert") ",\"_key\":\"1\",\"id\":1,\"secret\":\"s\",\"doc\":2,\"_exact\":{\"secret\":\"\"}}\n",
	            LOG_ROW_START("insert", "0") ",\"_key\":\"1\",\"id\":1,\"doc\":2}\n");

	assert(!scan_line(layout, HEAD("insert") ",\"_key\":\"1\",\"doc\":2,\"id\":1}\n"));
	assert(!scan_line(layout, HEAD("insert") ",\"_key\":\"1\",\"id\":1,\"other\":2}\n"));
	assert(!scan_line(layout, HEAD("insert") ",\"_key\":\"1\",\"_unchanged\":[\"other\"]}\n"));
	assert(!scan_line(layout, HEAD("insert") ",\"id\":1}\n"));
	assert(!scan_line(layout, HEAD("gone") ",\"reason\":\"\"}\n"));
}

static void
test_events_match_any_layout()
{
	for (int column_count = 0; column_count <= COUNT_OF(columns); column_count += COUNT_OF(columns))
	{
		g_autoptr(Layout) layout = layout_new(LAYOUT_LOG, 42, columns, column_count);

		expect_json(layout, HEAD("truncate") ",\"_leaf\":4294967295}\n", LOG_ROW_START("truncate", "4294967295") "}\n");
		expect_json(layout, HEAD("replace") "}\n", LOG_ROW_START("replace", "0") "}\n");
		expect_json(layout, HEAD("stale") ",\"reason\":\"r\",\"mend\":\"\"}\n", LOG_ROW_START("stale", "0") "}\n");
		expect_json(layout, HEAD("refused") ",\"_key\":\"1\",\"reason\":\"big\"}\n",
		            LOG_ROW_START("refused", "0") ",\"_key\":\"1\"}\n");
		assert(line.reason.len == 5 && row_add_proto(layout, &line, &out) == 1);
	}
}

/* Each prefix lies at the end of its own allocation, where a sanitizer sees any read beyond it. */
static void
test_truncated_lines_are_rejected()
{
	g_autoptr(Layout) layout = layout_new(LAYOUT_LOG, 0, columns, COUNT_OF(columns));

	for (size_t len = 1; len <= strlen(key_change_line); len++)
	{
		g_autofree char *text = g_memdup2(key_change_line, len);
		LineHead head;

		assert(line_parse_head(text, text + len, &head) == (len == strlen(key_change_line)));
		assert(line_scan(layout, text, text + len, &line) == (len == strlen(key_change_line)));
	}
}

static void
test_upsert_rows()
{
	g_autoptr(Layout) layout = layout_new(LAYOUT_UPSERT, 42, columns, COUNT_OF(columns));

	assert(scan_line(layout, key_change_line) && row_add_proto(layout, &line, &out) == 2);
	assert(OUTPUT_CONTAINS("DELETE\x3a\x30"
	                       "002a/00000001016b3748/00000001016b36f0/000000020"));
	assert(OUTPUT_CONTAINS("UPSERT\x3a\x30"
	                       "002a/00000001016b3748/00000001016b36f0/000000021"));
	assert(OUTPUT_CONTAINS("\x12\x01"
	                       "1\x48\x01\x0a")); /* the old key and the old id end the first row */
	assert(OUTPUT_CONTAINS("{\"day\":\"infinity\"}"));
	assert(scan_line(layout, HEAD("truncate") "}\n") && row_add_proto(layout, &line, &out) == 0 && out.len == 0);
}

/* Whether a row of one column scans; if so, its protobuf is in out. */
static bool
convert_value(ValueKind kind, ValueKind target_kind, bool array, const char *value)
{
	LayoutColumn column = {"v", "v", "v", kind, array, target_kind};
	g_autoptr(Layout) layout = layout_new(LAYOUT_PLAIN, 0, &column, 1);
	g_autofree char *text = g_strdup_printf("{\"v\":%s}\n", value);
	bool is_match = scan_line(layout, text);

	if (is_match)
		row_add_proto(layout, &line, &out);
	return is_match;
}

/* The column is field 9, so its tag is 0x48 for a varint, 0x49 for a double and 0x4a for bytes. */
#define ASSERT_ENCODED_AS(kind, target_kind, array, value, bytes)                                                      \
	assert(convert_value(kind, target_kind, array, value) && out.len == sizeof(bytes) + 1 && out.data[0] == 0x0a &&    \
	       out.data[1] == sizeof(bytes) - 1 && OUTPUT_CONTAINS(bytes))
#define ASSERT_ENCODED(kind, value, bytes) ASSERT_ENCODED_AS(kind, kind, false, value, bytes)
#define ASSERT_REJECTED(kind, value) assert(!convert_value(kind, kind, false, value))

static void
test_protobuf_values()
{
	ASSERT_ENCODED(KIND_BOOL, "false", "\x48\x00");
	ASSERT_ENCODED(KIND_INT64, "0", "\x48\x00");
	ASSERT_ENCODED(KIND_INT64, "300", "\x48\xac\x02");
	ASSERT_ENCODED(KIND_INT64, "\"-9223372036854775808\"", "\x48\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01");
	ASSERT_ENCODED(KIND_FLOAT64, "\"-0\"", "\x49\0\0\0\0\0\0\0\x80");
	ASSERT_ENCODED(KIND_FLOAT64, "\"-Infinity\"", "\x49\0\0\0\0\0\0\xf0\xff");
	ASSERT_ENCODED(KIND_STRING, "\"\"", "\x4a\x00");
	ASSERT_ENCODED(KIND_STRING, "\"\\t\\u0000\\u00e9\\ud83d\\ude00\\\\\"", "\x4a\x09\t\0\xc3\xa9\xf0\x9f\x98\x80\\");
	ASSERT_ENCODED(KIND_BYTES, "\"\"", "\x4a\x00");
	ASSERT_ENCODED(KIND_BYTES, "\"/w==\"", "\x4a\x01\xff");
	ASSERT_ENCODED(KIND_BYTES, "\"AP8=\"", "\x4a\x02\x00\xff");
	ASSERT_ENCODED(KIND_DATE, "\"1969-12-31\"", "\x48\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01");
	ASSERT_ENCODED(KIND_JSON, "\"\\n\"", "\x4a\x04\"\\n\"");
	ASSERT_ENCODED_AS(KIND_INT64, KIND_INT64, true, "[1,\"2\"]", "\x48\x01\x48\x02");
	ASSERT_ENCODED_AS(KIND_JSON, KIND_JSON, true, "[[],{}]", "\x4a\x02[]\x4a\x02{}");
	ASSERT_ENCODED_AS(KIND_INT64, KIND_STRING, false, "-5", "\x4a\x02-5");
	ASSERT_ENCODED_AS(KIND_JSON, KIND_STRING, false, "\"\"", "\x4a\x02\"\"");
	ASSERT_ENCODED_AS(KIND_DATETIME, KIND_TIMESTAMP, false, "\"1970-01-01 00:00:00.000007\"", "\x48\x07");

	ASSERT_REJECTED(KIND_INT64, "\"9223372036854775808\"");
	ASSERT_REJECTED(KIND_INT64, "1.5");
	ASSERT_REJECTED(KIND_BOOL, "1");
	ASSERT_REJECTED(KIND_FLOAT64, "1e");
	ASSERT_REJECTED(KIND_NUMERIC, "\"NaN\"");
	ASSERT_REJECTED(KIND_STRING, "null");
	ASSERT_REJECTED(KIND_STRING, "\"\\x\"");
	ASSERT_REJECTED(KIND_STRING, "\"a\nb\"");
	ASSERT_REJECTED(KIND_BYTES, "\"abc\"");
	ASSERT_REJECTED(KIND_DATE, "\"infinity\"");
	ASSERT_REJECTED(KIND_TIMESTAMP, "\"2027-01-04 10:00:00Z\"");
	ASSERT_REJECTED(KIND_JSON, "[[]");
}

/* Around each size at which a length takes one more byte, with escapes that make the estimated length too large. */
static void
test_lengths()
{
	for (size_t len = 0; len < 16500; len += len < 300 || len > 16300 ? 1 : 1000)
	{
		g_auto(Buffer) text = {};
		const unsigned char *at;
		size_t sizes[2] = {};

		buffer_add_char(&text, '"');
		for (size_t i = 0; i < len; i++)
			buffer_add_text(&text, i % 19 ? "a" : "\\u0061");
		buffer_add_char(&text, '"');
		assert(convert_value(KIND_STRING, KIND_STRING, false, buffer_text(&text)));
		at = (const unsigned char *) buffer_text(&out);
		for (int i = 0; i < 2; i++, at++)
		{
			int shift = 0;

			do
				sizes[i] |= (size_t) (*++at & 0x7F) << 7 * shift++;
			while (*at & 0x80);
			assert((const char *) at + 1 + sizes[i] == out.data + out.len);
		}
		assert(sizes[1] == len && strspn((const char *) at, "a") == len);
	}
}

static void
test_names_that_need_the_option()
{
	LayoutColumn column = {"1 é", "1 é", "1 é", KIND_BOOL, false, KIND_BOOL};
	g_autoptr(Layout) layout = layout_new(LAYOUT_PLAIN, 0, &column, 1);

	out.len = 0;
	buffer_add(&out, layout_get_descriptor(layout)->data, layout_get_descriptor(layout)->len);
	assert(OUTPUT_CONTAINS("\xaa\x9b\xbc\xc7\x0d\x04"
	                       "1 é"));
}

static void
expect_float(const char *text)
{
	double expected = strtod(text, nullptr);
	double actual = decode_float(make_span(text));

	assert(actual == expected && signbit(actual) == signbit(expected));
}

static void
test_floats()
{
	unsigned short seed[3] = {1, 2, 3};
	char text[64];

	expect_float("-0.0");
	expect_float("5e-324");
	expect_float("9007199254740993");
	expect_float("18446744073709551617");
	for (int i = 0; i < 200000; i++)
	{
		double value = (erand48(seed) + erand48(seed) / 1e9 - 0.5) * pow(10, nrand48(seed) % 34 - 14);
		long long integer_part = (1LL << 52) + nrand48(seed);

		snprintf(text, sizeof(text), "%.*g", i % 21, value);
		expect_float(text);
		snprintf(text, sizeof(text), "%.*f", i % 30, value);
		expect_float(text);

		/* Halfway between two doubles, and just to either side. */
		snprintf(text, sizeof(text), "%lld.%d", integer_part, 499 + i % 3);
		expect_float(text);
	}
}

static void
test_every_day()
{
	for (int64_t day = -719162; day <= 2932896; day += day > -1000 && day < 50000 ? 1 : 97)
	{
		int64_t time = day * 86400000000 + (day + 719162) * 23656;

		out.len = 0;
		line_add_time(&out, time);
		assert(decode_date(make_span(buffer_text(&out))) == day);
		assert(line_parse_time(span_unquote(make_span(out.data))) == time);
	}
}

int
main()
{
	test_head();
	test_synthetic_line();
	test_log_rows();
	test_events_match_any_layout();
	test_truncated_lines_are_rejected();
	test_upsert_rows();
	test_protobuf_values();
	test_lengths();
	test_names_that_need_the_option();
	test_floats();
	test_every_day();
	line_clear(&line);
	buffer_free(&out);
	return 0;
}
