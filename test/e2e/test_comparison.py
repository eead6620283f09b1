"""The comparison that every other test relies on must fail when it should."""

import pytest
from harness.compare import Expectation, assert_table_equal, read_source

from e2e.shop import ITEMS

SOURCE = """
    CREATE TABLE t (n numeric, day date, doc jsonb, ratio float8, marks int[]);
    INSERT INTO t VALUES (0.1, 'infinity', '{"a": 1.50}', '-0', NULL), (0.1, 'infinity', '{"a": 1.50}', '-0', NULL);
"""
EQUAL_CELLS = {
    "n": "BIGNUMERIC '0.10'",
    "day": "DATE '9999-12-31'",
    "doc": """JSON '{"a":1.5}'""",
    "ratio": "0.0",
    "marks": "ARRAY<INT64>[]",
    "_exact": """JSON '{"day": "infinity", "marks": "NULL", "ratio": "-0"}'""",
}
DIFFERENT_CELLS = [
    {"n": "BIGNUMERIC '0.10000000000000000000000000000000000001'"},
    {"n": "NUMERIC '0.1'"},
    {"day": "DATE '2030-01-01'"},
    {"doc": """JSON '{"a":"1.5"}'"""},
    {"doc": "JSON 'null'"},
    {"ratio": "5e-324"},
    {"_exact": """JSON '{"day": "infinity", "marks": "NULL"}'"""},
    {"_exact": """JSON '{"marks": "NULL", "ratio": "-0"}'"""},
    {"_exact": """JSON '{"day": "infinity", "ratio": "-0"}'"""},
    {"_exact": """JSON '{"day": "infinity", "marks": "NULL", "ratio": "-0", "n": "0.1"}'"""},
    {"dropped": "1"},
]


def test_only_equal_rows_pass(database, bigquery):
    database.run_script(SOURCE)
    source = read_source(database, "public", "t", Expectation())
    bigquery.create_dataset(bigquery.prefix)

    def find_difference(index, cells, row_count=2):
        table = f"{bigquery.prefix}.t{index}"
        columns = ", ".join(f"{value} AS {name}" for name, value in {**EQUAL_CELLS, **cells}.items())
        bigquery.query(f"CREATE TABLE {bigquery.quote(table)} AS SELECT {columns} FROM UNNEST({[0] * row_count})")
        try:
            assert_table_equal(source, bigquery, table, {name: name for name in source.types})
        except AssertionError as difference:
            return str(difference)
        return None

    assert find_difference(0, {}) is None
    assert find_difference(1, {}, row_count=1) and find_difference(2, {}, row_count=3)
    assert [cells for index, cells in enumerate(DIFFERENT_CELLS, 3) if find_difference(index, cells) is None] == []


def test_assert_replicated_fails_when_it_compares_no_tables(pipeline):
    pipeline.source.run_script(ITEMS)
    pipeline.catch_up()
    pipeline.source.run_script("DROP TABLE item")
    with pytest.raises(AssertionError, match="no tables to compare"):
        pipeline.assert_replicated()
