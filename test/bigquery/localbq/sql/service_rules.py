"""Queries that are valid GoogleSQL, but that BigQuery's planner rejects."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..data.types import RANGE_ELEMENTS
from ..errors import invalid_query, unsupported
from .protos import Node

_TABLE_SCANS = ("TableScan", "WithRefScan")
_COMPARISON = re.compile(r"\$(\w*equal|less|greater|between|in|in_array|\w*distinct_from)|min|max|least|greatest")


def split_conjuncts(condition: Node) -> Iterator[Node]:
    if condition.function == "$and":
        for argument in condition.argument_list:
            yield from split_conjuncts(argument)
    else:
        yield condition


def _find_subqueries(node: Node | None) -> list[Node]:
    return [inner for inner in node.walk() if inner.kind == "SubqueryExpr"] if node else []


def _reads_table(node: Node) -> bool:
    return any(inner.kind in _TABLE_SCANS for inner in node.walk())


def _collect_slots(node: Node) -> set[int]:
    return {inner.column.id for inner in node.walk() if inner.kind == "ColumnRef"}


def _joins_by_equality(condition: Node | None, one_side: set[int]) -> bool:
    for term in split_conjuncts(condition) if condition else ():
        if term.function in ("$equal", "$is_not_distinct_from"):
            left, right = (_collect_slots(argument) for argument in term.argument_list)
            for inner_slots, outer_slots in ((left, right), (right, left)):
                if inner_slots and outer_slots and inner_slots <= one_side and not outer_slots & one_side:
                    return True
    return False


def _check_subquery(node: Node) -> None:
    """BigQuery runs a correlated subquery over a table only if it can turn it into a join."""
    outer = {reference.column.id for reference in node.parameter_list}
    for inner in node.subquery.walk() if outer and _reads_table(node.subquery) else ():
        if inner.kind in ("LimitOffsetScan", "AnalyticScan"):
            error = bool(_collect_slots(inner) & outer) and _reads_table(inner)
        elif (
            inner.kind == "FilterScan" and _collect_slots(inner.filter_expr) & outer and _reads_table(inner.input_scan)
        ):
            error = not _joins_by_equality(inner.filter_expr, outer)
        else:
            continue
        if error:
            raise invalid_query(
                "Correlated subqueries that reference other tables are not supported unless they can be de-correlated,"
                " such as by transforming them into an efficient JOIN."
            )


def _check_join(node: Node) -> None:
    condition = node.join_expr or node.merge_expr
    if any(_reads_table(subquery) for subquery in _find_subqueries(condition)):
        raise invalid_query("Unsupported subquery with table in join predicate.")
    if node.join_type != "FULL" or condition.kind == "Literal":
        return
    if not _joins_by_equality(condition, {slot.id for slot in node.left_scan.column_list}):
        raise invalid_query(
            "FULL OUTER JOIN cannot be used without a condition that is an equality of fields from both sides"
        )


def _reject_text_comparison(node: Node) -> None:
    """BigQuery can order and group INTERVAL and RANGE values, but DuckDB would compare the text that it stores."""
    operands = [*node.group_by_list, *node.partition_by_list]
    if node.kind == "OrderByItem":
        operands.append(node.column_ref)
    if node.distinct or (isinstance(node.function, str) and _COMPARISON.fullmatch(node.function)):
        operands += node.argument_list
    for operand in operands:
        type_ = operand.type or (operand.column and operand.column.type)
        if type_ and any(type_.holds(kind) for kind in ("INTERVAL", *RANGE_ELEMENTS)):
            raise unsupported("comparing, ordering or grouping INTERVAL and RANGE values")


@lru_cache(maxsize=4096)
def check(statement: Node) -> None:
    top = [statement.query]
    if statement.kind == "InsertStmt" and statement.query:
        top.append(statement.query.input_scan)  # Under the projection that coerces the values.
    for node in statement.walk():
        _reject_text_comparison(node)
        if node.kind == "WithScan" and node.recursive and node not in top:
            raise invalid_query("WITH RECURSIVE is only allowed at the top level of a statement")
        if node.kind == "SubqueryExpr":
            _check_subquery(node)
        elif node.kind in ("JoinScan", "MergeStmt"):
            _check_join(node)
        elif node.kind == "MergeWhen" and any(subquery.parameter_list for subquery in _find_subqueries(node)):
            raise invalid_query("Correlated Subquery is unsupported in a WHEN clause of MERGE")
        elif node.kind == "LimitOffsetScan" and any(n.kind == "Constant" for n in node.limit.walk()):
            raise invalid_query("LIMIT expects an integer literal or parameter")
