"""Random DDL histories, replicated with no superuser. The run's summary has the share that needed no copy."""

import random

import pytest
from harness.compare import Expectation
from harness.managed import DDL_SOURCES, configure_without_superuser, install_event_triggers
from harness.seeds import list_seeds

from e2e.random_ddl import ColumnHistory, PartitionHistory
from e2e.row_versions import RowVersions

pytestmark = pytest.mark.timeout(900)

ROUND_COUNT = 3
TRIGGERS = ["wal2bq_ddl_command_end", "wal2bq_sql_drop", "wal2bq_table_rewrite"]


def create_histories(pipeline, rng, role, copy_free_count, copying_count):
    """Creates that many tables of each kind, and copies them."""
    histories = [
        history_class(rng, f"{history_class.kind}{index}", is_copy_free=index < copy_free_count)
        for history_class in (ColumnHistory, PartitionHistory)
        for index in range(copy_free_count + copying_count)
    ]
    setup = "".join(history.build_setup() for history in histories)
    pipeline.source.run_script(f"CREATE SCHEMA internal; {setup}", user=role)
    return histories


def assert_histories_replicated(pipeline, histories, where="true"):
    tables = pipeline.get_tables()
    for history in histories:
        try:
            pipeline.assert_table(tables[history.table], Expectation(where=where))
        except AssertionError as error:
            error.add_note(history.script)
            raise


def run_rounds(pipeline, role, histories, steps_per_poll):
    """The shipper is stopped during each round's steps, so no catalog poll falls between them."""
    pipeline.run_once()
    for _ in range(ROUND_COUNT):
        steps = [history.build_step() for _ in range(steps_per_poll) for history in histories]
        pipeline.source.run_script("".join(steps), user=role)
        pipeline.run_once()
        assert_histories_replicated(pipeline, histories)
        for history in histories:
            history.append_statements(["-- run --once"])


@pytest.mark.parametrize("seed", list_seeds([], range(2)))
@pytest.mark.parametrize("steps_per_poll", [1, 3])
@pytest.mark.parametrize("ddl_source", DDL_SOURCES)
def test_share_of_histories_with_no_copy(pipeline, record_property, ddl_source, steps_per_poll, seed):
    role = configure_without_superuser(pipeline, ddl_source)
    pipeline.configure(mode="append")
    histories = create_histories(pipeline, random.Random(seed), role, copy_free_count=10, copying_count=0)
    run_rounds(pipeline, role, histories, steps_per_poll)

    tables = pipeline.get_tables()
    copied = [history for history in histories if tables[history.table].copies > 1]
    for history in histories:
        group = f"{ddl_source}, {history.kind} table, {steps_per_poll} steps between polls"
        record_property("ddl_history", (group, history not in copied))
    if ddl_source != "pgoutput":
        assert not copied, copied[0].script


@pytest.mark.parametrize("seed", list_seeds([0], range(1, 4)))
@pytest.mark.parametrize("ddl_source", ["pgoutput", "triggers"])
def test_ddl_between_polls_leaves_no_table_wrong(pipeline, ddl_source, seed):
    """Four consecutive seeds cover both modes with both kinds of publication."""
    role = configure_without_superuser(pipeline, ddl_source)
    pipeline.configure(mode=["merge", "append"][seed & 1])
    histories = create_histories(pipeline, random.Random(seed), role, copy_free_count=0, copying_count=3)
    if seed & 2:
        tables = ", ".join(history.table for history in histories)
        pipeline.source.execute(f"CREATE PUBLICATION shared FOR TABLE {tables} WITH (publish_via_partition_root)")
        pipeline.configure(publication="shared")
    run_rounds(pipeline, role, histories, steps_per_poll=2)


