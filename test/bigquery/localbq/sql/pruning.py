"""Finds what a statement reads: which columns of which tables, and the constant filters that reach each scan."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..data import values
from ..data.types import BOOL
from . import functions
from .binding import Source
from .protos import Node, Slot
from .translate import Translator

_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MONOTONIC = ("date", "date_trunc", "datetime_trunc", "timestamp_trunc")


@dataclass(frozen=True)
class Comparison:
    """Of a column, perhaps inside a monotonic function, with constants."""

    column: int
    operand: Callable[[str], str]
    operator: str
    constant: str

    def may_match_sql(self, column: str, over: Callable[[str, str], str]) -> str:
        """Whether some row of a block could match, given its bounds. over(function, value) aggregates a block."""
        low, high = over("min", self.operand(column)), over("max", self.operand(column))
        return {
            "=": f"{self.constant} BETWEEN {low} AND {high}",
            "<>": f"({low} <> {self.constant} OR {high} <> {self.constant})",
            "in": f"len(list_filter({self.constant}, lambda e: e BETWEEN {low} AND {high})) > 0",
            "null": over("bool_or", f"{column} IS NULL"),
            "not null": f"{low} IS NOT NULL",
        }.get(self.operator, f"{low if '<' in self.operator else high} {self.operator} {self.constant}")


@dataclass(frozen=True)
class Junction:
    operator: str
    terms: tuple[Filter, ...]


Filter = bool | Comparison | Junction


def join(operator: str, terms: Iterable[Filter]) -> Filter:
    neutral = operator == "AND"
    retained = tuple(term for term in terms if term is not neutral)
    if any(isinstance(term, bool) for term in retained):
        return not neutral
    return Junction(operator, retained) if len(retained) > 1 else retained[0] if retained else neutral


def renumber(filter_: Filter, columns: Callable[[int], int | None]) -> Filter:
    """A comparison whose column has no counterpart no longer narrows anything."""
    if isinstance(filter_, Junction):
        return join(filter_.operator, [renumber(term, columns) for term in filter_.terms])
    if isinstance(filter_, Comparison):
        column = columns(filter_.column)
        return True if column is None else replace(filter_, column=column)
    return filter_


def _is_constant(node: Node) -> bool:
    return not any(inner.kind in ("ColumnRef", "SubqueryExpr") for inner in node.walk())


@dataclass
class Read:
    """Here columns are indexes into the source's."""

    source: Source
    columns: set[int]
    filter: Filter


