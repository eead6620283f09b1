"""The shipper's BigQuery client, as a Python object. It runs in driver.c, under ASan and UBSan."""

from __future__ import annotations

import base64
import fcntl
import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.cloud.bigquery_storage_v1.types import ProtoRows
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).resolve().parents[2]
MAX_THREADS = 16
FIELDS = [{"name": "id", "type": "INT64"}, {"name": "note", "type": "STRING"}]


def build_driver() -> Path:
    sanitizers = os.environ.get("WAL2BQ_CLOUD_SANITIZE", "address,undefined")
    build = ROOT / ".build" / f"cloud-{sanitizers.replace(',', '-')}"
    build.mkdir(parents=True, exist_ok=True)
    driver = build / "test/cloud/driver"
    settings = [f"BUILD={build}", f"SANITIZE={sanitizers}", "MODULES=common rows google bigquery", "CFLAGS=-g"]
    settings.append("LDFLAGS=-Wl,--wrap=g_get_monotonic_time,--wrap=cancellation_sleep")
    with open(build / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        environment = {**os.environ, "MAKEFLAGS": ""}
        subprocess.run(["make", "-sj2", "-C", ROOT / "shipper", *settings, driver], check=True, env=environment)
    return driver


@dataclass
class CallError(Exception):
    """The client's Error; `rows` are the indexes of an append's row errors."""

    kind: str
    message: str
    hint: str
    rows: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return repr(self)


def get_result(response: dict[str, Any]) -> Any:
    if "error" in response:
        raise CallError(**response["error"])
    return response["result"]


def build_append_request(table: str, ids: list[int], note: str = "", column: str = "note") -> dict[str, str]:
    """For a table of dataset d, encoded by Google's own classes."""
    file = descriptor_pb2.FileDescriptorProto(name="row.proto")
    descriptor = file.message_type.add(name="Row")
    field_type = descriptor_pb2.FieldDescriptorProto
    descriptor.field.add(name="id", number=1, type=field_type.TYPE_INT64, label=field_type.LABEL_OPTIONAL)
    descriptor.field.add(name=column, number=2, type=field_type.TYPE_STRING, label=field_type.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    row: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))
    rows = ProtoRows(serialized_rows=[row(id=n, **{column: f"{note}#{n}"}).SerializeToString() for n in ids])
    return {
        "dataset": "d",
        "table": table,
        "descriptor": base64.b64encode(descriptor.SerializeToString()).decode(),
        "rows": base64.b64encode(ProtoRows.serialize(rows)).decode(),
    }


class Client:
    def __init__(self, driver: Path, environment: dict[str, str], log: Path) -> None:
        self._log = log
        with open(log, "w") as errors:
            self.process = subprocess.Popen(
                [driver], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True
            )

    def read_log(self) -> str:
        return self._log.read_text()

    def start(self, call: str, **arguments: Any) -> None:
        print(json.dumps({"call": call, **arguments}), file=self.process.stdin, flush=True)

    def finish(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, self.read_log()
        return get_result(json.loads(line))

    def call(self, call: str, **arguments: Any) -> Any:
        self.start(call, **arguments)
        return self.finish()

    def call_expecting_error(self, call: str, **arguments: Any) -> CallError:
        try:
            result = self.call(call, **arguments)
        except CallError as error:
            return error
        raise AssertionError(f"{call} succeeded: {result}")

    def append(self, *requests: dict[str, str]) -> list[CallError]:
        return [CallError(**result) for result in self.call("append", requests=requests)]

    def start_worker(self, index: int, call: str, cancelled: bool = False, **arguments: Any) -> None:
        """Runs the call in a new thread, which has a cancellation token of its own."""
        self.call("start_worker", worker=index, cancelled=cancelled, request=json.dumps({"call": call, **arguments}))

    def join_worker(self, index: int) -> Any:
        return get_result(self.call("join_worker", worker=index))

    def call_concurrently(self, call: str, **arguments: Any) -> list[Any]:
        for index in range(MAX_THREADS):
            self.start_worker(index, call, **arguments)
        return [self.join_worker(index) for index in range(MAX_THREADS)]

    def close(self) -> None:
        """Fails if a sanitizer has reported an error."""
        try:
            self.process.communicate(timeout=10)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.read_log()
