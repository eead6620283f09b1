"""Recovery from a gap and `--verify-interval` upload only the rows that differ from the stored ones."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from cli.test_monitor import MonitoredService
from harness.compare import Expectation
from harness.pipeline import Pipeline
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

from e2e.stalled_copy import BIG, await_detail, count_snapshots
from e2e.test_governance import list_tagged_columns, tag_columns
from e2e.test_repair import corrupt_shipments
from e2e.test_verify import SHIPMENT, SHIPMENTS

pytestmark = pytest.mark.emulated

slow = pytest.mark.slow

DECODERS = ["wal2bq", pytest.param("pgoutput", marks=slow)]
ROW_COUNT = 800

# In the test of the bill, 20 MB of rows are billed as 10 GB.
BILLING_SCALE = 500

# Over 1 MB on disk. Every payload is stored out of line, so an update of another column omits it.
COLUMNS = "id int PRIMARY KEY, note int, payload text, created_on date"
PAYLOAD = "(SELECT string_agg(md5(g || '-' || i), '') FROM generate_series(1, 70) i)"
ROWS = f"""
    ALTER TABLE big ALTER payload SET STORAGE EXTERNAL;
    INSERT INTO big SELECT g, 0, {PAYLOAD}, CASE g WHEN 9 THEN 'infinity' ELSE date '2026-01-01' END
    FROM generate_series(1, {ROW_COUNT}) g;
"""
TABLE = f"CREATE TABLE big ({COLUMNS}); {ROWS}"
GAP_CHANGES = """
    UPDATE big SET payload = 'changed' WHERE id = 1;
    DELETE FROM big WHERE id = 2;
    UPDATE big SET id = -3 WHERE id = 3;
    INSERT INTO big VALUES (0, 0, 'inserted', '-infinity');
