"""Values in the form that DuckDB's Python client gives them: read from text, and written as SQL or as REST cells.

Readers raise ValueError for what BigQuery rejects.
"""

import base64
import decimal
import json
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from ..errors import invalid_query
from . import geographies, intervals, json_text, ranges
from .types import Type

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
EXACT = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_UP)
SCALES = {"NUMERIC": 9, "BIGNUMERIC": 38}

_BIGNUMERIC_BIAS = 2**255
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d+", re.ASCII)
_NON_FINITE = re.compile(r"[+-]?inf(inity)?|nan", re.IGNORECASE)
_DAY = r"(\d{4})-(\d\d?)-(\d\d?)"
_CLOCK = r"(\d\d?):(\d\d?):(\d\d?)(?:\.(\d{1,6}))?"
_DATE = re.compile(_DAY, re.ASCII)
_TIME = re.compile(_CLOCK, re.ASCII)
_DATETIME = re.compile(f"{_DAY}(?:[ Tt]{_CLOCK})?", re.ASCII)
_TIMESTAMP = re.compile(rf"{_DAY}(?:[ Tt]{_CLOCK}(?:[Zz]| UTC|([+-])(\d\d?)(?::?(\d\d))?)?)?", re.ASCII)
# The most common forms, which have faster readers.
_COMMON_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d[ T](?!24)\d\d:\d\d:\d\d(?:\.\d{1,6})?)(?:Z|\+00)?", re.ASCII)
_COMMON_DECIMAL = re.compile(r"(-?\d{1,29})(?:\.(\d{1,9}))?", re.ASCII)
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def _match(pattern: re.Pattern[str], text: str, kind: str) -> tuple[str, ...]:
    match = pattern.fullmatch(text)
    if not match:
        raise ValueError(f"Invalid {kind} value: {text[:100]}")
    return match.groups("0")


def from_scaled(kind: str, scaled: int) -> Any:
    """A NUMERIC or BIGNUMERIC from its scaled integer."""
    if kind == "NUMERIC" and abs(scaled) < 10**38:
        return Decimal(scaled).scaleb(-9, EXACT)
    if kind == "BIGNUMERIC" and -_BIGNUMERIC_BIAS <= scaled < _BIGNUMERIC_BIAS:
        return f"{scaled + _BIGNUMERIC_BIAS:078d}"
    raise ValueError(f"Invalid {kind} value: out of range")


def to_scaled(kind: str, value: Any) -> int:
    return int(value.scaleb(9, EXACT)) if kind == "NUMERIC" else int(value) - _BIGNUMERIC_BIAS


def format_decimal(kind: str, value: Any) -> str:
    return f"{Decimal(to_scaled(kind, value)).scaleb(-SCALES[kind], EXACT).normalize(EXACT):f}"


def read_decimal(kind: str, text: str, scale: int | None = None) -> Any:
    """Digits past the type's scale are rejected, unless a scale to round to is given."""
    if scale in (None, SCALES[kind]) and (common_match := _COMMON_DECIMAL.fullmatch(text)):
        return from_scaled(kind, int(common_match[1] + (common_match[2] or "").ljust(SCALES[kind], "0")))
    _match(_DECIMAL, text, kind)
    try:
        number = Decimal(text)
        rounded = number.quantize(Decimal(1).scaleb(-(SCALES[kind] if scale is None else scale)), context=EXACT)
    except decimal.InvalidOperation:
        raise ValueError(f"Invalid {kind} value: out of range") from None
    if scale is None and rounded != number:
        raise ValueError(f"Invalid {kind} value: {text[:100]}")
    return from_scaled(kind, int(rounded.scaleb(SCALES[kind], EXACT)))


def read_int(text: str) -> int:
    if not (_INTEGER.fullmatch(text) and -(2**63) <= (value := int(text)) < 2**63):
        raise ValueError(f"Invalid INT64 value: {text[:100]}")
    return value


def read_float(text: str) -> float:
    if _NON_FINITE.fullmatch(text):
        return float(text)
    _match(_DECIMAL, text, "FLOAT64")
    if math.isinf(value := float(text)):
        raise ValueError(f"Invalid FLOAT64 value: {text[:100]}")
    return value


def read_bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"Invalid BOOL value: {text[:100]}")
    return _BOOLEANS[text.lower()]


def read_string(text: str) -> str:
    if not text.isascii():
        text.encode()  # Rejects a lone surrogate.
    return str(text)


def _time(hour: str, minute: str, second: str, fraction: str) -> time:
    return time(int(hour), int(minute), int(second), int(fraction.ljust(6, "0")))


def _datetime(parts: tuple[str, ...]) -> datetime:
    return datetime.combine(date(int(parts[0]), int(parts[1]), int(parts[2])), _time(*parts[3:7]))


def read_timestamp(text: str) -> datetime:
    if common_match := _COMMON_TIMESTAMP.fullmatch(text):
        return datetime.fromisoformat(common_match[1])
    parts = _match(_TIMESTAMP, text, "TIMESTAMP")
    sign, hours, minutes = parts[7:]
    if sign == "0":
        return _datetime(parts)
    if int(minutes) > 59 or (int(hours), int(minutes)) > (14, 0):
        raise ValueError(f"Invalid time zone in {text}")
    return from_micros(to_micros(_datetime(parts)) - int(f"{sign}1") * (int(hours) * 60 + int(minutes)) * 60_000_000)


