"""Functions that DuckDB lacks or implements differently.

DuckDB calls back for each row. ZetaSQL's evaluator gives the answer, in about half a millisecond, unless a fast path in
Python applies. The tests compare each fast path with the evaluator.
"""

import json
import math
import re
import threading
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from ..data import database, geographies, json_text, values
from ..data.types import RANGE_ELEMENTS, Type
from . import analyzer

UNKNOWN = object()
_MAX_CACHED_RESULTS = 10_000
# These give NULL for a NULL argument, so DuckDB need not call back.
_NULL_FOR_NULL = ("cast", "member", "$subscript", "json_value", "json_query", "parse_json", "substr", "from_hex")
_TEXT_KINDS = ("STRING", "JSON", "BIGNUMERIC", "INTERVAL", "GEOGRAPHY", *RANGE_ELEMENTS)
_SIMPLE_PATH = re.compile(r'\$\.(?:([A-Za-z_]\w*)|"([\w ]+)")', re.ASCII)


class Call(NamedTuple):
    """`expression` is GoogleSQL over the parameters @a0, @a1 and so on."""

    name: str
    expression: str
    types: tuple[Type, ...]
    result: Type


def _format_float(value: float) -> str:
    text = f"{value:.15g}"
    return "0" if value == 0 else text if float(text) == value else f"{value:.17g}"


def _cast(call: Call, value: Any) -> Any:
    source, target = call.types[0].kind, call.result.kind
    if value is None:
        return None
    if source in values.SCALES and target == "STRING":
        return values.format_decimal(source, value)
    if source in ("INT64", "STRING", "NUMERIC") and target in values.SCALES:
        return values.read_decimal(target, str(value))
    if source == "STRING" and target == "INT64":
        return int(value, 16) if re.fullmatch("0x[0-9a-fA-F]{1,15}", value) else values.read_int(value)
    if source == "STRING" and target in ("FLOAT64", "DATE", "DATETIME", "TIMESTAMP"):
        return values.READERS[target](value)
    if source == "FLOAT64" and target == "STRING" and value != 0:
        return _format_float(value)
    if source == "BYTES" and target == "STRING":
        return value.decode()
    if source == "DATE" and target == "STRING":
        return value.isoformat()
    return UNKNOWN


def _format(call: Call, pattern: str | None, *arguments: Any) -> Any:
    kinds = [type_.kind for type_ in call.types[1:]]
    if pattern is None or len(arguments) != 1 or arguments[0] is None:
        return UNKNOWN
    if kinds == ["FLOAT64"] and re.fullmatch(r"%\.\d\d?[efg]", pattern) and math.isfinite(arguments[0]):
        return pattern % (arguments[0] + 0.0)  # ZetaSQL prints -0 as 0.
    if kinds == ["INT64"] and re.fullmatch(r"%(0\d+)?[dxX]", pattern) and arguments[0] >= 0:
        return pattern % arguments
    return UNKNOWN


def _parse_json(_: Call, text: str | None, mode: str = "exact") -> Any:
    if text is None:
        return None
    exact = not re.search(r"\d[.eE]|\d{19}", text)
    return json_text.normalise(text) if mode == "round" or (mode == "exact" and exact) else UNKNOWN


def _json_member(call: Call, document: str | None, path: str | None = "$") -> Any:
    if call.types[0].kind != "JSON":
        return UNKNOWN
    if call.name == "json_value" and path == "$" and document and document.startswith('"'):
        return json.loads(document)
    if not (match := _SIMPLE_PATH.fullmatch(path or "")):
        return UNKNOWN
    parsed = None if document is None else json_text.parse(document)
    if not isinstance(parsed, dict) or (key := match[1] or match[2]) not in parsed:
        return None
    if call.name == "json_query":
        return json_text.write(parsed[key])
    return parsed[key] if type(parsed[key]) is str else UNKNOWN


def _to_json_string(call: Call, value: Any, pretty: bool = False) -> Any:
    if pretty is not False:
        return UNKNOWN
    if value is None or call.types[0].kind == "JSON":
        return value or "null"
    plain = call.types[0].kind == "STRING" and value.isascii() and value.isprintable()
    return json.dumps(value) if plain else UNKNOWN


