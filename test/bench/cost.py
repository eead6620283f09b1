"""The modelled bill for one merge into a 100 GiB event table, and for a month of three users.

The real shipper merges into a small table on the local BigQuery, where each row represents thousands, and the bytes
are those that it bills by BigQuery's published rules.
"""

import math
import statistics
import sys
from dataclasses import dataclass

from harness.bigquery import BigQueryFixture, Row
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from localbq.client import Server

GIB = 1 << 30
DAYS, ROWS_A_DAY, ROW_BYTES = 365, 40, 500
ROWS = DAYS * ROWS_A_DAY
SCALE = 100 * GIB // ROW_BYTES // ROWS
EVENT = "public.event"
COLUMNS = ["id", "at", "account", "session", "amount", "score", "seen", "kind", "source", "payload"]
SCHEMA = """
    CREATE TABLE event (id {key_type} PRIMARY KEY, at timestamptz, account int8, session int8, amount numeric(12,2),
      score float8, seen bool, kind text, source text, payload text) WITH (autovacuum_enabled = false);
"""

# Each user's name, number of tables, bytes in each, and whether the freshness is auto.
USERS = [
    ("10 tables of 100 MiB", 10, 100 << 20, True),
    ("500 tables of 100 MiB", 500, 100 << 20, True),
    ("the same, at 15 minutes", 500, 100 << 20, False),
    ("1 table of 1 TB", 1, 10**12, True),
]
MONTH_DAYS, SECONDS_PER_DAY, MONTH_ROUND_COUNT = 30, 86400, 6

# As in shipper/model/freshness.h: the auto tables' shared limit, and the lead time of a merge.
SHARED_DOLLARS_PER_DAY, SHARED_MAX_SECONDS, INTERVAL_STEP = 1.0, 6 * 3600, 1.05
MERGE_SECONDS, TABLES_PER_QUEUED_MERGE = 24, 150

# Until then, a merge also bills the copy's rows that share a block of the log with its changes.
DAYS_AFTER_COPY = 2

# US list prices. Datastream's processed bytes are 2 to 5 times the data.
QUERY_DOLLARS_PER_GIB, STORAGE_DOLLARS_PER_GIB, STREAM_DOLLARS_PER_GIB = 6.25 / 1024, 0.02, 0.025
DATASTREAM_DOLLARS_PER_GIB, DATASTREAM_FIRST_TIER_GIB, DATASTREAM_SIZE_FACTORS = 2.0, 2500, (2, 5)


@dataclass(frozen=True)
class Layout:
    name: str
    rules: list[Row] | None = None
    key_type: str = "int8"
    growth_merge_count: int = 0  # If it is not 0, the table starts empty and is filled by that many merges.


LAYOUTS = [
    Layout("by day", rules=[{"table": EVENT, "partition": {"column": "at", "by": "day"}}]),
    Layout("integer key"),
    Layout("UUID key", key_type="uuid"),
    Layout("grown", key_type="uuid", growth_merge_count=20),
]


def format_insert(layout: Layout, first: int, last: int) -> str:
    """Ids are as far apart as the rows that they represent. BigQuery counts each row as 500 bytes."""
    key, payload_length = ("md5(n::text)::uuid", 399) if layout.key_type == "uuid" else (f"n * {SCALE}::int8", 429)
    return f"""
        INSERT INTO event SELECT {key}, now() - ({ROWS} - n) * interval '1 day' / {ROWS_A_DAY}, n % 997, n,
          n % 100, n, false, 'click', 'web', repeat('x', {payload_length}) FROM generate_series({first}, {last}) n;
    """


def format_recent_condition(modulus: int) -> str:
    return f"session > {ROWS - 3 * ROWS_A_DAY + 1} AND session % {modulus} = 0"


def list_rounds(layout: Layout) -> list[tuple[str, str, float]]:
    """Each round's name, its changes, and the share of a plain MERGE's bill that it may cost."""
    changes = (
        format_insert(layout, ROWS + 6, ROWS + 10)
        + f"UPDATE event SET seen = true WHERE {format_recent_condition(10)};"
        + f"DELETE FROM event WHERE {format_recent_condition(23)};"
    )
    return [
        ("inserts alone", format_insert(layout, ROWS + 1, ROWS + 5), 1 / 50),
        ("inserts, updates, deletes", changes, 1 / 10),
    ]


def get_bytes_billed(bigquery: BigQueryFixture) -> int:
    return sum(request.bytes_billed for request in bigquery.control.requests("jobs.query"))


