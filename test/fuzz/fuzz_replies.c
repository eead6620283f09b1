/* The replies of AppendRows: framed responses, and a serialised status. */
#include "fuzz.h"

#include "bigquery/client.h"

constexpr int ROW_COUNT = 3;

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char three_empty_rows[] = {0x0A, 0, 0x0A, 0, 0x0A, 0};
	const Buffer rows = {three_empty_rows, sizeof(three_empty_rows), 0};
	const Bytes input = {(const char *) data, size};
	Bytes rest = input, response = input;
	Error error;

	do
	{
		Append append = {.table = {"d", "t"}, .rows = &rows};

		append_parse_response(response, &append);
		ARRAY_EACH (RowError, row, append.row_errors)
			assert(row->index >= 0 && row->index < ROW_COUNT && append.error.kind != ERROR_NONE);
		append_clear_errors(&append);
	} while (grpc_read_message(&rest, &response));

	append_set_status_error(size % (GRPC_UNAUTHENTICATED + 2), input, input, &error);
	assert(error.kind != ERROR_NONE);
	return 0;
}
