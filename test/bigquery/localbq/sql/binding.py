"""Analyses a statement against the tables, parameters and variables that it names."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from ..data import rules
from ..data.project import get_project
from ..data.rules import Resource
from ..data.table import Column, Table
from ..data.types import DATE, TIMESTAMP, Type
from ..errors import ApiError, invalid, invalid_query
from . import analyzer, information_schema
from .protos import Node
from .script import Path, Script, Value, find_paths

MAX_VIEW_DEPTH = 16


@dataclass
class Source:
    """A table as one statement sees it. A view has its query in place of stored columns."""

    table: Table
    columns: list[Column]
    query: Bound | None = None


@dataclass
class Bound:
    statement: Node
    script: Script
    sources: list[Source]
    parameters: dict[str, Value]
    names: Names

    def source(self, scan: Node) -> Source:
        return self.sources[scan.table.serialization_id]


@dataclass
class Names:
    """The name resolution context of a statement."""

    project: str
    now: datetime
    default_dataset: str | None = None
    location: str | None = None
    parameters: dict[str, Value] = field(default_factory=dict)
    variables: dict[str, Value] = field(default_factory=dict)
    temporary: dict[str, Table] = field(default_factory=dict)
    row_count: int | None = None
    snapshot: float = float("inf")  # In a transaction, the tick at which it began.
    view_depth: int = 0

    def qualify(self, path: Path) -> tuple[str, str, str]:
        """Project, dataset and table."""
        if len(path) == 1:
            if path[0] in self.temporary:
                return self.project, "_SESSION", path[0]
            if not self.default_dataset:
                raise invalid(f'Table "{path[0]}" must be qualified with a dataset (e.g. dataset.table).')
            return self.project, self.default_dataset, path[0]
        if len(path) > 3:
            raise invalid_query(f"Invalid table name: {'.'.join(path)}")
        return path[0] if len(path) == 3 else self.project, path[-2], path[-1]

    def find(self, path: Path) -> Table | None:
        if len(path) in (3, 4) and path[-2] == "INFORMATION_SCHEMA":
            return information_schema.view(get_project(path[0] if len(path) == 4 else self.project), *path[-3::2])
        if len(path) > 3 or (len(path) == 1 and not self.default_dataset and path[0] not in self.temporary):
            return None
        project, dataset, name = self.qualify(path)
        if dataset == "_SESSION":
            return self.temporary.get(name)
        table = get_project(project).find_table(dataset, name)
        return table if table and table.created < self.snapshot else None

    def check_location(self, project: str, dataset: str) -> None:
        """A job with no location takes that of the first dataset that it names."""
        if dataset != "_SESSION":
            location = get_project(project).dataset(dataset).location
            self.location = self.location or location
            if location.lower() != self.location.lower():
                message = f"Not found: Dataset {project}:{dataset} was not found in location {self.location}"
                raise ApiError("notFound", message)

    def bind(self, script: Script, text: str, result_type: Type | None = None) -> Bound:
        paths = find_paths(text)
        found = {path: table for path in paths if (table := self.find(script.resolve_path(path)))}
        # DDL on a view must work even when the view's query no longer does.
        is_ddl = re.match(r"DROP|ALTER|CREATE\s+(OR\s+REPLACE\s+)?VIEW", text, re.IGNORECASE) is not None
        sources = [self._source(table, expand=not is_ddl) for table in found.values()]
        words = {path[0].lower() for path in paths}
        parameters = self.parameters | script.find_literals(text)
        scope = analyzer.Scope(
            tuple(_get_table_schema(path, source) for path, source in zip(found, sources, strict=True)),
            tuple((name, type_) for name, (type_, _) in parameters.items()),
            tuple((name, type_) for name, (type_, _) in self.variables.items() if name in words),
            result_type,
        )
        try:
            statement = _analyze(script, text, scope)
        except ApiError as error:
            raise self._explain(error, script, paths) from None
        return Bound(statement, script, sources, parameters, self)

    def _source(self, table: Table, expand: bool) -> Source:
        self.check_location(table.project, table.dataset)
        if table.is_view and expand:
            return Source(table, [], self.bind_view(table.project, table.resource["view"]["query"]))
        return Source(table, [c for c in table.columns if table.is_temporary or c.added < self.snapshot])

    def _explain(self, error: ApiError, script: Script, paths: tuple[Path, ...]) -> ApiError:
        missing = re.match(r"Table not found: (.*?)(;| \[at|$)", error.message)
        for path in paths:
            if missing and ".".join(path) == missing[1].replace("`", ""):
                project, dataset, name = self.qualify(script.resolve_path(path))
                if dataset != "_SESSION":
                    get_project(project).dataset(dataset)
                return ApiError("notFound", f"Not found: Table {project}:{dataset}.{name} was not found")
        return ApiError(error.reason, script.original(error.message))

    def bind_view(self, project: str, query: str) -> Bound:
        """A view sees no parameter, variable, temporary table or default dataset."""
        if len(query) > rules.MAX_VIEW_CHARACTERS:
            raise invalid(f"The view is too large. The limit is {rules.MAX_VIEW_CHARACTERS} characters.")
        if self.view_depth >= MAX_VIEW_DEPTH:
            raise invalid_query(f"Too many nested views: the limit is {MAX_VIEW_DEPTH}")
        names = Names(project, self.now, None, self.location, snapshot=self.snapshot, view_depth=self.view_depth + 1)
        script = Script(query)
        bound = names.bind(script, script.text)
        if bound.statement.kind != "QueryStmt":
            raise invalid_query("Only SELECT statements are allowed in view queries")
        return bound


def _analyze(script: Script, text: str, scope: analyzer.Scope) -> Node:
    try:
        return analyzer.analyze(text, scope)
    except ApiError:  # A literal coerces more freely than a parameter.
        if not script.find_literals(text):
            raise
        return analyzer.analyze(script.with_literals(text), scope)


def _get_table_schema(path: Path, source: Source) -> analyzer.TableSchema:
    if source.query:
        outputs = source.query.statement.output_column_list
        return analyzer.TableSchema(path, tuple((output.name, output.column.type) for output in outputs), ())
    pseudo: analyzer.Named = ()
    if source.table.is_ingestion_partitioned:
        daily = source.table.resource["timePartitioning"]["type"] == "DAY"
        pseudo = (("_PARTITIONTIME", TIMESTAMP), ("_PARTITIONDATE", DATE))[: 1 + daily]
    return analyzer.TableSchema(path, tuple((column.name, column.type) for column in source.columns), pseudo)


def get_output_fields(statement: Node) -> list[Resource]:
    """The schema of a query's result. Columns with no name get BigQuery's f0_, f1_ and so on."""
    if statement.is_value_table:
        raise invalid_query("The local BigQuery does not support SELECT AS STRUCT or AS VALUE as a statement's result")
    anonymous = (f"f{i}_" for i in range(len(statement.output_column_list)))
    return [
        output.column.type.field(next(anonymous) if output.name.startswith("$") else output.name)
        for output in statement.output_column_list
    ]


def get_view_schema(query: Bound) -> Resource:
    if any(output.name.startswith("$") for output in query.statement.output_column_list):
        raise invalid_query("CREATE VIEW columns must be named")
    return {"fields": get_output_fields(query.statement)}
