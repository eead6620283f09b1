"""JSON as BigQuery keeps it: sorted keys, the first of duplicate keys, 64-bit integers and doubles."""

import json
import math
import sys
from json.encoder import encode_basestring
from typing import Any

MAX_DEPTH = 500

# Both reading and writing recurse, a few frames to a level.
sys.setrecursionlimit(20_000)


class Number(str):
    """A number as its source text, since each column type reads it differently."""


class ObjectWithDuplicateKeys(dict[str, Any]):
    """An object that had a duplicate key."""


def _keep_first_duplicate_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else ObjectWithDuplicateKeys(reversed(pairs))


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_keep_first_duplicate_key, parse_int=Number, parse_float=Number, parse_constant=_reject_constant
)


def parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def _number(text: str) -> str:
    if len(text) <= 20 and text.lstrip("-").isdigit() and -(2**63) <= int(text) < 2**64:
        return str(int(text))
    value = float(text)
    if math.isinf(value):
        raise ValueError(f"number overflow parsing '{text[:40]}'")
    if 1e15 <= abs(value) < 1e16:  # Python moves to an exponent one power of ten later.
        digits = repr(abs(value)).replace(".", "").rstrip("0")
        return f"{'-' * (value < 0)}{digits[0]}.{digits[1:]}".rstrip(".") + "e+15"
    return repr(value)


def write(value: Any, depth: int = 0) -> str:
    """The normalized text of what parse() returned."""
    if isinstance(value, Number):
        return _number(value)
    if isinstance(value, str):
        value.encode()  # Rejects a lone surrogate.
        return encode_basestring(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"Max nesting of {MAX_DEPTH} has been exceeded")
    if isinstance(value, list):
        return "[" + ",".join([write(item, depth + 1) for item in value]) + "]"
    return "{" + ",".join([f"{write(key)}:{write(value[key], depth + 1)}" for key in sorted(value)]) + "}"


def normalise(text: str) -> str:
    return write(parse(text))
