"""Load jobs from newline-delimited JSON and from Avro."""

import functools
import gzip
import time
import zlib
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from ..data import clock, intervals, json_text, ranges, rules, values
from ..data.database import Connection
from ..data.project import Project
from ..data.rules import Resource
from ..data.table import Row, Table, tick
from ..data.types import RANGE_ELEMENTS, Type
from ..errors import ApiError, invalid, unsupported
from . import avro_file

MAX_ROW_BYTES = 100 * 2**20
_BATCH_ROWS = 20_000
_MAX_EXACT_NUMBER = 2**53 - 1
_LAYOUT = ("timePartitioning", "rangePartitioning", "clustering")

Reader = Callable[[Any], Any]


def _make_scalar_reader(kind: str) -> Reader:
    read_text: Reader = intervals.read_iso if kind == "INTERVAL" else values.READERS[kind]

    def read(value: Any) -> Any:
        if type(value) is str:
            return read_text(value)
        if type(value) is bool and kind == "BOOL":
            return value
        if type(value) is bool and kind == "STRING":
            return read_text(str(value).lower())
        if isinstance(value, json_text.Number):
            if kind == "TIMESTAMP":
                return values.from_micros(int(Decimal(value).scaleb(6)))
            if kind == "INT64" and len(value) > 15 and abs(read_text(value)) > _MAX_EXACT_NUMBER:
                raise ValueError(f"An integer past 2^53 must be passed as a string: {value}")
            if kind in ("BOOL", "INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC", "STRING"):
                return read_text(value)
        raise ValueError(f"Could not convert {str(value)[:100]} to {kind}")

    return read


def _make_value_reader(field: Resource, type_: Type, ignore_unknown: bool) -> Reader:
    """The returned reader requires a value that is present."""
    if type_.kind == "JSON":
        return json_text.write
    if type_.kind in RANGE_ELEMENTS:
        bounds = {name: ({"name": name}, Type(RANGE_ELEMENTS[type_.kind])) for name in ("start", "end")}
        read_bounds = _RecordReader(bounds, ignore_unknown, {}).read
        return lambda value: ranges.format_bounds(**read_bounds(value))
    if type_.kind == "STRUCT":
        members = {f"f{i}": pair for i, pair in enumerate(zip(field["fields"], type_.members, strict=True))}
        return _RecordReader(members, ignore_unknown, {}).read
    if type_.kind == "ARRAY":
        read_element = _make_value_reader(field, type_.element, ignore_unknown)

        def read_array(value: Any) -> list[Any]:
            if not isinstance(value, list):
                raise ValueError("Repeated field must be imported as a JSON array")
            if None in value and type_.element.kind != "JSON":
                raise ValueError("Only optional fields can be set to NULL")
            return [read_element(item) for item in value]

        return read_array
    read = _make_scalar_reader(type_.kind)
    return (lambda value: values.fit(type_.kind, field, read(value))) if values.is_parameterised(field) else read


class _RecordReader:
    def __init__(self, fields: dict[str, tuple[Resource, Type]], ignore_unknown: bool, base: Row) -> None:
        """`fields` is keyed as the result is to be. `base` has the values of the fields that a record omits."""
        self._ignore_unknown = ignore_unknown
        self._blank: Row = {key: [] if type_.kind == "ARRAY" else None for key, (_, type_) in fields.items()}
        self._base = self._blank | base
        self._required = {key: field["name"] for key, (field, _) in fields.items() if field.get("mode") == "REQUIRED"}
        self._readers = {
            field["name"].lower(): (key, _make_value_reader(field, type_, ignore_unknown), type_.kind == "JSON")
            for key, (field, type_) in fields.items()
        }

    def read(self, record: Any) -> Row:
        if type(record) is not dict:
            raise ValueError("Expected a JSON object with no field defined twice")
        row = self._base.copy()
        for name, value in record.items():
            if not (known := self._readers.get(name.lower())):
                if self._ignore_unknown:
                    continue
                raise ValueError(f"No such field: {name}.")
            key, read, is_json = known
            try:
                # In a JSON column, null is the JSON value. SQL's NULL is a missing key.
                row[key] = read(value) if value is not None or is_json else self._blank[key]
            except ValueError as error:
                raise ValueError(f"{error}; Field: {name}") from None
        for key, name in self._required.items():
            if row[key] is None:
                raise ValueError(f"Missing required field: {name}.")
        return row


def _split_lines(data: bytes) -> list[bytes]:
    try:
        text = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise invalid(f"Error while reading data, error message: bad gzip: {error}") from None
    return [line for line in text.split(b"\n") if line and not line.isspace()]


def _make_row_error(number: int, error_message: object) -> ApiError:
    return invalid(f"Error while reading data, error message: JSON parsing error in row {number + 1}: {error_message}")


