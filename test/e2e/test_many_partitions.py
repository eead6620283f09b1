"""Replicas with more partitions than the 4,000 that one statement may modify."""

import pytest
from harness.polling import wait_until
from localbq.client import Fault

pytestmark = pytest.mark.emulated
TICK = "public.tick"
TICKS = "CREATE TABLE tick (id int PRIMARY KEY, at timestamptz, note text);"
FILL = """
    INSERT INTO tick SELECT g, now() - g * interval '1 hour', 'n' FROM generate_series(1, 4100) g;
    INSERT INTO tick VALUES (-1, NULL), (-2, '1900-01-01'), (-3, '2500-01-01');
"""
BY_HOUR = {"column": "at", "by": "hour"}
BY_RANGE = {"column": "id", "start": 1, "end": 9001, "interval": 1}


def test_a_fill_and_a_merge_of_4100_partitions_succeed(pipeline):
    pipeline.configure(rules=[{"table": TICK, "partition": BY_HOUR}])
    pipeline.source.run_script(TICKS + FILL)
    pipeline.catch_up()
    pipeline.source.run_script("UPDATE tick SET at = at - interval '2000 hours'; DELETE FROM tick WHERE id % 100 = 0")
    pipeline.catch_up()


@pytest.mark.slow
@pytest.mark.parametrize("partition", [BY_HOUR, BY_RANGE], ids=["hour", "range"])
def test_inserts_a_scrub_and_a_truncation_span_4100_partitions(pipeline, partition):
    pipeline.configure(rules=[{"table": TICK, "partition": partition}])
    pipeline.source.run_script(TICKS)
    pipeline.run_once()
    pipeline.source.run_script(FILL)
    pipeline.catch_up()
    first_replica = pipeline.bigquery.quote(pipeline.get_table(TICK).replica)

    # The scrub updates every row of the former replica.
    pipeline.configure(rules=[{"table": TICK, "partition": partition, "name": "second", "exclude_columns": ["note"]}])
    pipeline.run_once()
    assert pipeline.bigquery.fetch_rows(f"SELECT COUNT(*), COUNT(note) FROM {first_replica}") == [(4103, 0)]

    pipeline.source.run_script("TRUNCATE tick; INSERT INTO tick VALUES (7, now())")
    pipeline.run_once()
    assert pipeline.select(TICK, "replica", "id") == [(7,)]


@pytest.mark.slow
def test_readers_see_none_of_a_merge_in_several_statements_before_its_commit(pipeline, bigquery):
    pipeline.configure(rules=[{"table": TICK, "partition": BY_HOUR}])
    pipeline.source.run_script(TICKS + FILL)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE tick SET note = 'changed'")
    fault_id = bigquery.control.inject(Fault("hold_job", op="jobs.query", sql="BEGIN TRANSACTION", at="^COMMIT"))
    pipeline.start()
    wait_until(lambda: bigquery.control.holding(fault_id), "the merge reaches its COMMIT")
    assert pipeline.select(TICK, "replica", "COUNT(*), COUNTIF(note = 'changed')") == [(4103, 0)]
    bigquery.control.release(fault_id)
    pipeline.await_replicated(relations=("replica",))
