"""Compares a union in BigQuery with the source tables that it should hold."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

from harness.compare import METADATA_COLUMNS, Expectation, SourceTable, normalize_replica_row, read_source
from harness.pipeline import DEFAULT_EXPECTATION, Pipeline, list_source_tables

UNION = "pg_union.orders"
UNION_RULE = {"table": "tenant_*.orders", "union": True, "name": "orders"}


def read_members(
    pipeline: Pipeline, omitted: Iterable[str] = (), expectation: Expectation = DEFAULT_EXPECTATION
) -> dict[str, SourceTable]:
    """Keyed by the value of _source."""
    prefix = f"{pipeline.settings['source_name']}." if pipeline.settings.get("source_name") else ""
    names = [
        name for name in list_source_tables(pipeline.source) if name.startswith("tenant_") and name.endswith(".orders")
    ]
    return {
        prefix + name: read_source(pipeline.source, name.removesuffix(".orders"), "orders", expectation)
        for name in names
        if name not in omitted
    }


def assert_union_equal(
    pipeline: Pipeline, table: str, members: Mapping[str, SourceTable], names: Mapping[str, str]
) -> None:
    """`names` maps source column names to BigQuery column names."""
    actual_types, rows = pipeline.bigquery.fetch_result(f"SELECT * FROM {pipeline.bigquery.quote(table)}")
    actual_types = {name: kind for name, kind in actual_types.items() if name not in METADATA_COLUMNS | {"_source"}}
    expected_types = {
        names.get(name, name): kind.bigquery_type for member in members.values() for name, kind in member.types.items()
    }
    assert actual_types == expected_types, f"{table} has columns {actual_types} instead of {expected_types}"
    assert {row["_source"] for row in rows} <= set(members), f"{table} has rows of a table that is no member"
    for source, member in members.items():
        own_rows = [row for row in rows if row["_source"] == source]
        own_names = {name: names.get(name, name) for name in member.types}
        expected = Counter(tuple(row[name] for name in member.types) for row in member.rows)
        actual = Counter(normalize_replica_row(row, member.types, own_names) for row in own_rows)
        assert actual == expected, f"{table}, {source}: lacks {expected - actual}, and has {actual - expected}"
        for name in set(actual_types) - set(own_names.values()):
            assert all(row[name] in (None, []) for row in own_rows), f"{source} has no {name}, but {table} has values"


def assert_union(
    pipeline: Pipeline, omitted: Iterable[str] = (), expectation: Expectation = DEFAULT_EXPECTATION
) -> None:
    """Asserts that the replica and the live view equal the members that are not omitted."""
    union = pipeline.get_table(UNION)
    assert union.state == "current", f"{UNION} is {union.state}: {union.detail}"
    members = read_members(pipeline, omitted, expectation)
    names = {column["source"]: column["name"] for column in json.loads(union.row["columns"])}
    for relation in ("live_view", "replica"):
        assert_union_equal(pipeline, union.row[relation], members, names)
