"""Replicates a small shop, under live writes, from a throwaway PostgreSQL to the local BigQuery."""

import json
import random
import time
from pathlib import Path

from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from harness.writers import Connection, Writers
from localbq.client import Server

ORDERS = "public.orders"


def run_shop_transaction(connection: Connection, rng: random.Random) -> None:
    order = [rng.randint(1, 200), rng.randint(100, 9999) / 100]
    connection.execute("INSERT INTO orders (customer, total) VALUES (%s, %s)", order)
    connection.execute("UPDATE orders SET status = 'shipped' WHERE id = %s", [rng.randint(100, 5000)])
    connection.execute("UPDATE products SET stock = stock - 1 WHERE id = %s", [rng.randint(1, 3)])


def print_heading(title: str) -> None:
    print(f"\n== {title}", flush=True)


def show_query(pipeline: Pipeline, table: str, columns: str, clauses: str) -> None:
    print(f"bigquery> SELECT {columns} FROM {table} {clauses}")
    rows = pipeline.bigquery.query(f"SELECT {columns} FROM {pipeline.bigquery.quote(table)} {clauses}")
    lines = [list(rows[0]), *(["NULL" if cell is None else str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def execute_on_source(pipeline: Pipeline, statement: str) -> None:
    print(f"postgres> {statement}")
    pipeline.source.execute(statement)


def show_plugin_line(pipeline: Pipeline) -> None:
    print_heading("What the plugin sends (wal2bq peek)")
    execute_on_source(pipeline, "UPDATE orders SET status = 'paid' WHERE id = 1")
    lines = pipeline.run_command("peek").stdout.splitlines()
    print(next(line for line in lines if json.loads(line)["_op"] == "update"))


def show_lag(pipeline: Pipeline) -> None:
    print_heading("The lag, while the shop takes orders (wal2bq run)")
    live_view = pipeline.bigquery.quote(pipeline.get_table(ORDERS).live_view)

    def wait_for_order_status(status: str) -> None:
        query = f"SELECT status FROM {live_view} WHERE id = 1"
        pipeline.wait_until(lambda: pipeline.bigquery.fetch_value(query) == status, "the change")

    wait_for_order_status("paid")
    execute_on_source(pipeline, "UPDATE orders SET status = 'shipped' WHERE id = 1")
    commit_time = time.monotonic()
    wait_for_order_status("shipped")
    print(f"A query of the live view returned it {time.monotonic() - commit_time:.2f} s after the commit.")
    print(pipeline.run_command("status", expected_exit_code=None).stdout, end="")


def run_demo(pipeline: Pipeline) -> None:
    pipeline.source.run_script((Path(__file__).parent / "shop.sql").read_text())
    print_heading("The initial copy (wal2bq run --once)")
    print(pipeline.run_once().log, end="")
    show_plugin_line(pipeline)

    pipeline.start()
    with Writers(pipeline.source, run_shop_transaction, delay=0.02) as writers:
        show_lag(pipeline)
        print_heading("A delete and a migration")
        execute_on_source(pipeline, "DELETE FROM orders WHERE id = 2")
        execute_on_source(pipeline, "ALTER TABLE orders ADD gift boolean DEFAULT false")
        writers.await_commits(50)
    pipeline.await_replicated()

    orders = pipeline.get_table(ORDERS)
    print_heading("The replica")
    show_query(pipeline, orders.replica, "id, customer, status, total, gift", "ORDER BY id LIMIT 4")
    print_heading("The log")
    show_query(pipeline, orders.log_table, "_op, id, status, _commit_time", "WHERE id <= 2 ORDER BY _pos")
    print_heading(f"Verification after {writers.commit_count} live transactions (wal2bq verify)")
    print(pipeline.run_command("verify").stdout, end="")
    pipeline.stop()


def main() -> None:
    print("Starting a throwaway PostgreSQL and the local BigQuery, whose first start takes half a minute.", flush=True)
    with (
        Cluster() as cluster,
        Server() as server,
        Pipeline(
            cluster.create_database("shop"), BigQueryFixture.create_local(server), dataset="shop", slot="wal2bq"
        ) as pipeline,
    ):
        pipeline.configure(freshness="5s")
        run_demo(pipeline)
    print("\nBoth servers are stopped, and their files are deleted.")


if __name__ == "__main__":
    main()
