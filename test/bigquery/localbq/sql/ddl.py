"""DDL, as edits of REST resources, so that DDL and REST share their validation."""

import copy
from collections.abc import Callable
from typing import Any

from ..data import clock, intervals, rules, values
from ..data.database import Connection
from ..data.project import Project, get_project
from ..data.rules import Resource
from ..data.table import Table
from ..data.types import TIMESTAMP
from ..errors import ApiError, invalid, invalid_query, unsupported
from . import dml
from .binding import get_view_schema
from .protos import Node
from .translate import Translator

KINDS = {
    "CreateTableStmt": "CREATE_TABLE",
    "CreateTableAsSelectStmt": "CREATE_TABLE_AS_SELECT",
    "CreateViewStmt": "CREATE_VIEW",
    "CreateSchemaStmt": "CREATE_SCHEMA",
    "AlterTableStmt": "ALTER_TABLE",
    "AlterTableSetOptionsStmt": "ALTER_TABLE",
    "AlterViewStmt": "ALTER_VIEW",
    "DropStmt": "DROP_TABLE",
}
_UNIT_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": clock.DAY}


def _convert_days_to_millis(days: float) -> str:
    return str(round(days * clock.DAY * 1000))


def _format_interval(seconds: int) -> str:
    if seconds < 0:
        raise invalid_query("The interval must not be negative")
    return f"0-0 0 {seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}"