class Load:
    def __init__(self, project: Project, configuration: Resource, observer: bool) -> None:
        self._project, self._configuration, self._observer = project, configuration, observer
        destination = configuration["destinationTable"]
        self._dataset, self._name = destination["datasetId"], destination["tableId"]
        self._disposition = configuration.get("writeDisposition", "WRITE_APPEND")
        self._fields: list[Resource] = configuration.get("schema", {}).get("fields", [])
        self._is_avro = configuration.get("sourceFormat") == "AVRO"

    def run(self, data: bytes) -> int:
        """Returns the number of rows loaded."""
        configuration, project = self._configuration, self._project
        if configuration.get("sourceFormat") not in ("NEWLINE_DELIMITED_JSON", "AVRO"):
            raise unsupported("any sourceFormat but NEWLINE_DELIMITED_JSON and AVRO")
        if self._is_avro and self._fields:
            raise unsupported("a schema in a load job for Avro")
        if configuration.get("autodetect") or configuration.get("maxBadRecords") or "$" in self._name:
            raise unsupported("autodetect, maxBadRecords or partition decorators")
        if not self._observer:
            project.quotas.consume(clock.PROJECT_LOADS, "")
            project.quotas.consume(clock.TABLE_LOADS, f"{self._dataset}.{self._name}")
        if self._is_avro:
            self._fields, records = avro_file.read_file(data, configuration)
            size = len(data)
            texts: Iterable[bytes] = (repr(record).encode() for record in records)
        else:
            texts = records = _split_lines(data)
            size = sum(map(len, records))
        if not self._observer:
            time.sleep(project.load_seconds + (size / project.load_rate if project.load_rate else 0))
            if rejected_rows := project.faults.find_rejected_rows("jobs.load", f"{self._dataset}.{self._name}", texts):
                raise _make_row_error(rejected_rows[0], "Injected refusal")
            project.consume_update_quota(self._dataset, self._name)
        self._fields = rules.normalize_fields(self._fields)
        with project.lock, Connection() as db:
            old = project.find_table(self._dataset, self._name)
            table = self._get_destination(db, old)
            with db.atomic():
                self._write(db, table, records)
            if table is not old:
                project.publish(table)
            table.touch()
        return len(records)

    def _get_destination(self, db: Connection, old: Table | None) -> Table:
        configuration, project = self._configuration, self._project
        if not old and configuration.get("createDisposition") == "CREATE_NEVER":
            project.table(self._dataset, self._name)
        if old and old.is_view:
            raise invalid(f"{old} is not allowed for this operation because it is currently a VIEW.")
        if not self._fields and not (old and old.columns):
            raise invalid("No schema specified on job or table.")
        if not old or self._disposition == "WRITE_TRUNCATE":
            resource = {key: value for key, value in (old.resource if old else {}).items() if key != "tableConstraints"}
            resource |= {key: configuration[key] for key in _LAYOUT if key in configuration}
            resource |= {"schema": {"fields": self._fields}} if self._fields else {}
            return project.new_table(db, self._dataset, self._name, resource)
        if self._fields:
            self._reconcile_schema(db, old)
        if self._disposition == "WRITE_EMPTY" and old.measure(db)[0]:
            raise ApiError("duplicate", f"Already Exists: Table {old}")
        if self._disposition == "WRITE_TRUNCATE_DATA":
            project.wait_for_transaction(old)
        return old

    def _reconcile_schema(self, db: Connection, table: Table) -> None:
        """A job's schema may leave out optional columns."""
        options = self._configuration.get("schemaUpdateOptions", [])
        if "ALLOW_FIELD_RELAXATION" in options:
            raise unsupported("ALLOW_FIELD_RELAXATION")
        mismatch = f"Provided Schema does not match Table {table}."
        added = []
        for field in self._fields:
            if not (column := table.column(field["name"])):
                if "ALLOW_FIELD_ADDITION" not in options:
                    raise invalid(f"{mismatch} Cannot add fields (field: {field['name']})")
                added.append(field)
            elif field.get("mode", "NULLABLE") != column.field.get("mode", "NULLABLE"):
                raise invalid(f"{mismatch} Field {field['name']} has changed mode")
            elif field["type"] != column.field["type"]:
                raise invalid(f"{mismatch} Field {field['name']} has changed type from {column.field['type']}")
        if added:
            rules.check_schema_change([], added)
            fields = [column.field for column in table.columns] + added
            self._project.alter_table(db, table, table.resource | {"schema": {"fields": fields}})

    def _write(self, db: Connection, table: Table, records: list[Any]) -> None:
        if self._disposition == "WRITE_TRUNCATE_DATA":
            db.run(f"DELETE FROM {table.stored}")
            table.mutated = tick()
        named = {field["name"].lower() for field in self._fields}
        columns = [column for column in table.columns if not named or column.name.lower() in named or column.required]
        defaults = {column.stored: table.clock.now() for column in table.columns if column.has_default}
        fields = {column.stored: (column.field, column.type) for column in columns}
        base = table.make_default_row() | defaults
        if self._is_avro:
            read_record = avro_file.make_record_reader(fields, base)
        else:
            reader = _RecordReader(fields, self._configuration.get("ignoreUnknownValues", False), base)
            read_record = functools.partial(_read_line, reader)
        [(before,)] = db.run(f"SELECT coalesce(max(rowid), -1) FROM {table.stored}")
        for start in range(0, len(records), _BATCH_ROWS):
            batch = enumerate(records[start : start + _BATCH_ROWS], start)
            table.insert(db, [read_record(number, record) for number, record in batch], streamed=False)
        if table.is_partitioned and not self._observer:
            [(touched_partitions,)] = db.run(
                f"SELECT count(DISTINCT {table.partition_sql()}) FROM {table.stored} WHERE rowid > {before}"
            )
            self._project.consume_partition_quota(db, table, touched_partitions, enforce=True)


def _read_line(reader: _RecordReader, number: int, line: bytes) -> Row:
    if len(line) > MAX_ROW_BYTES:
        raise _make_row_error(number, f"Row size is larger than: {MAX_ROW_BYTES}.")
    try:
        return reader.read(json_text.parse(line.decode()))
    except ValueError as error:
        raise _make_row_error(number, error) from None
