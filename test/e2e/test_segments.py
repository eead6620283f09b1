"""The default layout, which partitions a replica by when its rows were inserted."""

import pytest

pytestmark = pytest.mark.emulated
EVENT = "public.event"
EVENTS = "CREATE TABLE event (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int, body text);"
ROWS = "INSERT INTO event (n, body) SELECT g, repeat('x', 400) FROM generate_series(1, 10000) g;"


@pytest.mark.parametrize("starts_empty", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_changes_to_recent_rows_bill_a_small_share_of_the_table(pipeline, bigquery, starts_empty):
    for script in (EVENTS, ROWS) if starts_empty else (EVENTS + ROWS,):
        pipeline.source.run_script(script)
        pipeline.run_once()
    replica = pipeline.get_table(EVENT).replica
    bigquery.control.scale(replica, 20_000)
    size = int(bigquery.get_table(replica)["numBytes"])

    def measure_billed_share(changes):
        first_index = len(bigquery.control.requests("jobs.query"))
        pipeline.source.run_script(changes)
        pipeline.run_once()
        return sum(request.bytes_billed for request in bigquery.control.requests("jobs.query")[first_index:]) / size

    recent_changes = """
        INSERT INTO event (n) VALUES (10001); UPDATE event SET body = 'new' WHERE n > 9950;
        DELETE FROM event WHERE n = 9940;
    """
    assert 0 < measure_billed_share(recent_changes) < 0.06

    # An old row is found by a search of every key, and stays in its segment.
    assert measure_billed_share("UPDATE event SET body = 'old' WHERE n = 1") < 0.15
    assert pipeline.select(EVENT, "replica", "DISTINCT _wal2bq_segment", "WHERE n < 10") == [(0,)]
    pipeline.source.run_script("UPDATE event SET id = gen_random_uuid() WHERE n IN (2, 9930)")
    pipeline.catch_up()


@pytest.mark.slow
def test_an_existing_replica_keeps_its_layout_until_it_is_deleted(pipeline, bigquery):
    ranges = {"column": "n", "start": 0, "end": 4000, "interval": 1}
    pipeline.configure(rules=[{"table": EVENT, "partition": ranges}])
    pipeline.source.run_script(EVENTS + "INSERT INTO event (n) VALUES (1), (2)")
    pipeline.run_once()
    replica = pipeline.get_table(EVENT).replica
    before = bigquery.get_table(replica)

    pipeline.configure(rules=None)
    pipeline.source.run_script("UPDATE event SET body = 'changed' WHERE n = 1")
    pipeline.catch_up()
    pipeline.run_command("resync", EVENT)
    after = bigquery.get_table(replica)
    for attribute in ("creationTime", "rangePartitioning", "schema"):
        assert after[attribute] == before[attribute]

    bigquery.query(f"DROP TABLE {bigquery.quote(replica)}")
    pipeline.catch_up()
    assert bigquery.get_table(replica)["rangePartitioning"]["field"] == "_wal2bq_segment"