"""

# Each runs between two passes. The first has read the rows with low IDs, whose pages have free space.
CONCURRENT_CHANGES = {
    "toast": f"""
        UPDATE big SET note = 1 WHERE id IN (20, {ROW_COUNT - 1}, {ROW_COUNT - 2});
        UPDATE big SET id = -id WHERE id IN (21, {ROW_COUNT - 3}, {ROW_COUNT - 4});
        INSERT INTO big VALUES (21, 0, 'another row with the old key', NULL);
        DELETE FROM big WHERE id IN (22, {ROW_COUNT - 5});
    """,
    "reinsert": f"""
        INSERT INTO big SELECT g, 0, {PAYLOAD}, date '2026-01-01' FROM generate_series(2, 2) g ON CONFLICT DO NOTHING
    """,
    "truncate": "TRUNCATE big; INSERT INTO big VALUES (1, 1, 'after', NULL)",
    "add_column": "ALTER TABLE big ADD rank int DEFAULT 7; UPDATE big SET rank = 8 WHERE id = 30",
}


def lose_slot(pipeline: Pipeline, changes: str) -> None:
    pipeline.wait_until(lambda: not pipeline.get_slot_value("active"), "the slot's release")
    pipeline.source.fetch_value("SELECT pg_drop_replication_slot(%s)", [pipeline.slot])
    pipeline.source.run_script(changes)


def resync_without_copying(pipeline: Pipeline) -> None:
    """Recreates the slot. The closed window leaves the copy to the next run."""
    pipeline.run_command("resync", "--all", "--copy-window", "00:00:00-00:00:01", expected_exit_code=EXIT_NOT_CURRENT)


def replicate(pipeline: Pipeline, script: str = TABLE, **settings: object) -> None:
    pipeline.configure(**{"min_difference_mb": 1, "tables": [BIG], **settings})
    pipeline.source.run_script(script)
    pipeline.catch_up(BIG)


def list_hash_tables(pipeline: Pipeline) -> list[str]:
    return [name for name in pipeline.bigquery.list_tables(pipeline.changes_dataset) if "_hashes_" in name]


@contextmanager
def suspend_comparison(pipeline: Pipeline) -> Iterator[None]:
    """Starts the service. Within it the journal has a first pass, and the next waits for a transaction to end."""
    # The first load file is sealed after 30 seconds, which is half of the table at this rate.
    pipeline.configure(copy_workers=1, copy_rate="30kB/s")
    pipeline.start()
    await_detail(pipeline, "% compared")
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    has_progress = f"""SELECT COUNT(*) FROM {journal} WHERE STRPOS(record, '"buckets"') > 0"""
    pipeline.wait_until(lambda: pipeline.bigquery.fetch_value(has_progress), "the journal to have a range")
    pipeline.kill()
    pipeline.wait_until(lambda: count_snapshots(pipeline) == 0, "the snapshot's release")
    pipeline.configure(copy_rate=None)
    with pipeline.source.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT pg_current_xact_id()")
        pipeline.start()
        await_detail(pipeline, "% compared, waiting for a transaction to end")
        yield


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_lost_slot_costs_only_the_differing_rows(pipeline, decoder):
    replicate(pipeline, decoder=decoder)
    lose_slot(pipeline, GAP_CHANGES)
    pipeline.run_command("resync", "--all")

    pipeline.assert_replicated()
    table = pipeline.get_table(BIG)
    assert (table.rows_copied - ROW_COUNT, table.rows_repaired, table.unexplained_repairs) == (3, 5, 0)
    assert pipeline.select(BIG, "history_view", "COUNT(*)") == [(ROW_COUNT + 3,)]
    assert not list_hash_tables(pipeline)

    pipeline.source.run_script("UPDATE big SET note = 1, id = id - 100 WHERE id < 5")
    assert "incomplete" not in pipeline.catch_up().log


@slow
def test_a_replica_that_was_corrected_by_hand_is_not_rebuilt_from_its_log(pipeline, bigquery):
    replicate(pipeline)
    lose_slot(pipeline, "UPDATE big SET note = 5 WHERE id = 1")
    replica = bigquery.quote(pipeline.get_table(BIG).replica)
    bigquery.query(f"""
        UPDATE {replica} SET note = 5 WHERE id <= 2;
        INSERT INTO {replica} SELECT * FROM {replica} WHERE id = 3;
        INSERT INTO {replica} (id) VALUES (-1)
    """)
    pipeline.run_command("resync", "--all")
    pipeline.assert_replicated()
    assert pipeline.get_table(BIG).rows_copied == ROW_COUNT + 2

    pipeline.source.run_script("ALTER TABLE big RENAME note TO remark")
    pipeline.catch_up()


@slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_rewritten_table_recovers_by_difference(pipeline, decoder):
    replicate(pipeline, decoder=decoder)
    pipeline.start()
    pipeline.source.run_script("""
        ALTER TABLE big ALTER note TYPE int USING (id <= 4)::int;
        UPDATE big SET id = -id WHERE id IN (4, 5);
    """)
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).rows_copied <= ROW_COUNT + 5


@slow
def test_a_recovery_marks_and_restores_soft_deleted_rows(pipeline):
    expectation = Expectation(has_soft_deletes=True)
    pipeline.configure(min_difference_mb=1, rules=[{"table": BIG, "deletes": "soft"}])
    pipeline.source.run_script(TABLE)
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM big WHERE id IN (7, 8)")
    pipeline.run_once()
    lose_slot(pipeline, GAP_CHANGES + "INSERT INTO big VALUES (7, 0, 'again', NULL)")
    pipeline.run_command("resync", "--all")
    pipeline.assert_replicated(expectation=expectation)
    assert pipeline.get_table(BIG).rows_copied == ROW_COUNT + 4
    assert pipeline.select(BIG, "replica", "id", "WHERE _is_deleted ORDER BY id") == [(2,), (3,), (8,)]


@slow
def test_a_recovered_row_keeps_its_partition(pipeline):
    partitions = f"""
        CREATE TABLE big ({COLUMNS}) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF big FOR VALUES FROM (MINVALUE) TO (100);
        CREATE TABLE high PARTITION OF big DEFAULT;
    """
    replicate(pipeline, partitions + ROWS)
    lose_slot(pipeline, GAP_CHANGES)
    pipeline.run_command("resync", "--all")
    pipeline.source.run_script("TRUNCATE low")
    pipeline.catch_up(BIG)
    assert pipeline.get_table(BIG).rows_copied == ROW_COUNT + 3


@slow
@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, "UPDATE big SET note = 1"),
        ({}, "ALTER TABLE big ADD rank int DEFAULT 7"),
        ({"min_difference_mb": None}, GAP_CHANGES),
        ({"mode": "append"}, GAP_CHANGES),
    ],
    ids=["most_rows_differ", "other_columns", "small_table", "append_mode"],
)
def test_recovery_falls_back_to_a_plain_copy(pipeline, settings, changes):
    replicate(pipeline, **settings)
    lose_slot(pipeline, changes)
    pipeline.run_command("resync", "--all")
    pipeline.run_command("verify")
    table = pipeline.get_table(BIG)
    assert (table.copies, table.verified_at) == (2, None)
    assert not list_hash_tables(pipeline)


@slow
def test_a_new_column_rule_during_a_gap_costs_a_plain_copy_and_a_scrub(pipeline, bigquery):
    replicate(pipeline, TABLE + "ALTER TABLE big ADD secret text; UPDATE big SET secret = 'marker' WHERE id = 5")
    lose_slot(pipeline, GAP_CHANGES)
    resync_without_copying(pipeline)
    pipeline.configure(rules=[{"table": BIG, "hash_columns": ["secret"]}], hash_key="k" * 32)
    pipeline.run_once()
    assert pipeline.get_table(BIG).verified_at is None
    assert not bigquery.find_tables_containing("marker")


@slow
def test_the_table_of_hashes_has_the_policy_tags_of_the_replica(pipeline, bigquery):
    replicate(pipeline)
    tag_columns(bigquery, pipeline.get_table(BIG).replica, "id")
    lose_slot(pipeline, GAP_CHANGES)
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.query", sql="changed_keys"))
    command = pipeline.spawn("resync", "--all")
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the commit")
    [name] = list_hash_tables(pipeline)
    assert list_tagged_columns(bigquery, f"{pipeline.changes_dataset}.{name}") == {"k", "h", "c0"}
    bigquery.control.release(stall_fault)
    assert command.wait() == 0, command.output
    pipeline.assert_replicated()


@slow
def test_a_lost_upload_deletes_no_row(pipeline, bigquery):
    replicate(pipeline)
    lose_slot(pipeline, GAP_CHANGES)
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.query", sql="ARRAY_LENGTH\\(SPLIT"))
    command = pipeline.spawn("resync", "--all")
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the commit")
    bigquery.query(f"DELETE FROM {bigquery.quote(pipeline.get_table(BIG).log_table)} WHERE _leaf = 4")
    bigquery.control.release(stall_fault)
    assert command.wait() == 0, command.output
    assert "will be copied in full: its log accounts for 3 of" in command.log
    pipeline.assert_replicated()


@slow
def test_a_late_append_of_a_predecessor_causes_a_plain_copy(pipeline, bigquery):
    replicate(pipeline)
    table = pipeline.get_table(BIG)
    lose_slot(pipeline, GAP_CHANGES)
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.query", sql="ARRAY_LENGTH\\(SPLIT"))
    command = pipeline.spawn("resync", "--all")
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the commit")
    # A delete in the old epoch, above the gap, of a row that the source still has.
    bigquery.query(f"""
        INSERT INTO {bigquery.quote(table.log_table)} (_pos, _op, _key, _commit_time, _leaf)
        SELECT CONCAT(SUBSTR(_pos, 1, 4), '{"7".ljust(40, "0")}'), 'delete', _key, _commit_time, _leaf
        FROM {bigquery.quote(table.replica)} WHERE id = 5
    """)
    bigquery.control.release(stall_fault)
    assert command.wait() == 0, command.output
    pipeline.assert_replicated()
    assert "another shipper has written to its log" in command.log


@slow
def test_a_key_that_was_dropped_and_added_again_causes_a_plain_copy(pipeline):
    replicate(pipeline)
    pipeline.source.execute("ALTER TABLE big DROP CONSTRAINT big_pkey")
    pipeline.source.execute("INSERT INTO big (id) VALUES (0)")
    pipeline.source.execute("ALTER TABLE big ADD PRIMARY KEY (id)")
    pipeline.source.execute("INSERT INTO big (id) VALUES (-1)")
    pipeline.catch_up()
    assert pipeline.get_table(BIG).verified_at is None


@slow
@pytest.mark.parametrize(
    "expression", ["CASE id WHEN 1 THEN -1 ELSE id END", "CASE WHEN id <= 2 THEN 3 - id ELSE id END"]
)
def test_erase_reports_a_key_that_changed_in_a_recovered_gap(pipeline, expression):
    replicate(pipeline)
    pipeline.source.run_script(f"ALTER TABLE big ALTER id TYPE int USING {expression}")
    pipeline.catch_up()
    assert pipeline.get_table(BIG).verified_at is not None
    key = pipeline.source.fetch_value(f"SELECT {expression} FROM (VALUES (1)) AS old (id)")
    pipeline.source.run_script(f"DELETE FROM big WHERE id = {key}")
    erase = pipeline.run_command("erase", BIG, "--key", f'{{"id": {key}}}', expected_exit_code=EXIT_NOT_CURRENT)
    assert "key may have changed" in erase.log


@slow
@pytest.mark.parametrize(
    ("change", "decoder"), [*((change, "wal2bq") for change in CONCURRENT_CHANGES), ("toast", "pgoutput")]
)
def test_a_killed_recovery_resumes_under_concurrent_changes(pipeline, change, decoder):
    replicate(pipeline, decoder=decoder)
    lose_slot(pipeline, GAP_CHANGES + f"UPDATE big SET payload = upper(payload) WHERE id IN (20, 21, {ROW_COUNT - 1})")
    pipeline.source.execute("VACUUM big")
    resync_without_copying(pipeline)
    with suspend_comparison(pipeline):
        pipeline.source.run_script(CONCURRENT_CHANGES[change])
    pipeline.await_replicated()
    assert (pipeline.get_table(BIG).rows_copied < ROW_COUNT + 30) == (change != "add_column")
    pipeline.source.run_script("UPDATE big SET note = 2 WHERE id < 30")
    pipeline.await_replicated()
    assert "incomplete" not in pipeline.service.log


@pytest.mark.parametrize(("mode", "decoder"), [("merge", "wal2bq"), pytest.param("append", "pgoutput", marks=slow)])
def test_the_service_repairs_and_reports_unexplained_differences(pipeline, mode, decoder):
    pipeline.configure(mode=mode, decoder=decoder)
    pipeline.source.run_script(SHIPMENTS)
    pipeline.catch_up()
    corrupt_shipments(pipeline)
    pipeline.configure(verify_interval="1s")
    service = MonitoredService(pipeline)
    pipeline.wait_until(lambda: pipeline.get_table(SHIPMENT).rows_repaired == 3, "the repair")
    pipeline.await_replicated()

    first_time = pipeline.get_table(SHIPMENT).verified_at
    pipeline.wait_until(lambda: pipeline.get_table(SHIPMENT).verified_at > first_time, "the next verification")
    metrics = service.fetch_metrics()
    assert metrics[f'wal2bq_table_rows_repaired_total{{table="{SHIPMENT}"}}'] == 3
    assert metrics[f'wal2bq_table_unexplained_repairs_total{{table="{SHIPMENT}"}}'] == 3
    assert metrics[f'wal2bq_table_verified_timestamp_seconds{{table="{SHIPMENT}"}}'] > 0
    [status] = json.loads(pipeline.run_command("status", "--json").stdout)["tables"]
    assert (status["rows_repaired"], status["unexplained_repairs"], status["copies"]) == (3, 3, 1)
    assert status["verified_at"] is not None
    assert "rows repaired in all: 3, of which unexplained: 3" in pipeline.run_command("status").stdout


@slow
@pytest.mark.parametrize("change", CONCURRENT_CHANGES)
def test_a_verification_resumes_and_repairs_no_row_that_changed_meanwhile(pipeline, bigquery, change):
    replicate(pipeline)
    bigquery.query(f"UPDATE {bigquery.quote(pipeline.get_table(BIG).replica)} SET note = 9 WHERE id = 10")
    pipeline.configure(verify_interval="1s")
    with suspend_comparison(pipeline):
        pipeline.source.run_script(CONCURRENT_CHANGES[change])
        lsn = pipeline.get_wal_lsn()
        pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the changes to be flushed")
    pipeline.wait_until(lambda: pipeline.get_table(BIG).verified_at, "the verification")
    pipeline.await_replicated()
    assert pipeline.get_table(BIG).unexplained_repairs == (change in ("toast", "reinsert"))


@slow
def test_correct_tables_are_verified_in_turn_under_writes_with_no_repair(pipeline):
    pipeline.source.run_script(TABLE + SHIPMENTS + "CREATE TABLE visit (page int); INSERT INTO visit VALUES (1)")
    pipeline.configure(verify_interval="1s")
    pipeline.start()
    times = set()

    def write_and_count_verifications():
        pipeline.source.run_script("UPDATE big SET id = -id, note = note + 1 WHERE abs(id) <= 5")
        times.update((name, table.verified_at) for name, table in pipeline.get_tables().items() if table.verified_at)
        return all(sum(name == expected for name, _ in times) >= 2 for expected in (BIG, SHIPMENT))

    pipeline.await_replicated()
    pipeline.wait_until(write_and_count_verifications, "two verifications of each table")
    pipeline.await_replicated()
    assert [table.rows_repaired for table in pipeline.get_tables().values()] == [0, 0, 0]
    assert pipeline.get_table("public.visit").verified_at is None


def measure_recovery(pipeline: Pipeline) -> tuple[int, int, int]:
    """The rows and bytes that `resync --all` uploads, and the bytes that all its queries bill."""
    control, table = pipeline.bigquery.control, pipeline.get_table(BIG)
    for name in (table.replica, table.log_table):
        control.scale(name, BILLING_SCALE)
    request_count = len(control.requests())
    pipeline.run_command("resync", "--all")
    requests = control.requests()[request_count:]
    loads = [request for request in requests if request.op == "jobs.load"]
    pipeline.run_command("verify")
    return sum(load.rows for load in loads), sum(load.bytes for load in loads), sum(r.bytes_billed for r in requests)


@slow
@pytest.mark.parametrize("bills_each_reference", [False, True])
def test_a_lost_slot_uploads_under_one_percent_and_bills_less(pipeline, bigquery, bills_each_reference):
    row_count = 20_000
    pipeline.source.run_script(f"""
        CREATE TABLE big (id int PRIMARY KEY, note int, payload text);
        INSERT INTO big SELECT g, 0, repeat(md5(g::text), 32) FROM generate_series(1, {row_count}) g;
        ANALYZE big;
    """)
    bigquery.control.configure(bills_each_reference=bills_each_reference)
    pipeline.configure(min_difference_mb=1)
    with Pipeline(pipeline.source, bigquery, dataset=f"{bigquery.prefix}_plain", min_difference_mb=1000) as plain:
        pipeline.run_once()
        plain.run_once()
        lose_slot(pipeline, "UPDATE big SET note = 1 WHERE id % 1000 = 0")
        lose_slot(plain, "SELECT")
        uploaded_row_count, uploaded_bytes, billed_bytes = figures = measure_recovery(pipeline)
        plain_row_count, plain_bytes, plain_billed_bytes = plain_figures = measure_recovery(plain)
    print(f"rows uploaded, bytes uploaded, bytes billed: {figures} by difference, {plain_figures} by a plain copy")
    assert plain_row_count >= row_count
    assert uploaded_row_count < row_count / 100
    assert uploaded_bytes < plain_bytes
    assert billed_bytes < plain_billed_bytes
