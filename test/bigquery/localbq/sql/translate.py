"""Turns a resolved tree into DuckDB's SQL. A node that is not named here is rejected."""

from dataclasses import replace

from ..data import values
from ..data.types import INT64, STRING, Type
from ..errors import invalid_query, unsupported
from . import functions, service_rules
from .binding import Bound, Source
from .computed import Call, call_sql
from .protos import Node, Slot
from .relation import Relation, name

MAX_RECURSION = 500
_SET_OPERATIONS = {
    "UNION_ALL": "UNION ALL",
    "UNION_DISTINCT": "UNION",
    "INTERSECT_DISTINCT": "INTERSECT",
    "EXCEPT_DISTINCT": "EXCEPT",
}
_SAME_AGGREGATES = {
    **{name: name for name in ("count", "max", "bit_and", "bit_or", "bit_xor")},
    **{name: name for name in ("row_number", "rank", "dense_rank", "lead", "lag", "first_value", "last_value")},
    "$count_star": "count",
    "logical_and": "bool_and",
    "logical_or": "bool_or",
}

_ONE_ROW = Relation("(SELECT true)", [])
SortKeys = list[tuple[str, str]]


def _order_by(keys: SortKeys) -> str:
    return f"ORDER BY {', '.join(f'{key} {order}' for key, order in keys)}" if keys else ""


def _sorted_list_sql(type_: Type, value: str, keys: SortKeys, suffix: str = "") -> str:
    """DuckDB's ordered aggregates turn -0 into 0, so floats are gathered first and put in order afterwards."""
    if not (keys and type_.holds("FLOAT64")):
        return f"(list({value} {_order_by(keys)}){suffix})"
    key = f"create_sort_key({', '.join(f'{key}, {order!r}' for key, order in keys)})"
    return f"list_select(list({value}){suffix}, list_grade_up(list({key}){suffix}))"


def stored_column_sql(source: Source, index: int) -> str:
    """A column of a stored table. Past the last come _PARTITIONTIME and _PARTITIONDATE."""
    if index < len(source.columns):
        return source.columns[index].stored
    partition = f"CASE WHEN NOT {source.table.buffered_sql()} THEN {source.table.partition_sql()} END"
    return f"({partition})" if index == len(source.columns) else f"({partition})::DATE"


