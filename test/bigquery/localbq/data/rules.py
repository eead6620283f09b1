"""BigQuery's validation of names, labels, schemas and table layouts."""

import re
import unicodedata
from typing import Any

from ..errors import invalid, unsupported
from .types import LEGACY_NAMES, RANGE_ELEMENTS, Type, field_type

Resource = dict[str, Any]

BANNED_PREFIXES = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)
KEY_KINDS = {"INT64", "NUMERIC", "BIGNUMERIC", "BOOL", "STRING", "BYTES", "DATE", "DATETIME", "TIMESTAMP"}
CLUSTERING_KINDS = KEY_KINDS - {"BYTES"} | {"GEOGRAPHY", *RANGE_ELEMENTS}
MAX_COLUMNS = 10_000
MAX_PARTITIONS = 10_000
MAX_VIEW_CHARACTERS = 256 * 1024
_CLASSES = ("L", "M", "N", "Pc", "Pd", "Zs")
_PLAIN_NAME = re.compile(r"\w+", re.ASCII)


def _has_valid_characters(name: str, others: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name)) or (
        name != "" and all(c in others or unicodedata.category(c).startswith(_CLASSES) for c in name)
    )


def check_dataset_name(name: str) -> None:
    if not _PLAIN_NAME.fullmatch(name) or len(name) > 1024:
        raise invalid(f'Invalid dataset ID "{name}". Dataset IDs must be alphanumeric (plus underscores).')


def check_table_name(name: str) -> None:
    if not _has_valid_characters(name, "") or len(name.encode()) > 1024:
        raise invalid(f'Invalid table ID "{name}".')


def check_column_name(name: str) -> None:
    if not _has_valid_characters(name, "&%=+:'<>#|\t") or len(name) > 300:
        raise invalid(f'Invalid field name "{name}". Fields must contain the allowed characters, at most 300 of them.')
    if name.upper().startswith(BANNED_PREFIXES):
        raise invalid(f'Invalid field name "{name}". Field names may not start with {", ".join(BANNED_PREFIXES)}')


def check_labels(labels: dict[str, str]) -> None:
    def lower_case(character: str) -> bool:
        return unicodedata.category(character) in ("Ll", "Lo")

    if len(labels) > 64:
        raise invalid("Too many labels: the limit is 64")
    for key, value in labels.items():
        allowed = all(lower_case(c) or c in "0123456789_-" for c in key + value)
        if not (allowed and key and lower_case(key[0]) and len(key) <= 63 and len(value) <= 63):
            raise invalid(f'Label "{key}":"{value}" has invalid characters or is too long.')


def check_encryption(configuration: Resource | None) -> None:
    key = (configuration or {}).get("kmsKeyName")
    if key and not re.fullmatch("projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+", key):
        raise invalid(f"The KMS key name is malformed: {key}")


def normalize_fields(fields: list[Resource], depth: int = 1) -> list[Resource]:
    """Checks a schema, and normalizes it as tables.get does."""
    if depth > 15 or len(fields) > MAX_COLUMNS:
        raise invalid(f"Too many fields or levels: the limits are {MAX_COLUMNS} and 15")
    seen: set[str] = set()
    for field in fields:
        name = field.get("name", "")
        check_column_name(name)
        if name.lower() in seen:
            raise invalid(f"Field {name} already exists in schema")
        seen.add(name.lower())
    return [_normalize_field(field, depth) for field in fields]


def _normalize_field(field: Resource, depth: int) -> Resource:
    normalized = {key: value for key, value in field.items() if value is not None}
    mode = normalized.get("mode", "NULLABLE").upper()
    if mode not in ("NULLABLE", "REQUIRED", "REPEATED"):
        raise invalid(f"Invalid value for mode: {mode} is not a valid value")
    kind = field_type(normalized | {"mode": ""}).kind
    normalized["type"] = "RANGE" if kind in RANGE_ELEMENTS else LEGACY_NAMES.get(kind, kind)
    if "mode" in normalized:
        normalized["mode"] = mode
    if kind == "STRUCT":
        normalized["fields"] = normalize_fields(normalized["fields"], depth + 1)
    if len(normalized.get("description", "")) > 1024:
        raise invalid(f"The description for field {field['name']} is too long. The maximum length is 1024 characters.")
    if normalized.get("defaultValueExpression", "CURRENT_TIMESTAMP()").upper() != "CURRENT_TIMESTAMP()":
        raise unsupported("a default other than CURRENT_TIMESTAMP()")
    if "defaultValueExpression" in normalized and field_type(normalized).kind != "TIMESTAMP":
        raise invalid(f"The default of field {field['name']} has the wrong type")
    _check_type_parameters(normalized, kind)
    return normalized


