"""A Django project's migrations, applied under writes while the service runs."""

import os
import subprocess
import sys

import pytest
from harness import ROOT
from harness.managed import DDL_SOURCES, configure_without_superuser
from harness.writers import Writers

MIGRATIONS = sorted(path.stem for path in (ROOT / "test/e2e/django_project/store/migrations").glob("0*.py"))
ROWS = """
    INSERT INTO store_customer (name, fax, score) SELECT 'Customer ' || g, g, 0 FROM generate_series(1, 100) g;
    INSERT INTO store_product (title, stock) SELECT 'Product-' || g, 0 FROM generate_series(1, 200) g;
    INSERT INTO store_order (customer_id, quantity, note) SELECT 1 + g % 100, 1, g FROM generate_series(1, 1000) g;
"""


def run_migrate(source, role, *arguments):
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "test"),
        "DJANGO_SETTINGS_MODULE": "e2e.django_project.settings",
        "PGHOST": "127.0.0.1",
        "PGPORT": str(source.cluster.port),
        "PGDATABASE": source.name,
        "PGUSER": role,
    }
    subprocess.run([sys.executable, "-m", "django", "migrate", *arguments], env=environment, check=True)


def replace_oldest_order(connection, _rng):
    """Valid under every migration. The row count is constant, so a copy's does not depend on when it runs."""
    connection.execute("""
        WITH oldest AS (DELETE FROM store_order WHERE id = (SELECT min(id) FROM store_order) RETURNING store_order)
        INSERT INTO store_order
        SELECT renumbered.* FROM oldest,
             jsonb_populate_record(store_order, jsonb_build_object('id', nextval('store_order_id_seq'))) AS renumbered
    """)


def update_customer(connection, rng):
    connection.execute("UPDATE store_customer SET score = score + 1 WHERE id = %s", [rng.randint(1, 100)])


def update_product(connection, rng):
    connection.execute("UPDATE store_product SET stock = stock + 1 WHERE id = %s", [rng.randint(1, 200)])


def count_copied_rows(pipeline):
    return sum(table.rows_copied for name, table in pipeline.get_tables().items() if name.startswith("public.store_"))


def await_migration(pipeline):
    """A merge follows a catalog poll, so the shipper has seen the migration once its row is in the replica."""
    pipeline.await_replicated("public.django_migrations")
    pipeline.wait_until(
        lambda: all(table.state == "current" for table in pipeline.get_tables().values()), "every table to be current"
    )


def measure_migrations(pipeline, ddl_source, targets):
    """Migrates to each of targets in turn. Returns the number of rows copied after the initial snapshot."""
    source = pipeline.source
    role = configure_without_superuser(pipeline, ddl_source)
    run_migrate(source, role, "auth")
    run_migrate(source, role, "store", MIGRATIONS[0])
    source.run_script(ROWS)
    pipeline.run_once()
    initial_row_count = count_copied_rows(pipeline)
    pipeline.start()
    with Writers(source, replace_oldest_order, update_customer, update_product, delay=0.05) as writers:
        for target in targets:
            writers.await_commits(6)
            run_migrate(source, role, "store", target)
            await_migration(pipeline)
    pipeline.stop()
    pipeline.catch_up()
    return count_copied_rows(pipeline) - initial_row_count


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("deployment", ["one at a time", "all at once"])
def test_pgoutput_copies_no_more_rows_than_the_plugin(cluster, new_pipeline, bigquery, record_property, deployment):
    targets = MIGRATIONS[1:] if deployment == "one at a time" else MIGRATIONS[-1:]
    row_counts = {}
    for ddl_source in DDL_SOURCES:
        pipeline = new_pipeline(cluster.create_database(), dataset=f"{bigquery.prefix}_{ddl_source}")
        row_counts[ddl_source] = measure_migrations(pipeline, ddl_source, targets)
        pipeline.source.drop()
    record_property("figure", f"rows copied by {len(MIGRATIONS) - 1} Django migrations, {deployment}: {row_counts}")

    assert row_counts["wal2bq"] == 200, "only the change of store_product.stock to bigint rewrites a table"
    assert row_counts["triggers"] <= row_counts["wal2bq"]
    if deployment == "one at a time":
        assert row_counts["pgoutput"] <= row_counts["wal2bq"]
