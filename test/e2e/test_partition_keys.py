"""A partitioned table with no key takes the key that its partitions share."""

import pytest
from harness.compare import Expectation

for_each_decoder = pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
TABLE = "public.visit"
VISITS = """
    CREATE TABLE visit (day int, id int, hits int) PARTITION BY LIST (day);
    CREATE TABLE visit_1 PARTITION OF visit (PRIMARY KEY (id)) FOR VALUES IN (1);
    CREATE TABLE visit_2 (hits int, id int PRIMARY KEY, day int);
    ALTER TABLE visit ATTACH PARTITION visit_2 FOR VALUES IN (2);
    INSERT INTO visit SELECT day, id, 0 FROM generate_series(1, 2) day, generate_series(1, 5) id;
"""


def apply_changes(pipeline, script, **options):
    pipeline.source.run_script(script)
    pipeline.catch_up(TABLE, **options)


def count_copied_rows(pipeline):
    return pipeline.select(TABLE, "log_table", "COUNT(DISTINCT _pos)", "WHERE _op = 'copy'")[0][0]


@for_each_decoder
def test_equal_keys_in_two_partitions_are_updated_with_no_copy(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    apply_changes(pipeline, VISITS)
    apply_changes(
        pipeline,
        """
        UPDATE visit SET hits = 1 WHERE day = 1 AND id = 1;
        DELETE FROM visit WHERE day = 2 AND id = 2;
        UPDATE visit SET id = 9 WHERE day = 2 AND id = 3;
        UPDATE visit SET day = 2 WHERE day = 1 AND id = 2;
        """,
    )
    assert count_copied_rows(pipeline) == 10
    pipeline.run_command("verify")


@for_each_decoder
@pytest.mark.slow
def test_partition_that_gains_its_key_later_copies_only_itself(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    apply_changes(pipeline, VISITS)
    apply_changes(
        pipeline,
        """
        CREATE TABLE visit_3 PARTITION OF visit FOR VALUES IN (3);
        INSERT INTO visit VALUES (3, 1, 0), (3, 2, 0);
        UPDATE visit SET hits = 1 WHERE day = 1;
        ALTER TABLE visit_3 ADD PRIMARY KEY (id);
        UPDATE visit SET hits = 2 WHERE id = 1;
        """,
    )
    assert count_copied_rows(pipeline) == 10 + 2


@for_each_decoder
@pytest.mark.slow
def test_table_follows_changes_of_the_shared_key(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    apply_changes(pipeline, VISITS)
    pipeline.start()
    for script in (
        """BEGIN; ALTER TABLE visit_1 DROP CONSTRAINT visit_1_pkey, ADD PRIMARY KEY (day, id);
        ALTER TABLE visit_2 DROP CONSTRAINT visit_2_pkey, ADD PRIMARY KEY (day, id); COMMIT;""",
        "ALTER TABLE visit ADD PRIMARY KEY (day, id);",
    ):
        pipeline.source.run_script(script + "UPDATE visit SET hits = hits + 1 WHERE id = 1;")
        pipeline.await_replicated(TABLE)


@pytest.mark.slow
def test_partitions_with_different_keys_stay_a_multiset(pipeline):
    apply_changes(
        pipeline,
        f"""
        {VISITS}
        ALTER TABLE visit_2 DROP CONSTRAINT visit_2_pkey, ADD PRIMARY KEY (id, hits), REPLICA IDENTITY FULL;
        ALTER TABLE visit_1 REPLICA IDENTITY FULL;
        """,
    )
    apply_changes(pipeline, "INSERT INTO visit VALUES (2, 1, 7); DELETE FROM visit WHERE id = 1 AND hits = 0")
    assert count_copied_rows(pipeline) == 10


@for_each_decoder
@pytest.mark.slow
def test_hashed_key_is_erased_from_every_partition(pipeline, decoder):
    expectation = Expectation(hashed=("id",), hash_key="k" * 32)
    pipeline.configure(decoder=decoder, hash_key="k" * 32, rules=[{"table": TABLE, "hash_columns": ["id"]}])
    apply_changes(pipeline, VISITS, expectation=expectation)
    apply_changes(
        pipeline, "UPDATE visit SET hits = 77 WHERE id = 1; DELETE FROM visit WHERE id = 1", expectation=expectation
    )
    pipeline.run_command("erase", TABLE, "--key", '{"id": 1}')
    assert pipeline.select(TABLE, "log_table", "COUNT(*)", "WHERE hits = 77") == [(0,)]
    assert count_copied_rows(pipeline) == 8


@pytest.mark.slow
def test_pgoutput_never_makes_the_updates_of_a_keyless_partition_fail(pipeline):
    pipeline.configure(decoder="pgoutput")
    apply_changes(pipeline, VISITS)
    pipeline.source.run_script("""
        CREATE TABLE visit_3 PARTITION OF visit FOR VALUES IN (3);
        INSERT INTO visit VALUES (3, 1, 0);
        UPDATE visit SET hits = 1;
    """)
    assert "ALTER TABLE public.visit_3 ADD PRIMARY KEY" in pipeline.run_expecting_failure()
    apply_changes(pipeline, "UPDATE visit SET hits = 2; ALTER TABLE visit_3 ADD PRIMARY KEY (id)")
