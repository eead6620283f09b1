"""The installation that the baseline revision leaves behind: a table in each mode and in each lifecycle state."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness.compare import Expectation
from harness.pipeline import Pipeline
from localbq.client import Fault

# The first revision with record format 1 and line format 1. Installations of it must upgrade without a new copy.
BASELINE_REVISION = "ef5af7d"

HASH_KEY = "upgrade-test-hash-key"
SECRET_PREFIX = "secret-"

FROZEN_TABLE = "public.invoice"
COPYING_TABLE = "public.shipment"
UNMERGED_TABLE = "public.account"
RESTRICTED_TABLE = "public.customer"
EXPECTATIONS = {RESTRICTED_TABLE: Expectation(excluded=("password",), hashed=("email",), hash_key=HASH_KEY)}

RULES: list[dict[str, Any]] = [
    {"table": "public.orders", "partition": {"column": "placed_at", "by": "day", "expiry_days": 3650}},
    {"table": "public.page_view", "mode": "append"},
    {"table": "public.stock", "mode": "upsert"},
    {"table": RESTRICTED_TABLE, "name": "people", "exclude_columns": ["password"], "hash_columns": ["email"]},
    {"table": UNMERGED_TABLE, "freshness": "1h"},
]

SCHEMA = f"""
    CREATE TYPE order_status AS ENUM ('new', 'paid');
    CREATE TABLE orders (id int PRIMARY KEY, placed_at timestamptz NOT NULL DEFAULT now(), status order_status,
        total numeric, tags text[], "gift note" text);
    COMMENT ON COLUMN orders.total IS 'Includes tax';
    ALTER TABLE orders ALTER "gift note" SET STORAGE EXTERNAL;
    INSERT INTO orders (id, status, total, tags, "gift note")
        SELECT n, 'new', n * 1.5, ARRAY['a', n::text], repeat(md5(n::text), 100) FROM generate_series(1, 8) n;

    CREATE TABLE page_view (page text, visitor int);
    ALTER TABLE page_view REPLICA IDENTITY FULL;
    INSERT INTO page_view VALUES ('/', 1), ('/', 1), ('/cart', 2), ('/cart', 3);

    CREATE TABLE stock (id int PRIMARY KEY, quantity int);
    ALTER TABLE stock REPLICA IDENTITY FULL;
    INSERT INTO stock SELECT n, 10 FROM generate_series(1, 8) n;

    CREATE TABLE customer (id int PRIMARY KEY, name text, email text, password text);
    INSERT INTO customer SELECT n, 'name ' || n, '{SECRET_PREFIX}email' || n, '{SECRET_PREFIX}password' || n
        FROM generate_series(1, 8) n;

    -- The planner's row estimate makes the shipper partition this replica by key range.
    CREATE TABLE account (id int PRIMARY KEY, balance int);
    INSERT INTO account SELECT n * 1000000, 0 FROM generate_series(1, 8) n;
    ANALYZE account;
    UPDATE pg_class SET reltuples = 8000000 WHERE relname = 'account';

    CREATE TABLE reading (id int PRIMARY KEY, value int) PARTITION BY RANGE (id);
    CREATE TABLE reading_low PARTITION OF reading FOR VALUES FROM (0) TO (100);
    CREATE TABLE reading_high PARTITION OF reading FOR VALUES FROM (100) TO (200);
    INSERT INTO reading SELECT n, 0 FROM generate_series(1, 8) n;

    CREATE TABLE invoice (id int PRIMARY KEY, amount int);
    INSERT INTO invoice SELECT n, n FROM generate_series(1, 8) n;
