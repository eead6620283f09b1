"""A bank transfer workload over two tables: a read that sees part of a transaction gets the wrong total."""

import random

from harness.pipeline import Pipeline
from harness.writers import Connection

ACCOUNT_COUNT = 40
TOTAL = 2 * ACCOUNT_COUNT * 1000
TABLES = ("public.checking", "public.savings")
SCHEMA = f"""
    CREATE TABLE checking (id int PRIMARY KEY, balance bigint NOT NULL);
    CREATE TABLE savings (id int PRIMARY KEY, balance bigint NOT NULL);
    INSERT INTO checking SELECT generate_series(1, {ACCOUNT_COUNT}), 1000;
    INSERT INTO savings TABLE checking;
"""


def transfer(connection: Connection, rng: random.Random) -> None:
    amount = rng.randint(-500, 500)
    connection.execute(
        "UPDATE checking SET balance = balance - %s WHERE id = %s", [amount, rng.randint(1, ACCOUNT_COUNT)]
    )
    connection.execute(
        "UPDATE savings SET balance = balance + %s WHERE id = %s", [amount, rng.randint(1, ACCOUNT_COUNT)]
    )


def build_audit_query(pipeline: Pipeline) -> str:
    """One query that returns how many of the two tables are current, and the sum of each live view."""
    views = [pipeline.bigquery.quote(pipeline.get_table(name).live_view) for name in TABLES]
    return f"""
        SELECT (SELECT COUNT(*) FROM {pipeline.quote_metadata_table("wal2bq_tables")}
                WHERE source_table IN ('checking', 'savings') AND state = 'current'),
               (SELECT SUM(balance) FROM {views[0]}), (SELECT SUM(balance) FROM {views[1]})
    """
