"""What a small merge bills, and how merges share the workers."""

import pytest
from localbq.client import Fault

pytestmark = pytest.mark.emulated
MIB = 1 << 20
TABLES = {
    "keyed": "id int PRIMARY KEY, n int, body text",
    "keyless": "id int, n int, body text",
    "toasted": "id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int, body text",
}


def test_a_small_merge_bills_at_most_40_mib_in_two_jobs(pipeline, bigquery):
    pipeline.source.run_script(
        "".join(f"CREATE TABLE {name} ({columns});" for name, columns in TABLES.items())
        + """
        ALTER TABLE keyless REPLICA IDENTITY FULL;
        ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL;
        INSERT INTO keyed VALUES (1, 1), (2, 2);
        INSERT INTO keyless VALUES (1, 1), (1, 1), (2, 2);
        INSERT INTO toasted (n, body) VALUES (1, repeat('x', 5000)), (2, 'short');
        """
    )
    pipeline.run_once()

    # The first unchanged TOAST value updates the views.
    pipeline.source.run_script("UPDATE toasted SET n = n")
    pipeline.run_once()
    first_index = len(bigquery.control.requests("jobs.query"))
    pipeline.source.run_script(
        "".join(f"UPDATE {name} SET n = 0 WHERE n = 1; DELETE FROM {name} WHERE n = 2;" for name in TABLES)
    )
    pipeline.catch_up()
    for name in TABLES:
        jobs = [
            job
            for job in bigquery.control.requests("jobs.query")[first_index:]
            if any(f"public_{name}" in table for table in job.tables)
        ]
        assert len(jobs) == 2 and 0 < sum(job.bytes_billed for job in jobs) <= 40 * MIB, name


@pytest.mark.slow
def test_a_view_update_does_not_wait_for_other_tables_merges(pipeline, bigquery):
    names = [f"busy{index}" for index in range(50)]
    pipeline.source.run_script("".join(f"CREATE TABLE {name} (id int PRIMARY KEY);" for name in [*names, "altered"]))
    pipeline.run_once()
    fault_id = bigquery.control.inject(Fault("hold_job", op="jobs.query", table="*.public_busy*__mark", count=None))
    pipeline.source.run_script("".join(f"INSERT INTO {name} VALUES (1);" for name in names))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault_id) == 48, "every task worker to hold a merge")
    pipeline.source.run_script("ALTER TABLE altered ADD note text; INSERT INTO altered VALUES (1, 'new')")
    pipeline.await_replicated("public.altered", relations=("live_view",))
    bigquery.control.release(fault_id)
    pipeline.await_replicated(relations=("replica",))
