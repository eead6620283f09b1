"""Regenerates golden/journal.jsonl with the baseline revision's build.

Usage: PYTHONPATH=test:test/bigquery .build/venv/bin/python -m upgrade.write_golden_journal
"""

import datetime
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from localbq.client import Fault, Server

from upgrade import scenario

GOLDEN_JOURNAL = Path(__file__).parent / "golden" / "journal.jsonl"
SECONDS_PER_DAY = 86400

type JournalRow = dict[str, Any]


def iterate_key_paths(value: object, prefix: str = "") -> Iterator[str]:
    """Yields the path of each JSON member, such as "shape.columns.log", unless its value is empty, zero or false."""
    if isinstance(value, list):
        for item in value:
            yield from iterate_key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, member in value.items():
            if member:
                yield prefix + key
                yield from iterate_key_paths(member, f"{prefix}{key}.")


def select_rows(rows: list[JournalRow]) -> list[JournalRow]:
    """The newest row of each table and the newest watermark, and each row that is the first with a key or a state."""
    newest_versions = {row["stem"]: row["version"] for row in rows}.values()
    covered: set[str] = set()
    selected = []
    for row in rows:
        features = {*iterate_key_paths(json.loads(row["record"])), f"{row['mode']} {row['state']}"}
        if not features <= covered or row["version"] in newest_versions:
            selected.append(row)
            covered |= features
    return selected


def wait_for_record_key(pipeline: Pipeline, table_name: str, key: str) -> None:
    pipeline.wait_until(lambda: scenario.read_records(pipeline).get(table_name, {}).get(key), f"{key} in {table_name}")


def add_rule(pipeline: Pipeline, table_name: str, **settings: object) -> None:
    pipeline.configure(rules=[*pipeline.settings["rules"], {"table": table_name, **settings}])


def trim_log_and_reject_row(pipeline: Pipeline) -> None:
    control = pipeline.bigquery.control
    control.advance(3 * SECONDS_PER_DAY)
    add_rule(pipeline, scenario.UNMERGED_TABLE, log_retention_days=1)
    control.inject(Fault("refuse_rows", table="*page_view__log", marker="/rejected", count=None))
    pipeline.source.run_script("INSERT INTO page_view VALUES ('/rejected', 9); TRUNCATE invoice;")
    pipeline.run_once()
    assert pipeline.get_table("public.page_view").dead_letters == 1


def restrict_columns(pipeline: Pipeline) -> None:
    """Hashes a key column that the log holds in clear, and renames a table so that its column rule stops matching."""
    add_rule(pipeline, "public.shipment", hash_columns=["id"])
    add_rule(pipeline, "public.reading", exclude_columns=["value"])
    pipeline.start()
    wait_for_record_key(pipeline, "public.shipment", "scrub_keys")
    pipeline.source.run_script("ALTER TABLE customer RENAME TO client; UPDATE client SET name = 'renamed';")
    wait_for_record_key(pipeline, "public.client", "former_name")
    pipeline.wait_until(lambda: not scenario.read_records(pipeline)["public.shipment"].get("scrub_keys"), "the scrub")
    pipeline.await_state("public.reading", "current")
    pipeline.stop()
    pipeline.source.run_script("ALTER TABLE client RENAME TO customer")


def change_partitions(pipeline: Pipeline) -> None:
    """A stalled append keeps the flush watermark below the detach, so that the record stores the detached partition."""
    control = pipeline.bigquery.control
    control.inject(Fault("stall", op="append", table="*page_view__log", count=None))
    pipeline.start()
    pipeline.source.run_script("""
        INSERT INTO page_view VALUES ('/stalled', 9);
        ALTER TABLE reading DETACH PARTITION reading_low;
        CREATE TABLE reading_extra (LIKE reading INCLUDING INDEXES);
        INSERT INTO reading_extra VALUES (250, 0);
        ALTER TABLE reading ATTACH PARTITION reading_extra FOR VALUES FROM (200) TO (300);
    """)
    for key in ("lost_leaves", "leaves_to_copy"):
        wait_for_record_key(pipeline, "public.reading", key)
    control.release()
    pipeline.await_state("public.reading", "current")
    pipeline.stop()


def interrupt_purge_of_adopted_table(pipeline: Pipeline) -> None:
    bigquery = pipeline.bigquery
    replica = bigquery.quote(f"{bigquery.prefix}.public_adopted")
    bigquery.query(f"CREATE TABLE {replica} (id INT64, PRIMARY KEY (id) NOT ENFORCED)")
    bigquery.query(f"ALTER TABLE {replica} SET OPTIONS (max_staleness = INTERVAL 20 MINUTE)")
    add_rule(pipeline, "public.adopted", mode="upsert")
    bigquery.control.inject(Fault("stall", op="jobs.query", table="*.public_adopted", sql="SELECT 0 AS c"))
    pipeline.source.run_script("CREATE TABLE adopted (id int PRIMARY KEY); INSERT INTO adopted VALUES (1);")
    pipeline.start()
    pipeline.await_state("public.adopted", "current")
    pipeline.source.run_script("TRUNCATE adopted")
    wait_for_record_key(pipeline, "public.adopted", "staleness")
    pipeline.kill()


def main() -> None:
    baseline_directory = scenario.build_baseline()
    os.environ["WAL2BQ_SHIPPER"] = str(baseline_directory / "shipper/wal2bq")
    with (
        Cluster(plugin=baseline_directory / "plugin/wal2bq.so") as cluster,
        Server() as server,
        Pipeline(
            cluster.create_database("shop"), BigQueryFixture.create_local(server), dataset="shop", slot="wal2bq"
        ) as pipeline,
    ):
        pipeline.bigquery.prefix = "shop"
        rows_by_version: dict[int, JournalRow] = {}
        for run_stage in (
            scenario.create_installation,
            trim_log_and_reject_row,
            restrict_columns,
            change_partitions,
            interrupt_purge_of_adopted_table,
        ):
            run_stage(pipeline)
            rows_by_version |= {row["version"]: row for row in scenario.read_journal(pipeline)}
            pipeline.bigquery.control.release()

    rows = select_rows([rows_by_version[version] for version in sorted(rows_by_version)])
    GOLDEN_JOURNAL.write_text("".join(json.dumps(row, default=datetime.datetime.isoformat) + "\n" for row in rows))
    print(f"wrote {len(rows)} of {len(rows_by_version)} journal rows to {GOLDEN_JOURNAL}")


if __name__ == "__main__":
    main()
