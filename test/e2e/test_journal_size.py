"""What the journal stores when only a table's counters and watermarks change."""

import pytest

pytestmark = pytest.mark.emulated
WIDE = "public.wide"


@pytest.mark.slow
def test_merges_do_not_rewrite_a_wide_tables_columns(pipeline, bigquery):
    columns = ", ".join(f"column_{index} text" for index in range(100))
    pipeline.source.run_script(f"CREATE TABLE wide (id int PRIMARY KEY, {columns})")
    pipeline.start()
    pipeline.source.run_script("INSERT INTO wide VALUES (1)")
    pipeline.await_replicated()
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    first_version = bigquery.fetch_value(f"SELECT MAX(version) FROM {journal}")
    for key in (2, 3):
        pipeline.source.run_script(f"INSERT INTO wide VALUES ({key})")
        pipeline.await_replicated()
    pipeline.wait_until(lambda: pipeline.get_table(WIDE).changes >= 2, "the counters to be saved")
    pipeline.kill()
    sizes = bigquery.fetch_rows(
        f"SELECT LENGTH(record) + IFNULL(LENGTH(columns), 0) FROM {journal}"
        f" WHERE stem != '' AND version > {first_version}"
    )
    assert sizes and max(sizes) < (2000,)

    # The next shipper reads the counters from the latest row, and the columns from an earlier one.
    before = pipeline.get_table(WIDE)
    pipeline.wait_until(lambda: not pipeline.get_slot_value("active"), "the slot to be released")
    pipeline.source.run_script("DELETE FROM wide WHERE id = 1")
    pipeline.catch_up()
    after = pipeline.get_table(WIDE)
    assert after.copies == 1 and after.changes > before.changes and after.bytes_billed > before.bytes_billed
