"""ZetaSQL's protocol buffers as plain Python: types, values and trees."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from zetasql.wasi._pb2.zetasql.public import type_pb2
from zetasql.wasi._pb2.zetasql.public.functions import datetime_pb2

from ..data import intervals, json_text, ranges, values
from ..data.types import RANGE_ELEMENTS, Type
from ..errors import unsupported


def read_type(proto: Any) -> Type:
    return _read_type(proto.SerializeToString())


@lru_cache(maxsize=4096)
def _read_type(serialized: bytes) -> Type:
    proto = type_pb2.TypeProto.FromString(serialized)
    kind = type_pb2.TypeKind.Name(proto.type_kind).removeprefix("TYPE_")
    if kind == "ARRAY":
        return Type(kind, (read_type(proto.array_type.element_type),))
    if kind == "STRUCT":
        fields = proto.struct_type.field
        return Type(kind, tuple(read_type(f.field_type) for f in fields), tuple(f.field_name for f in fields))
    if kind == "RANGE":
        return Type(f"RANGE<{read_type(proto.range_type.element_type).kind}>")
    if kind == "ENUM" and proto.enum_type.enum_name.endswith("DateTimestampPart"):
        return Type("DATE_PART")
    return Type("FLOAT64" if kind == "DOUBLE" else kind)


def write_type(type_: Type, proto: Any) -> None:
    if type_.kind in RANGE_ELEMENTS:
        proto.type_kind = type_pb2.TypeKind.Value("TYPE_RANGE")
        write_type(Type(RANGE_ELEMENTS[type_.kind]), proto.range_type.element_type)
        return
    proto.type_kind = type_pb2.TypeKind.Value("TYPE_DOUBLE" if type_.kind == "FLOAT64" else f"TYPE_{type_.kind}")
    if type_.kind == "ARRAY":
        write_type(type_.element, proto.array_type.element_type)
    elif type_.kind == "STRUCT":
        for name, member in zip(type_.names, type_.members, strict=True):
            write_type(member, proto.struct_type.field.add(field_name=name).field_type)


def read_value(type_: Type, proto: Any) -> Any:
    which = proto.WhichOneof("value")
    if which is None:
        return None
    value = getattr(proto, which)
    match type_.kind:
        case "ARRAY":
            return [read_value(type_.element, item) for item in value.element]
        case "STRUCT":
            return {f"f{i}": read_value(member, value.field[i]) for i, member in enumerate(type_.members)}
        case "NUMERIC" | "BIGNUMERIC":
            return values.from_scaled(type_.kind, int.from_bytes(value, "little", signed=True))
        case "DATE":
            return values.from_days(value)
        case "TIME":
            return values.unpack_time(value >> 30, (value & 2**30 - 1) // 1000)
        case "DATETIME":
            return values.unpack_datetime(value.bit_field_datetime_seconds, value.nanos // 1000)
        case "TIMESTAMP":
            return values.from_micros(value.seconds * 1_000_000 + value.nanos // 1000)
        case "JSON":
            return json_text.normalise(value)
        case "INTERVAL":
            return intervals.unpack(value)
        case kind if kind in RANGE_ELEMENTS:
            element = Type(RANGE_ELEMENTS[kind])
            return ranges.format_bounds(read_value(element, value.start), read_value(element, value.end))
        case "DATE_PART":
            return datetime_pb2.DateTimestampPart.Name(value)
    return value


def write_value(type_: Type, value: Any, proto: Any) -> None:
    proto.SetInParent()
    if value is None:
        return
    match type_.kind:
        case "ARRAY":
            proto.array_value.SetInParent()
            for item in value:
                write_value(type_.element, item, proto.array_value.element.add())
        case "STRUCT":
            for i, member in enumerate(type_.members):
                write_value(member, value[f"f{i}"], proto.struct_value.field.add())
        case "NUMERIC":
            proto.numeric_value = values.to_scaled("NUMERIC", value).to_bytes(16, "little", signed=True)
        case "BIGNUMERIC":
            proto.bignumeric_value = values.to_scaled("BIGNUMERIC", value).to_bytes(32, "little", signed=True)
        case "DATE":
            proto.date_value = (value - values.EPOCH.date()).days
        case "TIME":
            proto.time_value = _pack_clock(value) << 30 | value.microsecond * 1000
        case "DATETIME":
            day = value.year << 26 | value.month << 22 | value.day << 17
            proto.datetime_value.bit_field_datetime_seconds = day | _pack_clock(value)
            proto.datetime_value.nanos = value.microsecond * 1000
        case "TIMESTAMP":
            proto.timestamp_value.seconds = values.to_micros(value) // 1_000_000
            proto.timestamp_value.nanos = value.microsecond * 1000
        case "INTERVAL":
            proto.interval_value = intervals.pack(value)
        case kind if kind in RANGE_ELEMENTS:
            start, end = ranges.parse_bounds(kind, value)
            write_value(Type(RANGE_ELEMENTS[kind]), start, proto.range_value.start)
            write_value(Type(RANGE_ELEMENTS[kind]), end, proto.range_value.end)
        case "FLOAT64":
            proto.double_value = value
        case "BOOL" | "INT64" | "STRING" | "BYTES" | "JSON":
            setattr(proto, f"{type_.kind.lower()}_value", value)
        case _:
            raise unsupported(f"values of type {type_.kind}")


def _pack_clock(value: Any) -> int:
    return value.hour << 12 | value.minute << 6 | value.second


class Slot(NamedTuple):
    """A column of a resolved tree. Its id is unique in the statement."""

    id: int
    name: str
    type: Type

    def __hash__(self) -> int:
        return self.id


class Node:
    """A resolved node with its inherited fields. An absent field reads as None, or as () if it is a list."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.variant = ""  # ZetaSQL's own field named kind.
        self.children: list[Node] = []

    def __getattr__(self, name: str) -> Any:
        return () if name.endswith("_list") else None

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.children


def unwrap(proto: Any) -> Any:
    """The concrete node inside ZetaSQL's nested Any… wrappers."""
    while proto.DESCRIPTOR.name.startswith("Any"):
        proto = proto.ListFields()[0][1]
    return proto


@cache
def _kind(message_name: str) -> str:
    return re.sub("^Resolved|Proto$", "", message_name)


def read_node(proto: Any) -> Node:
    proto = unwrap(proto)
    node = Node(_kind(proto.DESCRIPTOR.name))
    levels = [proto]
    for level in levels:
        for field, value in level.ListFields():
            if field.name == "parent":
                levels.append(value)
            elif field.name == "kind":
                node.variant = _read_field(node, field, value)
            elif field.is_repeated:
                setattr(node, field.name, [_read_field(node, field, item) for item in value])
            else:
                setattr(node, field.name, _read_field(node, field, value))
    return node


def _read_field(owner: Node, field: Any, value: Any) -> Any:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    name = field.message_type.name if field.message_type else ""
    match name:
        case "ResolvedColumnProto":
            return Slot(value.column_id, value.name, read_type(value.type))
        case "TypeProto":
            return read_type(value)
        case "ValueWithTypeProto":
            return read_value(read_type(value.type), value.value)
        case "FunctionRefProto":
            return value.name.removeprefix("ZetaSQL:")
    if name.startswith(("Resolved", "AnyResolved")) and name != "ResolvedCollationProto":
        owner.children.append(read_node(value))
        return owner.children[-1]
    return value
