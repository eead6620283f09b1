"""Reads a slot's lines, through the SQL functions or pg_recvlogical."""

import json
import os
import subprocess
from decimal import Decimal
from typing import Any

from harness.postgres import Database

Line = dict[str, Any]
HEADER_MEMBERS = ("_rel", "_table", "_op", "_pos", "_lsn", "_commit_time")
DECODING_OPTIONS = "-c debug_discard_caches=1" if os.environ.get("WAL2BQ_DISCARD_CACHES") else ""


def parse_line(raw_line: str) -> Line:
    def reject_duplicates(pairs: list[tuple[str, Any]]) -> Line:
        assert len(dict(pairs)) == len(pairs), f"duplicate member in {raw_line}"
        return dict(pairs)

    line: Line = json.loads(raw_line, parse_float=Decimal, object_pairs_hook=reject_duplicates)
    assert tuple(line)[: len(HEADER_MEMBERS)] == HEADER_MEMBERS
    return line


def strip_header(line: Line) -> Line:
    return {name: value for name, value in line.items() if name not in HEADER_MEMBERS}


class Slot:
    """Options are keyword arguments, with _ for -. Only consume_stream() advances the slot."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.name = database.name
        if DECODING_OPTIONS:
            database.execute("GRANT SET ON PARAMETER debug_discard_caches TO PUBLIC")
        database.execute("SELECT pg_create_logical_replication_slot(%s, 'wal2bq')", [self.name])

    def peek_messages(self, user: str = "postgres", **options: str) -> list[tuple[str, str]]:
        arguments = [part for name, value in options.items() for part in (name.replace("_", "-"), value)]
        with self.database.connect(user=user, options=DECODING_OPTIONS) as connection:
            query = "SELECT lsn::text, data FROM pg_logical_slot_peek_changes(%s, NULL, NULL, VARIADIC %s::text[])"
            return connection.execute(query, [self.name, arguments]).fetchall()

    def peek_raw_lines(self, **options: str) -> list[str]:
        return [raw_line for _, message in self.peek_messages(**options) for raw_line in message.split("\n")]

    def peek_lines(self, **options: str) -> list[Line]:
        lines = [parse_line(raw_line) for raw_line in self.peek_raw_lines(**options)]
        relations_with_schema = set()
        for line in lines:
            if line["_op"] == "shape":
                relations_with_schema.add(line["_rel"])
            elif line["_op"] == "gone":
                relations_with_schema.discard(line["_rel"])
            else:
                assert line["_op"] == "stale" or line["_rel"] in relations_with_schema, f"no schema preceded {line}"
        return lines

    def peek_rows(self, **options: str) -> list[Line]:
        return [strip_header(line) for line in self.peek_lines(**options) if "_key" in line]

    def peek_events(self, **options: str) -> list[str]:
        """Returns "insert public.t", "settled public.t" and so on. Omits the schemas that precede rows."""
        names = [
            (line, "settled" if "settled" in line.get("shape", {}) else line["_op"])
            for line in self.peek_lines(**options)
        ]
        return [f"{name} {line['_table']}".strip() for line, name in names if name != "shape"]

    def peek_commit_schemas(self, **options: str) -> list[Line]:
        return [line["shape"] for line in self.peek_lines(**options) if "settled" in line.get("shape", {})]

    def consume_stream(self, *arguments: str, options: str = "") -> bytes:
        """Consumes everything with pg_recvlogical."""
        end_lsn = self.database.fetch_value("SELECT pg_logical_emit_message(true, 'end', '')::text")
        program = str(self.database.cluster.bindir / "pg_recvlogical")
        conninfo = self.database.conninfo(options=f"{DECODING_OPTIONS} {options}")
        command = [program, "-d", conninfo, "-S", self.name, "--start", "--no-loop"]
        return subprocess.run(
            [*command, "-E", end_lsn, "-f", "-", *arguments], stdout=subprocess.PIPE, check=True
        ).stdout


def record_changes(database: Database, setup: str, changes: str) -> Slot:
    """Runs setup, creates a slot, then runs changes. The slot therefore decodes only changes."""
    database.run_script(setup)
    slot = Slot(database)
    database.run_script(changes)
    return slot


def get_oid(database: Database, name: str) -> int:
    return int(database.fetch_value("SELECT %s::regclass::oid", [name]))
