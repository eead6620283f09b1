"""How a copy that took several snapshots affects erase, the live view and stored object names."""

import pytest
from localbq.client import Fault

from e2e.stalled_copy import BIG, BIG_TABLE, ROW_COUNT, stall_copy, suspend_copy
from e2e.test_copy_resume import TOAST_TABLE, count_copy_prefixes

pytestmark = [pytest.mark.emulated, pytest.mark.slow]


def test_erase_finds_a_row_that_was_copied_below_its_insert(pipeline, bigquery):
    pipeline.source.run_script(BIG_TABLE)
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script("INSERT INTO big VALUES (-1, repeat('forget-me', 110))")
    pipeline.await_replicated()
    assert pipeline.select(BIG, "log_table", "_op", "WHERE id = -1 ORDER BY _pos") == [("copy",), ("insert",)]

    # After the last snapshot, the copied version of a reused key is certainly another row's.
    pipeline.source.run_script(f"""
        DELETE FROM big WHERE id = {ROW_COUNT};
        INSERT INTO big VALUES ({ROW_COUNT}, 'forget-me');
        UPDATE big SET id = -2 WHERE id = {ROW_COUNT};
        UPDATE big SET id = -3 WHERE id = -1;
        DELETE FROM big WHERE id < 0;
    """)
    for key in (-2, -3):
        pipeline.run_command("erase", BIG, "--key", f'{{"id": {key}}}')
    assert bigquery.find_tables_containing("forget-me") == []
    assert pipeline.select(BIG, "log_table", "_op", f"WHERE id = {ROW_COUNT} ORDER BY _pos") == [("copy",), ("delete",)]


def test_the_previous_live_view_ignores_the_modified_rows_of_a_new_copy(pipeline, bigquery):
    pipeline.source.run_script(TOAST_TABLE)
    stall_copy(pipeline, bigquery)
    bigquery.control.release()
    pipeline.source.run_script("UPDATE big SET note = 1 WHERE number = 3001")
    pipeline.await_replicated()
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script("UPDATE big SET note = 2 WHERE number = 3001")
        pipeline.wait_until(lambda: pipeline.select(BIG, "replica", "MAX(note)") == [(2,)], "the merge")
        stall_fault = bigquery.control.inject(Fault("stall", op="tables.patch", table="*big__live", count=None))
    pipeline.wait_until(lambda: bigquery.control.holding(stall_fault), "the view update")
    assert pipeline.select(BIG, "live_view", "note", "WHERE number = 3001") == [(2,)]
    bigquery.control.release()
    pipeline.await_replicated()


@pytest.mark.parametrize(
    ("statement", "prefix_count"), [("CREATE TABLE other.b ()", 1), ("ALTER TABLE other.a RENAME TO b", 2)]
)
def test_a_renamed_object_restarts_the_copy_and_a_new_one_does_not(pipeline, bigquery, statement, prefix_count):
    pipeline.source.run_script(f"""
        {BIG_TABLE}
        CREATE SCHEMA other; CREATE TABLE other.a ();
        ALTER TABLE big ADD target regclass DEFAULT 'other.a', SET (autovacuum_enabled = false);
        UPDATE pg_class SET relpages = 10000 WHERE relname = 'big';
    """)
    pipeline.configure(tables=[BIG])
    with suspend_copy(pipeline, bigquery):
        pipeline.source.run_script(statement)
    pipeline.await_replicated(BIG)
    assert count_copy_prefixes(pipeline) == prefix_count