def from_micros(micros: int) -> datetime:
    try:
        return EPOCH + micros * MICROSECOND
    except OverflowError:
        raise ValueError(f"Timestamp field value is out of range: {micros}") from None


def to_micros(timestamp: datetime) -> int:
    return (timestamp - EPOCH) // MICROSECOND


def from_days(days: int) -> date:
    if not -719162 <= days <= 2932896:
        raise ValueError(f"Date field value is out of range: {days}")
    return EPOCH.date() + timedelta(days)


def unpack_time(seconds: int, micros: int) -> time:
    """From Google's packed civil time, without its fraction bits."""
    return time(seconds >> 12, seconds >> 6 & 63, seconds & 63, micros)


def unpack_datetime(seconds: int, micros: int) -> datetime:
    day = date(seconds >> 26, seconds >> 22 & 15, seconds >> 17 & 31)
    return datetime.combine(day, unpack_time(seconds & 0x1FFFF, micros))


READERS: dict[str, Callable[[str], Any]] = {
    "BOOL": read_bool,
    "INT64": read_int,
    "FLOAT64": read_float,
    "NUMERIC": lambda text: read_decimal("NUMERIC", text),
    "BIGNUMERIC": lambda text: read_decimal("BIGNUMERIC", text),
    "STRING": read_string,
    "BYTES": lambda text: base64.b64decode(text, validate=True),
    "DATE": lambda text: date(*map(int, _match(_DATE, text, "DATE"))),
    "TIME": lambda text: _time(*_match(_TIME, text, "TIME")),
    "DATETIME": lambda text: _datetime(_match(_DATETIME, text, "DATETIME")),
    "TIMESTAMP": read_timestamp,
    "JSON": json_text.normalise,
    "INTERVAL": intervals.read_literal,
    "GEOGRAPHY": geographies.read_wkt,
}


def fit(kind: str, field: dict[str, Any], value: Any) -> Any:
    """Applies a column's declared length, or precision and scale, to a value."""
    if "maxLength" in field and len(value) > int(field["maxLength"]):
        raise ValueError(f"Field {field['name']}: {kind}({field['maxLength']}) cannot hold length {len(value)}")
    if "precision" in field:
        scale = int(field.get("scale", 0))
        value = read_decimal(kind, format_decimal(kind, value), scale)
        if abs(to_scaled(kind, value)) >= 10 ** (int(field["precision"]) - scale + SCALES[kind]):
            raise ValueError(f"Field {field['name']}: value is out of range for {kind}({field['precision']}, {scale})")
    return value


def is_parameterised(field: dict[str, Any]) -> bool:
    return "maxLength" in field or "precision" in field


def encode_floats(value: Any) -> Any:
    """JSON has no number for NaN or the infinities, so floats are passed to DuckDB as strings."""
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, list):
        return [encode_floats(item) for item in value]
    if isinstance(value, dict):
        return {name: encode_floats(item) for name, item in value.items()}
    return value


def _encode_non_json_value(value: Decimal | bytes | date | time) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "\\x" + value.hex(":").replace(":", "\\x") if value else ""


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_encode_non_json_value)


def to_json(value: Any) -> str:
    """Text for from_json_sql() to read. Floats must have been through encode_floats()."""
    return _ENCODER.encode(value)


def from_json_sql(text_sql: str, structure: Any) -> str:
    return f"from_json_strict({text_sql}, '{to_json(structure)}')"


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literal(type_: Type, value: Any) -> str:
    """The value as a DuckDB expression."""
    duckdb_type = type_.duckdb()
    if value is None:
        return f"NULL::{duckdb_type}"
    if type_.members or (isinstance(value, str) and "\0" in value):
        return from_json_sql(quote(to_json([encode_floats(value)])), [type_.json_structure()]) + "[1]"
    text = _encode_non_json_value(value) if isinstance(value, Decimal | bytes) else str(value)
    return f"{quote(text)}::{duckdb_type}"


def cell(type_: Type, value: Any, int64_timestamps: bool) -> Any:
    """The value as REST gives it under "v"."""
    kind = type_.kind
    if kind == "ARRAY":
        if value and None in value:
            raise invalid_query("Array cannot have a null element; error in writing field")
        return [{"v": cell(type_.element, item, int64_timestamps)} for item in value or ()]
    if value is None:
        return None
    if kind == "STRUCT":
        return {"f": [{"v": cell(m, value[f"f{i}"], int64_timestamps)} for i, m in enumerate(type_.members)]}
    if kind == "TIMESTAMP":
        micros = to_micros(value)
        return str(micros) if int64_timestamps else f"{Decimal(micros).scaleb(-6).normalize():E}".replace("+", "")
    if kind == "RANGE<TIMESTAMP>":
        start, end = ranges.parse_bounds(kind, value)
        return ranges.format_bounds(start, end, lambda bound: cell(Type("TIMESTAMP"), bound, int64_timestamps))
    if kind == "FLOAT64":
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), repr(value))
    if kind in SCALES:
        return format_decimal(kind, value)
    if kind == "BYTES":
        return base64.b64encode(value).decode()
    if kind == "BOOL":
        return "true" if value else "false"
    return value.isoformat() if kind in ("DATE", "TIME", "DATETIME") else str(value)
