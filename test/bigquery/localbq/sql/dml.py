"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE.

Each is first computed into the temporary table `plan`, which names the stored row to remove (`old`), says whether a
row is to be added (`adds`), and holds that row. The plan is then checked, billed and applied, the same way for all.
"""

import json
from dataclasses import dataclass

from ..data import values
from ..data.database import Connection
from ..data.project import get_project
from ..data.table import Column, Table
from ..data.types import TIMESTAMP, Type
from ..errors import invalid_query, make_named_error, unsupported
from .billing import Bill
from .computed import Call, call_sql
from .protos import Node, Slot
from .translate import Translator

KINDS = {"InsertStmt": "INSERT", "UpdateStmt": "UPDATE", "DeleteStmt": "DELETE", "MergeStmt": "MERGE"}
KINDS["TruncateStmt"] = "TRUNCATE_TABLE"


@dataclass
class Counts:
    inserted: int
    updated: int
    deleted: int

    @property
    def total(self) -> int:
        return self.inserted + self.updated + self.deleted


def mutates(statement: Node) -> bool:
    """Whether it can update or delete, and so conflicts with others that do."""
    if statement.kind == "MergeStmt":
        return any(clause.action_type != "INSERT" for clause in statement.when_clause_list)
    return statement.kind != "InsertStmt"


def _convert_for_storage(type_: Type, value: str) -> str:
    """A NULL array is stored as an empty one, and a NULL element is rejected."""
    if type_.kind == "ARRAY":
        error = "error('Array cannot have a null element; error in writing field')"
        return f"CASE WHEN list_count({value}) < len({value}) THEN {error} ELSE coalesce({value}, []) END"
    if type_.holds("ARRAY"):
        fields = [f"f{i} := {_convert_for_storage(member, f'{value}.f{i}')}" for i, member in enumerate(type_.members)]
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
    return value


def checked_value_sql(column: Column, value: str) -> str:
    """`value` must be a plain name, since it is repeated."""
    if column.required:
        message = values.quote(f"Required field {column.name} cannot be null")
        value = f"CASE WHEN {value} IS NULL THEN error({message}) ELSE {value} END"
    value = _convert_for_storage(column.type, value)
    if values.is_parameterised(column.field):
        return call_sql(Call("fit", json.dumps(column.field), (column.type,), column.type), [value])
    return value


class Dml:
    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._statement = translator.bound.statement
        source = translator.bound.source(self._statement.table_scan)
        self.table, self._columns = source.table, source.columns
        self._now = values.literal(TIMESTAMP, translator.bound.names.now)
        if self.table.is_view:
            raise invalid_query(f"DML over table {self.table} is not supported: it is a view")
        if self._statement.assert_rows_modified or self._statement.insert_mode not in (None, "OR_ERROR"):
            raise invalid_query("BigQuery has neither ASSERT_ROWS_MODIFIED nor INSERT OR ...")

    def _get_slot_column(self, slot: Slot) -> Column:
        return next(column for column in self._columns if column.name == slot.name)

    def _default(self, column: Column) -> str:
        return self._now if column.has_default else values.literal(column.type, None)

    def _get_assigned_values(self, slots: list[Slot], dml_values: list[Node]) -> dict[str, str]:
        columns = map(self._get_slot_column, slots)
        return {
            column.stored: self._default(column) if v.value.kind == "DMLDefault" else self._translator.expr(v.value)
            for column, v in zip(columns, dml_values, strict=True)
        }

    def _get_inserted_values(self, provided: dict[str, str]) -> list[str]:
        return [provided.get(column.stored) or self._default(column) for column in self._columns]

    def _get_updated_values(self, items: list[Node]) -> list[str]:
        if any(item.target.kind != "ColumnRef" or not item.set_value for item in items):
            raise unsupported("updating part of a column")
        provided = self._get_assigned_values([item.target.column for item in items], [item.set_value for item in items])
        return [provided.get(column.stored, column.stored) for column in self._columns]

    def _select(self, old: str, adds: str, row: list[str], since: str) -> str:
        named = [f"{value} AS n{column.stored}" for value, column in zip(row, self._columns, strict=False)]
        return f"SELECT {', '.join([f'{old}::BIGINT AS old', f'{adds} AS adds', f'{since} AS since', *named])}"

    def _target(self) -> str:
        stored = [column.stored for column in self._columns]
        return self._translator.scan(self._statement.table_scan).item("rowid AS old_row", "arrived", *stored)

    def _insert_plan(self) -> str:
        node = self._statement
        if node.query:
            provided = {self._get_slot_column(slot).stored: f"w{i}" for i, slot in enumerate(node.insert_column_list)}
            source = self._translator.scan(node.query).select(node.query_output_column_list)
        else:
            rows = [self._get_assigned_values(node.insert_column_list, row.value_list) for row in node.row_list]
            provided = {stored: f"col{i}" for i, stored in enumerate(rows[0])}
            source = "VALUES " + ", ".join(f"({', '.join(row.values())})" for row in rows)
        return f"{self._select('NULL', 'true', self._get_inserted_values(provided), self._now)} FROM ({source})"

    def _where_plan(self) -> str:
        node = self._statement
        row = self._get_updated_values(node.update_item_list) if node.kind == "UpdateStmt" else []
        joined = f", {self._translator.scan(node.from_scan).item()}" if node.from_scan else ""
        if node.kind == "TruncateStmt" and node.where_expr:
            raise invalid_query("TRUNCATE TABLE takes no WHERE clause")
        condition = self._translator.expr(node.where_expr) if node.where_expr else "true"
        return (
            f"{self._select('old_row', str(bool(row)), row, 'arrived')} FROM {self._target()}{joined} WHERE {condition}"
        )

    def _merge_plan(self) -> str:
        node, expr = self._statement, self._translator.expr
        clauses = node.when_clause_list
        tests = {
            "MATCHED": "old_row IS NOT NULL AND sourced",
            "NOT_MATCHED_BY_TARGET": "old_row IS NULL",
            "NOT_MATCHED_BY_SOURCE": "sourced IS NULL",
        }
        choice = " ".join(
            f"WHEN CASE WHEN {tests[c.match_type]} THEN {expr(c.match_expr) if c.match_expr else 'true'} END THEN {i}"
            for i, c in enumerate(clauses)
        )
        rows = {i: self._merged_row(c) for i, c in enumerate(clauses) if c.action_type != "DELETE"}
        row = [
            f"CASE clause {' '.join(f'WHEN {i} THEN {row[position]}' for i, row in rows.items())} END"
            for position in range(len(self._columns) if rows else 0)
        ]
        side = "FULL" if any(clause.match_type == "NOT_MATCHED_BY_SOURCE" for clause in clauses) else "RIGHT"
        source = self._translator.scan(node.from_scan).item("true AS sourced")
        joined = f"SELECT *, CASE {choice} END AS clause FROM {self._target()} {side} JOIN {source}"
        head = self._select(
            "old_row", f"clause IN ({', '.join(map(str, [-1, *rows]))})", row, f"coalesce(arrived, {self._now})"
        )
        return f"{head} FROM ({joined} ON {expr(node.merge_expr)}) WHERE clause IS NOT NULL"

    def _merged_row(self, clause: Node) -> list[str]:
        if clause.action_type == "UPDATE":
            return self._get_updated_values(clause.update_item_list)
        return self._get_inserted_values(
            self._get_assigned_values(clause.insert_column_list, clause.insert_row.value_list)
        )

    def run(self, db: Connection, bill: Bill, in_transaction: bool) -> Counts:
        """Must be called inside a DuckDB transaction."""
        kind, table = self._statement.kind, self.table
        if table.changes and kind == "TruncateStmt":
            raise make_named_error("streamingBuffer", str(table))
        if table.changes and kind != "InsertStmt":
            message = "DELETE/UPDATE/MERGE DMLs are currently not supported over tables that had UPSERT streams."
            raise invalid_query(message)
        plan = {"InsertStmt": self._insert_plan, "MergeStmt": self._merge_plan}.get(kind, self._where_plan)()
        [(inserted, updated, removed, repeats)] = db.run(
            f"CREATE OR REPLACE TEMP TABLE plan AS {plan};"
            " SELECT count(*) FILTER (old IS NULL), count(old) FILTER (adds), count(DISTINCT old),"
            " count(old) - count(DISTINCT old) FROM plan"
        )
        if repeats and self._updates_matches():
            raise invalid_query("UPDATE/MERGE must match at most one source row for each target row")
        if removed and table.has_streaming_buffer() and (in_transaction or kind == "TruncateStmt"):
            self._check_streaming_buffer(db)
        self._apply(db, bill, inserted + updated, removed)
        return Counts(inserted, updated, removed - updated)

    def _updates_matches(self) -> bool:
        clauses = self._statement.when_clause_list
        return not clauses or any(c.match_type == "MATCHED" and c.action_type == "UPDATE" for c in clauses)

    def _check_streaming_buffer(self, db: Connection) -> None:
        table = self.table
        if db.run(
            f"SELECT 1 FROM {table.stored} WHERE rowid IN (SELECT old FROM plan) AND {table.buffered_sql()} LIMIT 1"
        ):
            raise make_named_error("streamingBuffer", str(table))

    def _apply(self, db: Connection, bill: Bill, added: int, removed: int) -> None:
        table = self.table
        touched: set[object] = set()
        partition = table.partition_sql()
        if mutates(self._statement):
            sizes = f"SELECT {partition}, sum({table.row_size_sql()}) FROM {table.rows_sql()} GROUP BY 1"
            changed = " HAVING bool_or(rowid IN (SELECT old FROM plan))" * table.is_partitioned
            rewritten = dict(db.run(sizes + changed))
            touched.update(rewritten)
            if self._statement.kind != "TruncateStmt":
                bill.add(table, sum(rewritten.values()))
        if removed:
            db.run(f"DELETE FROM {table.stored} WHERE rowid IN (SELECT old FROM plan)")
        if added:
            row = {column.stored: checked_value_sql(column, f"n{column.stored}") for column in self._columns}
            named = ", ".join(f"{value} AS {stored}" for stored, value in row.items())
            rows = f"SELECT since AS arrived, false AS streamed, {named} FROM plan WHERE adds"
            db.run(f"INSERT INTO {table.stored} BY NAME {rows}")
            if table.is_partitioned:
                touched.update(part for (part,) in db.run(f"SELECT DISTINCT {partition} FROM ({rows})"))
        if table.is_partitioned and not table.is_temporary and self._statement.kind != "TruncateStmt":
            get_project(table.project).consume_partition_quota(db, table, len(touched), enforce=False)


def fill(db: Connection, table: Table, query: str, now: str) -> None:
    """Fills a new table from a query whose columns are w0, w1 and so on."""
    row = ", ".join(checked_value_sql(column, f"w{i}") for i, column in enumerate(table.columns))
    db.run(f"INSERT INTO {table.stored} SELECT {now}, false, {row} FROM ({query})")