def measure_plain_merge(pipeline: Pipeline, after: str) -> int:
    """The bytes billed to MERGE the log's rows above position `after`, by key alone, into a table with no layout."""
    bigquery, columns = pipeline.bigquery, ", ".join(f"`{name}`" for name in COLUMNS)
    plain, staged = (f"{pipeline.changes_dataset}.{name}" for name in ("plain", "staged"))
    log = bigquery.quote(pipeline.get_table(EVENT).log_table)
    bigquery.query(
        f"""CREATE OR REPLACE TABLE {bigquery.quote(staged)} AS SELECT {columns}, _op FROM {log} WHERE _pos > '{after}'
            QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY _pos DESC) = 1"""
    )
    bigquery.control.scale(staged, SCALE)
    merge = f"""
        MERGE {bigquery.quote(plain)} t USING {bigquery.quote(staged)} s ON t.id = s.id
        WHEN MATCHED AND s._op = 'delete' THEN DELETE
        WHEN MATCHED THEN UPDATE SET {", ".join(f"`{name}` = s.`{name}`" for name in COLUMNS[1:])}
        WHEN NOT MATCHED AND s._op <> 'delete' THEN INSERT ({columns}) VALUES ({columns})
    """
    job = bigquery.control.bigquery().query(merge, location=bigquery.location)
    job.result()
    return int(job.total_bytes_billed)


