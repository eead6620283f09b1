"""A table or view: its REST resource, and the DuckDB table behind it."""

import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from . import rules, values
from .clock import Clock
from .database import Connection
from .rules import Resource
from .types import RANGE_ELEMENTS, TIMESTAMP, Type, field_type

# Orders events across all projects, and numbers DuckDB's tables and columns.
tick = itertools.count(1).__next__

STREAMING_BUFFER = timedelta(minutes=30)
_FIXED_SIZES = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32}

# Keyed by Column.stored.
Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    field: Resource
    type: Type
    added: int
    added_elapsed: float

    @property
    def name(self) -> str:
        return self.field["name"]

    @property
    def stored(self) -> str:
        """Its name in DuckDB, which survives renaming and is never reused."""
        return f"p{self.added}"

    @property
    def required(self) -> bool:
        return self.field.get("mode") == "REQUIRED"

    @property
    def has_default(self) -> bool:
        return "defaultValueExpression" in self.field


def size_sql(type_: Type, value: str) -> str:
    """A value's logical size in bytes."""
    if type_.kind == "ARRAY":
        return f"coalesce(list_sum(list_transform({value}, lambda e: {size_sql(type_.element, 'e')})), 0)"
    if type_.kind == "STRUCT":
        return "(" + " + ".join(size_sql(member, f"({value}).f{i}") for i, member in enumerate(type_.members)) + ")"
    if type_.kind == "GEOGRAPHY":  # The pattern matches once in each vertex.
        return f"coalesce(16 + 24 * len(regexp_extract_all({value}, '[0-9.] +[-+.0-9]')), 0)"
    if type_.kind == "INTERVAL" or type_.kind in RANGE_ELEMENTS:
        return f"({value} IS NOT NULL)::BIGINT * 16"
    if type_.kind in ("STRING", "JSON", "BYTES"):
        return f"coalesce(2 + {'octet_length' if type_.kind == 'BYTES' else 'strlen'}({value}), 0)"
    return f"({value} IS NOT NULL)::BIGINT * {_FIXED_SIZES.get(type_.kind, 8)}"


