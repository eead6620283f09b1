"""The expected BigQuery value for a PostgreSQL value, computed from its text representation.

This is an independent implementation of the documented type mapping; it shares no code with the encoder. Both sides
are normalized: to the value if BigQuery's type can represent it, otherwise to Unrepresentable with PostgreSQL's text.
"""

import contextlib
import datetime
import decimal
import functools
import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

BIGQUERY_TYPES = {
    "bool": "BOOL",
    "int2": "INT64",
    "int4": "INT64",
    "int8": "INT64",
    "oid": "INT64",
    "float4": "FLOAT64",
    "float8": "FLOAT64",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamptz": "TIMESTAMP",
    "json": "JSON",
    "jsonb": "JSON",
    "hstore": "JSON",
    "bytea": "BYTES",
    "money": "NUMERIC",
}
DECIMAL_LIMITS = {
    "NUMERIC": (9, Decimal("-" + "9" * 38 + "e-9"), Decimal("9" * 38 + "e-9")),
    "BIGNUMERIC": (38, Decimal(f"{-(2**255)}e-38"), Decimal(f"{2**255 - 1}e-38")),
}
HIGH_PRECISION = decimal.Context(prec=200_000, rounding=decimal.ROUND_HALF_UP)
QUOTED = r'"(?:[^"\\]|\\.)*"'
NULL_ARRAY = "NULL"


@dataclass(frozen=True)
class Unrepresentable:
    text: str


@dataclass(frozen=True)
class Override:
    """The rules of an entry in "types", for one value or element; see overrides.py."""

    scalar_type: str
    read: Callable[[str], Hashable]  # raises ValueError if the value does not fit
    clamp: Callable[[str], Any]


@dataclass(frozen=True)
class ValueType:
    """A column's type with its domains resolved; for an array, that of the elements."""

    name: str
    modifier: int = -1
    array: bool = False
    delimiter: str = ","
    attributes: tuple[tuple[str, ValueType], ...] | None = None  # of a composite
    override: Override | None = None

    @property
    def is_vector(self) -> bool:
        return self.name in ("vector", "halfvec") and not self.array

    @property
    def repeated(self) -> bool:
        return self.array or self.is_vector

    @property
    def scalar_type(self) -> str:
        if self.override:
            return self.override.scalar_type
        if self.is_vector:
            return "FLOAT64"
        if self.name != "numeric":
            return BIGQUERY_TYPES.get(self.name, "STRING")
        if self.modifier < 0:
            return "BIGNUMERIC"
        precision, scale = (self.modifier - 4) >> 16, (((self.modifier - 4) & 0x7FF) ^ 1024) - 1024
        return "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"

    @property
    def bigquery_type(self) -> str:
        return f"ARRAY<{self.scalar_type}>" if self.repeated else self.scalar_type


def unquote(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL) if token.startswith('"') else token


def split_array(text: str, value_type: ValueType) -> list[str] | None:
    """None unless the array has one dimension, a lower bound of 1 and no NULL element."""
    if value_type.is_vector:
        return text[1:-1].split(",")
    if text.startswith(("[", "{{")):
        return None
    tokens = re.findall(f"{QUOTED}|[^{value_type.delimiter}]+", text[1:-1], flags=re.DOTALL)
    return None if "NULL" in tokens else [unquote(token) for token in tokens]


def normalize_json(text: str) -> Hashable:
    """Equal for two documents that differ only in whitespace, member order and number formatting."""

    def freeze(value: Any) -> Hashable:
        return ("array", *map(freeze, value)) if isinstance(value, list) else value

    def freeze_members(pairs: list[tuple[str, Any]]) -> Hashable:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("BigQuery keeps one of two members with the same name")
        return frozenset((name, freeze(value)) for name, value in pairs)

    def parse_number(digits: str) -> Hashable:
        return ("number", Decimal(digits))

    return (
        "json",
        freeze(json.loads(text, object_pairs_hook=freeze_members, parse_int=parse_number, parse_float=parse_number)),
    )


def normalize_hstore(text: str) -> Hashable:
    pairs = re.findall(f"({QUOTED})=>({QUOTED}|NULL)", text, flags=re.DOTALL)
    return normalize_json(
        json.dumps({unquote(key): None if value == "NULL" else unquote(value) for key, value in pairs})
    )


def read_float(text: str) -> str:
    """As text, so that NaN equals NaN."""
    if text == "-0":
        raise ValueError("BigQuery may drop the sign of -0")
    return repr(float(text))


def read_decimal(text: str, scalar_type: str) -> Decimal:
    value = Decimal(text.replace("$", "").replace(",", ""))
    if clamp_decimal(value, scalar_type) != value:
        raise ValueError("out of range, or too many decimals")
    return value


def clamp_decimal(value: Decimal, scalar_type: str) -> Decimal | None:
    scale, minimum, maximum = DECIMAL_LIMITS[scalar_type]
    return (
        None if value.is_nan() else HIGH_PRECISION.quantize(min(max(value, minimum), maximum), Decimal(f"1e-{scale}"))
    )


