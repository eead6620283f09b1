"""Reads a table from PostgreSQL and from BigQuery, and asserts that every cell is equal."""

import hashlib
import hmac
import json
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import psycopg

from harness.bigquery import BigQueryFixture, Row
from harness.cells import ValueType, normalize_bigquery_value, normalize_source_value
from harness.overrides import apply_override
from harness.postgres import Database, quote

METADATA_COLUMNS = {"_key", "_pos", "_commit_time", "_leaf", "_exact", "_is_deleted", "_wal2bq_segment"}
SESSION_SETTINGS_SQL = """
    SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET TimeZone = UTC; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET search_path = pg_catalog; SET statement_timeout = 0
"""
COLUMNS_SQL = """
    SELECT attname, atttypid, atttypmod, attgenerated FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v' ORDER BY attnum
"""
TYPE_SQL = """
    SELECT typname, typbasetype, typtypmod, typdelim,
           CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0::oid END, typrelid
    FROM pg_type WHERE oid = %s
"""

Cells = tuple[Hashable, ...]


@dataclass(frozen=True)
class Expectation:
    """How the settings make a replica differ from its source."""

    where: str = "true"
    excluded: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    hash_key: str = ""
    types: Mapping[str, str] = field(default_factory=dict)
    generated_columns_optional: bool = False
    includes_children: bool = False
    has_soft_deletes: bool = False


@dataclass
class SourceTable:
    types: dict[str, ValueType] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)
    rows: list[dict[str, Hashable]] = field(default_factory=list)


def resolve_type(connection: psycopg.Connection[Any], oid: int, modifier: int, in_array: bool = False) -> ValueType:
    ((name, base, base_modifier, delimiter, element, relation),) = connection.execute(TYPE_SQL, [oid]).fetchall()
    if base:
        return resolve_type(connection, base, base_modifier, in_array)
    if element and not in_array:
        return resolve_type(connection, element, modifier, in_array=True)
    columns = connection.execute(COLUMNS_SQL, [str(relation)]).fetchall() if relation else []
    attributes = tuple((column[0], resolve_type(connection, column[1], column[2])) for column in columns)
    return ValueType(name, modifier, in_array, delimiter, attributes if relation else None)


def read_source(database: Database, schema: str, table: str, expectation: Expectation) -> SourceTable:
    source, relation = SourceTable(), quote(schema, table)
    with database.connect() as connection:
        connection.execute(SESSION_SETTINGS_SQL)
        resolved: dict[tuple[int, int], ValueType] = {}
        for name, oid, modifier, generated in connection.execute(COLUMNS_SQL, [relation]).fetchall():
            if name in expectation.excluded:
                continue
            if (oid, modifier) not in resolved:
                resolved[oid, modifier] = resolve_type(connection, oid, modifier)
            source.types[name] = ValueType("text") if name in expectation.hashed else resolved[oid, modifier]
            if name in expectation.types and name not in expectation.hashed:
                source.types[name] = apply_override(source.types[name], expectation.types[name])
            if generated and expectation.generated_columns_optional:
                source.optional.add(name)
        ((kind,),) = connection.execute("SELECT relkind FROM pg_class WHERE oid = %s::regclass", [relation]).fetchall()
        only = "" if kind == "p" or expectation.includes_children else "ONLY"
        query = f"SELECT {', '.join(map(quote, source.types))} FROM {only} {relation} WHERE {expectation.where}"
        # The raw result has the text of each type's output function, which can differ from a cast to text.
        result = connection.execute(query).pgresult
        assert result is not None
        for row in range(result.ntuples):
            texts = {name: result.get_value(row, index) for index, name in enumerate(source.types)}
            source.rows.append(
                {name: normalize_source_cell(name, text, source, expectation) for name, text in texts.items()}
            )
    return source


def normalize_source_cell(name: str, text: bytes | None, source: SourceTable, expectation: Expectation) -> Hashable:
    if text is not None and name in expectation.hashed:
        return hmac.new(expectation.hash_key.encode(), text, hashlib.sha256).hexdigest()
    return normalize_source_value(None if text is None else text.decode(), source.types[name])


def normalize_replica_row(row: Row, types: Mapping[str, ValueType], names: Mapping[str, str]) -> Cells:
    exact = json.loads(row["_exact"]) if row["_exact"] is not None else {}
    assert row["_exact"] is None or exact, f"_exact is {row['_exact']} instead of NULL"
    assert set(exact) <= set(types), f"_exact names a column that the table lacks: {exact}"
    return tuple(
        normalize_bigquery_value(row[names[name]], exact.get(name), value_type) for name, value_type in types.items()
    )


def assert_table_equal(
    source: SourceTable, bigquery: BigQueryFixture, table: str, names: Mapping[str, str], clauses: str = ""
) -> None:
    """`names` maps source column names to BigQuery column names; `clauses` is appended to the FROM clause."""
    types = {name: kind for name, kind in source.types.items() if name in names or name not in source.optional}
    assert set(names) == set(types), f"{table} lists columns {sorted(names)}; the source has {sorted(types)}"

    actual_types, rows = bigquery.fetch_result(f"SELECT * FROM {bigquery.quote(table)} {clauses}")
    actual_types = {name: kind for name, kind in actual_types.items() if name not in METADATA_COLUMNS}
    expected_types = {names[name]: value_type.bigquery_type for name, value_type in types.items()}
    assert actual_types == expected_types, f"{table} has columns {actual_types} instead of {expected_types}"

    expected = Counter(tuple(row[name] for name in types) for row in source.rows)
    actual = Counter(normalize_replica_row(row, types, names) for row in rows)
    if expected != actual:
        raise AssertionError(describe_difference(table, list(types), list(expected - actual), list(actual - expected)))


def describe_difference(table: str, columns: list[str], missing: list[Cells], extra: list[Cells]) -> str:
    def format_row(cells: Cells, other: Cells | None) -> str:
        indexes = [i for i in range(len(cells)) if other is None or i == 0 or cells[i] != other[i]]
        return ", ".join(f"{columns[i]}={repr(cells[i])[:120]}" for i in indexes[:12])

    lines = [f"{table} has {len(missing)} missing and {len(extra)} unexpected rows"]
    for side, rows, others in (("source", missing, extra), ("BigQuery", extra, missing)):
        for cells in rows[:4]:
            same_key_row = next((other for other in others if other[:1] == cells[:1]), None)
            lines.append(f"  only in {side}: {format_row(cells, same_key_row)}")
    return "\n".join(lines)
