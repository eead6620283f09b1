"""One dataset, accessed through Google's client libraries."""

import io
import re
import time
from collections.abc import Callable
from typing import Any

import grpc
from google.api_core.exceptions import GoogleAPICallError
from google.api_core.grpc_helpers import wrap_errors
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery as google_bigquery
from google.cloud.bigquery_storage_v1 import types
from google.cloud.bigquery_storage_v1.services.big_query_write.transports import BigQueryWriteGrpcTransport
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness.bigquery import BigQueryFixture

Field = descriptor_pb2.FieldDescriptorProto
WIRE_TYPES = {int: Field.TYPE_INT64, str: Field.TYPE_STRING}


class AppendError(Exception):
    pass


def encode_rows(rows: list[dict[str, Any]]) -> Any:
    """ProtoData. A bytes value goes into a string field unchecked."""
    file = descriptor_pb2.FileDescriptorProto(name="row.proto")
    descriptor = file.message_type.add(name="Row")
    for number, (name, value) in enumerate(rows[0].items(), 1):
        field_type = WIRE_TYPES.get(type(value), Field.TYPE_BYTES)
        descriptor.field.add(name=name, number=number, type=field_type, label=Field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))
    for field in descriptor.field:
        if field.type == Field.TYPE_BYTES:
            field.type = Field.TYPE_STRING
    serialized = [message(**row).SerializeToString() for row in rows]
    return {"writer_schema": {"proto_descriptor": descriptor}, "rows": {"serialized_rows": serialized}}


def describe_outcome(action: Callable[[], object]) -> str:
    """Runs `action`, and describes whether BigQuery accepted it."""
    try:
        result = action()
    except (GoogleAPICallError, AppendError) as error:
        return "rejected: " + re.sub(r" POST \S+", "", str(error).splitlines()[0])[:160]
    return "accepted" if result in (None, []) else f"accepted, giving {result!r}"


class ProbeDataset:
    def __init__(self, bigquery: BigQueryFixture) -> None:
        self.bigquery = bigquery
        self.dataset = bigquery.prefix
        self.path = f"{bigquery.project}.{self.dataset}"
        self.emulated = bool(bigquery.endpoints)
        bigquery.create_dataset(self.dataset)

        options = [("grpc.max_send_message_length", -1), ("grpc.default_compression_algorithm", grpc.Compression.Gzip)]
        client_arguments: dict[str, Any] = {}
        if self.emulated:
            endpoint = {"api_endpoint": bigquery.endpoints["endpoint"]}
            client_arguments = {"credentials": AnonymousCredentials(), "client_options": endpoint}
            self.channel = grpc.insecure_channel(bigquery.endpoints["grpc_endpoint"].removeprefix("http://"), options)
        else:
            self.channel = BigQueryWriteGrpcTransport.create_channel(options=options)
        self.client = google_bigquery.Client(bigquery.project, location=bigquery.location, **client_arguments)
        self._append_rows = wrap_errors(BigQueryWriteGrpcTransport(channel=self.channel).append_rows)

    def close(self) -> None:
        self.client.close()
        self.channel.close()

    def wait(self, seconds: float) -> None:
        """Sleeps, except on an emulator."""
        if not self.emulated:
            time.sleep(seconds)

    def query(self, statement: str) -> list[tuple[Any, ...]]:
        """Each "~" in `statement` is replaced by the dataset's path."""
        rows = self.client.query_and_wait(statement.replace("~", self.path))
        return [tuple(row) for row in rows]

    def load(self, table: str, lines: bytes) -> None:
        config = google_bigquery.LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON")
        config.schema = self.client.get_table(f"{self.path}.{table}").schema
        self.client.load_table_from_file(io.BytesIO(lines), f"{self.path}.{table}", job_config=config).result()

    def _format_stream_name(self, table: str) -> str:
        return f"projects/{self.bigquery.project}/datasets/{self.dataset}/tables/{table}/streams/_default"

    def append_batches(self, routing: str, batches: list[tuple[str, list[dict[str, Any]]]]) -> None:
        """Sends each table's rows as one request of a single call, whose routing header is `routing`."""
        requests = [
            types.AppendRowsRequest(write_stream=self._format_stream_name(table), proto_rows=encode_rows(rows))
            for table, rows in batches
        ]
        responses = self._append_rows(iter(requests), metadata=[("x-goog-request-params", routing)])
        for _, response in zip(requests, responses, strict=True):
            if response.row_errors or response.error.code:
                raise AppendError(response.row_errors[0].message if response.row_errors else response.error.message)

    def append(self, table: str, *rows: dict[str, Any]) -> None:
        self.append_batches(f"write_stream={self._format_stream_name(table)}", [(table, list(rows))])

    def append_when_ready(self, table: str, *rows: dict[str, Any]) -> None:
        """Retries until a new table is visible to the Write API."""
        for _ in range(60):
            if describe_outcome(lambda: self.append(table, *rows)) == "accepted":
                return
            self.wait(5)
        self.append(table, *rows)