@pytest.mark.parametrize("seed", list_seeds([], range(4)))
@pytest.mark.parametrize("ddl_source", DDL_SOURCES)
def test_soft_deletes_keep_every_row_through_ddl(pipeline, ddl_source, seed):
    role = configure_without_superuser(pipeline, ddl_source)
    pipeline.configure(mode="append" if seed % 4 == 3 else "merge", rules=[{"table": "*", "deletes": "soft"}])
    histories = create_histories(pipeline, random.Random(seed), role, copy_free_count=1, copying_count=1)
    versions = {history: RowVersions(pipeline, history.table, user=role) for history in histories}
    for round_index in range(ROUND_COUNT + 1):
        for history in histories * 3 if round_index > 0 else []:
            pipeline.source.run_script(versions[history].add_snapshots(history.build_step()), user=role)
        pipeline.run_once()
        for history in histories:
            history.append_statements(["-- run --once"])
            try:
                # pgoutput can miss the rows of a partition that is created and removed between two polls.
                versions[history].assert_replicated(has_gaps=ddl_source != "wal2bq" or not history.is_copy_free)
            except AssertionError as error:
                error.add_note(history.script)
                raise


@pytest.mark.parametrize("seed", list_seeds([], range(2)))
@pytest.mark.parametrize("ddl_source", DDL_SOURCES)
def test_ddl_under_a_row_filter(pipeline, ddl_source, seed):
    """A plain table's filter uses a column that is updated and rewritten; a partition's, only the key."""
    role = configure_without_superuser(pipeline, ddl_source)
    histories = create_histories(pipeline, random.Random(seed), role, copy_free_count=1, copying_count=2)
    conditions = {"plain": "a % 2 = 0", "partitioned": "id % 3 <> 0"}
    pipeline.configure(rules=[{"table": f"public.{kind}*", "where": where} for kind, where in conditions.items()])
    for history in histories:
        if history.kind == "plain":
            pipeline.source.execute(history.append_statements([f"{history.alter} REPLICA IDENTITY FULL"]))
    pipeline.run_once()
    for _ in range(ROUND_COUNT):
        pipeline.source.run_script("".join(history.build_step() for history in histories * 2), user=role)
        pipeline.run_once()
        for history in histories:
            assert_histories_replicated(pipeline, [history], conditions[history.kind])
            history.append_statements(["-- run --once"])


def change_event_triggers(source, rng):
    """Installs, removes, enables or disables them. Returns a comment for the histories' scripts."""
    if not source.fetch_value("SELECT count(*) FROM pg_event_trigger") or rng.random() < 0.4:
        install_event_triggers(source)
        return "-- install the event triggers"
    statement = rng.choice(["DROP SCHEMA wal2bq_ddl CASCADE", *(f"ALTER EVENT TRIGGER {t} DISABLE" for t in TRIGGERS)])
    source.execute(statement)
    return f"-- {statement}"


@pytest.mark.parametrize("seed", list_seeds([], range(4)))
def test_ddl_with_crashes_and_intermittent_triggers(pipeline, seed):
    rng = random.Random(seed)
    role = configure_without_superuser(pipeline, "triggers")
    histories = create_histories(pipeline, rng, role, copy_free_count=1, copying_count=2)
    pipeline.source.run_script("CREATE TABLE heartbeat (n int PRIMARY KEY)", user=role)
    pipeline.run_once()
    pipeline.start()
    for iteration in range(8):
        comments = [change_event_triggers(pipeline.source, rng)] if rng.random() < 0.5 else []
        for history in histories:
            history.append_statements(comments)
        pipeline.source.run_script("".join(history.build_step() for history in histories), user=role)
        if rng.random() < 0.6:
            pipeline.source.execute(f"INSERT INTO heartbeat VALUES ({iteration})")
            pipeline.await_replicated("public.heartbeat", relations=("live_view",))
        if rng.random() < 0.3:
            pipeline.kill()
            pipeline.start()
    pipeline.kill()
    pipeline.run_once()
    assert_histories_replicated(pipeline, histories)
