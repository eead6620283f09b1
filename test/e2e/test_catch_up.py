"""Reading a pgoutput backlog through the SQL functions."""

import contextlib
import json
import os
import signal

import pytest
from localbq.client import Fault

CATCH_UP_MESSAGE = "catching up to"
SEGMENT_MEGABYTES = 16


@pytest.fixture
def pipeline(new_pipeline, new_cluster):
    """A cluster of its own, since a backlog is the WAL of every database."""
    pipeline = new_pipeline(new_cluster().create_database(), decoder="pgoutput")
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, price numeric, body text);
        ALTER TABLE item ALTER body SET STORAGE EXTERNAL;
        INSERT INTO item VALUES (0, 0, repeat('long ', 2000))
    """)
    pipeline.run_once()
    return pipeline


def pad_wal(source, megabytes):
    for _ in range(megabytes // SEGMENT_MEGABYTES):
        source.run_script("SELECT txid_current(); SELECT pg_switch_wal()")


def insert_items(source, first_id, last_id):
    source.execute("INSERT INTO item SELECT g, g * 0.5 FROM generate_series(%s::int, %s::int) g", [first_id, last_id])


@contextlib.contextmanager
def suspend_process(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def list_temporary_slots(pipeline):
    return pipeline.source.fetch_rows("SELECT slot_name FROM pg_replication_slots WHERE temporary")


def test_a_catch_up_and_the_stream_deliver_each_change_once_at_its_position(pipeline):
    source = pipeline.source
    with source.connect() as open_transaction:
        open_transaction.execute("BEGIN; INSERT INTO item VALUES (-1, 1, 'spans the first two steps')")
        insert_items(source, 1, 100)
        source.execute("UPDATE item SET id = 1000 WHERE id = 0")
        pad_wal(source, 48)
        source.execute("DELETE FROM item WHERE id BETWEEN 1 AND 10")
        open_transaction.execute("COMMIT; BEGIN; INSERT INTO item VALUES (-2, 2, 'ends in the stream')")
        pad_wal(source, 32)
        open_transaction.execute("COMMIT")
    streamed = [json.loads(line) for line in pipeline.run_command("peek").stdout.splitlines()]
    streamed_positions = [line["_pos"] for line in streamed if line["_op"] in ("insert", "update", "delete")]

    assert CATCH_UP_MESSAGE in pipeline.catch_up().log
    logged = pipeline.select("public.item", "log_table", "_pos", "WHERE _op IN ('insert', 'update', 'delete')")
    assert len(logged) == 113
    assert sorted(position[4:] for (position,) in logged) == streamed_positions
    pipeline.wait_until(lambda: not list_temporary_slots(pipeline), "the temporary slot to be dropped")


def test_the_stream_reads_a_backlog_that_the_server_cannot_store(pipeline):
    pipeline.source.execute("INSERT INTO item SELECT g, g, repeat('x', 100000) FROM generate_series(1, 15) g")
    pipeline.source.cluster.configure(temp_file_limit=0, work_mem="1MB")
    pad_wal(pipeline.source, 48)
    log = pipeline.catch_up().log
    assert "SQLSTATE 53400" in log
    assert log.count(CATCH_UP_MESSAGE) == 1


@pytest.mark.slow
def test_the_stream_reads_a_backlog_that_is_near_the_wal_limit(pipeline):
    pipeline.source.cluster.configure(max_slot_wal_keep_size="96MB")
    insert_items(pipeline.source, 1, 10)
    pad_wal(pipeline.source, 64)
    assert CATCH_UP_MESSAGE not in pipeline.catch_up().log


@pytest.mark.slow
@pytest.mark.emulated
def test_a_catch_up_holds_the_slot_and_notices_its_loss(pipeline, bigquery):
    pipeline.source.execute("INSERT INTO item SELECT g, g, repeat('x', 1000) FROM generate_series(1, 30000) g")
    pad_wal(pipeline.source, 32)
    fault = bigquery.control.inject(Fault("stall", op="append", table="*item*", count=None))
    service = pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault), "an append")
    assert list_temporary_slots(pipeline)
    assert "another process is reading it" in pipeline.run_expecting_failure()
    assert pipeline.get_slot_value("pg_cancel_backend(active_pid)")
    service.wait_for_log("no longer hold the slot")
    bigquery.control.release(fault)
    pipeline.wait_until_passes(pipeline.assert_replicated, timeout=240)


@pytest.mark.slow
def test_a_stream_that_falls_behind_switches_to_a_catch_up(pipeline):
    """The second table's rows reach the decoder, which drops them, so that BigQuery is not the bottleneck."""
    source = pipeline.source
    source.run_script("CREATE TABLE noise (id int); CREATE PUBLICATION everything FOR ALL TABLES")
    pipeline.configure(slot="switching", dataset=f"{pipeline.settings['dataset']}_2")
    pipeline.configure(publication="everything", tables=["public.item"])
    service = pipeline.start()
    pipeline.await_replicated("public.item")
    with suspend_process(pipeline.get_slot_value("active_pid")):
        for _ in range(40):
            source.execute("INSERT INTO noise SELECT generate_series(1, 100000)")
        pad_wal(source, 320)
        insert_items(source, 1, 10)
    service.wait_for_log(CATCH_UP_MESSAGE)
    pipeline.await_replicated("public.item")