def _check_type_parameters(field: Resource, kind: str) -> None:
    if "maxLength" in field and kind not in ("STRING", "BYTES"):
        raise invalid(f"Field {field['name']}: maxLength is only for STRING and BYTES")
    if "precision" in field or "scale" in field:
        max_scale, max_integer_digits = {"NUMERIC": (9, 29), "BIGNUMERIC": (38, 38)}.get(kind, (-1, -1))
        precision, scale = int(field.get("precision", 0)), int(field.get("scale", 0))
        if not (0 <= scale <= max_scale and max(1, scale) <= precision <= scale + max_integer_digits):
            raise invalid(f"Field {field['name']}: invalid precision or scale for {kind}")


def check_schema_change(old: list[Resource], new: list[Resource]) -> None:
    """Outside DDL, a schema can only gain optional columns and lose REQUIRED."""
    remaining = {field["name"].lower(): field for field in new}
    for before in old:
        name, after = before["name"], remaining.pop(before["name"].lower(), None)
        modes = before.get("mode", "NULLABLE"), (after or {}).get("mode", "NULLABLE")
        if after is None:
            error_message = "is missing in new schema"
        elif before["type"] != after["type"]:
            error_message = f"has changed type from {before['type']} to {after['type']}"
        elif any(str(before.get(key)) != str(after.get(key)) for key in ("precision", "scale", "maxLength")):
            error_message = "has changed type parameters"
        elif modes[0] != modes[1] and modes != ("REQUIRED", "NULLABLE"):
            error_message = f"has changed mode from {modes[0]} to {modes[1]}"
        elif field_type(before) != field_type(after):
            raise unsupported("changing a RECORD's fields")
        else:
            continue
        raise invalid(f"Provided Schema does not match Table. Field {name} {error_message}")
    for field in remaining.values():
        if field.get("mode") == "REQUIRED":
            raise invalid(f"Cannot add required fields to an existing schema. (field: {field['name']})")


def get_layout_columns(resource: Resource) -> dict[str, list[str]]:
    """The columns that the table's layout depends on, by role."""
    partitioning = resource.get("timePartitioning") or resource.get("rangePartitioning") or {}
    return {
        "partitioning": [partitioning["field"]] if partitioning.get("field") else [],
        "clustering": resource.get("clustering", {}).get("fields", []),
        "primary key": resource.get("tableConstraints", {}).get("primaryKey", {}).get("columns", []),
    }


def check_layout(resource: Resource) -> None:
    types = {field["name"].lower(): field_type(field) for field in resource.get("schema", {}).get("fields", [])}
    by_time, by_range = resource.get("timePartitioning"), resource.get("rangePartitioning")
    partition_kinds = {"INT64"} if by_range else {"DATE", "DATETIME", "TIMESTAMP"}
    if by_time is not None:
        _check_time_partitioning(by_time, by_range)
        if by_time["type"] == "HOUR":
            partition_kinds.remove("DATE")
    elif by_range is not None:
        _check_range_partitioning(by_range)
    elif resource.get("requirePartitionFilter"):
        raise invalid("Cannot require a partition filter on a table that is not partitioned")
    columns = get_layout_columns(resource)
    _check_role("partitioning", columns, types, partition_kinds, 1)
    _check_role("clustering", columns, types, CLUSTERING_KINDS, 4)
    _check_role("primary key", columns, types, KEY_KINDS, 16)
    if "clustering" in resource and not columns["clustering"]:
        raise invalid("Clustering needs at least one field")


def _check_time_partitioning(by_time: Resource, by_range: Resource | None) -> None:
    if by_range is not None:
        raise invalid("Cannot specify both time partitioning and range partitioning")
    if by_time.get("type") not in ("HOUR", "DAY", "MONTH", "YEAR"):
        raise invalid(f"Invalid time partitioning type: {by_time.get('type')}")
    if int(by_time.get("expirationMs", 1)) <= 0:
        raise invalid("Partition expiration must be positive")


def _check_range_partitioning(by_range: Resource) -> None:
    start, end, interval = (int(by_range.get("range", {}).get(key, 0)) for key in ("start", "end", "interval"))
    if not by_range.get("field") or interval <= 0 or not -(2**63) <= start < end < 2**63:
        raise invalid("Range partitioning needs a field, a positive interval, and a start below its end")
    if end - start > interval * MAX_PARTITIONS:
        raise invalid(f"Too many partitions in the range: the limit is {MAX_PARTITIONS}")


def _check_role(
    role: str, columns: dict[str, list[str]], types: dict[str, Type], kinds: set[str], maximum: int
) -> None:
    names = [name.lower() for name in columns[role]]
    if len(names) > maximum or len(set(names)) < len(names):
        raise invalid(f"Too many or repeated {role} fields: the limit is {maximum}")
    for name in names:
        if name not in types:
            raise invalid(f"The field specified for {role} cannot be found in the schema: {name}")
        if types[name].kind not in kinds:
            raise invalid(f"Field {name} has type {types[name].kind}, which is not supported for {role}")
