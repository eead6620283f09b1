"""The baseline revision took no key from partitions, and with pgoutput it stored no row's partition."""

import pytest

from upgrade import scenario
from upgrade.test_upgrade import install_current_plugin

pytestmark = [pytest.mark.emulated, pytest.mark.slow]
TABLE = "public.event"


def build_table_script(table_key="", partition_key=""):
    partitions = "".join(
        f"CREATE TABLE event_{day} PARTITION OF event {partition_key} FOR VALUES IN ({day});" for day in (1, 2, 3)
    )
    return f"""
        CREATE TABLE event (day int, id int, hits int {table_key}) PARTITION BY LIST (day); {partitions}
        INSERT INTO event SELECT day, id FROM generate_series(1, 3) day, generate_series(1, 10) id;
    """


def run_baseline(pipeline, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("WAL2BQ_SHIPPER", str(scenario.build_baseline() / "shipper/wal2bq"))
        pipeline.run_once()


def count_rows_copied_by(pipeline, script):
    def count_copied_rows():
        return pipeline.select(TABLE, "log_table", "COUNT(DISTINCT _pos)", "WHERE _op = 'copy'")[0][0]

    initial_count = count_copied_rows()
    pipeline.source.run_script(script)
    pipeline.catch_up(TABLE)
    return count_copied_rows() - initial_count


def test_only_the_first_removed_partition_copies_the_table(new_cluster, new_pipeline, monkeypatch):
    pipeline = new_pipeline(new_cluster({}).create_database(), decoder="pgoutput")
    pipeline.source.run_script(build_table_script(table_key=", PRIMARY KEY (day, id)"))
    run_baseline(pipeline, monkeypatch)
    assert count_rows_copied_by(pipeline, "UPDATE event SET hits = 1 WHERE id = 1") == 0
    assert count_rows_copied_by(pipeline, "CREATE TABLE event_4 PARTITION OF event FOR VALUES IN (4)") == 0
    assert count_rows_copied_by(pipeline, "TRUNCATE event_1") == 20
    assert count_rows_copied_by(pipeline, "UPDATE event SET hits = 2; DROP TABLE event_2") == 0


def test_partition_that_was_truncated_before_the_upgrade_is_noticed(new_cluster, new_pipeline, monkeypatch):
    pipeline = new_pipeline(new_cluster({}).create_database(), decoder="pgoutput")
    pipeline.source.run_script(build_table_script(table_key=", PRIMARY KEY (day, id)"))
    run_baseline(pipeline, monkeypatch)
    assert count_rows_copied_by(pipeline, "TRUNCATE event_1") == 20


@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_multiset_takes_the_key_of_its_partitions(new_cluster, new_pipeline, monkeypatch, decoder):
    cluster = new_cluster({}, plugin=scenario.build_baseline() / "plugin/wal2bq.so")
    pipeline = new_pipeline(cluster.create_database(), decoder=decoder, rules=[{"table": TABLE, "insert_only": True}])
    pipeline.source.run_script(build_table_script(partition_key="(PRIMARY KEY (id))"))
    run_baseline(pipeline, monkeypatch)
    install_current_plugin(cluster)
    pipeline.configure(rules=None)
    assert count_rows_copied_by(pipeline, "") == 30
    assert (
        count_rows_copied_by(pipeline, "UPDATE event SET hits = 1 WHERE day = 1; DELETE FROM event WHERE id = 2") == 0
    )
    pipeline.run_command("verify")
