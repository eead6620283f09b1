"""A table is not current while it lacks a rejected row, and equals its source once that row is superseded."""

import contextlib
import http.client
import json

import pytest
from harness.processes import find_free_port
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow

POST = "public.post"
POSTS = """
    CREATE TABLE post (id text PRIMARY KEY, title text, body text);
    ALTER TABLE post ALTER body SET STORAGE EXTERNAL;
    INSERT INTO post VALUES ('a/1', 'first', repeat('a', 5000)), ('b', 'second', repeat('b', 5000));
"""
REJECTED_INSERT = "INSERT INTO post VALUES ('c/\"é', 'poison', repeat('c', 5000))"
REJECTED_UPDATE = "UPDATE post SET title = 'poison', body = repeat('n', 5000) WHERE id = 'a/1'"
RESTORE = "UPDATE post SET title = 'valid' WHERE title = 'poison'"
RESTORE_WITH_KEY = "UPDATE post SET id = 'moved', title = 'valid' WHERE title = 'poison'"
DELETE = "DELETE FROM post WHERE title = 'poison'"
OTHER_CHANGES = "UPDATE post SET title = 'edited' WHERE id = 'b'; DELETE FROM post WHERE id = 'a/1'"


def create_posts(pipeline, bigquery, **settings):
    pipeline.configure(**settings)
    pipeline.source.run_script(POSTS)
    is_upsert = settings.get("mode") == "upsert"
    if is_upsert:
        pipeline.source.execute("ALTER TABLE post REPLICA IDENTITY FULL")
    table = "*post" if is_upsert else "*post__log"
    bigquery.control.inject(Fault("refuse_rows", table=table, marker="poison", count=None))


def get_health_status(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status


def assert_blocked_after_run(pipeline):
    assert "wal2bq_dead_letters" in pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT).output
    assert pipeline.get_table(POST).state == "blocked"


@pytest.mark.parametrize(
    ("rejected", "restore", "settings"),
    [
        (REJECTED_UPDATE, RESTORE, {}),
        pytest.param(REJECTED_INSERT, RESTORE_WITH_KEY, {"decoder": "pgoutput"}, marks=slow),
        pytest.param(REJECTED_INSERT, RESTORE, {"mode": "append", "transport": "load"}, marks=slow),
        pytest.param(REJECTED_UPDATE, RESTORE_WITH_KEY, {"mode": "upsert"}, marks=slow),
    ],
    ids=["update", "key_change", "load", "upsert"],
)
def test_a_restored_row_has_its_toast_values(pipeline, bigquery, rejected, restore, settings):
    create_posts(pipeline, bigquery, **settings)
    pipeline.run_once()
    pipeline.source.run_script(rejected)
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(restore)
    pipeline.catch_up()


@slow
def test_a_row_that_a_copy_rejected_is_restored_with_its_toast_values(pipeline, bigquery):
    create_posts(pipeline, bigquery)
    pipeline.source.run_script(REJECTED_INSERT)
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(RESTORE)
    pipeline.catch_up()


@slow
@pytest.mark.parametrize("transport", ["stream", "load"])
def test_a_row_that_is_restored_before_its_rejection_is_known_has_its_toast_values(pipeline, bigquery, transport):
    create_posts(pipeline, bigquery, transport=transport)
    pipeline.run_once()
    pipeline.source.run_script(REJECTED_INSERT)
    pipeline.source.run_script(RESTORE)
    pipeline.catch_up()


def test_only_a_change_of_the_rejected_key_unblocks_the_table_and_needs_no_copy(pipeline, bigquery):
    port = find_free_port()
    create_posts(pipeline, bigquery, mode="append", metrics=port)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script(REJECTED_INSERT + "; UPDATE post SET title = 'same batch' WHERE id = 'b'")
    assert "wal2bq_dead_letters" in pipeline.await_state(POST, "blocked").detail

    pipeline.source.run_script("UPDATE post SET title = 'edited' WHERE id = 'b'")
    pipeline.wait_until(lambda: ("edited",) in pipeline.select(POST, "live_view", "title"), "the other row's update")
    assert "blocked" in pipeline.run_command("status", expected_exit_code=EXIT_NOT_CURRENT).output
    assert get_health_status(port) == 503

    pipeline.source.run_script(DELETE)
    pipeline.await_replicated()
    pipeline.run_command("status")
    assert get_health_status(port) == 200
    assert pipeline.get_table(POST).copies == 1


@slow
@pytest.mark.parametrize(
    ("change", "state", "copy_count"),
    [(OTHER_CHANGES, "blocked", 1), (DELETE, "current", 1), (RESTORE, "current", 2)],
    ids=["other_rows", "delete", "restore"],
)
def test_a_copy_that_rejects_a_row_is_repeated_only_for_its_toast_values(pipeline, bigquery, change, state, copy_count):
    create_posts(pipeline, bigquery)
    pipeline.source.run_script(REJECTED_INSERT)
    # The first job is the Avro file, whose rejection starts a new snapshot.
    stall_fault = bigquery.control.inject(Fault("stall", op="jobs.load", table="*post__log", skip=1))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the copy's load job")
    pipeline.source.run_script(change)
    lsn = pipeline.get_wal_lsn()
    pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the change's flush")
    bigquery.control.release(stall_fault)
    pipeline.await_state(POST, state)
    pipeline.stop()
    if state == "blocked":
        assert_blocked_after_run(pipeline)
    else:
        pipeline.catch_up()
    assert pipeline.get_table(POST).copies == copy_count


