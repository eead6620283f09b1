/* Parses the responses of AppendRows, which are untrusted input. An error's message is only the cause. */
#include "bigquery/client.h"
#include "format/utf8.h"

/* Field numbers, from google/cloud/bigquery/storage/v1/storage.proto and google/rpc/status.proto. */
enum
{
	RESPONSE_RESULT = 1,
	RESPONSE_ERROR = 2,
	RESPONSE_ROW_ERRORS = 4,
	ROW_ERROR_INDEX = 1,
	ROW_ERROR_MESSAGE = 3,
	STATUS_CODE = 1,
	STATUS_MESSAGE = 2,
	STATUS_DETAILS = 3,
	ANY_TYPE_URL = 1,
	ANY_VALUE = 2,
	STORAGE_ERROR_CODE = 1,

	/* Values of that last field. */
	STORAGE_TABLE_NOT_FOUND = 1,
	STORAGE_EXTRA_FIELDS = 7,
	STORAGE_KMS_SERVICE_ERROR = 13
};

static bool
is_message(Bytes bytes)
{
	while (proto_read_field(&bytes, &(ProtoField){}))
		continue;
	return bytes.len == 0;
}

/* The last field with this number; all zeros if there is none. */
static ProtoField
find_field(Bytes message, uint64_t number)
{
	ProtoField field, found = {};

	while (proto_read_field(&message, &field))
		if (field.number == number)
			found = field;
	return found;
}

static bool
contains_text(Bytes bytes, const char *text)
{
	return bytes.len > 0 && memmem(bytes.data, bytes.len, text, strlen(text)) != nullptr;
}

static uint64_t
get_storage_error_code(Bytes status)
{
	ProtoField detail;

	while (proto_read_field(&status, &detail))
		if (detail.number == STATUS_DETAILS &&
		    contains_text(find_field(detail.bytes, ANY_TYPE_URL).bytes, ".StorageError"))
			return find_field(find_field(detail.bytes, ANY_VALUE).bytes, STORAGE_ERROR_CODE).value;
	return 0;
}

static ErrorKind
classify_status(GrpcCode code, uint64_t storage_code, Bytes message)
{
	/*
	 * OK means that the call ended with requests unanswered. After UNAUTHENTICATED in a response, the next call
	 * determines whether the token is invalid.
	 */
	static const GrpcCode transient_codes[] = {
	    GRPC_OK,      GRPC_CANCELLED, GRPC_UNKNOWN,     GRPC_DEADLINE_EXCEEDED, GRPC_RESOURCE_EXHAUSTED,
	    GRPC_ABORTED, GRPC_INTERNAL,  GRPC_UNAVAILABLE, GRPC_UNAUTHENTICATED};

	if (storage_code == STORAGE_KMS_SERVICE_ERROR)
		return ERROR_RETRY;
	if (storage_code == STORAGE_TABLE_NOT_FOUND || storage_code == STORAGE_EXTRA_FIELDS)
		return ERROR_NOT_FOUND;
	if (code == GRPC_INVALID_ARGUMENT && contains_text(message, "Input schema has more fields than BigQuery schema"))
		return ERROR_NOT_FOUND;
	if (code == GRPC_INVALID_ARGUMENT && contains_text(message, "Cannot route on empty project id"))
		return ERROR_RETRY;
	for (int i = 0; i < COUNT_OF(transient_codes); i++)
		if (code == transient_codes[i])
			return ERROR_RETRY;
	if (code == GRPC_NOT_FOUND || code == GRPC_PERMISSION_DENIED)
		return ERROR_NOT_FOUND;
	return ERROR_INVALID;
}

static char *
copy_as_valid_utf8(Bytes bytes)
{
	Buffer text = {};

	utf8_add_replaced(&text, bytes.data, bytes.len);
	return buffer_text(&text);
}

void
append_set_status_error(GrpcCode code, Bytes message, Bytes details, Error *error)
{
	g_autofree char *text = copy_as_valid_utf8(message);

	error_set(error, classify_status(code, get_storage_error_code(details), message), "%s (gRPC status %d)",
	          *text ? text : "the request was not answered", code);
	if (code == GRPC_PERMISSION_DENIED)
		error_set_hint(error, DATA_ROLE_HINT);
	else if (code == GRPC_UNIMPLEMENTED)
		error_set_hint(error, "Check --grpc-endpoint, or use --transport load.");
}

static void
free_row_error(void *row_error)
{
	g_free(((RowError *) row_error)->message);
	g_free(row_error);
}

/* NULL if one is malformed or its index is not that of one of rows, because the caller uses it to find the row. */
static GPtrArray *
parse_row_errors(Bytes response, Bytes rows)
{
	g_autoptr(GPtrArray) row_errors = g_ptr_array_new_with_free_func(free_row_error);
	uint64_t row_count = 0;
	ProtoField field;

	while (proto_read_field(&rows, &field))
		row_count++;
	while (proto_read_field(&response, &field))
	{
		uint64_t index = find_field(field.bytes, ROW_ERROR_INDEX).value;

		if (field.number != RESPONSE_ROW_ERRORS)
			continue;
		if (field.bytes.data == nullptr || !is_message(field.bytes) || index >= row_count)
			return nullptr;

		RowError row_error = {index, copy_as_valid_utf8(find_field(field.bytes, ROW_ERROR_MESSAGE).bytes)};

		g_ptr_array_add(row_errors, g_memdup2(&row_error, sizeof(row_error)));
	}
	return g_steal_pointer(&row_errors);
}

bool
append_parse_response(Bytes response, Append *append)
{
	Bytes result = find_field(response, RESPONSE_RESULT).bytes;
	Bytes status = find_field(response, RESPONSE_ERROR).bytes;

	g_assert(append->row_errors == nullptr);
	if (!is_message(response) || !is_message(result) || !is_message(status))
		return false;
	if (find_field(response, RESPONSE_ROW_ERRORS).number != 0)
	{
		if ((append->row_errors = parse_row_errors(response, (Bytes){append->rows->data, append->rows->len})) ==
		    nullptr)
			return false;
		error_set(&append->error, ERROR_INVALID, "BigQuery rejected %u of the rows: %s", append->row_errors->len,
		          ((const RowError *) append->row_errors->pdata[0])->message);
	}
	else if (status.data != nullptr)
		append_set_status_error((GrpcCode) (find_field(status, STATUS_CODE).value & INT32_MAX),
		                        find_field(status, STATUS_MESSAGE).bytes, status, &append->error);
	else if (result.data != nullptr) /* on the default stream it is empty, but present */
		append->error = (Error){};
	else
		return false;
	append->is_status_error = status.data != nullptr && append->row_errors == nullptr;
	return true;
}

void
append_clear_errors(Append *append)
{
	g_clear_pointer(&append->row_errors, g_ptr_array_unref);
}