class Translator:
    def __init__(self, bound: Bound) -> None:
        self.bound = bound
        self._with_names: dict[str, str] = {}
        self._recursing: list[str] = []
        service_rules.check(bound.statement)

    def query(self) -> str:
        """The statement's result, in columns w0, w1 and so on."""
        statement = self.bound.statement
        return self.scan(statement.query).select(output.column for output in statement.output_column_list)

    def scan(self, node: Node) -> Relation:
        slots = node.column_list
        match node.kind:
            case "SingleRowScan":
                return _ONE_ROW
            case "TableScan":
                return self._table_scan(node)
            case "ProjectScan":
                return self.scan(node.input_scan).then(slots, self._computed(node.expr_list))
            case "FilterScan":
                return self.scan(node.input_scan).filtered(self.expr(node.filter_expr)).then(slots)
            case "JoinScan":
                left, right = self.scan(node.left_scan).item(), self.scan(node.right_scan).item()
                condition = self.expr(node.join_expr) if node.join_expr else "true"
                return Relation(f"({left} {node.join_type} JOIN {right} ON {condition})", slots)
            case "ArrayScan":
                return self._array_scan(node)
            case "AggregateScan" if not node.grouping_set_list:
                return self._aggregate_scan(node)
            case "AnalyticScan":
                return self._analytic_scan(node)
            case "OrderByScan":
                return self.scan(node.input_scan).then(slots, suffix=self._order(node.order_by_item_list))
            case "LimitOffsetScan":
                rows = self.scan(node.input_scan)
                rows = rows if node.input_scan.kind == "OrderByScan" else rows.plain()
                limit = f"LIMIT {self.expr(node.limit)} OFFSET {self.expr(node.offset) if node.offset else 0}"
                return replace(rows, slots=slots, suffix=f"{rows.suffix} {limit}")
            case "SetOperationScan" if node.op_type in _SET_OPERATIONS:
                items = f" {_SET_OPERATIONS[node.op_type]} ".join(f"({self._term(i)})" for i in node.input_item_list)
                return Relation.by_position(f"({items})", slots)
            case "WithScan":
                distinct = list(dict.fromkeys(slots))
                return Relation.by_position(
                    f"({self._with_clause(node)} {self.scan(node.query).select(distinct)})", distinct
                )
            case "WithRefScan":
                return Relation.by_position(self._with_names[node.with_query_name], slots)
            case "RecursiveRefScan":
                return Relation.by_position(self._recursing[-1], slots)
        raise unsupported(f"this form of {node.kind}")

    def _scan_select_sql(self, scan: Node) -> str:
        return self.scan(scan).select(scan.column_list)

    def _term(self, item: Node) -> str:
        return self.scan(item.scan).select(item.output_column_list)

    def _computed(self, columns: list[Node]) -> dict[Slot, str]:
        return {column.column: self.expr(column.expr) for column in columns}

    def _table_scan(self, node: Node) -> Relation:
        source = self.bound.source(node)
        if node.for_system_time_expr:
            raise unsupported("FOR SYSTEM_TIME AS OF")
        if source.query:
            view = source.query.statement
            outputs = [view.output_column_list[index].column for index in node.column_index_list]
            return Relation.by_position(
                f"({Translator(source.query).scan(view.query).select(outputs)})", node.column_list
            )
        columns = {
            s: stored_column_sql(source, i) for s, i in zip(node.column_list, node.column_index_list, strict=True)
        }
        return Relation(source.table.stored, node.column_list, columns, source.table.unexpired_sql())

    def _array_scan(self, node: Node) -> Relation:
        """Unnests in the select list, which DuckDB runs far faster than a lateral join."""
        [array], [element] = node.array_expr_list, node.element_column_list
        if node.is_outer and node.join_expr:
            raise unsupported("LEFT JOIN UNNEST with a condition")
        items = f"a{element.id}"
        columns = {
            element: f"unnest(CASE WHEN len({items}) > 0 THEN {items} ELSE [NULL] END)"
            if node.is_outer
            else f"unnest({items})"
        }
        if node.array_offset_column:
            columns[node.array_offset_column.column] = f"unnest(range(len({items})))"
        provided = self.scan(node.input_scan).plain() if node.input_scan else _ONE_ROW
        unnested = Relation(provided.item(f"{self.expr(array)} AS {items}"), [*provided.slots, *columns], columns)
        rows = unnested.plain()  # Unnested immediately, since the rows multiply even if no element is selected.
        return (rows.filtered(self.expr(node.join_expr)) if node.join_expr else rows).then(node.column_list)

    def _with_clause(self, node: Node) -> str:
        entries = []
        for entry in node.with_entry_list:
            query, alias = entry.with_subquery, f"q{len(self._with_names)}"
            self._with_names[entry.with_query_name] = alias
            recursive = query.kind == "RecursiveScan"
            body = self._recursion(query, alias) if recursive else self._scan_select_sql(query)
            entries.append(f"{alias} AS ({body})")
        return f"WITH {'RECURSIVE' * bool(node.recursive)} {', '.join(entries)}"

    def _recursion(self, node: Node, alias: str) -> str:
        if node.op_type != "UNION_ALL":
            raise invalid_query("A recursive CTE must use UNION ALL")
        first = self._term(node.non_recursive_term)
        self._recursing.append(alias)
        step = self._term(node.recursive_term)
        self._recursing.pop()
        exceeds_limit = f"error('A recursive CTE has reached the maximum number of iterations: {MAX_RECURSION}')"
        rounds = f"SELECT *, (SELECT max(round) + 1 FROM {alias}) AS round FROM ({step})"
        checked = f"SELECT * FROM ({rounds}) WHERE CASE WHEN round < {MAX_RECURSION} THEN true ELSE {exceeds_limit} END"
        return f"SELECT *, 0 AS round FROM ({first}) UNION ALL {checked}"

    def _keys(self, items: list[Node]) -> SortKeys:
        keys = []
        for item in items:
            key, direction = self.expr(item.column_ref), "DESC" if item.is_descending else "ASC"
            nulls_first = {"NULLS_FIRST": True, "NULLS_LAST": False}.get(item.null_order, not item.is_descending)
            order = f"{direction} NULLS {'FIRST' if nulls_first else 'LAST'}"
            if item.column_ref.type.kind == "FLOAT64":  # NaN sorts below all numbers, and a bare key would lose its -0.
                keys += [(f"NOT isnan({key})", order), (f"{key} + 0.0", order)]
            else:
                keys.append((key, order))
        return keys

    def _order(self, items: list[Node]) -> str:
        return _order_by(self._keys(items))

    def _aggregate_scan(self, node: Node) -> Relation:
        keys = self._computed(node.group_by_list)
        aggregates = {column.column: self._aggregate(column.expr) for column in node.aggregate_list}
        keyed = self.scan(node.input_scan).then([*node.input_scan.column_list, *keys], keys)
        return keyed.then(node.column_list, aggregates, f"GROUP BY {', '.join(map(name, keys)) or '()'}")

    def _analytic_scan(self, node: Node) -> Relation:
        columns = {}
        for group in node.function_group_list:
            keys = [self.expr(key) for key in group.partition_by.partition_by_list] if group.partition_by else []
            window = f"PARTITION BY {', '.join(keys)} " if keys else ""
            window += self._order(group.order_by.order_by_item_list) if group.order_by else ""
            for column in group.analytic_function_list:
                columns[column.column] = self._aggregate(column.expr, f" OVER ({window} {self._frame(column.expr)})")
        return self.scan(node.input_scan).then(node.column_list, columns)

    def _frame(self, call: Node) -> str:
        if not (frame := call.window_frame):
            return ""
        start, end = (
            edge.boundary_type.replace("_", " ").replace(
                "OFFSET", self.expr(edge.expression) if edge.expression else ""
            )
            for edge in (frame.start_expr, frame.end_expr)
        )
        return f"{frame.frame_unit} BETWEEN {start} AND {end}"

    def _aggregate(self, call: Node, over: str = "") -> str:
        function, arguments = call.function, [self.expr(argument) for argument in call.argument_list]
        distinct, ignore_nulls = "DISTINCT " * bool(call.distinct), call.null_handling_modifier == "IGNORE_NULLS"
        value = arguments[0] if arguments else "*"
        kind = call.argument_list[0].type.kind if arguments else ""
        if call.error_mode == "SAFE_ERROR_MODE" or (call.having_modifier and function != "any_value"):
            raise unsupported(f"this form of {function.upper()}")
        if function in _SAME_AGGREGATES or (function == "min" and kind != "FLOAT64"):
            inside = f"{distinct}{', '.join(arguments) or '*' * (function == '$count_star')}"
            return f"{_SAME_AGGREGATES.get(function, function)}({inside}{' IGNORE NULLS' * ignore_nulls}){over}"
        match function:
            case "min":
                return f"(CASE WHEN bool_or(isnan({value})){over} THEN 'nan'::DOUBLE ELSE min({value}){over} END)"
            case "countif" if not distinct:
                return f"count(CASE WHEN {value} THEN 1 END){over}"
            case "sum" if kind == "BIGNUMERIC":
                total = Call("sum", "(SELECT SUM(x) FROM UNNEST(@a0) x)", (Type("ARRAY", (call.type,)),), call.type)
                return call_sql(total, [f"list({distinct}{value}){over}"])
            case "sum" | "avg" if function == "sum" or call.type.kind == "FLOAT64":
                return f"({function}({distinct}{value}){over})::{call.type.duckdb()}"
            case "approx_quantiles" if kind != "FLOAT64" and not distinct and call.argument_list[1].kind == "Literal":
                count = call.argument_list[1].value
                return f"quantile_disc({value}, {[index / count for index in range(count + 1)]})"
            case "any_value":
                return self._any_value(call, value, over)
            case "array_agg" | "array_concat_agg":
                present = f" FILTER ({value} IS NOT NULL)" * (ignore_nulls or function == "array_concat_agg")
                if distinct and call.order_by_item_list and call.type.holds("FLOAT64"):
                    raise unsupported("ordering distinct floats in an aggregate")
                items = _sorted_list_sql(
                    call.type, distinct + value, self._keys(call.order_by_item_list), present + over
                )
                items += f"[:{self.expr(call.limit)}]" if call.limit else ""
                return items if function == "array_agg" else f"flatten({items})"
            case "string_agg" if kind == "STRING" and not call.limit:
                inside = f"{distinct}{', '.join(arguments)} {self._order(call.order_by_item_list)}"
                return f"string_agg({inside}){over}"
        raise unsupported(f"this form of {function.upper()}")

    def _any_value(self, call: Node, value: str, over: str) -> str:
        """Uses a list, since DuckDB's any_value and arg_max turn a nested -0 into 0."""
        if not (having := call.having_modifier):
            return f"(list({value}) FILTER ({value} IS NOT NULL){over})[1]"
        if having.having_expr.type.kind == "FLOAT64":
            raise unsupported("HAVING MAX or MIN of a FLOAT64")
        key = self.expr(having.having_expr)
        keys = [
            (key, f"{'DESC' if having.variant == 'MAX' else 'ASC'} NULLS LAST"),
            (f"{value} IS NULL", "ASC NULLS LAST"),
        ]
        return _sorted_list_sql(call.type, value, keys, f" FILTER ({key} IS NOT NULL)") + "[1]"

    def expr(self, node: Node) -> str:
        names = self.bound.names
        match node.kind:
            case "ColumnRef":
                return name(node.column)
            case "Literal":
                return "" if node.type.kind == "DATE_PART" else values.literal(node.type, node.value)
            case "Parameter":
                return values.literal(*self.bound.parameters[node.name.lower()])
            case "Constant":
                return values.literal(*names.variables[node.constant.name.strip("`").lower()])
            case "SystemVariable":
                return values.literal(INT64, names.row_count)
            case "FunctionCall" if node.function.startswith("current_") and not node.argument_list:
                return f"({values.literal(Type('DATETIME'), names.now)})::{node.type.duckdb()}"
            case "FunctionCall" if not node.generic_argument_list:
                return functions.function_sql(node, [self.expr(argument) for argument in node.argument_list])
            case "Cast" if not node.format and not node.type_modifiers.type_parameters.ListFields():
                return functions.cast_sql(node.expr.type, node.type, self.expr(node.expr), node.return_null_on_error)
            case "MakeStruct" if node.field_list:
                return f"struct_pack({', '.join(f'f{i} := {self.expr(f)}' for i, f in enumerate(node.field_list))})"
            case "GetStructField":
                return f"struct_extract({self.expr(node.expr)}, 'f{node.field_idx}')"
            case "GetJsonField":
                member = Call("member", "@a0[@a1]", (node.type, STRING), node.type)
                return call_sql(member, [self.expr(node.expr), values.literal(STRING, node.field_name)])
            case "SubqueryExpr":
                return self._subquery(node)
        raise unsupported(f"this form of {node.kind}")

    def _subquery(self, node: Node) -> str:
        scan = node.subquery
        match node.subquery_type:
            case "SCALAR" if node.type.members and node.type.holds("FLOAT64"):  # DuckDB's own would lose a nested -0.
                has_multiple = "error('Scalar subquery produced more than one element')"
                only = f"CASE WHEN count(*) > 1 THEN {has_multiple} ELSE list(w0)[1] END"
                return f"(SELECT {only} FROM ({self._scan_select_sql(scan)}))"
            case "SCALAR":
                return f"({self._scan_select_sql(scan)})"
            case "EXISTS":
                return f"EXISTS ({self.scan(scan).select([])})"
            case "IN" if functions.has_native_equality(node.in_expr.type):
                return f"({self.expr(node.in_expr)} IN ({self._scan_select_sql(scan)}))"
            case "ARRAY":
                return f"coalesce({self._array_subquery(scan, scan.column_list[0])}, [])"
        raise unsupported(f"{node.subquery_type} subqueries of this type")

    def _array_subquery(self, scan: Node, slot: Slot) -> str:
        """The order goes into the aggregate, since DuckDB drops a correlated subquery's own."""
        if scan.kind == "LimitOffsetScan":
            offset = self.expr(scan.offset) if scan.offset else "0"
            return f"{self._array_subquery(scan.input_scan, slot)}[{offset} + 1:{offset} + {self.expr(scan.limit)}]"
        if scan.kind == "WithScan":
            return f"({self._with_clause(scan)} SELECT {self._array_subquery(scan.query, slot)})"
        ordered = scan.input_scan if scan.kind == "ProjectScan" else scan
        if ordered.kind == "OrderByScan":
            element = self._computed(scan.expr_list).get(slot, name(slot))
            items = _sorted_list_sql(slot.type, element, self._keys(ordered.order_by_item_list))
            return f"(SELECT {items} {self.scan(ordered.input_scan).plain().rest()})"
        if scan.is_ordered:
            raise unsupported("this form of ordered ARRAY subquery")
        return f"(SELECT list({name(slot)}) {self.scan(scan).plain().rest()})"