def load_model(pipeline: Pipeline, layout: Layout) -> None:
    bigquery, merge_count = pipeline.bigquery, layout.growth_merge_count
    pipeline.source.run_script(
        SCHEMA.format(key_type=layout.key_type) + format_insert(layout, 1, 0 if merge_count else ROWS)
    )
    pipeline.run_once()
    for index in range(merge_count):
        pipeline.source.run_script(
            format_insert(layout, ROWS * index // merge_count + 1, ROWS * (index + 1) // merge_count)
        )
        pipeline.run_once()
    table, plain = pipeline.get_table(EVENT), f"{pipeline.changes_dataset}.plain"
    columns = ", ".join(f"`{name}`" for name in COLUMNS)
    bigquery.query(f"CREATE TABLE {bigquery.quote(plain)} AS SELECT {columns} FROM {bigquery.quote(table.replica)}")
    for name in (table.replica, table.log_table, plain):
        bigquery.control.scale(name, SCALE)
    assert 99 * GIB < int(bigquery.get_table(plain)["numBytes"]) < 101 * GIB


def measure_layout(pipeline: Pipeline, layout: Layout) -> bool:
    load_model(pipeline, layout)
    met = True
    for name, changes, target in list_rounds(layout):
        ((position,),) = pipeline.select(EVENT, "log_table", "MAX(_pos)")
        before = get_bytes_billed(pipeline.bigquery)
        pipeline.source.run_script(changes)
        pipeline.run_once()
        wal2bq_bytes, plain_bytes = (
            get_bytes_billed(pipeline.bigquery) - before,
            measure_plain_merge(pipeline, position),
        )
        met &= wal2bq_bytes <= plain_bytes * target
        outcome = "met" if wal2bq_bytes <= plain_bytes * target else "MISSED"
        print(
            f"{layout.name:12} {name:26} {wal2bq_bytes / GIB:8.2f} {plain_bytes / GIB:12.2f} "
            f"{wal2bq_bytes / plain_bytes:7.2%} {target:7.0%}  {outcome}"
        )
    pipeline.assert_replicated(relations=("replica",))
    return met


@dataclass(frozen=True)
class TableUsage:
    """Of one table, in GiB. Changes are those of a month, and sizes are at its end."""

    freshness_seconds: int
    merge_gib: float  # Of one merge.
    early_merge_gib: float  # Of one in the DAYS_AFTER_COPY.
    source_gib: float
    changed_gib: float
    stored_gib: float


def measure_month(pipeline: Pipeline, table_bytes: int) -> TableUsage:
    """Each round has the changes of the interval that `auto` chose after the previous one."""
    bigquery, scale = pipeline.bigquery, round(table_bytes / ROW_BYTES / ROWS)
    bigquery.control.configure(bills_each_reference=True)
    pipeline.source.run_script(SCHEMA.format(key_type="int8") + format_insert(Layout("default"), 1, ROWS))
    pipeline.run_once()
    table = pipeline.get_table(EVENT)
    for name in (table.replica, table.log_table):
        bigquery.control.scale(name, scale)
    replica_gib, log_gib = (
        int(bigquery.get_table(name)["numBytes"]) / GIB for name in (table.replica, table.log_table)
    )
    last, bills = ROWS, []
    for index in range(MONTH_ROUND_COUNT):
        if index == 2:
            bigquery.control.advance(DAYS_AFTER_COPY * SECONDS_PER_DAY)
        row_count = max(1, round(pipeline.get_table(EVENT).freshness_seconds * ROWS_A_DAY / SECONDS_PER_DAY))
        pipeline.source.run_script(
            format_insert(Layout("default"), last + 1, last + row_count)
            + f"""UPDATE event SET score = score + 1 WHERE session IN
                  (SELECT {last} - n * {3 * ROWS_A_DAY} / {row_count} FROM generate_series(1, {row_count}) n)"""
        )
        last += row_count
        before = pipeline.get_table(EVENT).bytes_billed
        pipeline.run_once()
        bills.append(pipeline.get_table(EVENT).bytes_billed - before)
    seconds = pipeline.get_table(EVENT).freshness_seconds
    source_gib, growth = ROWS * ROW_BYTES * scale / GIB, MONTH_DAYS / DAYS
    print(f"  ({source_gib:.1f} GiB: the rounds billed {[bill >> 20 for bill in bills]} MiB)")
    return TableUsage(
        seconds,
        statistics.mean(bills[2:]) / GIB,
        bills[1] / GIB,
        source_gib * (1 + growth),
        source_gib * 2 * growth,
        replica_gib * (1 + growth) + log_gib * (1 + 2 * growth),
    )


def get_schedule(table_count: int, seconds: int, merge_gib: float, is_auto: bool) -> tuple[float, float]:
    """The freshness of equal tables, and the seconds between the merges of each, which may start early."""
    shared_seconds = table_count * merge_gib * QUERY_DOLLARS_PER_GIB / SHARED_DOLLARS_PER_DAY * SECONDS_PER_DAY
    if is_auto and table_count > 1 and shared_seconds > seconds:
        stretched = min(INTERVAL_STEP ** math.ceil(math.log(shared_seconds, INTERVAL_STEP)), SHARED_MAX_SECONDS)
        return stretched, stretched
    return seconds, seconds - min(MERGE_SECONDS * (1 + table_count / TABLES_PER_QUEUED_MERGE), seconds / 3)


def print_month(name: str, table_count: int, usage: TableUsage, is_auto: bool) -> None:
    freshness, period = get_schedule(table_count, usage.freshness_seconds, usage.merge_gib, is_auto)
    early_period = get_schedule(table_count, usage.freshness_seconds, usage.early_merge_gib, is_auto)[1]
    merge_gib = SECONDS_PER_DAY * (
        DAYS_AFTER_COPY * usage.early_merge_gib / early_period
        + (MONTH_DAYS - DAYS_AFTER_COPY) * usage.merge_gib / period
    )
    merges = table_count * merge_gib * QUERY_DOLLARS_PER_GIB
    storage = table_count * usage.stored_gib * STORAGE_DOLLARS_PER_GIB
    stream = table_count * usage.changed_gib * STREAM_DOLLARS_PER_GIB
    assert table_count * usage.changed_gib * max(DATASTREAM_SIZE_FACTORS) <= DATASTREAM_FIRST_TIER_GIB
    low, high = (
        table_count
        * (usage.changed_gib * factor * DATASTREAM_DOLLARS_PER_GIB + usage.source_gib * STORAGE_DOLLARS_PER_GIB)
        for factor in DATASTREAM_SIZE_FACTORS
    )
    print(
        f"{name:24} {table_count * usage.changed_gib:9.2f} {freshness / 60:8.0f} {merges:8.2f} "
        f"{storage:8.2f} {stream:7.2f} {merges + storage + stream:8.2f} {low:8.2f} to {high:.2f}"
    )


def print_months(cluster: Cluster, server: Server) -> None:
    print("\nModelled dollars a month, with the default settings")
    print(f"{'User':24} GiB/month  minutes   merges  storage  stream    total  Datastream")
    usages: dict[int, TableUsage] = {}
    for name, table_count, table_bytes, is_auto in USERS:
        if table_bytes not in usages:
            with Pipeline(
                cluster.create_database(), BigQueryFixture.create_local(server), freshness="auto"
            ) as pipeline:
                usages[table_bytes] = measure_month(pipeline, table_bytes)
        print_month(name, table_count, usages[table_bytes], is_auto)


def main() -> None:
    print(f"Modelled GiB billed for one round on a 100 GiB table; a model row represents {SCALE:,}")
    print(f"{'Layout':12} {'Round':26} {'wal2bq':>8} {'plain MERGE':>12} {'share':>7} {'target':>7}")
    met = True
    with Cluster() as cluster, Server() as server:
        for layout in LAYOUTS:
            with Pipeline(
                cluster.create_database(), BigQueryFixture.create_local(server), rules=layout.rules
            ) as pipeline:
                met &= measure_layout(pipeline, layout)
        print_months(cluster, server)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
