"""The discarding sink (test/bench/sink), and the decoding of its receipts."""

import contextlib
import functools
import io
import os
import re
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro
from google.cloud.bigquery_storage_v1.types import AppendRowsRequest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import ROOT
from localbq.client import Server
from torture.tokens import make_certificate

from benchmarks.resource_monitor import run_process

RECEIPT_HEADER = struct.Struct("=dII")
RECEIPT_APPEND = 1
MESSAGE_HEADER = struct.Struct(">BI")
GZIP_WINDOW = 31
FILE_MAGIC = re.compile(rb"Obj\x01|\x1f\x8b")
AVRO_SYNC_SIZE = 16


@dataclass(frozen=True)
class Receipt:
    """One acknowledged append request or load job. Only an append has a request."""

    time: float
    is_for_log_table: bool
    rows: int
    request: Any = None


@functools.cache
def build_sink() -> Path:
    program = ROOT / ".build" / "bench" / "sink"
    program.parent.mkdir(parents=True, exist_ok=True)
    sources = (ROOT / "test/bench/sink").glob("*.c")
    flags = ["-std=gnu23", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-pthread"]
    packages = ["glib-2.0", "libnghttp2", "libmicrohttpd", "libcurl", "libisal", "openssl"]
    library_flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", *packages], text=True).split()
    subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-o", program, *library_flags], check=True)
    return program


def decode_append(time: float, body: bytes) -> Iterator[Receipt]:
    offset = 0
    while offset < len(body):
        _, size = MESSAGE_HEADER.unpack_from(body, offset)
        offset += MESSAGE_HEADER.size + size
        request = AppendRowsRequest.pb().FromString(zlib.decompress(body[offset - size : offset], GZIP_WINDOW))
        is_for_log_table = request.write_stream.endswith("__log/streams/_default")
        yield Receipt(time, is_for_log_table, len(request.proto_rows.rows.serialized_rows), request)


def count_avro_rows(data: bytes) -> int:
    """In a multipart upload, the closing boundary follows the last sync marker."""
    file = io.BytesIO(data)
    fastavro.block_reader(file)
    sync_marker = data[file.tell() - AVRO_SYNC_SIZE : file.tell()]
    blocks = fastavro.block_reader(io.BytesIO(data[: data.rindex(sync_marker) + AVRO_SYNC_SIZE]))
    return sum(block.num_records for block in blocks)


def decode_load(time: float, body: bytes) -> Receipt:
    magic = FILE_MAGIC.search(body)
    assert magic is not None
    data = body[magic.start() :]
    if data.startswith(b"Obj"):
        return Receipt(time, True, count_avro_rows(data))
    return Receipt(time, True, zlib.decompressobj(GZIP_WINDOW).decompress(data).count(b"\n"))


@functools.cache
def make_row_class(descriptor: bytes) -> Any:
    message = descriptor_pb2.DescriptorProto.FromString(descriptor)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", message_type=[message]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))


def decode_appended_rows(receipts: list[Receipt]) -> Iterator[tuple[float, Any]]:
    """A request with no schema uses the schema of the previous request for its table."""
    descriptors: dict[str, bytes] = {}
    for receipt in receipts:
        stream, data = receipt.request.write_stream, receipt.request.proto_rows
        descriptor = data.writer_schema.proto_descriptor.SerializeToString() or descriptors[stream]
        descriptors[stream] = descriptor
        for row in data.rows.serialized_rows:
            yield receipt.time, make_row_class(descriptor).FromString(row)


@dataclass(frozen=True)
class Sink:
    rest_port: int
    grpc_port: int
    certificate: Path
    file: Path

    def read_new_receipts(self) -> list[Receipt]:
        """Returns the receipts written since the last call. No shipper may be running."""
        receipts: list[Receipt] = []
        with open(self.file, "r+b") as file:
            while header := file.read(RECEIPT_HEADER.size):
                time, kind, size = RECEIPT_HEADER.unpack(header)
                body = file.read(size)
                receipts += decode_append(time, body) if kind == RECEIPT_APPEND else [decode_load(time, body)]
            file.truncate(0)
        return receipts


@contextlib.contextmanager
def start_sink(server: Server) -> Iterator[Sink]:
    with tempfile.TemporaryDirectory() as directory:
        certificate, key = make_certificate(Path(directory))
        file = Path(directory, "receipts")
        with run_process([build_sink(), server.url, server.grpc_url, certificate, key, file]) as process:
            assert process.stdout is not None
            yield Sink(int(process.stdout.readline()), int(process.stdout.readline()), certificate, file)