def read_temporal(text: str, parse: Callable[[str], Any]) -> Any:
    if text.endswith("BC") or text.startswith("24:") or re.match(r"\d{5}|-?infinity", text):
        raise ValueError("out of range")
    return parse(text)


READERS: dict[str, Callable[[str], Hashable]] = {
    "BOOL": lambda text: text == "t",
    "INT64": int,
    "FLOAT64": read_float,
    "NUMERIC": lambda text: read_decimal(text, "NUMERIC"),
    "BIGNUMERIC": lambda text: read_decimal(text, "BIGNUMERIC"),
    "BYTES": lambda text: bytes.fromhex(text[2:]),
    "DATE": lambda text: read_temporal(text, datetime.date.fromisoformat),
    "TIME": lambda text: read_temporal(text, datetime.time.fromisoformat),
    "DATETIME": lambda text: read_temporal(text, datetime.datetime.fromisoformat),
    "TIMESTAMP": lambda text: read_temporal(text, datetime.datetime.fromisoformat),
    "JSON": normalize_json,
    "STRING": str,
}
TEMPORAL_LIMITS: dict[str, tuple[Any, Any]] = {
    "DATE": (datetime.date.min, datetime.date.max),
    "TIME": (datetime.time.min, datetime.time.max),
    "DATETIME": (datetime.datetime.min, datetime.datetime.max),
    "TIMESTAMP": (
        datetime.datetime.min.replace(tzinfo=datetime.UTC),
        datetime.datetime.max.replace(tzinfo=datetime.UTC),
    ),
}


def normalize_source_value(text: str | None, value_type: ValueType) -> Hashable:
    if text is None:
        return None
    if value_type.override:
        read = value_type.override.read
    else:
        read = normalize_hstore if value_type.name == "hstore" else READERS[value_type.scalar_type]
    try:
        if not value_type.repeated:
            return read(text)
        elements = split_array(text, value_type)
        return Unrepresentable(text) if elements is None else tuple(map(read, elements))
    except ValueError, RecursionError:
        return Unrepresentable(text)


def get_extent(wkt: str) -> tuple[float, ...]:
    """The least and greatest longitude and latitude, to about a centimeter. Empty for an empty shape."""
    numbers = [round(float(number), 7) for number in re.findall(r"-?\d[-+.\de]*", wkt)]
    return tuple(limit(numbers[axis::2]) for axis in (0, 1) for limit in (min, max) if numbers)


def normalize_bigquery_value(cell: Any, exact: str | None, value_type: ValueType) -> Hashable:
    if value_type.is_vector and cell == []:
        return None
    if exact is None:
        return normalize_cell(cell, value_type.scalar_type)
    if value_type.repeated and exact == NULL_ARRAY:
        assert cell == [], f"a NULL array is stored as {cell}"
        return None
    value = normalize_source_value(exact, value_type)
    if value_type.scalar_type == "GEOGRAPHY":
        # BigQuery may reorder, merge and move vertices, and the shipper may refuse a shape that BigQuery accepts.
        assert cell is None or get_extent(cell) == get_substitute(exact, value_type), f"{cell!r} replaces {exact!r}"
    # The encoder decides which documents BigQuery would alter; an unnecessary entry in _exact loses no data.
    elif value_type.scalar_type != "JSON":
        assert isinstance(value, Unrepresentable), f"{exact!r} fits {value_type.bigquery_type}, but it is in _exact"
        assert normalize_cell(cell, value_type.scalar_type) == get_substitute(exact, value_type), (
            f"{cell!r} replaces {exact!r}"
        )
    return value


def normalize_cell(cell: Any, scalar_type: str) -> Hashable:
    if isinstance(cell, list):
        return tuple(normalize_cell(element, scalar_type) for element in cell)
    if cell is not None and scalar_type in ("FLOAT64", "JSON"):
        return READERS[scalar_type](cell)
    return cell  # type: ignore[no-any-return]


def get_substitute(text: str, value_type: ValueType) -> Hashable:
    """The value stored in the column when the source value is unrepresentable."""
    override = value_type.override
    clamp = override.clamp if override else functools.partial(clamp_value, scalar_type=value_type.scalar_type)
    if not value_type.repeated:
        return clamp(text)  # type: ignore[no-any-return]
    if value_type.is_vector:
        text = "{" + text[1:-1] + "}"
    tokens = re.findall(f"{QUOTED}|[^{{}}{value_type.delimiter}]+", text[text.index("{") :], flags=re.DOTALL)
    elements = (clamp(unquote(token)) for token in tokens if token != "NULL")
    return tuple(element for element in elements if element is not None)


def clamp_value(text: str, scalar_type: str) -> Any:
    with contextlib.suppress(ValueError):
        return READERS[scalar_type](text)
    if scalar_type == "FLOAT64":
        return "0.0"
    if scalar_type in DECIMAL_LIMITS:
        return clamp_decimal(Decimal(text), scalar_type)
    minimum, maximum = TEMPORAL_LIMITS[scalar_type]
    return minimum if text.endswith("BC") or text == "-infinity" else maximum
