"""A project's adjustable clock, and the quotas that refill by it."""

import threading
import time
from datetime import datetime
from typing import NamedTuple

from ..errors import ApiError
from .values import from_micros

DAY = 86_400


class Clock:
    def __init__(self) -> None:
        self._offset = 0.0
        self._speed_state = (
            time.monotonic(),
            0.0,
            1.0,
        )  # When the speed was last set, the time elapsed by then, the speed.

    def now(self) -> datetime:
        return from_micros(int((time.time() + self._offset) * 1e6))

    def millis(self) -> int:
        return int((time.time() + self._offset) * 1000)

    def elapsed(self) -> float:
        """Seconds as quotas and delays count them."""
        since, before, speed = self._speed_state
        return before + (time.monotonic() - since) * speed + self._offset

    @property
    def speed(self) -> float:
        return self._speed_state[2]

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    def set_speed(self, speed: float) -> None:
        self._speed_state = (time.monotonic(), self.elapsed() - self._offset, speed)


class Limit(NamedTuple):
    amount: int
    seconds: int
    what: str

    def error(self) -> ApiError:
        if self.seconds == DAY:
            return ApiError("quotaExceeded", f"Quota exceeded: Your {self.what}")
        return ApiError("rateLimitExceeded", f"Exceeded rate limits: too many {self.what}")


TABLE_UPDATES = Limit(5, 10, "table update operations for this table")
PARTITIONED_TABLE_UPDATES = Limit(50, 10, "partitioned table update operations for this table")
DML_STATEMENTS = Limit(25, 10, "table dml operations for this table")
DATASET_UPDATES = Limit(5, 10, "dataset metadata update operations for this dataset")
TABLE_INSERTS = Limit(10, 1, "api requests per user per method for this user_method (TableService.insertTable)")
API_REQUESTS = Limit(100, 1, "api requests per user per method for this user_method")
TABLE_LOADS = Limit(1500, DAY, "table exceeded quota for imports or query appends per table")
TABLE_MODIFICATIONS = Limit(1500, DAY, "table exceeded quota for table modifications per table")
PROJECT_LOADS = Limit(100_000, DAY, "project exceeded quota for imports per project")
COLUMN_PARTITIONS = Limit(30_000, DAY, "table exceeded quota for Number of partition modifications to a column")
INGESTION_PARTITIONS = Limit(11_000, DAY, "table exceeded quota for Number of partition modifications")


class Quotas:
    """Token buckets that refill at a constant rate. They are keyed by name, so recreating a table resets nothing."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._used: dict[tuple[Limit, str], tuple[float, float]] = {}

    def consume(self, limit: Limit, name: str, amount: int = 1, enforce: bool = True) -> None:
        with self._lock:
            now = self._clock.elapsed()
            used, start_time = self._used.get((limit, name), (0.0, now))
            used = max(0.0, used - (now - start_time) * limit.amount / limit.seconds) + amount
            if used > limit.amount and enforce:
                raise limit.error()
            self._used[limit, name] = (min(used, limit.amount), now)
