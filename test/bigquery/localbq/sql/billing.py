"""Bytes processed and billed, by the documented rules for on-demand queries."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..data.database import Connection
from ..data.project import get_project
from ..data.table import Table, size_sql
from ..errors import invalid_query
from .binding import Source
from .pruning import Comparison, Filter, Junction, Read, renumber
from .translate import stored_column_sql

MIB = 2**20
MINIMUM_PER_TABLE = 10 * MIB
# Google gives no block size, only that clustering becomes effective at 64 MB.
BLOCK_BYTES = 64 * MIB


@dataclass
class Bill:
    """The bytes processed and billed by one statement."""

    tables: dict[Table, int] = field(default_factory=dict)

    def add(self, table: Table, size: float) -> None:
        self.tables[table] = self.tables.get(table, 0) + round(size * table.scale)

    @property
    def processed(self) -> int:
        return sum(self.tables.values())

    @property
    def billed(self) -> int:
        return max(-(-self.processed // MIB) * MIB, MINIMUM_PER_TABLE * len(self.tables)) if self.processed else 0


def _restrict_filter(read: Read, role: str) -> Filter:
    """The part of the filter that is on the partitioning or the clustering columns."""
    columns, table = read.source.columns, read.source.table
    selected = {column.stored for column in table.role(role)}
    indexes = {index: index for index, column in enumerate(columns) if column.stored in selected}
    if role == "partitioning":
        indexes |= {index: index for index in (len(columns), len(columns) + 1)}
    return renumber(read.filter, indexes.get)


def _filter_sql(filter_: Filter, source: Source, aggregate: Callable[[str, str], str]) -> str:
    if isinstance(filter_, Junction):
        return "(" + f" {filter_.operator} ".join(_filter_sql(term, source, aggregate) for term in filter_.terms) + ")"
    if isinstance(filter_, Comparison):
        return f"({filter_.may_match_sql(stored_column_sql(source, filter_.column), aggregate)})"
    return str(filter_)


def _unpruned_sql(read: Read) -> str:
    by_partition = _filter_sql(
        _restrict_filter(read, "partitioning"),
        read.source,
        lambda f, value: f"{f}({f}({value})) OVER (PARTITION BY part)",
    )
    by_block = _filter_sql(_restrict_filter(read, "clustering"), read.source, lambda f, value: f"{f}({value})")
    return f"{by_partition} AND {by_block}"


def _blocks_sql(table: Table) -> str:
    """The table's rows, each with its partition and its clustered block."""
    block = "0"
    if order := ", ".join(f"{column.stored} NULLS FIRST" for column in table.role("clustering")):
        size = table.row_size_sql()
        before = f"sum({size}) OVER (PARTITION BY {table.partition_sql()} ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
        block = f"floor(({before} - {size}) * {table.scale}::DOUBLE / {BLOCK_BYTES})"
    return f"SELECT *, {table.partition_sql()} AS part, {block} AS block FROM {table.rows_sql()}"


def _count_scanned_bytes(db: Connection, table: Table, reads: list[Read]) -> int:
    """A column of a block counts once, however many scans read it."""
    if table.changes and not table.changes.staleness:  # Merged at run time, which reads everything.
        return db.run(f"SELECT coalesce(sum({table.row_size_sql()}), 0) FROM {table.rows_sql()}")[0][0]
    columns = reads[0].source.columns
    indexes = sorted({index for read in reads for index in read.columns if index < len(columns)})
    if not indexes:
        return 0
    sizes = ", ".join(f"sum({size_sql(columns[i].type, columns[i].stored)})" for i in indexes)
    tests = [_unpruned_sql(read) for read in reads]
    distinct = list(dict.fromkeys(tests))
    if distinct == ["True AND True"]:
        return sum(size or 0 for size in db.run(f"SELECT {sizes} FROM {table.rows_sql()}")[0])
    total = 0
    query = f"SELECT [{', '.join(distinct)}], [{sizes}] FROM ({_blocks_sql(table)}) GROUP BY part, block"
    for unpruned, block_sizes in db.run(query):
        required_columns = {
            i for read, test in zip(reads, tests, strict=True) if unpruned[distinct.index(test)] for i in read.columns
        }
        total += sum(size for index, size in zip(indexes, block_sizes, strict=True) if index in required_columns)
    return total


def bill_reads(db: Connection, reads: list[Read], ignores_clustering: bool = False) -> Bill:
    bill = Bill()
    if ignores_clustering:
        reads = [replace(read, filter=_restrict_filter(read, "partitioning")) for read in reads]
    for read in reads:
        table = read.source.table
        if table.resource.get("requirePartitionFilter") and _restrict_filter(read, "partitioning") is True:
            column = table.role("partitioning")[0].name if table.role("partitioning") else "_PARTITIONTIME"
            raise invalid_query(
                f"Cannot query over table '{table.project}.{table.short_name}' without a filter over column(s)"
                f" '{column}' that can be used for partition elimination"
            )
    for table in dict.fromkeys(read.source.table for read in reads):
        table_reads = [read for read in reads if read.source.table is table]
        is_per_reference = get_project(table.project).bills_each_reference and table.role("clustering")
        for group in [[read] for read in table_reads] if is_per_reference else [table_reads]:
            bill.add(table, _count_scanned_bytes(db, table, group))
    return bill
