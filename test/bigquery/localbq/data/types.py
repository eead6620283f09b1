"""BigQuery's types, and how DuckDB stores each."""

from dataclasses import dataclass
from typing import Any

from ..errors import invalid, unsupported

# A range is a scalar here, with its element in its kind.
RANGE_ELEMENTS = {f"RANGE<{element}>": element for element in ("DATE", "DATETIME", "TIMESTAMP")}
# TIMESTAMP is stored as UTC with no zone, JSON as normalised text, and BIGNUMERIC as text that sorts in numeric order.
DUCKDB_TYPES = {
    "BOOL": "BOOLEAN",
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38,9)",
    "BIGNUMERIC": "VARCHAR",
    "STRING": "VARCHAR",
    "BYTES": "BLOB",
    "DATE": "DATE",
    "TIME": "TIME",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP": "TIMESTAMP",
    "JSON": "VARCHAR",
    "INTERVAL": "VARCHAR",
    "GEOGRAPHY": "VARCHAR",
    **dict.fromkeys(RANGE_ELEMENTS, "VARCHAR"),
}
LEGACY_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
STANDARD_NAMES = {legacy: name for name, legacy in LEGACY_NAMES.items()}


@dataclass(frozen=True)
class Type:
    """An ARRAY has one member, and a STRUCT one for each name. In DuckDB, fields go by position: f0, f1 and so on."""

    kind: str
    members: tuple[Type, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def element(self) -> Type:
        return self.members[0]

    def holds(self, kind: str) -> bool:
        return self.kind == kind or any(member.holds(kind) for member in self.members)

    def duckdb(self) -> str:
        if self.kind == "ARRAY":
            return f"{self.element.duckdb()}[]"
        if self.kind == "STRUCT" and self.members:
            return f"STRUCT({', '.join(f'f{i} {member.duckdb()}' for i, member in enumerate(self.members))})"
        if self.kind not in DUCKDB_TYPES:
            raise unsupported(f"values of type {self.kind}")
        return DUCKDB_TYPES[self.kind]

    def json_structure(self) -> Any:
        """The type as DuckDB's from_json takes it."""
        if self.kind == "ARRAY":
            return [self.element.json_structure()]
        if self.kind == "STRUCT":
            return {f"f{i}": member.json_structure() for i, member in enumerate(self.members)}
        return self.duckdb()

    def field(self, name: str) -> dict[str, Any]:
        """The type as a field of a REST schema."""
        if self.kind == "ARRAY":
            return self.element.field(name) | {"mode": "REPEATED"}
        field: dict[str, Any] = {"name": name, "type": LEGACY_NAMES.get(self.kind, self.kind), "mode": "NULLABLE"}
        if self.kind == "STRUCT":
            field["fields"] = [m.field(self.names[i] or f"_field_{i + 1}") for i, m in enumerate(self.members)]
        if self.kind in RANGE_ELEMENTS:
            field |= {"type": "RANGE", "rangeElementType": {"type": RANGE_ELEMENTS[self.kind]}}
        return field


BOOL, INT64, STRING = Type("BOOL"), Type("INT64"), Type("STRING")
DATE, TIMESTAMP = Type("DATE"), Type("TIMESTAMP")


def array_of(element: Type) -> Type:
    return Type("ARRAY", (element,))


def scalar_type(name: str) -> Type:
    kind = STANDARD_NAMES.get(name.upper(), name.upper())
    if kind not in DUCKDB_TYPES or kind in RANGE_ELEMENTS:
        raise invalid(f"Invalid value for type: {name} is not a valid value")
    return Type(kind)


def field_type(field: dict[str, Any]) -> Type:
    """The type of a field of a REST schema."""
    if field.get("type", "").upper() in ("RECORD", "STRUCT"):
        fields = field.get("fields")
        if not fields:
            raise invalid(f"Field {field['name']} is type RECORD but has no schema")
        base = Type("STRUCT", tuple(map(field_type, fields)), tuple(member["name"] for member in fields))
    elif field.get("type", "").upper() == "RANGE":
        base = Type(f"RANGE<{field.get('rangeElementType', {}).get('type', '').upper()}>")
        if base.kind not in RANGE_ELEMENTS:
            raise invalid(f"Field {field['name']} needs a rangeElementType of DATE, DATETIME or TIMESTAMP")
    else:
        base = scalar_type(field.get("type", ""))
    return array_of(base) if field.get("mode", "").upper() == "REPEATED" else base