"""

# This is a rebuild from the log, except that 0.1.0 makes a second copy with pgoutput.
ADD_COLUMNS = "ALTER TABLE orders ADD priority int DEFAULT 3, ADD valid_until date DEFAULT 'infinity';"


def format_changes(row_id: int) -> str:
    """DML on every table in SCHEMA. Each row_id from 1 to 4 can be used once."""
    return f"""
        INSERT INTO orders (id, status, total) VALUES ({row_id} + 20, 'new', 'NaN');
        UPDATE orders SET id = id + 100, status = 'paid' WHERE id = {row_id};
        DELETE FROM orders WHERE id = {row_id} + 4;
        INSERT INTO page_view VALUES ('/item', {row_id});
        DELETE FROM page_view WHERE ctid = (SELECT min(ctid) FROM page_view);
        INSERT INTO stock VALUES ({row_id} + 20, 1);
        UPDATE stock SET quantity = quantity - 1 WHERE id = {row_id};
        DELETE FROM stock WHERE id = {row_id} + 4;
        UPDATE customer SET email = email || '.new', password = password || '.new' WHERE id = {row_id};
        DELETE FROM customer WHERE id = {row_id} + 4;
        UPDATE account SET balance = balance + 1 WHERE id = {row_id} * 1000000;
        DELETE FROM account WHERE id = ({row_id} + 4) * 1000000;
        UPDATE reading SET id = id + 100 WHERE id = {row_id};
        UPDATE invoice SET amount = amount + 1 WHERE id = {row_id};
    """


def build_baseline() -> Path:
    """Returns a directory with shipper/wal2bq and plugin/wal2bq.so. The shipper is unoptimized, to build quickly."""
    command = [str(Path(__file__).with_name("build-revision")), BASELINE_REVISION]
    return Path(subprocess.check_output(command, env={**os.environ, "CFLAGS": "-O0"}, text=True).strip())


def read_journal(pipeline: Pipeline) -> list[dict[str, Any]]:
    """Every row of the journal table, oldest first."""
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    return pipeline.bigquery.query(f"SELECT * FROM {journal} ORDER BY version")


def read_records(pipeline: Pipeline) -> dict[str, dict[str, Any]]:
    """The newest record of each table, by "schema.table"."""
    rows = [row for row in read_journal(pipeline) if row["stem"] is not None]
    records: dict[str, dict[str, Any]] = {}
    for row in rows:
        name, record = f"{row['source_schema']}.{row['source_table']}", json.loads(row["record"])
        if "log_columns" not in record:  # It omits the definition, which the previous record has.
            record |= {
                key: value
                for key, value in records[name].items()
                if key in ("format", "wanted", "shown") or isinstance(value, list | dict)
            }
        records[name] = record
    return records


def create_installation(pipeline: Pipeline) -> None:
    """Runs the shipper that WAL2BQ_SHIPPER names, and kills it with work outstanding.

    Afterwards FROZEN_TABLE and COPYING_TABLE each have an interrupted copy, and UNMERGED_TABLE has unmerged changes.
    The load jobs of those copies are blocked until the caller releases the faults.
    """
    control = pipeline.bigquery.control
    pipeline.configure(hash_key=HASH_KEY, rules=RULES)
    pipeline.source.run_script(SCHEMA)
    pipeline.run_once()
    pipeline.source.run_script(ADD_COLUMNS + format_changes(1))
    pipeline.run_once()

    faults = [
        control.inject(Fault("hold_job", op="jobs.load", table=f"*{name.replace('.', '_')}__log", count=None))
        for name in (FROZEN_TABLE, COPYING_TABLE)
    ]
    pipeline.start()
    pipeline.source.run_script("""
        ALTER TABLE invoice ALTER amount TYPE numeric(8, 2) USING amount / 4.0;
        CREATE TABLE shipment AS SELECT n AS id, 'packed' AS status FROM generate_series(1, 8) n;
        ALTER TABLE shipment ADD PRIMARY KEY (id);
    """)
    pipeline.wait_until(lambda: all(map(control.holding, faults)), "the load jobs of both copies")
    pipeline.source.run_script(format_changes(2))
    lsn = pipeline.get_wal_lsn()
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), f"the slot to confirm {lsn}")
    pipeline.await_state(FROZEN_TABLE, "frozen")
    pipeline.await_state(COPYING_TABLE, "copying")
    pipeline.kill()
