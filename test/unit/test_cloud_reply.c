/* The parser of AppendRows responses, on valid, truncated and corrupt input. */
#undef NDEBUG
#include <assert.h>

#include "bigquery/client.h"

#define BYTES(literal) ((Bytes){literal, sizeof(literal) - 1})

#define SUCCESS "\x0a\x00\x2a\x01s"
#define UNAVAILABLE                                                                                                    \
	"\x12\x07\x08\x0e\x12\x03"                                                                                         \
	"b\xff"                                                                                                            \
	"d"
#define ROW_ERROR(index) "\x22\x08\x08" index "\x10\x01\x1a\x02no"

static Buffer three_rows;
static Append append = {.rows = &three_rows};

/* From a copy of the exact size, so that a sanitizer sees a read past the end. */
static bool
parse_response(Bytes response)
{
	g_autofree char *copy = g_memdup2(response.data, response.len);

	append_clear_errors(&append);
	append.error.kind = ERROR_BUSY;

	bool is_valid = append_parse_response((Bytes){copy, response.len}, &append);

	assert(is_valid == (append.error.kind != ERROR_BUSY));
	assert(append.row_errors == nullptr || append.error.kind == ERROR_INVALID);
	ARRAY_EACH (const RowError, row, append.row_errors)
		assert(row->index >= 0 && row->index < 3);
	return is_valid;
}

static void
test_results()
{
	assert(parse_response(BYTES(SUCCESS)) && append.error.kind == ERROR_NONE);
	assert(parse_response(BYTES("\x79unknown!\x75????" SUCCESS)) && append.error.kind == ERROR_NONE);

	assert(parse_response(BYTES(UNAVAILABLE)) && append.error.kind == ERROR_RETRY);
	assert(string_equal(append.error.message, "b\uFFFDd (gRPC status 14)"));
	assert(parse_response(BYTES(SUCCESS UNAVAILABLE)) && append.error.kind == ERROR_RETRY);

	assert(parse_response(BYTES(ROW_ERROR("\x00") ROW_ERROR("\x02"))) && append.row_errors->len == 2);
	assert(((RowError *) append.row_errors->pdata[1])->index == 2);
	assert(string_equal(((RowError *) append.row_errors->pdata[1])->message, "no"));
}

static void
test_malformed_responses()
{
	assert(!parse_response(BYTES("")));
	assert(!parse_response(BYTES("\x08\x01")));
	assert(!parse_response(BYTES(SUCCESS "\x00")));
	assert(!parse_response(BYTES(ROW_ERROR("\x01") ROW_ERROR("\x03"))));
	assert(!parse_response(BYTES("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")));
	for (size_t len = 0; len < sizeof(UNAVAILABLE) - 1; len++)
		assert(!parse_response((Bytes){UNAVAILABLE, len}));
}

static void
test_corrupt_bytes()
{
	char response[] = UNAVAILABLE ROW_ERROR("\x01") SUCCESS;

	for (size_t offset = 0; offset < sizeof(response) - 1; offset++)
		for (int step = 0; step < 256; step++)
		{
			response[offset]++;
			parse_response(BYTES(response));
		}
}

static void
test_framing()
{
	Bytes body = BYTES("\0\0\0\0\2ab\0\0\0\0\0\0\0\0\0\2c");
	Bytes message;

	assert(grpc_read_message(&body, &message) && message.len == 2 && message.data[1] == 'b');
	assert(grpc_read_message(&body, &message) && message.len == 0);
	assert(!grpc_read_message(&body, &message));
	assert(!grpc_read_message(&BYTES("\1\0\0\0\0"), &message));
	assert(!grpc_read_message(&BYTES("\0\xff\xff\xff\xff"), &message));
}

int
main()
{
	buffer_add(&three_rows, "\x0a\x00\x0a\x01x\x0a\x00", 7);
	test_results();
	test_malformed_responses();
	test_corrupt_bytes();
	test_framing();
	append_clear_errors(&append);
	buffer_free(&three_rows);
	return 0;
}