# The kinds of value that an option takes, its path in the resource, and its form there.
_Option = tuple[tuple[str, ...], str, Callable[[Any], Any]]
_DESCRIPTION: dict[str, _Option] = {"description": (("STRING",), "description", str)}
_COMMON_OPTIONS: dict[str, _Option] = _DESCRIPTION | {
    "friendly_name": (("STRING",), "friendlyName", str),
    "labels": (("ARRAY",), "labels", lambda pairs: {pair["f0"]: pair["f1"] for pair in pairs}),
}
_VIEW_OPTIONS: dict[str, _Option] = _COMMON_OPTIONS | {
    "expiration_timestamp": (
        ("TIMESTAMP",),
        "expirationTime",
        lambda timestamp: str(values.to_micros(timestamp) // 1000),
    ),
}
_TABLE_OPTIONS: dict[str, _Option] = _VIEW_OPTIONS | {
    "partition_expiration_days": (("INT64", "FLOAT64"), "timePartitioning.expirationMs", _convert_days_to_millis),
    "require_partition_filter": (("BOOL",), "requirePartitionFilter", bool),
    "kms_key_name": (("STRING",), "encryptionConfiguration", lambda key: {"kmsKeyName": key}),
    "max_staleness": (("INTERVAL",), "maxStaleness", str),
}
_DATASET_OPTIONS: dict[str, _Option] = _COMMON_OPTIONS | {
    "location": (("STRING",), "location", str),
    "default_table_expiration_days": (("INT64", "FLOAT64"), "defaultTableExpirationMs", _convert_days_to_millis),
    "default_partition_expiration_days": (
        ("INT64", "FLOAT64"),
        "defaultPartitionExpirationMs",
        _convert_days_to_millis,
    ),
}


class Ddl:
    def __init__(self, db: Connection, translator: Translator) -> None:
        self._db, self._translator = db, translator
        self._node, self._names = translator.bound.statement, translator.bound.names
        self._path = translator.bound.script.resolve_path(tuple(self._node.name_path))

    @property
    def is_temporary(self) -> bool:
        if self._node.kind.startswith("Create"):
            return self._node.create_scope == "CREATE_TEMP"
        table = self._names.find(self._path)
        return table is not None and table.is_temporary

    def run(self, view_query: str, scale: float) -> None:
        match self._node.kind:
            case "CreateSchemaStmt":
                self._create_dataset()
            case "CreateViewStmt":
                self._create_view(view_query)
            case "CreateTableStmt" | "CreateTableAsSelectStmt":
                self._create_table(scale)
            case "DropStmt":
                self._drop()
            case _:
                self._alter()

    def _get_table_path(self) -> tuple[Project, str, str]:
        project, dataset, name = self._names.qualify(self._path)
        self._names.check_location(project, dataset)
        return get_project(project), dataset, name

    def _value(self, node: Node) -> Any:
        if node.function == "$interval" and node.argument_list[1].value in _UNIT_SECONDS:
            return _format_interval(self._value(node.argument_list[0]) * _UNIT_SECONDS[node.argument_list[1].value])
        if node.kind == "Literal" and node.type.kind == "INTERVAL":
            months, days, micros = intervals.parse_literal(node.value)
            if months or micros % 10**6:
                raise unsupported("an interval with months or a fraction of a second")
            return _format_interval(days * clock.DAY + micros // 10**6)
        return self._db.run(f"SELECT {self._translator.expr(node)}")[0][0]

    def _set_options(self, resource: Resource, options: list[Node], known: dict[str, _Option]) -> None:
        for option in options:
            if option.name.lower() not in known:
                raise invalid_query(f"Unknown or unsupported option: {option.name}")
            kinds, path, convert = known[option.name.lower()]
            parent, _, key = path.rpartition(".")
            value = self._value(option.value)
            if value is None:
                (resource.get(parent, {}) if parent else resource).pop(key, None)
            elif option.value.type.kind not in kinds or (parent and parent not in resource):
                raise invalid_query(f"Invalid value for the option {option.name}, or not valid for this table")
            else:
                (resource[parent] if parent else resource)[key] = convert(value)

    def _create_dataset(self) -> None:
        project = get_project(self._path[0] if len(self._path) > 1 else self._names.project)
        if self._path[-1] in project.datasets:
            if self._node.create_mode == "CREATE_IF_NOT_EXISTS":
                return
            raise ApiError("duplicate", f"Already Exists: Dataset {project.name}:{self._path[-1]}")
        resource = {"location": self._names.location or "US"}
        self._set_options(resource, self._node.option_list, _DATASET_OPTIONS)
        project.put_dataset(self._path[-1], resource)

    def _may_create(self, old: Table | None, is_view: bool) -> bool:
        mode = self._node.create_mode
        if old and mode == "CREATE_DEFAULT":
            raise ApiError("duplicate", f"Already Exists: Table {old}")
        if old and mode == "CREATE_OR_REPLACE" and old.is_view != is_view:
            raise invalid(
                f"{old} is not allowed for this operation because it currently has type {old.resource['type']}"
            )
        return not old or mode == "CREATE_OR_REPLACE"

    def _create_view(self, query: str) -> None:
        if self.is_temporary or self._node.recursive or not query:
            raise unsupported("this form of CREATE VIEW")
        project, dataset, name = self._get_table_path()
        if self._may_create(project.find_table(dataset, name), is_view=True):
            schema = get_view_schema(self._names.bind_view(project.name, query))
            resource = {"view": {"query": query, "useLegacySql": False}, "schema": schema}
            self._set_options(resource, self._node.option_list, _VIEW_OPTIONS)
            project.consume_update_quota(dataset, name)
            project.publish(project.new_table(self._db, dataset, name, resource))

    def _create_table(self, scale: float) -> None:
        if self.is_temporary:
            self._create_temporary_table(scale)
            return
        project, dataset, name = self._get_table_path()
        old = project.find_table(dataset, name)
        if not self._may_create(old, is_view=False):
            return
        resource = self._make_table_resource()
        if old and _layout(old.resource) != _layout(resource):
            raise invalid("Cannot replace a table with a different partitioning spec. Instead, DROP the table.")
        project.consume_update_quota(dataset, name)
        with self._db.atomic():
            table = project.new_table(self._db, dataset, name, resource)
            self._fill(table)
        project.publish(table)

    def _create_temporary_table(self, scale: float) -> None:
        if len(self._path) > 1 and self._path[:-1] != ("_SESSION",):
            raise invalid_query("Temporary tables may not be qualified")
        name = self._path[-1]
        if self._may_create(self._names.temporary.get(name), is_view=False):
            resource = self._make_table_resource()
            resource["schema"]["fields"] = rules.normalize_fields(resource["schema"]["fields"])
            rules.check_layout(resource)
            table = Table(self._names.project, "_SESSION", name, get_project(self._names.project).clock)
            table.scale = scale
            table.define(self._db, resource)
            self._fill(table)
            self._names.temporary[name] = table

    def _fill(self, table: Table) -> None:
        if self._node.query:
            dml.fill(self._db, table, self._translator.query(), values.literal(TIMESTAMP, self._names.now))

    def _make_table_resource(self) -> Resource:
        node = self._node
        if node.is_value_table:
            raise unsupported("value tables")
        resource: Resource = {"schema": {"fields": [self._field(column) for column in node.column_definition_list]}}
        if len(node.partition_by_list) > 1 or any(key.kind != "ColumnRef" for key in node.cluster_by_list):
            raise invalid_query("PARTITION BY takes one expression, and CLUSTER BY only column names")
        if node.partition_by_list:
            resource |= self._partitioning(node.partition_by_list[0])
        if node.cluster_by_list:
            resource["clustering"] = {"fields": [key.column.name for key in node.cluster_by_list]}
        if node.primary_key:
            _add_primary_key(resource, node.primary_key)
        self._set_options(resource, node.option_list, _TABLE_OPTIONS)
        return resource

    def _field(self, column: Node) -> Resource:
        field = column.type.field(column.name)
        if column.default_value:
            field["defaultValueExpression"] = column.default_value.sql
        if annotations := column.annotations:
            if annotations.not_null:
                if field["mode"] == "REPEATED":
                    raise invalid_query(f"NOT NULL cannot be applied to ARRAY field '{column.name}'")
                field["mode"] = "REQUIRED"
            self._set_options(field, annotations.option_list, _DESCRIPTION)
            field |= _get_type_parameters(annotations.type_parameters)
        return field

    def _partitioning(self, key: Node) -> Resource:
        column, *rest = key.argument_list or [key]
        if column.kind == "ColumnRef":
            named: Resource = {} if column.column in self._node.pseudo_column_list else {"field": column.column.name}
            if key.function == "range_bucket" and len(bounds := rest[0].argument_list) == 3:
                limits = {k: str(self._value(b)) for k, b in zip(("start", "end", "interval"), bounds, strict=True)}
                return {"rangePartitioning": named | {"range": limits}}
            if (key.function == "date" and not rest) or (key is column and key.type.kind == "DATE"):
                return {"timePartitioning": named | {"type": "DAY"}}
            if key.function == f"{column.type.kind.lower()}_trunc" and len(rest) == 1:
                return {"timePartitioning": named | {"type": rest[0].value}}
        raise invalid_query("PARTITION BY must be a date column, DATE(), a ..._TRUNC() or RANGE_BUCKET() of a column")

    def _find_existing_table(self, is_view: bool) -> Table | None:
        project, dataset, name = self._get_table_path()
        if not (table := self._names.find(self._path)):
            if self._node.is_if_exists:
                return None
            raise ApiError("notFound", f"Not found: Table {project.name}:{dataset}.{name}")
        if table.is_view != is_view:
            raise invalid(f"{table} is not allowed for this operation because of its type")
        project.wait_for_transaction(table)
        return table

    def _drop(self) -> None:
        description = self._node.object_type.upper()
        if description not in ("TABLE", "VIEW"):
            raise unsupported(f"DROP {description}")
        if table := self._find_existing_table(description == "VIEW"):
            if table.is_temporary:
                del self._names.temporary[table.name]
            else:
                get_project(table.project).drop_table(table)

    def _alter(self) -> None:
        if not (table := self._find_existing_table(self._node.kind == "AlterViewStmt")):
            return
        actions = self._node.alter_action_list or [self._node]
        if len({action.kind for action in actions}) > 1:
            raise invalid_query("ALTER TABLE cannot mix different kinds of action in one statement")
        resource = copy.deepcopy(table.resource)
        old_names: dict[str, str] = {}
        for action in actions:
            if action.kind in ("AlterTableSetOptionsStmt", "SetOptionsAction"):
                self._set_options(resource, action.option_list, _VIEW_OPTIONS if table.is_view else _TABLE_OPTIONS)
            elif action.kind == "AddConstraintAction" and action.constraint.kind == "PrimaryKey":
                _add_primary_key(resource, action.constraint)
            elif action.kind == "DropPrimaryKeyAction":
                if not resource.pop("tableConstraints", None) and not action.is_if_exists:
                    raise invalid(f"Table {table} has no primary key")
            else:
                old_names |= self._alter_column(table, resource["schema"]["fields"], action)
        if not resource["schema"]["fields"]:
            raise invalid("Cannot drop all of a table's columns")
        project = get_project(table.project)
        project.consume_update_quota(table.dataset, table.name)
        project.alter_table(self._db, table, resource, old_names)

    def _alter_column(self, table: Table, fields: list[Resource], action: Node) -> dict[str, str]:
        """Returns the old name of a renamed column, by its new name."""
        name = action.column_definition.name if action.column_definition else action.name or action.column
        if not isinstance(name, str):
            raise unsupported(f"the ALTER TABLE action {action.kind}")
        # Renames take effect together, so each finds its column by the name that it had at the start.
        current = table.resource["schema"]["fields"] if action.kind == "RenameColumnAction" else fields
        field = next((fields[i] for i, f in enumerate(current) if f["name"].lower() == name.lower()), None)
        if action.kind == "AddColumnAction":
            if field and not action.is_if_not_exists:
                raise invalid_query(f"Column already exists: {name}")
            if not field:
                fields.append(self._field(action.column_definition))
                rules.check_schema_change([], fields[-1:])
                if "defaultValueExpression" in fields[-1]:
                    raise invalid("Add field with default value to an existing table schema is not supported")
            return {}
        if not field:
            if action.is_if_exists:
                return {}
            raise invalid_query(f"Column not found: {name}")
        if action.kind in ("DropColumnAction", "RenameColumnAction"):
            for role, names in rules.get_layout_columns(table.resource).items():
                if name.lower() in map(str.lower, names):
                    raise invalid(f"Column {name} is a {role} column, and cannot be dropped or renamed")
        match action.kind:
            case "DropColumnAction":
                fields.remove(field)
            case "RenameColumnAction":
                field["name"] = action.new_name
                return {action.new_name.lower(): name.lower()}
            case "AlterColumnOptionsAction":
                self._set_options(field, action.option_list, _DESCRIPTION)
            case "AlterColumnDropNotNullAction" if field.get("mode") != "REPEATED":
                field["mode"] = "NULLABLE"
            case _:
                raise unsupported(f"the ALTER TABLE action {action.kind}")
        return {}


def _get_type_parameters(parameters: Any) -> Resource:
    if not parameters or not parameters.ListFields():
        return {}
    if parameters.HasField("string_type_parameters"):
        return {"maxLength": str(parameters.string_type_parameters.max_length)}
    if parameters.HasField("numeric_type_parameters"):
        numeric = parameters.numeric_type_parameters
        return {"precision": str(numeric.precision), "scale": str(numeric.scale)}
    return _get_type_parameters(parameters.child_list[0]) if len(parameters.child_list) == 1 else {}


def _add_primary_key(resource: Resource, key: Node) -> None:
    if not key.unenforced:
        raise invalid_query("Enforcement of primary keys is not supported; add NOT ENFORCED")
    if rules.get_layout_columns(resource)["primary key"]:
        raise invalid("Already Exists: the table has a primary key")
    resource["tableConstraints"] = {"primaryKey": {"columns": list(key.column_name_list)}}


def _layout(resource: Resource) -> tuple[Any, ...]:
    columns = rules.get_layout_columns(resource)
    return resource.get("timePartitioning", {}).get("type"), columns["partitioning"], columns["clustering"]
