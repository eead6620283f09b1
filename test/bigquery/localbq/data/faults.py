"""The faults that tests have injected."""

import itertools
import re
import threading
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from ..client import Fault
from ..errors import ApiError, invalid, make_named_error

REQUEST_ACTIONS = (
    *("error", "deny", "stall", "slow", "lose_reply", "error_after", "truncate_reply", "garbage_reply"),
    *("hold_job", "fail_job", "stale_row_count"),
)


class ActiveFault:
    def __init__(self, spec: Fault) -> None:
        self.spec = spec
        self.matches = 0
        self.hits = 0
        self.released = threading.Event()
        self.held: list[object] = []

    def hold(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        self.held.append(waiter := object())
        while not self.released.wait(0.05) and not is_cancelled():
            pass
        self.held.remove(waiter)

    def applies(self, op: str, tables: Iterable[str], sql: str) -> bool:
        spec = self.spec
        return (
            not self.released.is_set()
            and (spec.count is None or self.hits < spec.count)
            and fnmatchcase(op, spec.op)
            and (spec.table == "*" or any(fnmatchcase(table, spec.table) for table in tables))
            and (not spec.sql or re.search(spec.sql, sql) is not None)
            and (not spec.action.endswith("_job") or op in ("jobs.load", "jobs.query"))
        )

    def record_match(self) -> bool:
        self.matches += 1
        self.hits += self.matches > self.spec.skip
        return self.matches > self.spec.skip

    def error(self, tables: Iterable[str]) -> ApiError:
        table = next((name for name in tables if fnmatchcase(name, self.spec.table)), "")
        return make_named_error(
            "accessDenied" if self.spec.action == "deny" else self.spec.reason, table, self.spec.message
        )


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self.by_id: dict[int, ActiveFault] = {}

    def add(self, spec: Fault) -> int:
        if spec.action not in (*REQUEST_ACTIONS, "refuse_rows"):
            raise invalid(f"Unknown fault action {spec.action}")
        with self._lock:
            self.by_id[fault_id := next(self._ids)] = ActiveFault(spec)
        return fault_id

    def release_all(self) -> None:
        with self._lock:
            for fault in self.by_id.values():
                fault.released.set()

    def find_triggered_fault(self, op: str, tables: list[str], sql: str = "") -> ActiveFault | None:
        """Returns the first fault that this request triggers, if any."""
        with self._lock:
            for fault in self.by_id.values():
                if fault.spec.action in REQUEST_ACTIONS and fault.applies(op, tables, sql) and fault.record_match():
                    return fault
        return None

    def find_rejected_rows(self, op: str, table: str, rows: Iterable[bytes]) -> list[int]:
        with self._lock:
            for fault in self.by_id.values():
                if fault.spec.action == "refuse_rows" and fault.applies(op, [table], ""):
                    marker = fault.spec.marker.encode()
                    refused = [index for index, row in enumerate(rows) if marker in row]
                    if refused and fault.record_match():
                        return refused
        return []
