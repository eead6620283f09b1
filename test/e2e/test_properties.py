"""Seeded random schemas, values, changes, DDL and restarts. WAL2BQ_SEED overrides the seed."""

import random

import pytest
from harness.seeds import list_seeds

from e2e.random_data import RandomTable

for_each_seed = pytest.mark.parametrize("seed", list_seeds([0], range(1, 8)))


def configure_for_seed(pipeline, seed):
    """Eight consecutive seeds cover every combination."""
    pipeline.configure(
        mode=["merge", "append"][seed & 1],
        transport=["stream", "load"][seed >> 1 & 1],
        decoder=["wal2bq", "pgoutput"][seed >> 2 & 1],
    )


@for_each_seed
def test_random_schemas_values_and_changes(pipeline, seed):
    configure_for_seed(pipeline, seed)
    rng = random.Random(seed)
    tables = [RandomTable(pipeline.source, rng, f"t{index}", width=12) for index in range(4)]
    for _ in range(3):
        for table in tables:
            table.write(25)
        pipeline.catch_up()


@pytest.mark.slow
@for_each_seed
def test_random_migrations_changes_and_restarts(pipeline, seed):
    configure_for_seed(pipeline, seed)
    rng = random.Random(seed)
    tables = [RandomTable(pipeline.source, rng, f"t{index}", width=3) for index in range(3)]
    pipeline.source.run_script("CREATE TABLE beat (n int PRIMARY KEY)")
    pipeline.run_once()
    for iteration in range(8):
        for table in rng.sample(tables, 2):
            table.write(4)
            print(table.migrate()[:200])
            table.write(rng.choice([0, 3]))
        if pipeline.service is None:
            if rng.random() < 0.6:
                pipeline.start()
            continue
        pipeline.source.execute(f"INSERT INTO beat VALUES ({iteration})")
        pipeline.await_replicated("public.beat", relations=("live_view",))
        if rng.random() < 0.6:
            rng.choice([pipeline.kill, pipeline.stop])()
    if pipeline.service is not None:
        pipeline.kill()
    pipeline.catch_up()
