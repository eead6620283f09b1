"""The Storage Write API: AppendRows on default streams."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import parse_qs

import grpc
from google.cloud.bigquery_storage_v1 import types
from google.protobuf.message import DecodeError

from ..client import LoggedConnection, LoggedRequest
from ..data import cdc
from ..data.database import Connection
from ..data.faults import ActiveFault
from ..data.project import Project, get_project
from ..data.table import Column, Row, Table
from .http import internal_error
from .proto_rows import CHANGE_SEQUENCE, CHANGE_TYPE, RowDecoder, make_message_class
from .write_errors import AppendRowsResponse, WriteError, invalid_argument, write_error

AppendRowsRequest: Any = types.AppendRowsRequest.pb()

MAX_REQUEST_BYTES = 20_000_000
MAX_ROW_ERRORS = 100
MAX_CDC_COLUMNS = 2000
STREAMED_DAYS_BACK, STREAMED_DAYS_AHEAD = 3650, 366
_STREAM = re.compile(r"projects/([^/]+)/datasets/([^/]+)/tables/([^/]+)(?:/streams)?/_default")


class _Call:
    def __init__(self, metadata: list[tuple[str, Any]]) -> None:
        self._authorization = dict(metadata).get("authorization", "")
        self._routing = parse_qs("&".join(value for key, value in metadata if key == "x-goog-request-params"))
        self._stream = ""
        self._switched = False
        self._message: Any = None
        self._default_interpretation = 0
        self._is_cdc: bool | None = None
        self._known_columns: dict[Table, set[str]] = {}
        self._connection = LoggedConnection()

    def close(self) -> None:
        self._connection.is_open = False

    def answer(self, data: bytes) -> bytes:
        request = self._read(data)
        match = _STREAM.fullmatch(self._stream)
        if not match:
            raise invalid_argument(f"The local BigQuery has only default streams, not '{self._stream}'")
        project, name = get_project(match[1]), f"{match[2]}.{match[3]}"
        if self._connection.request_count == 0:
            project.connections.append(self._connection)
        self._connection.request_count += 1
        if project.connection_rate:
            time.sleep(len(data) / project.connection_rate)
        entry = LoggedRequest("append", [name], bytes=len(data))
        project.log.append(entry)
        try:
            if not project.accepts(self._authorization):
                raise write_error("authError", "")
            fault = project.faults.find_triggered_fault("append", [name])
            _inject_fault_before(fault, self._stream)
            entry.rows = self._append(project, match[2], match[3], request)
            return _inject_fault_after(fault, self._stream) or _make_success_response(self._stream)
        except WriteError as error:
            entry.error = error.code.name
            if not error.in_band:
                raise
            return error.response().SerializeToString()

    def _read(self, data: bytes) -> Any:
        if len(data) > MAX_REQUEST_BYTES:
            raise invalid_argument(f"AppendRows request too large: {len(data)} limit {MAX_REQUEST_BYTES}")
        try:
            request = AppendRowsRequest.FromString(data)
        except DecodeError:
            raise WriteError(grpc.StatusCode.INTERNAL, "Could not parse the request") from None
        if not self._stream:
            routed = self._routing.get("write_stream") == [request.write_stream] or "write_location" in self._routing
            if not routed:
                raise write_error("cannotRoute", "")
        elif request.write_stream not in ("", self._stream):
            self._switched, self._message = True, None
        if not request.write_stream and (self._switched or not self._stream):
            raise invalid_argument("write_stream is required on the first request, and on all after a switch")
        self._stream = request.write_stream or self._stream
        if request.proto_rows.HasField("writer_schema"):
            self._message = make_message_class(request.proto_rows.writer_schema.proto_descriptor.SerializeToString())
        if not self._message:
            raise invalid_argument("The first request for a stream must have proto_rows.writer_schema")
        if request.HasField("offset") or not request.proto_rows.rows.serialized_rows:
            raise invalid_argument("Rows must be specified, and a default stream takes no offset")
        self._default_interpretation = request.default_missing_value_interpretation or self._default_interpretation
        return request

    def _get_known_columns(self, project: Project, table: Table) -> list[Column]:
        """A connection never learns of a column that became visible after its first request for the table."""
        visible = _get_visible_columns(project, table)
        known = self._known_columns.setdefault(table, {column.name for column in visible})
        return [column for column in visible if column.name in known]

    def _append(self, project: Project, dataset: str, name: str, request: Any) -> int:
        def uses_default(column: str) -> bool:
            interpretation = request.missing_value_interpretations.get(column, self._default_interpretation)
            return interpretation == AppendRowsRequest.DEFAULT_VALUE

        rows = request.proto_rows.rows.serialized_rows
        with project.lock:
            table = _get_visible_table(project, dataset, name)
            decoder = RowDecoder(self._message, table, self._get_known_columns(project, table), uses_default)
            if self._is_cdc not in (None, decoder.is_cdc):
                raise invalid_argument("The given value is not a valid CHANGE_TYPE")
            self._is_cdc = decoder.is_cdc
            if decoder.is_cdc and not (table.role("primary key") and len(table.columns) <= MAX_CDC_COLUMNS):
                raise invalid_argument(f"Table {table} needs a primary key, and at most 2000 columns, for upserts")
            rejected_indexes = project.faults.find_rejected_rows("append", table.short_name, rows)
            decoded = _decode(table, decoder, rows, dict.fromkeys(rejected_indexes, "Injected refusal"))
            if decoder.is_cdc:
                table.changes = table.changes or cdc.Changes(table)
                table.changes.add(decoded)
            else:
                with Connection() as db:
                    table.insert(db, decoded, streamed=True)
            table.last_streamed = project.clock.now()
        return len(rows)


def _get_visible_table(project: Project, dataset: str, name: str) -> Table:
    table, path = project.find_table(dataset, name), f"projects/{project.name}/datasets/{dataset}/tables/{name}"
    if not table:
        raise write_error("accessDenied", path)
    if table.created_elapsed > project.get_visibility_cutoff(project.table_delay):
        raise write_error("recreated", str(table)) if table.recreated else write_error("accessDenied", path)
    if table.is_view:
        raise invalid_argument(f"Cannot write to {table}, which is a view")
    return table


def _get_visible_columns(project: Project, table: Table) -> list[Column]:
    visibility_cutoff = project.get_visibility_cutoff(project.schema_delay)
    return [
        column
        for column in table.columns
        if column.added < table.first_defined or column.added_elapsed <= visibility_cutoff
    ]


def _decode(table: Table, decoder: RowDecoder, rows: list[bytes], errors: dict[int, str]) -> list[Any]:
    """Rows, or changes for CDC. One invalid row fails the whole request."""
    required = [column for column in table.columns if column.required]
    key = table.role("primary key")
    dated = table.role("partitioning") if "timePartitioning" in table.resource else []
    today = table.clock.now().date()
    decoded: list[Any] = []
    for index, data in enumerate(rows):
        try:
            row = decoder.decode(data)
            change = decoder.is_cdc and cdc.read_change(row, row.pop(CHANGE_TYPE, None), row.pop(CHANGE_SEQUENCE, None))
            for column in required:
                if row[column.stored] is None and not (change and change.is_delete and column not in key):
                    raise ValueError(f"Missing required field: {column.name}.")
            for column in dated:
                _check_partition(row, column, today)
            decoded.append(change or row)
        except ValueError as problem:
            errors[index] = str(problem)
    if errors:
        error = invalid_argument("Errors found while processing rows. Please refer to the row_errors field.", True)
        error.row_errors = dict(sorted(errors.items())[:MAX_ROW_ERRORS])
        raise error
    return decoded


def _check_partition(row: Row, column: Column, today: date) -> None:
    value = row[column.stored]
    day = value.date() if isinstance(value, datetime) else value
    if day and not today - timedelta(STREAMED_DAYS_BACK) <= day <= today + timedelta(STREAMED_DAYS_AHEAD):
        raise ValueError(
            f"Value {value} for field {column.name} is outside the allowed bounds. You can only stream to partitions of"
            f" date range within {STREAMED_DAYS_BACK} days in the past and {STREAMED_DAYS_AHEAD} days in the future"
        )


def _make_success_response(stream: str) -> bytes:
    response = AppendRowsResponse(write_stream=stream)
    response.append_result.SetInParent()
    return response.SerializeToString()


def _make_injected_error(fault: ActiveFault, stream: str) -> WriteError:
    spec = fault.spec
    return write_error("accessDenied" if spec.action == "deny" else spec.reason, stream, spec.message, spec.in_band)


def _inject_fault_before(fault: ActiveFault | None, stream: str) -> None:
    if fault and fault.spec.action in ("error", "deny"):
        raise _make_injected_error(fault, stream)
    if fault and fault.spec.action == "stall":
        fault.hold()


def _inject_fault_after(fault: ActiveFault | None, stream: str) -> bytes | None:
    """Returns the injected error response, if any."""
    if not fault:
        return None
    match fault.spec.action:
        case "slow":
            time.sleep(fault.spec.seconds)
        case "error_after":
            raise _make_injected_error(fault, stream)
        case "lose_reply":
            raise write_error("backendError", stream)
        case "truncate_reply":
            return _make_success_response(stream)[:-4]
        case "garbage_reply":
            return b"\xff" * 16
    return None


def _append_rows(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    call = _Call([(key, value) for key, value in context.invocation_metadata()])
    if not context.add_callback(call.close):
        call.close()
    for data in requests:
        try:
            yield call.answer(data)
        except Exception as exception:
            error = exception if isinstance(exception, WriteError) else invalid_argument(internal_error().message)
            context.abort(error.code, error.message)


def start(port: int, key_and_certificate: tuple[bytes, bytes] | None) -> tuple[grpc.Server, int]:
    options = [("grpc.max_receive_message_length", 256 * 2**20), ("grpc.so_reuseport", 0)]
    methods: dict[str, Any] = {"AppendRows": grpc.stream_stream_rpc_method_handler(_append_rows)}
    handler = grpc.method_handlers_generic_handler("google.cloud.bigquery.storage.v1.BigQueryWrite", methods)
    server = grpc.server(ThreadPoolExecutor(max_workers=512), [handler], options=options)
    if key_and_certificate:
        port = server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([key_and_certificate]))
    else:
        port = server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    return server, port
