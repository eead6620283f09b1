"""What a table with soft deletes must hold, from snapshots that PostgreSQL takes after every statement."""

import json
from collections import defaultdict
from datetime import datetime
from typing import Any

from harness.compare import Expectation
from harness.pipeline import RELATIONS_BY_MODE, Pipeline

SOFT_DELETES = Expectation(has_soft_deletes=True)

# Cells are keyed by attribute number, which survives a rename. The table is found by OID for the same reason.
SETUP_SQL = """
    CREATE SCHEMA IF NOT EXISTS internal;
    CREATE TABLE IF NOT EXISTS internal.snapshot (relation oid, taken_at timestamptz, cells_by_id jsonb);
    CREATE OR REPLACE PROCEDURE internal.take_snapshot(relation oid) LANGUAGE plpgsql AS $$
    BEGIN
      EXECUTE format(
        'INSERT INTO internal.snapshot SELECT %s, clock_timestamp(), jsonb_object_agg(id, jsonb_build_object(%s))
         FROM %s',
        relation,
        (SELECT string_agg(format('%s, %I::text', attnum, attname), ', ') FROM pg_attribute
         WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
        relation::regclass);
    END $$;
"""

type Cells = dict[str, str | None]


class RowVersions:
    """The table needs the key id, and columns whose text BigQuery prints as PostgreSQL does."""

    def __init__(self, pipeline: Pipeline, table: str, **overrides: Any) -> None:
        self.pipeline, self.table = pipeline, table
        self.oid = pipeline.source.fetch_value("SELECT %s::regclass::oid", [table])
        self.snapshot_sql = f"CALL internal.take_snapshot({self.oid});\n"
        self.replicated_ids: set[str] = set()
        pipeline.source.run_script(SETUP_SQL + self.snapshot_sql, **overrides)

    def add_snapshots(self, script: str) -> str:
        """The script has one statement on each line."""
        return "".join(f"{line};\n{self.snapshot_sql}" for line in script.splitlines())

    def execute(self, *statements: str) -> None:
        self.pipeline.source.run_script(self.add_snapshots("\n".join(statements)))

    def read_snapshots(self) -> list[tuple[datetime, dict[str, Cells]]]:
        query = "SELECT taken_at, COALESCE(cells_by_id, '{}') FROM internal.snapshot WHERE relation = %s ORDER BY 1"
        return self.pipeline.source.fetch_rows(query, [self.oid])

    def read_deleted_rows(self, relation: str) -> dict[str, tuple[Cells, datetime]]:
        table = self.pipeline.get_table(self.table)
        attribute_numbers = dict(
            self.pipeline.source.fetch_rows(
                "SELECT attname, attnum::text FROM pg_attribute WHERE attrelid = %s AND NOT attisdropped", [self.oid]
            )
        )

        def read_cell(row: dict[str, Any], name: str) -> str | None:
            value = json.loads(row["_exact"] or "{}").get(name, row[table.column_names[name]])
            return None if value is None else str(value)

        bigquery = self.pipeline.bigquery
        rows = bigquery.query(f"SELECT * FROM {bigquery.quote(table.row[relation])} WHERE _is_deleted")
        assert len({row["id"] for row in rows}) == len(rows), f"{relation} has a deleted key twice"
        return {
            str(row["id"]): (
                {attribute_numbers[name]: read_cell(row, name) for name in table.column_names},
                row["_commit_time"],
            )
            for row in rows
        }

    def assert_replicated(self, has_gaps: bool = False, relations: tuple[str, ...] = ()) -> None:
        """After a gap, a deleted row may have an earlier version, or be absent unless an earlier call has seen it."""
        table = self.pipeline.get_table(self.table)
        self.pipeline.assert_table(table, SOFT_DELETES, relations)
        snapshots = self.read_snapshots()
        live_ids = set(snapshots[-1][1])
        versions_by_id = defaultdict(list)
        for taken_at, cells_by_id in snapshots:
            for row_id in set(cells_by_id) - live_ids:
                versions_by_id[row_id].append((taken_at, cells_by_id[row_id]))
        required_ids = self.replicated_ids - live_ids if has_gaps else set(versions_by_id)

        results = [self.read_deleted_rows(relation) for relation in relations or RELATIONS_BY_MODE[table.mode]]
        assert results[0] == results[-1], "the live view and the replica differ"
        assert required_ids <= set(results[0]), f"deleted rows are missing: {required_ids - set(results[0])}"
        assert set(results[0]) <= set(versions_by_id), f"wrongly deleted: {set(results[0]) - set(versions_by_id)}"
        for row_id, (cells, deleted_at) in results[0].items():
            versions = versions_by_id[row_id][0 if has_gaps else -1 :]
            assert any(
                all(version.get(number, value) == value for number, value in cells.items()) for _, version in versions
            ), f"deleted row {row_id} is {str(cells)[:500]}; its last version was {str(versions[-1][1])[:500]}"
            assert has_gaps or deleted_at > versions[-1][0], f"row {row_id} was deleted after {deleted_at}"
        self.replicated_ids |= live_ids | set(results[0])
