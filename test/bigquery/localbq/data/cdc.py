"""BigQuery's own change data capture: rows with _CHANGE_TYPE, applied by primary key."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from .clock import DAY
from .database import Connection
from .table import Row, Table

DELETE_RETENTION = 2 * DAY
_SEQUENCE = re.compile(r"[0-9A-Fa-f]{1,16}(/[0-9A-Fa-f]{1,16}){0,3}")


class Change(NamedTuple):
    row: Row
    is_delete: bool
    sequence: tuple[int, ...] | None


def read_change(row: Row, change_type: str | None, sequence: str | None) -> Change:
    if change_type not in ("UPSERT", "DELETE"):
        raise ValueError("The given value is not a valid CHANGE_TYPE")
    if sequence is not None and not _SEQUENCE.fullmatch(sequence):
        raise ValueError("The given value is not a valid CHANGE_SEQUENCE_NUMBER")
    return Change(row, change_type == "DELETE", tuple(int(s, 16) for s in sequence.split("/")) if sequence else None)


class Changes:
    """Changes wait for as long as max_staleness allows, so readers see the stalest table that BigQuery may show."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._newest: dict[tuple[Any, ...], tuple[tuple[int, ...], float]] = {}
        self._pending: dict[tuple[Any, ...], Change] = {}
        self._pending_since = 0.0
        self.applied_at: datetime | None = None

    def add(self, changes: list[Change]) -> None:
        now = self._table.clock.elapsed()
        if not self._pending:
            self._pending_since = now
        key_names = [column.stored for column in self._table.role("primary key")]
        for change in changes:
            key = tuple(change.row[name] for name in key_names)
            if change.sequence is not None:
                newest, expiry_time = self._newest.get(key, ((), now))
                if change.sequence < newest and now < expiry_time:
                    continue
                self._newest[key] = (change.sequence, now + DELETE_RETENTION if change.is_delete else float("inf"))
            self._pending[key] = change

    @property
    def staleness(self) -> int:
        hours, minutes, seconds = map(int, self._table.resource.get("maxStaleness", "0:0:0").split()[-1].split(":"))
        return hours * 3600 + minutes * 60 + seconds

    def apply_if_due(self) -> None:
        table = self._table
        if not self._pending or table.clock.elapsed() < self._pending_since + self.staleness:
            return
        key = table.role("primary key")
        keys = [{column.stored: change.row[column.stored] for column in key} for change in self._pending.values()]
        same = " AND ".join(f"t.{column.stored} IS NOT DISTINCT FROM k.{column.stored}" for column in key)
        blank = table.make_default_row()
        upserts = [change.row for change in self._pending.values() if not change.is_delete]
        with Connection() as db, db.atomic():
            db.run(
                f"DELETE FROM {table.stored} t USING ({table.staged_sql(key)}) k WHERE {same}", table.stage(key, keys)
            )
            table.insert(db, [{name: row.get(name, blank[name]) for name in blank} for row in upserts], streamed=True)
        self._pending.clear()
        self.applied_at = table.clock.now()
