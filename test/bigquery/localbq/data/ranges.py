"""RANGE values, which are stored as the text [start, end) with each bound in ISO 8601."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

UNBOUNDED = "UNBOUNDED"


def format_bounds(start: Any, end: Any, format_bound: Callable[[Any], str] = lambda bound: bound.isoformat()) -> str:
    """None is unbounded. Raises ValueError for a range that would be empty."""
    if start is not None and end is not None and start >= end:
        raise ValueError("Range start element must be smaller than range end element")
    return f"[{', '.join(UNBOUNDED if bound is None else format_bound(bound) for bound in (start, end))})"


def parse_bounds(kind: str, text: str) -> list[Any]:
    parse = date.fromisoformat if kind == "RANGE<DATE>" else datetime.fromisoformat
    return [None if bound == UNBOUNDED else parse(bound) for bound in text[1:-1].split(", ")]