def _time_diff(call: Call, later: Any, earlier: Any) -> Any:
    if later is None or earlier is None or "MICROSECOND" not in call.expression:
        return UNKNOWN
    return (datetime.combine(values.EPOCH, later) - datetime.combine(values.EPOCH, earlier)) // values.MICROSECOND


def _substr(_: Call, text: Any, position: int | None, length: int | None = 2**62) -> Any:
    if text is None or position is None or length is None or position < 1 or length < 0:
        return UNKNOWN
    return text[position - 1 : position - 1 + length]


def _fit(call: Call, value: Any) -> Any:
    """Not GoogleSQL: here the expression is a column's field, as JSON."""
    field = json.loads(call.expression)
    if call.result.kind == "ARRAY":
        return [values.fit(call.result.element.kind, field, item) for item in value]
    return None if value is None else values.fit(call.result.kind, field, value)


FAST_PATHS: dict[str, Callable[..., Any]] = {
    "cast": _cast,
    "format": _format,
    "parse_json": _parse_json,
    "json_query": _json_member,
    "json_value": _json_member,
    "to_json_string": _to_json_string,
    "substr": _substr,
    "time_diff": _time_diff,
    "unix_millis": lambda _, timestamp: None if timestamp is None else values.to_micros(timestamp) // 1000,
    "timestamp_micros": lambda _, micros: None if micros is None else values.from_micros(micros),
}

_calls: list[Call] = []
_ids: dict[Call, int] = {}
_lock = threading.Lock()
_result_cache: dict[tuple[int, str], Any] = {}


def _evaluate(call_id: int, arguments: tuple[Any, ...]) -> Any:
    """Cached by repr, since lists have no hash and -0.0 equals 0.0."""
    key = (call_id, repr(arguments))
    if (value := _result_cache.get(key, UNKNOWN)) is UNKNOWN:
        call = _calls[call_id]
        value = analyzer.evaluate(call.expression, call.types, arguments, call.result)
        if len(_result_cache) > _MAX_CACHED_RESULTS:
            _result_cache.clear()
        _result_cache[key] = value
    return value


def _compute_result(call_id: int, arguments: tuple[Any, ...]) -> Any:
    call = _calls[call_id]
    if call.name == "fit":
        return _fit(call, *arguments)
    if call.name == "st_geogfromtext":  # The evaluator has no GEOGRAPHY functions.
        return None if arguments[0] is None else geographies.read_wkt(arguments[0])
    try:
        value = FAST_PATHS[call.name](call, *arguments) if call.name in FAST_PATHS else UNKNOWN
    except ValueError:  # The evaluator reports invalid input.
        value = UNKNOWN
    return _evaluate(call_id, arguments) if value is UNKNOWN else value


def _callback(*arguments: Any) -> str | None:
    value = _compute_result(arguments[0], arguments[1:])
    if value is None or _calls[arguments[0]].result.kind in _TEXT_KINDS:
        return value
    return values.to_json([values.encode_floats(value)])


def _strict_callback(*arguments: Any) -> list[str | None]:
    """In a list, since DuckDB forbids a NULL result from a function that skips NULL arguments."""
    return [_callback(*arguments)]


@cache
def install() -> None:
    connection: Any = database.root()
    connection.create_function("computed", _callback, None, "VARCHAR", null_handling="special")
    connection.create_function("computed_strict", _strict_callback, None, "VARCHAR[]")


def call_sql(call: Call, arguments: list[str]) -> str:
    with _lock:
        if call not in _ids:
            _ids[call] = len(_calls)
            _calls.append(call)
    passed = ", ".join([str(_ids[call]), *arguments])
    text = f"computed_strict({passed})[1]" if call.name in _NULL_FOR_NULL else f"computed({passed})"
    if call.result.kind in _TEXT_KINDS:
        return text
    return values.from_json_sql(text, [call.result.json_structure()]) + "[1]"
