"""The shipper's source layer, through driver.c."""

import json
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.postgres import Database

Json = dict[str, Any]
HEAD = ("_rel", "_table", "_op", "_pos", "_lsn", "_commit_time")


class SourceError(Exception):
    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(f"{kind}: {message} {hint}")
        self.kind, self.message, self.hint = kind, message, hint


class Line(dict[str, Any]):
    raw: str

    @property
    def body(self) -> str:
        """The line's bytes after its head."""
        return self.raw.split(self["_commit_time"] + '"', 1)[1]

    @property
    def members(self) -> Json:
        return {name: value for name, value in self.items() if name not in HEAD}


@dataclass
class CopyResult:
    begin: Json | None = None
    rows: list[Line] = field(default_factory=list)
    failure: Json | None = None


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def get_oid(database: Database, table: str) -> int:
    return int(database.fetch_value("SELECT %s::regclass::oid", [table]))


def filter_rows(lines: list[Line]) -> list[Line]:
    return [line for line in lines if line["_op"] in ("insert", "update", "delete")]


def get_operations(lines: list[Line]) -> list[str]:
    return [line["_op"] for line in lines if line["_op"] != "shape"]


class Source:
    def __init__(self, driver: Path, config: Path, environment: dict[str, str] | None) -> None:
        self.config = config
        self.slot = json.loads(config.read_text())["slot"]
        self.log_path = config.with_suffix(".log")
        with open(self.log_path, "w") as log:
            command = [str(driver), "--config", str(config)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8", env=environment
            )
        self.lines: list[Line] = []

    def close(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=30)
        assert self.process.returncode in (0, -signal.SIGTERM), self.read_log()

    def read_log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def send(self, *call: Any) -> None:
        self.write(json.dumps(call))

    def write(self, text: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def receive(self) -> Json:
        """The next response or event. Lines that come first are added to self.lines."""
        assert self.process.stdout
        while text := self.process.stdout.readline():
            item = Line(json.loads(text))
            if "_op" not in item:
                return item
            item.raw = text
            self.lines.append(item)
        raise AssertionError(f"the driver exited: {self.read_log()}")

    def receive_result(self) -> Any:
        item = self.receive()
        if "error" in item:
            raise SourceError(**item["error"])
        return item["result"]

    def call(self, *call: Any) -> Any:
        self.send(*call)
        return self.receive_result()

    def start(self) -> Source:
        """Creates the slot and opens the stream."""
        self.call("open_stream", self.call("create_slot"))
        return self

    def catch_up(self) -> list[Line]:
        self.lines = []
        target = self.call("get_server_info")["position"]
        self.position = self.call("read_stream", target)
        assert self.position >= target
        return self.lines

    def read_tables(self, with_estimates: bool = False) -> dict[str, Json]:
        return {table["name"]: table for table in self.call("read_tables", with_estimates)}

    def parse_schema(self, line: Line) -> Json:
        """A schema line's TableSchema, in the form that read_tables returns."""
        schema: Json = self.call("parse_schema", line["shape"])
        return schema

    def check(self) -> tuple[list[Json], list[Json]]:
        """The problems, and the warnings other than the two that a default server and an empty database get."""
        found = self.call("check_source")
        expected_prefixes = ("max_slot_wal_keep_size", "no table matches *")
        return found["problems"], [w for w in found["warnings"] if not w["message"].startswith(expected_prefixes)]

    def copy_events(
        self, tables: list[int], step: bool = True, leaf: int | None = None, new_token: bool = False
    ) -> Iterator[Json]:
        """With step, an event's callback returns only when the next event is requested, with the event's "reply"."""
        self.lines = []
        self.send("copy_tables", tables, step, leaf, new_token)
        while "event" in (event := self.receive()):
            yield event
            if step:
                self.write(event.get("reply", "yes"))

    def copy(self, table: int, leaf: int | None = None) -> CopyResult:
        events = list(self.copy_events([table], step=False, leaf=leaf))
        assert [event["event"] for event in events].count("end") == 1
        assert sum(event.get("row_count", 0) for event in events) == len(self.lines)
        return CopyResult(events[0] if events[0]["event"] == "begin" else None, self.lines, events[-1]["failure"])