class Table:
    """Besides its columns, each stored row has `arrived`, a time, and `streamed`, a flag."""

    def __init__(self, project: str, dataset: str, name: str, clock: Clock) -> None:
        self.project, self.dataset, self.name = project, dataset, name
        self.clock = clock
        self.created = tick()
        self.created_elapsed = clock.elapsed()
        self.stored = f"t{self.created}"
        self.resource: Resource = {}
        self.columns: list[Column] = []
        self.first_defined = 0  # Columns added before this tick came with the table.
        self.scale = 1.0
        self.reported_row_count = "0"  # The numRows of the last tables.get.
        self.recreated = False
        self.mutated = 0  # The tick of the last committed update or delete.
        self.mutator: object | None = None  # The open transaction that has updated or deleted here.
        self.last_streamed: datetime | None = None
        self.changes: Any = None  # A cdc.Changes, once the table has had a CDC row.

    def __str__(self) -> str:
        return f"{self.project}:{self.short_name}"

    @property
    def short_name(self) -> str:
        return f"{self.dataset}.{self.name}"

    @property
    def is_view(self) -> bool:
        return "view" in self.resource

    @property
    def is_temporary(self) -> bool:
        return self.dataset == "_SESSION"

    @property
    def is_partitioned(self) -> bool:
        return "timePartitioning" in self.resource or "rangePartitioning" in self.resource

    @property
    def is_ingestion_partitioned(self) -> bool:
        return self.is_partitioned and not self.role("partitioning")

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)

    def role(self, role: str) -> list[Column]:
        """The partitioning, clustering or primary key columns."""
        return [column for name in rules.get_layout_columns(self.resource)[role] if (column := self.column(name))]

    def define(self, db: Connection, resource: Resource, old_names: dict[str, str] | None = None) -> None:
        """Adopts a checked resource. Columns are matched by name, through old_names if renamed."""
        known = {column.name.lower(): column for column in self.columns}
        columns, new = [], []
        for field in resource.get("schema", {}).get("fields", []):
            name = field["name"].lower()
            old = known.get((old_names or {}).get(name, name))
            added = (old.added, old.added_elapsed) if old else (tick(), self.clock.elapsed())
            columns.append(Column(field, field_type(field), *added))
            if not old:
                default = " DEFAULT []" * (columns[-1].type.kind == "ARRAY")
                new.append(f"{columns[-1].stored} {columns[-1].type.duckdb()}{default}")
        if "view" not in resource:
            self._add_stored_columns(db, new)
        self.first_defined = self.first_defined or tick()
        self.columns = columns
        self.resource = resource
        self.touch()

    def _add_stored_columns(self, db: Connection, definitions: list[str]) -> None:
        if not self.resource:
            definitions = ["arrived TIMESTAMP", "streamed BOOLEAN", *definitions]
            db.run(f"CREATE {'TEMP' * self.is_temporary} TABLE {self.stored} ({', '.join(definitions)})")
            return
        if self._get_partition_lifetime():  # Expired partitions stay deleted, regardless of the new expiry.
            db.run(f"DELETE FROM {self.stored} WHERE NOT ({self.unexpired_sql()})")
        for definition in definitions:
            db.run(f"ALTER TABLE {self.stored} ADD COLUMN {definition}")

    def touch(self) -> None:
        self.resource = self.resource | {"etag": f"e{tick()}", "lastModifiedTime": str(self.clock.millis())}

    def partition_sql(self) -> str:
        """An expression that is the same for the rows of one partition."""
        if not self.is_partitioned:
            return "0"
        column = "arrived" if self.is_ingestion_partitioned else self.role("partitioning")[0].stored
        if by_time := self.resource.get("timePartitioning"):
            start = f"date_trunc('{by_time['type']}', {column})::TIMESTAMP"
            return f"CASE WHEN year({column}) NOT BETWEEN 1960 AND 2159 THEN 'infinity'::TIMESTAMP ELSE {start} END"
        low, high, step = (int(self.resource["rangePartitioning"]["range"][k]) for k in ("start", "end", "interval"))
        return (
            f"CASE WHEN {column} < {low} OR {column} >= {high} THEN -1 ELSE ({column}::HUGEINT - {low}) // {step} END"
        )

    def _get_partition_lifetime(self) -> int:
        return int(self.resource.get("timePartitioning", {}).get("expirationMs", 0))

    def unexpired_sql(self) -> str:
        if not (lifetime := self._get_partition_lifetime()):
            return "true"
        end = f"{self.partition_sql()} + INTERVAL 1 {self.resource['timePartitioning']['type']}"
        return f"coalesce({end} + to_milliseconds({lifetime}) > {values.literal(TIMESTAMP, self.clock.now())}, true)"

    def buffered_sql(self) -> str:
        """Whether a row is still in the streaming buffer."""
        return f"(streamed AND arrived > {values.literal(TIMESTAMP, self.clock.now() - STREAMING_BUFFER)})"

    def has_streaming_buffer(self) -> bool:
        return self.last_streamed is not None and self.last_streamed > self.clock.now() - STREAMING_BUFFER

    def rows_sql(self) -> str:
        """What follows FROM to read the table."""
        return f"{self.stored} WHERE {self.unexpired_sql()}"

    def row_size_sql(self) -> str:
        # A list, since a long chain of additions would exceed DuckDB's limit on depth.
        return f"list_sum([{', '.join(['0', *(size_sql(column.type, column.stored) for column in self.columns)])}])"

    def measure(self, db: Connection) -> tuple[int, int]:
        """Rows and bytes, scaled."""
        [(rows, size)] = db.run(f"SELECT count(*), coalesce(sum({self.row_size_sql()}), 0) FROM {self.rows_sql()}")
        return round(rows * self.scale), round(size * self.scale)

    def staged_sql(self, columns: list[Column]) -> str:
        """A query for the rows that stage() turned into its one parameter."""
        structure = [{column.stored: column.type.json_structure() for column in columns}]
        return f"SELECT r.* FROM (SELECT unnest({values.from_json_sql('?', structure)}) AS r)"

    def stage(self, columns: list[Column], rows: list[Row]) -> str:
        for name in [column.stored for column in columns if column.type.holds("FLOAT64")]:
            for row in rows:
                row[name] = values.encode_floats(row[name])
        return values.to_json(rows)

    def insert(self, db: Connection, rows: list[Row], streamed: bool) -> None:
        """Adds checked rows, each of which has a value for every column."""
        if not rows:
            return
        names = ", ".join(column.stored for column in self.columns)
        now = values.literal(TIMESTAMP, self.clock.now())
        query = f"SELECT {now}, {streamed}, * FROM ({self.staged_sql(self.columns)})"
        db.run(f"INSERT INTO {self.stored} (arrived, streamed, {names}) {query}", self.stage(self.columns, rows))

    def make_default_row(self) -> Row:
        return {column.stored: [] if column.type.kind == "ARRAY" else None for column in self.columns}
