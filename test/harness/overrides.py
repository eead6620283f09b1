"""The expected BigQuery value of a column in "types". Like cells.py, it shares no code with the shipper."""

import datetime
import json
import math
import re
import struct
import sys
from collections.abc import Hashable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from harness.cells import QUOTED, READERS, Override, ValueType, clamp_value, get_extent, normalize_json, unquote

INTERVAL_LIMITS = (120_000, 3_660_000, 87_840_000 * 3600)
RANGE_ELEMENTS = {"daterange": "DATE", "tsrange": "DATETIME", "tstzrange": "TIMESTAMP"}
NUMBER_TYPES = ("int2", "int4", "int8", "oid", "float4", "float8", "numeric")


def clamp_float(text: str) -> str:
    value = float(text)
    if Decimal(text).is_finite():
        value = min(max(value, -sys.float_info.max), sys.float_info.max)
    return repr(value + 0.0)


def read_float(text: str) -> str:
    if Decimal(text).is_finite() and Decimal(clamp_float(text)) != Decimal(text):
        raise ValueError("no double prints as this number")
    return clamp_float(text)


def parse_interval(text: str) -> tuple[Decimal, ...]:
    """Returns the months, days and seconds."""
    if text.endswith("infinity"):
        return (Decimal(text),) * 3
    date, clock = (
        {unit: Decimal(count) for count, unit in re.findall(r"([-.\d]+)([A-Z])", part)}
        for part in text.partition("T")[::2]
    )
    zero = Decimal(0)
    seconds = clock.get("H", zero) * 3600 + clock.get("M", zero) * 60 + clock.get("S", zero)
    return date.get("Y", zero) * 12 + date.get("M", zero), date.get("D", zero), seconds


def clamp_interval(text: str) -> Hashable:
    parts = zip(parse_interval(text), map(Decimal, INTERVAL_LIMITS), strict=True)
    return tuple(min(max(part, -limit), limit) for part, limit in parts)


def read_interval(text: str) -> Hashable:
    if clamp_interval(text) != parse_interval(text):
        raise ValueError("out of range")
    return parse_interval(text)


def read_range(text: str, element: str) -> Hashable:
    if text == "empty" or text.endswith("]") or (text.startswith("(") and not text.startswith("(,")):
        raise ValueError("a RANGE includes its start, excludes its end, and is not empty")
    return tuple(READERS[element](unquote(bound)) if bound else None for bound in text[1:-1].split(","))


def clamp_range(text: str, element: str) -> Hashable:
    """The range with the same members within BigQuery's years, unbounded where it has members beyond them."""
    if text == "empty":
        return None
    bounds: list[Any] = []
    for index, bound in enumerate(map(unquote, text[1:-1].split(","))):
        is_shifted = text[0] == "(" if index == 0 else text[-1] == "]"
        try:
            value: Any = READERS[element](bound) if bound else None
            bounds.append(value + datetime.timedelta(microseconds=is_shifted) if bound else None)
        except ValueError, OverflowError:
            is_below = bound == "-infinity" or bound.endswith("BC")
            if is_below != (index == 0):
                return None
            bounds.append(None)
    return None if None not in bounds and bounds[0] >= bounds[1] else tuple(bounds)


def format_json(text: str | None, value_type: ValueType) -> str:
    if text is None:
        return "null"
    if value_type.array:
        if text.startswith("["):
            raise ValueError("a JSON array has no lower bound")
        element_type = replace(value_type, array=False)
        punctuation = {"{": "[", "}": "]", value_type.delimiter: ",", "NULL": "null"}
        tokens = re.findall(f"{QUOTED}|[^{{}}{value_type.delimiter}]+|.", text, flags=re.DOTALL)
        return "".join(punctuation.get(token) or format_json(unquote(token), element_type) for token in tokens)
    if value_type.attributes is not None:
        tokens = re.findall(r'("(?:[^"]|"")*"|[^,]*),', text[1:-1] + ",") if value_type.attributes else []
        texts = [re.sub(r'(["\\])\1', r"\1", token[1:-1]) if token[:1] == '"' else token or None for token in tokens]
        members = zip(value_type.attributes, texts, strict=True)
        return "{" + ",".join(f"{json.dumps(name)}:{format_json(item, kind)}" for (name, kind), item in members) + "}"
    if value_type.name == "bool":
        return json.dumps(text == "t")
    is_number = value_type.name in NUMBER_TYPES and Decimal(text).is_finite()
    return text if is_number or value_type.name in ("json", "jsonb") else json.dumps(text)


def list_coordinates(data: bytes) -> Iterator[float]:
    """Longitudes and latitudes, alternately, from little-endian EWKB with SRID 4326."""
    offset = 0

    def read(layout: str) -> tuple[Any, ...]:
        nonlocal offset
        offset += struct.calcsize(layout)
        return struct.unpack_from(layout, data, offset - struct.calcsize(layout))

    while offset < len(data):
        is_outermost = offset == 0
        _, flags = read("<BI")
        assert not is_outermost or (flags >> 29 & 1 and read("<I") == (4326,)), "a shape with another SRID is stored"
        kind = flags & 0xFF
        assert kind <= 7, "a curve is stored"
        member_count = read("<I")[0] if kind >= 3 else 1
        for _ in range(member_count if kind <= 3 else 0):
            for _ in range(1 if kind == 1 else read("<I")[0]):
                point = read("<" + "d" * (2 + (flags >> 30).bit_count()))
                yield from point[:2] if not math.isnan(point[0]) else ()


def read_geography(text: str) -> Hashable:
    raise ValueError("BigQuery stores no shape exactly")


def clamp_geography(text: str) -> Hashable:
    return get_extent(" ".join(map(repr, list_coordinates(bytes.fromhex(text)))))


def build_override(value_type: ValueType, target: str) -> Override | None:
    """None if the target is the type's default."""
    if target == "RANGE":
        element = RANGE_ELEMENTS[value_type.name]
        return Override(
            f"RANGE<{element}>", partial(read_range, element=element), partial(clamp_range, element=element)
        )
    match value_type.name, target:
        case "numeric", "FLOAT64":
            return Override(target, read_float, clamp_float)
        case "numeric", "NUMERIC" | "BIGNUMERIC":
            return Override(target, READERS[target], partial(clamp_value, scalar_type=target))
        case "timestamp", "TIMESTAMP":

            def read_as_utc(text: str) -> Hashable:
                value: Any = READERS["DATETIME"](text)
                return value.replace(tzinfo=datetime.UTC)  # type: ignore[no-any-return]

            return Override(
                target, read_as_utc, lambda text: clamp_value(text, "DATETIME").replace(tzinfo=datetime.UTC)
            )
        case "interval", "INTERVAL":
            return Override(target, read_interval, clamp_interval)
        case "geometry" | "geography", "GEOGRAPHY":
            return Override(target, read_geography, clamp_geography)
        case _, "JSON" if value_type.attributes is not None:
            element_type = replace(value_type, array=False)
            return Override(target, lambda text: normalize_json(format_json(text, element_type)), lambda _: None)
    assert target == value_type.scalar_type, f"{value_type.name} has no conversion to {target}"
    return None


def apply_override(value_type: ValueType, target: str) -> ValueType:
    return ValueType("text") if target == "STRING" else replace(value_type, override=build_override(value_type, target))
