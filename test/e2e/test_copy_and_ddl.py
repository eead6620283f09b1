"""DDL concurrent with a copy that is queued, or whose snapshot is ahead of the stream."""

import pytest
from harness.compare import Expectation
from localbq.client import Fault

from e2e.shop import ITEM, ITEMS, VISIT, VISITS
from e2e.test_privacy import assert_not_leaked

pytestmark = pytest.mark.emulated

BIG = "CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT g, 0 FROM generate_series(1, 2000) g;"
CASE_FILES = """
    CREATE TABLE file (id int PRIMARY KEY, reason text) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF file FOR VALUES FROM (0) TO (5000);
    INSERT INTO file SELECT g, 'clear-' || g FROM generate_series(1, 2000) g;
"""
EXCLUDE_REASON = [{"table": "public.file", "exclude_columns": ["reason"]}]
WITHOUT_REASON = Expectation(excluded=("reason",))

# Exceeds the shipper's buffer limit, so that it stops reading while these rows are stalled.
BACKLOG = "INSERT INTO visit SELECT g, repeat('x', 100000) FROM generate_series(10, 260) g;"


def apply_changes_while_copy_is_queued(pipeline, bigquery, changes):
    """One worker copies the smallest table first, while the others are queued with their snapshot already taken."""
    pipeline.source.execute("ANALYZE")
    pipeline.configure(copy_workers=1)
    stall_fault = bigquery.control.inject(Fault("stall", op="tables.insert", table="*item__log"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the first copy")
    pipeline.source.run_script(changes)
    lsn = pipeline.get_wal_lsn()
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the stream to pass the changes")
    bigquery.control.release()


def start_with_stalled_stream(pipeline, bigquery):
    stall_fault = bigquery.control.inject(Fault("stall", op="append", table="*visit__log", count=None))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the backlog")


def start_copy_ahead_of_stream(pipeline, bigquery):
    """Returns once a copy has its snapshot. That is too brief to poll for, so the server's log is read."""

    def count_snapshots():
        return pipeline.source.cluster.read_log().count("exported logical decoding snapshot")

    snapshot_count = count_snapshots()
    start_with_stalled_stream(pipeline, bigquery)
    pipeline.wait_until(lambda: count_snapshots() > snapshot_count, "a copy")


def test_a_change_made_under_a_temporary_name_is_not_lost(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + BIG)
    changes = "ALTER TABLE big RENAME TO away; UPDATE away SET n = 1 WHERE id = 7; ALTER TABLE away RENAME TO big;"
    apply_changes_while_copy_is_queued(pipeline, bigquery, changes)
    pipeline.await_replicated()


def test_a_table_that_became_a_partition_is_not_shown_as_current(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + BIG + "CREATE TABLE parent (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);")
    apply_changes_while_copy_is_queued(pipeline, bigquery, "ALTER TABLE parent ATTACH PARTITION big DEFAULT")
    assert pipeline.await_state("public.big", "not_followed", "current").state == "not_followed"
    pipeline.await_replicated()


def test_a_partition_detached_before_its_parents_copy_stays_restricted(pipeline, bigquery):
    pipeline.configure(rules=EXCLUDE_REASON)
    pipeline.source.run_script(ITEMS + CASE_FILES)
    apply_changes_while_copy_is_queued(pipeline, bigquery, "ALTER TABLE file DETACH PARTITION early")
    pipeline.await_replicated(expectation=WITHOUT_REASON)
    assert_not_leaked(pipeline, "clear-")


def test_a_copy_ahead_of_the_stream_does_not_leak_a_former_partition(pipeline, bigquery):
    pipeline.configure(rules=EXCLUDE_REASON)
    pipeline.source.run_script(VISITS + CASE_FILES)
    pipeline.run_once()
    pipeline.source.run_script(f"""{BACKLOG}
        CREATE TABLE late PARTITION OF file DEFAULT;
        INSERT INTO file VALUES (9000, 'clear-late');
        ALTER TABLE file DETACH PARTITION late;
    """)
    start_copy_ahead_of_stream(pipeline, bigquery)
    bigquery.control.release()
    pipeline.await_replicated(VISIT, "public.late", expectation=WITHOUT_REASON)
    assert_not_leaked(pipeline, "clear-")


def test_rows_written_while_a_restricted_table_is_attached_do_not_leak(pipeline):
    pipeline.configure(rules=EXCLUDE_REASON)
    pipeline.source.run_script("""
        CREATE TABLE file (id int PRIMARY KEY, reason text);
        CREATE TABLE archive (id int PRIMARY KEY, reason text) PARTITION BY RANGE (id);
    """)
    pipeline.run_once()
    pipeline.start()
    pipeline.await_replicated("public.archive")
    pipeline.source.run_script(
        "BEGIN; ALTER TABLE archive ATTACH PARTITION file DEFAULT; INSERT INTO file VALUES (1, 'clear-1'); COMMIT;"
    )
    pipeline.await_replicated(expectation=WITHOUT_REASON)
    assert_not_leaked(pipeline, "clear-")


def test_a_restart_keeps_the_last_rows_of_a_dropped_table(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + VISITS)
    pipeline.run_once()
    pipeline.source.run_script(f"{BACKLOG} INSERT INTO item VALUES (9, 'last', 1);")
    last_rows = pipeline.source.fetch_rows("SELECT id FROM item ORDER BY id")
    pipeline.source.run_script("DROP TABLE item")
    start_with_stalled_stream(pipeline, bigquery)
    pipeline.await_state(ITEM, "copying")
    pipeline.kill()
    bigquery.control.release()

    # The copy of a new table signals that the restarted shipper has started its copies.
    pipeline.source.run_script("CREATE TABLE sentinel AS SELECT 1 AS n")
    start_copy_ahead_of_stream(pipeline, bigquery)
    bigquery.control.release()
    pipeline.await_state(ITEM, "not_followed")
    pipeline.stop()
    pipeline.run_once()
    assert pipeline.select(ITEM, "live_view", "id", "ORDER BY id") == last_rows


def test_an_excluded_column_renamed_before_the_initial_copy_stays_excluded(pipeline, bigquery):
    pipeline.configure(rules=[{"table": "public.fil*", "exclude_columns": ["reason"]}])
    pipeline.source.run_script(ITEMS + CASE_FILES)
    changes = "ALTER TABLE file RENAME reason TO why; INSERT INTO file VALUES (0, 'clear-0');"
    apply_changes_while_copy_is_queued(pipeline, bigquery, changes + "ALTER TABLE file RENAME TO files;")
    pipeline.await_replicated(expectation=Expectation(excluded=("why",)))
    assert_not_leaked(pipeline, "clear-")


def test_a_restricted_table_renamed_across_a_restart_before_its_initial_copy_does_not_leak(pipeline, bigquery):
    pipeline.configure(rules=EXCLUDE_REASON, copy_workers=1)
    create_table = (
        "CREATE TABLE file AS SELECT g AS id, 'clear-' || g AS reason FROM generate_series(1, 2000) g; ANALYZE;"
    )
    pipeline.source.run_script(ITEMS + create_table)
    stall_fault = bigquery.control.inject(Fault("stall", op="tables.insert", table="*item__log"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the first copy")
    pipeline.kill()
    bigquery.control.release()
    pipeline.source.run_script("ALTER TABLE file RENAME TO former; CREATE TABLE file (LIKE former);")
    pipeline.catch_up(expectation=WITHOUT_REASON)
    assert_not_leaked(pipeline, "clear-")


def test_pgoutput_detects_a_table_removed_from_the_publication_during_its_copy(pipeline, bigquery):
    pipeline.source.run_script(ITEMS + "CREATE PUBLICATION shop FOR TABLE item;" + VISITS)
    pipeline.configure(decoder="pgoutput", publication="shop", tables=None)
    hold_fault = bigquery.control.inject(Fault("hold_job", op="jobs.load", table="*item__log"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(hold_fault), "the copy")
    pipeline.source.run_script("ALTER PUBLICATION shop SET TABLE visit; DELETE FROM item;")
    pipeline.await_replicated(VISIT)
    bigquery.control.release()
    pipeline.await_state(ITEM, "not_followed")


def test_pgoutput_replicates_a_table_recreated_after_unread_changes(pipeline):
    pipeline.configure(decoder="pgoutput")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(f"DELETE FROM item WHERE id = 1; DROP TABLE item; {ITEMS}")
    pipeline.catch_up()


def test_pgoutput_copies_an_altered_table_once_even_if_the_copy_is_queued(pipeline, bigquery):
    pipeline.configure(decoder="pgoutput", copy_workers=1)
    pipeline.source.run_script(ITEMS + BIG)
    pipeline.run_once()
    pipeline.source.run_script("""
        ALTER TABLE item ADD stock float DEFAULT random(); ALTER TABLE big ADD weight float DEFAULT random(); ANALYZE;
    """)
    stall_fault = bigquery.control.inject(Fault("stall", op="tables.patch", table="*item__log"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the first copy")
    for name in ("first", "second"):
        pipeline.source.run_script(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        pipeline.await_replicated(f"public.{name}")
    bigquery.control.release()
    pipeline.await_replicated()
    assert pipeline.get_table("public.big").copies == 2
