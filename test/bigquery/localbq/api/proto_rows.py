"""Decodes appended rows with the protobuf library, by the descriptor that the client sent."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ..data import ranges, values
from ..data.table import Column, Row, Table
from ..data.types import RANGE_ELEMENTS
from .write_errors import invalid_argument, write_error

COLUMN_NAME_OPTION = 454943157
CHANGE_TYPE, CHANGE_SEQUENCE = "_change_type", "_change_sequence_number"
_PROTO_TYPES = {
    Field.TYPE_BOOL: "bool",
    Field.TYPE_INT32: "int32",
    Field.TYPE_SINT32: "int32",
    Field.TYPE_UINT32: "uint32",
    Field.TYPE_INT64: "int64",
    Field.TYPE_SINT64: "int64",
    Field.TYPE_SFIXED64: "int64",
    Field.TYPE_DOUBLE: "double",
    Field.TYPE_FLOAT: "double",
    Field.TYPE_STRING: "string",
    Field.TYPE_BYTES: "bytes",
}

Reader = Callable[[Any], Any]


def _identity(value: Any) -> Any:
    return value


def _from_text(read: Callable[[str], Any]) -> Reader:
    """The library returns a proto2 string as bytes if it is not UTF-8."""
    return lambda text: read(text if isinstance(text, str) else text.decode())


def _make_decimal_readers(kind: str) -> dict[str, Reader]:
    def read_rounded(value: Any) -> Any:
        return values.read_decimal(kind, str(value), values.SCALES[kind])

    def packed(data: bytes) -> Any:
        return values.from_scaled(kind, int.from_bytes(data, "little", signed=True))

    return dict.fromkeys(("int32", "uint32", "int64", "double"), read_rounded) | {
        "string": _from_text(read_rounded),
        "bytes": packed,
    }


# By column type, the proto types that BigQuery documents for it.
_READERS: dict[str, dict[str, Reader]] = {
    "BOOL": dict.fromkeys(("bool", "int32", "uint32", "int64"), bool),
    "INT64": dict.fromkeys(("int32", "uint32", "int64"), _identity),
    "FLOAT64": {"double": _identity},
    "NUMERIC": _make_decimal_readers("NUMERIC"),
    "BIGNUMERIC": _make_decimal_readers("BIGNUMERIC"),
    "STRING": {"string": _from_text(_identity)},
    "BYTES": {"bytes": _identity},
    "JSON": {"string": _from_text(values.READERS["JSON"])},
    "INTERVAL": {"string": _from_text(values.READERS["INTERVAL"])},
    "GEOGRAPHY": {"string": _from_text(values.READERS["GEOGRAPHY"])},
    "DATE": {"int32": values.from_days, "int64": values.from_days, "string": _from_text(values.READERS["DATE"])},
    "TIME": {
        "string": _from_text(values.READERS["TIME"]),
        "int64": lambda packed: values.unpack_time(packed >> 20, packed & 0xFFFFF),
    },
    "DATETIME": {
        "string": _from_text(values.READERS["DATETIME"]),
        "int64": lambda packed: values.unpack_datetime(packed >> 20, packed & 0xFFFFF),
    },
    "TIMESTAMP": dict.fromkeys(("int32", "uint32", "int64"), values.from_micros),
}


@lru_cache(maxsize=4096)
def make_message_class(descriptor: bytes) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto2")
    file.message_type.add().MergeFromString(descriptor)
    pool = descriptor_pool.DescriptorPool()
    try:
        pool.Add(file)
    except TypeError as error:
        raise invalid_argument(f"Invalid proto schema: {error}") from None
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(file.message_type[0].name))


def _get_column_name(field: Any) -> str:
    options: Any = UnknownFieldSet(field.GetOptions())
    for option in options:
        if option.field_number == COLUMN_NAME_OPTION:
            return option.data.decode()
    return field.name


def _find_reader(field: Any, kind: str) -> Reader | None:
    """A RANGE is a message whose start and end have one type. A field that is not set is unbounded."""
    if kind not in RANGE_ELEMENTS:
        return _READERS.get(kind, {}).get(_PROTO_TYPES.get(field.type, ""))
    bounds = field.message_type.fields_by_name if field.message_type else {}
    if set(bounds) != {"start", "end"} or bounds["start"].type != bounds["end"].type:
        return None
    if not (read := _find_reader(bounds["start"], RANGE_ELEMENTS[kind])):
        return None

    def read_range(message: Any) -> str:
        start, end = (read(getattr(message, name)) if message.HasField(name) else None for name in ("start", "end"))
        return ranges.format_bounds(start, end)

    return read_range


def _make_column_reader(field: Any, column: Column) -> Reader:
    repeated = column.type.kind == "ARRAY"
    kind = (column.type.element if repeated else column.type).kind
    read_plain = _find_reader(field, kind)
    if not read_plain or field.is_repeated != repeated:
        raise invalid_argument(
            f"The proto field mismatched with BigQuery field at {field.full_name}, the proto field type"
            f" {_PROTO_TYPES.get(field.type, field.type)}, BigQuery field type {kind}{' REPEATED' * repeated}"
        )
    read = (
        (lambda v: values.fit(kind, column.field, read_plain(v)))
        if values.is_parameterised(column.field)
        else read_plain
    )
    return (lambda items: [read(item) for item in items]) if repeated else read


class RowDecoder:
    def __init__(self, message: Any, table: Table, visible: list[Column], uses_default: Callable[[str], bool]) -> None:
        """`visible` are the columns that have propagated to the Write API."""
        self._message = message
        self._readers: dict[int, tuple[str, str, Reader]] = {}
        columns, extra = {column.name.lower(): column for column in visible}, []
        for field in message.DESCRIPTOR.fields:
            name = _get_column_name(field)
            if name.lower() in (CHANGE_TYPE, CHANGE_SEQUENCE) and field.type == Field.TYPE_STRING:
                self._readers[field.number] = (name.lower(), name, _from_text(_identity))
            elif column := columns.pop(name.lower(), None):
                self._readers[field.number] = (column.stored, name, _make_column_reader(field, column))
            else:
                extra.append(name)
        if extra:
            raise write_error("extraFields", ",".join(extra), in_band=True)
        sent_fields = {key for key, _, _ in self._readers.values()}
        self.is_cdc = CHANGE_TYPE in sent_fields
        if CHANGE_SEQUENCE in sent_fields and not self.is_cdc:
            raise invalid_argument("_CHANGE_SEQUENCE_NUMBER needs _CHANGE_TYPE")
        defaulted = [
            c for c in table.columns if c.has_default and (c.stored not in sent_fields or uses_default(c.name))
        ]
        self._base = table.make_default_row() | {column.stored: table.clock.now() for column in defaulted}

    def decode(self, data: bytes) -> Row:
        try:
            message = self._message.FromString(data)
        except DecodeError:
            raise ValueError("The row could not be parsed with the writer's schema") from None
        if not message.IsInitialized() or len(UnknownFieldSet(message)):
            raise ValueError("The row lacks a required field, or has one that is not in the writer's schema")
        row = self._base.copy()
        for field, value in message.ListFields():
            key, name, read = self._readers[field.number]
            try:
                row[key] = read(value)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"{error} on field {name}.") from None
        return row
