"""Avro files for load jobs, by the conversions and limits of "Load Avro data from Cloud Storage"."""

import io
import json
import re
import zlib
from collections.abc import Callable
from datetime import datetime
from typing import Any

import fastavro

from ..data import json_text, values
from ..data.rules import Resource
from ..data.table import Row
from ..data.types import Type
from ..errors import ApiError, invalid, unsupported

MAX_BLOCK_BYTES = 16_000_000
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CODECS = ("null", "deflate", "snappy", "zstandard")
_PRIMITIVE_KINDS = {
    "boolean": "BOOL",
    "int": "INT64",
    "long": "INT64",
    "float": "FLOAT64",
    "double": "FLOAT64",
    "bytes": "BYTES",
    "string": "STRING",
}
_LOGICAL_KINDS = {
    "date": "DATE",
    "time-millis": "TIME",
    "time-micros": "TIME",
    "timestamp-millis": "TIMESTAMP",
    "timestamp-micros": "TIMESTAMP",
    "local-timestamp-millis": "DATETIME",
    "local-timestamp-micros": "DATETIME",
}
# The digits that each type has before and after the decimal point.
_DECIMAL_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}
_READ_ERRORS = (ValueError, EOFError, IndexError, OverflowError, zlib.error)


def _make_read_error(message: object) -> ApiError:
    return invalid(f"Error while reading data, error message: The Apache Avro library failed: {message}")


def _choose_decimal_kind(schema: Resource, target_types: list[str]) -> str:
    """The first listed type that has the precision and scale, or else the widest."""
    if "STRING" in target_types:
        raise unsupported("STRING in decimalTargetTypes")
    scale = schema.get("scale", 0)
    kinds = [kind for kind in _DECIMAL_DIGITS if kind in target_types] or ["NUMERIC"]
    for kind in kinds:
        if schema["precision"] - scale <= _DECIMAL_DIGITS[kind][0] and scale <= _DECIMAL_DIGITS[kind][1]:
            return kind
    return kinds[-1]


def _get_kind(schema: Any, configuration: Resource) -> str:
    schema = schema if isinstance(schema, dict) else {"type": schema}
    if not isinstance(schema["type"], str) or schema["type"] not in _PRIMITIVE_KINDS:
        raise unsupported(f"the Avro type {schema['type']}")
    if schema.get("logicalType") == "decimal":
        return _choose_decimal_kind(schema, configuration.get("decimalTargetTypes", []))
    if schema.get("logicalType") in _LOGICAL_KINDS:
        if not configuration.get("useAvroLogicalTypes"):
            raise unsupported("an Avro logical type without useAvroLogicalTypes")
        return _LOGICAL_KINDS[schema["logicalType"]]
    return "JSON" if schema.get("sqlType") == "JSON" else _PRIMITIVE_KINDS[schema["type"]]


def _convert_field(field: Resource, configuration: Resource) -> Resource:
    if not _NAME.fullmatch(field["name"]):
        raise _make_read_error(f"Invalid name: {field['name']}")
    schema, mode = field["type"], "REQUIRED"
    if isinstance(schema, list) and len(schema) == 2 and "null" in schema:
        schema, mode = schema[1 - schema.index("null")], "NULLABLE"
    elif isinstance(schema, dict) and schema["type"] == "array":
        schema, mode = schema["items"], "REPEATED"
    return {"name": field["name"], "type": _get_kind(schema, configuration), "mode": mode}


def _make_scalar_reader(kind: str) -> Callable[[Any], Any]:
    """Converts a value of fastavro's to the form in data/values.py."""
    if kind in values.SCALES:
        return lambda value: values.read_decimal(kind, f"{value:f}")
    if kind == "TIMESTAMP":
        return lambda value: datetime.replace(value, tzinfo=None)
    return json_text.normalise if kind == "JSON" else lambda value: value


def _make_value_reader(field: Resource, type_: Type) -> Callable[[Any], Any]:
    if type_.kind == "ARRAY":
        read_element = _make_value_reader(field, type_.element)
        return lambda items: [read_element(item) for item in items]
    read = _make_scalar_reader(type_.kind)
    return (lambda value: values.fit(type_.kind, field, read(value))) if values.is_parameterised(field) else read


def make_record_reader(fields: dict[str, tuple[Resource, Type]], base: Row) -> Callable[[int, Any], Row]:
    """`fields` is keyed as a row is. `base` has the values of the columns that the file omits."""
    readers = {field["name"].lower(): (key, _make_value_reader(field, type_)) for key, (field, type_) in fields.items()}
    required = [(key, field["name"]) for key, (field, _) in fields.items() if field.get("mode") == "REQUIRED"]

    def read_record(index: int, record: dict[str, Any]) -> Row:
        row = base.copy()
        for name, value in record.items():
            key, read = readers[name.lower()]
            try:
                row[key] = None if value is None else read(value)
            except ValueError as error:
                raise _make_read_error(f"row {index + 1}: {error}; Field: {name}") from None
        for key, name in required:
            if row[key] is None:
                raise _make_read_error(f"Missing required field: {name}.")
        return row

    return read_record


def read_file(data: bytes, configuration: Resource) -> tuple[list[Resource], list[Any]]:
    """Returns the file's schema as BigQuery's fields, and its records."""
    records: list[Any] = []
    try:
        blocks = fastavro.block_reader(io.BytesIO(data))
        if blocks.codec not in _CODECS:
            raise _make_read_error(f"Unsupported codec: {blocks.codec}")
        schema = json.loads(blocks.metadata["avro.schema"])
        fields = [_convert_field(field, configuration) for field in schema["fields"]]
        for block in blocks:
            # The documentation does not say whether the limit applies before or after compression.
            content = block.bytes_  # type: ignore[attr-defined]  # fastavro's stubs omit it
            size = content.getbuffer().nbytes
            if max(size, block.size) > MAX_BLOCK_BYTES:
                raise _make_read_error(f"A data block is larger than {MAX_BLOCK_BYTES} bytes")
            records += block
            if content.tell() != size:
                raise _make_read_error("A data block has bytes after its last record")
    except _READ_ERRORS as error:
        raise _make_read_error(error) from None
    return fields, records