class Reads:
    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._with: dict[str, Node] = {}
        self.found: list[Read] = []

    def build_filter(self, node: Node | None) -> Filter:
        if node is None:
            return True
        arguments = node.argument_list
        if node.kind in ("Literal", "Constant", "Parameter"):
            return self._translator.expr(node) == values.literal(BOOL, True)
        if node.function in ("$and", "$or"):
            return join(node.function[1:].upper(), map(self.build_filter, arguments))
        if operator := functions.COMPARISONS.get(node.function):
            mirrored = self._compare(arguments[1], _MIRRORED[operator], arguments[:1])
            return join("AND", [self._compare(arguments[0], operator, arguments[1:]), mirrored])
        match node.function:
            case "$between":
                bounds = zip((">=", "<="), arguments[1:], strict=True)
                return join("AND", [self._compare(arguments[0], operator, [bound]) for operator, bound in bounds])
            case "$in":
                return self._compare(arguments[0], "in", arguments[1:], "[{}]")
            case "$in_array":
                return self._compare(arguments[0], "in", arguments[1:])
            case "$is_null":
                return self._compare(arguments[0], "null", [])
            case "$not" if arguments[0].function == "$is_null":
                return self._compare(arguments[0].argument_list[0], "not null", [])
        return True

    def _compare(self, operand: Node, operator: str, constants: list[Node], form: str = "{}") -> Filter:
        wrapped = operand.function in _MONOTONIC
        column, *others = operand.argument_list if wrapped else [operand]
        if column.kind != "ColumnRef" or not all(map(_is_constant, [*others, *constants])):
            return True

        def operand_sql(stored: str) -> str:
            return functions.function_sql(operand, [stored, *map(self._translator.expr, others)]) if wrapped else stored

        constant = form.format(", ".join(map(self._translator.expr, constants)))
        return Comparison(column.column.id, operand_sql, operator, constant)

    def uses(self, nodes: Iterable[Node | None]) -> set[int]:
        """The slots that expressions refer to. Their subqueries' reads are recorded."""
        slots, pending = set(), [node for node in nodes if node]
        while pending:
            node = pending.pop()
            if node.kind == "ColumnRef":
                slots.add(node.column.id)
            elif node.kind == "SubqueryExpr":
                self.visit_unfiltered(
                    node.subquery, () if node.subquery_type == "EXISTS" else node.subquery.column_list
                )
            pending += [child for child in node.children if child is not node.subquery]
        return slots

    def visit_unfiltered(self, scan: Node, slots: Iterable[Slot]) -> None:
        self.visit(scan, {slot.id for slot in slots}, True)

    def visit(self, scan: Node | None, required_slots: set[int], filter_: Filter) -> None:
        if scan is None:
            return
        match scan.kind:
            case "TableScan":
                self._table(scan, required_slots, filter_)
            case "ProjectScan" | "AggregateScan":
                self._projection(scan, required_slots, filter_)
            case "FilterScan":
                narrowed = join("AND", [filter_, self.build_filter(scan.filter_expr)])
                self.visit(scan.input_scan, required_slots | self.uses([scan.filter_expr]), narrowed)
            case "JoinScan":
                required_slots, condition = (
                    required_slots | self.uses([scan.join_expr]),
                    self.build_filter(scan.join_expr),
                )
                for side, retained, other in ((scan.left_scan, "LEFT", "RIGHT"), (scan.right_scan, "RIGHT", "LEFT")):
                    filters = {"INNER": [filter_, condition], retained: [filter_], other: [condition]}
                    self.visit(side, required_slots, join("AND", filters.get(scan.join_type, [])))
            case "ArrayScan" | "OrderByScan":
                used = self.uses([*scan.array_expr_list, scan.join_expr, *scan.order_by_item_list])
                self.visit(scan.input_scan, required_slots | used, filter_)
            case "AnalyticScan":
                self._analytic(scan, required_slots, filter_)
            case "LimitOffsetScan":
                self.visit(scan.input_scan, required_slots, True)
            case "SetOperationScan":
                required_slots = (
                    required_slots if scan.op_type == "UNION_ALL" else {slot.id for slot in scan.column_list}
                )
                for item in scan.input_item_list:
                    self._by_position(
                        item.scan, _pairs(scan.column_list, item.output_column_list), required_slots, filter_
                    )
            case "WithScan":
                self._with |= {entry.with_query_name: entry.with_subquery for entry in scan.with_entry_list}
                self.visit(scan.query, required_slots, filter_)
            case "WithRefScan":
                query = self._with[scan.with_query_name]
                self._by_position(query, _pairs(scan.column_list, query.column_list), required_slots, filter_)
            case "RecursiveScan":
                for term in (scan.non_recursive_term, scan.recursive_term):
                    self.visit_unfiltered(term.scan, term.output_column_list)

    def _by_position(self, scan: Node, slots: dict[int, int], required_slots: set[int], filter_: Filter) -> None:
        self.visit(scan, {slots[slot] for slot in required_slots & slots.keys()}, renumber(filter_, slots.get))

    def _table(self, scan: Node, required_slots: set[int], filter_: Filter) -> None:
        source = self._translator.bound.source(scan)
        indexes = {slot.id: index for slot, index in zip(scan.column_list, scan.column_index_list, strict=True)}
        if source.query:
            view, statement = Reads(Translator(source.query)), source.query.statement
            slots = {slot: statement.output_column_list[index].column.id for slot, index in indexes.items()}
            view._by_position(statement.query, slots, required_slots, filter_)
            self.found += view.found
        else:
            columns = {indexes[slot] for slot in required_slots & indexes.keys()}
            self.found.append(Read(source, columns, renumber(filter_, indexes.get)))

    def _projection(self, scan: Node, required_slots: set[int], filter_: Filter) -> None:
        columns = [*scan.expr_list, *scan.group_by_list, *scan.aggregate_list]
        renamed = {c.column.id: c.expr.column.id for c in columns if c.expr.kind == "ColumnRef"}
        used = self.uses([*scan.group_by_list, *(c for c in columns if c.column.id in required_slots)])
        self.visit(scan.input_scan, required_slots | used, renumber(filter_, lambda slot: renamed.get(slot, slot)))

    def _analytic(self, scan: Node, required_slots: set[int], filter_: Filter) -> None:
        """Only a filter on what every window is partitioned by can go below the windows."""
        for group in scan.function_group_list:
            required_slots = required_slots | self.uses([group])
            keys = {slot: slot for slot in self.uses([group.partition_by])}
            filter_ = renumber(filter_, keys.get)
        self.visit(scan.input_scan, required_slots, filter_)

    def statement(self, node: Node) -> list[Read]:
        if node.kind == "MergeStmt":
            self._merge(node)
        elif node.kind in ("UpdateStmt", "DeleteStmt"):
            required_slots = self.uses([node.where_expr, *(item.set_value for item in node.update_item_list)])
            for scan in (node.table_scan, node.from_scan):
                self.visit(scan, required_slots, self.build_filter(node.where_expr))
        elif node.query:
            outputs = node.query_output_column_list or [output.column for output in node.output_column_list]
            self.visit_unfiltered(node.query, outputs)
        else:
            self.uses([node.expression, *node.row_list])
        return self.found

    def _merge(self, node: Node) -> None:
        """Target rows matter if they can match, or can pass a WHEN NOT MATCHED BY SOURCE."""
        clauses = node.when_clause_list
        assigned = [item.set_value for clause in clauses for item in clause.update_item_list]
        required_slots = self.uses(
            [node.merge_expr, *assigned, *(n for c in clauses for n in (c.match_expr, c.insert_row))]
        )

        def any_of(match_type: str) -> Filter:
            return join("OR", [self.build_filter(c.match_expr) for c in clauses if c.match_type == match_type])

        only_matched = all(clause.match_type == "MATCHED" for clause in clauses)
        matching = join("AND", [self.build_filter(node.merge_expr), any_of("MATCHED") if only_matched else True])
        self.visit(node.table_scan, required_slots, join("OR", [matching, any_of("NOT_MATCHED_BY_SOURCE")]))
        self.visit(node.from_scan, required_slots, True)


def _pairs(outer: list[Slot], inner: list[Slot]) -> dict[int, int]:
    return {own_slots.id: other_slots.id for own_slots, other_slots in zip(outer, inner, strict=True)}
