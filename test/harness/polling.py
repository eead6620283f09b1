"""Polling with a timeout, used instead of fixed sleeps."""

import os
import time
from collections.abc import Callable

# Multiplies every timeout of the harness, since a profile of the local BigQuery adds seconds to each job.
TIMEOUT_FACTOR = 1 if os.environ.get("WAL2BQ_BIGQUERY_PROFILE", "") in ("", "instant") else 5


def wait_until_passes[T](check: Callable[[], T], timeout: float = 60) -> T:
    """Calls `check` until it raises no AssertionError. After `timeout` seconds, raises the last one."""
    deadline = time.monotonic() + timeout * TIMEOUT_FACTOR
    delay = 0.02
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(delay)
        delay = min(delay * 1.5, 0.5)


def wait_until[T](condition: Callable[[], T | None], description: str, timeout: float = 60) -> T:
    """Calls `condition` until it returns a truthy value, and returns that value."""

    def check() -> T:
        value = condition()
        assert value, f"timed out waiting for {description}"
        return value

    return wait_until_passes(check, timeout)