@slow
def test_updates_of_a_row_with_a_rejected_toast_value_cause_one_copy(pipeline, bigquery):
    create_posts(pipeline, bigquery)
    pipeline.source.run_script("UPDATE post SET body = repeat('poison', 1000) WHERE id = 'b'")
    assert_blocked_after_run(pipeline)
    for title in ("one", "two"):
        pipeline.source.run_script(f"UPDATE post SET title = '{title}' WHERE id = 'b'")
        assert_blocked_after_run(pipeline)
    pipeline.source.run_script("UPDATE post SET body = repeat('valid', 1000) WHERE id = 'b'")
    pipeline.source.run_script(OTHER_CHANGES)
    pipeline.catch_up()
    assert pipeline.get_table(POST).copies == 2


@slow
def test_a_truncation_supersedes_the_dead_letters_of_its_partition_without_a_copy(pipeline, bigquery):
    pipeline.source.run_script("""
        CREATE TABLE post (id int PRIMARY KEY, title text) PARTITION BY LIST (id);
        CREATE TABLE post_1 PARTITION OF post FOR VALUES IN (1);
        CREATE TABLE post_2 PARTITION OF post FOR VALUES IN (2);
        INSERT INTO post VALUES (1, 'valid'), (2, 'poison');
    """)
    bigquery.control.inject(Fault("refuse_rows", table="*post__log", marker="poison", count=None))
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script("TRUNCATE post_1")
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script("TRUNCATE post_2")
    pipeline.catch_up(POST)
    assert pipeline.get_table(POST).copies == 1


@slow
def test_a_delete_supersedes_a_dead_letter_after_more_changes_than_are_retained(pipeline, bigquery):
    create_posts(pipeline, bigquery, mode="append")
    pipeline.source.run_script(REJECTED_INSERT + "; INSERT INTO post SELECT g FROM generate_series(1, 14000) g")
    assert_blocked_after_run(pipeline)
    updates = "UPDATE post SET title = NULL WHERE body IS NULL; " * 10
    pipeline.source.run_script(f"BEGIN; {updates} {DELETE}; COMMIT")
    pipeline.run_once()
    assert (pipeline.get_table(POST).state, pipeline.get_table(POST).copies) == ("current", 1)


@slow
@pytest.mark.parametrize("mode", ["merge", "upsert"])
@pytest.mark.parametrize("removal", [DELETE, "TRUNCATE post"], ids=["delete", "truncate"])
def test_a_removal_supersedes_a_rejected_key_change(pipeline, bigquery, mode, removal):
    create_posts(pipeline, bigquery, mode=mode)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE post SET id = 'moved', title = 'poison' WHERE id = 'b'")
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(removal)
    pipeline.catch_up()


@slow
def test_a_multiset_recovers_from_a_rejected_row(pipeline, bigquery):
    create_posts(pipeline, bigquery)
    pipeline.source.run_script("ALTER TABLE post DROP CONSTRAINT post_pkey, REPLICA IDENTITY FULL")
    pipeline.run_once()
    pipeline.source.run_script(REJECTED_INSERT)
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(RESTORE)
    pipeline.catch_up()


@slow
@pytest.mark.parametrize(
    ("has_key", "settings"), [(False, {}), (False, {"transport": "load"}), (True, {}), (True, {"mode": "upsert"})]
)
def test_a_table_recovers_if_the_delete_of_its_rejected_row_is_rejected_too(pipeline, bigquery, has_key, settings):
    """A delete holds the row's key, or all its values if the table has no key."""
    create_posts(pipeline, bigquery, **settings)
    if not has_key:
        pipeline.source.run_script("ALTER TABLE post DROP CONSTRAINT post_pkey, REPLICA IDENTITY FULL")
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO post VALUES ('poison', 'poison', '')")
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(DELETE)
    pipeline.catch_up()


@slow
def test_more_dead_letters_than_are_tracked_by_key(pipeline, bigquery):
    create_posts(pipeline, bigquery)
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO post SELECT g, 'poison' FROM generate_series(1, 1100) g")
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(OTHER_CHANGES)
    assert_blocked_after_run(pipeline)
    assert pipeline.get_table(POST).copies == 1
    pipeline.source.run_script(DELETE + " AND id <> '1100'")
    assert_blocked_after_run(pipeline)
    pipeline.source.run_script(DELETE)
    pipeline.catch_up()


@slow
@pytest.mark.parametrize("is_superseded", [False, True])
def test_a_record_that_only_counts_its_dead_letters_is_judged_by_a_copy(pipeline, bigquery, is_superseded):
    """Release 0.1.0 wrote such records."""
    create_posts(pipeline, bigquery)
    pipeline.run_once()
    pipeline.source.run_script(REJECTED_INSERT)
    assert_blocked_after_run(pipeline)
    if is_superseded:
        pipeline.source.run_script(DELETE)
        pipeline.catch_up()
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    bigquery.query(f"""UPDATE {journal} SET record = REPLACE(record, '"unresolved"', '"ignored"') WHERE TRUE""")
    [(record,)] = bigquery.fetch_rows(f"SELECT record FROM {journal} WHERE stem != '' ORDER BY version DESC LIMIT 1")
    assert "unresolved" not in json.loads(record)

    pipeline.run_once(expected_exit_code=0 if is_superseded else EXIT_NOT_CURRENT)
    table = pipeline.get_table(POST)
    assert (table.state, table.copies) == ("current" if is_superseded else "blocked", 2)
