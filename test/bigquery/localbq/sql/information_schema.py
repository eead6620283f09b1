"""INFORMATION_SCHEMA.TABLES, as a view made on demand. It has only the columns below."""

from ..data.project import Project
from ..data.table import Table
from ..errors import unsupported

_ROW = "STRUCT<table_name STRING, table_type STRING, upsert_stream_apply_watermark TIMESTAMP>"


def _row(table: Table) -> str:
    if table.changes:
        table.changes.apply_if_due()
    watermark = f"TIMESTAMP '{table.changes.applied_at}'" if table.changes and table.changes.applied_at else "NULL"
    return f"('{table.name}', '{'VIEW' if table.is_view else 'BASE TABLE'}', {watermark})"


def view(project: Project, dataset: str, name: str) -> Table:
    if name != "TABLES":
        raise unsupported(f"INFORMATION_SCHEMA.{name}")
    with project.lock:
        rows = ", ".join(map(_row, project.dataset(dataset).tables.values()))
    table = Table(project.name, dataset, f"INFORMATION_SCHEMA.{name}", project.clock)
    table.resource = {"view": {"query": f"SELECT * FROM UNNEST(ARRAY<{_ROW}>[{rows}])"}}
    return table
