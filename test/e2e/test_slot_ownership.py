"""A slot is used only by the destination that has a record of it."""

import pytest
from harness.proxy import Proxy
from harness.shipper import EXIT_REPAIR, EXIT_RETRY, EXIT_USAGE
from localbq.client import Fault

from e2e.shop import ITEM_CHANGES, ITEMS, VISITS

slow = pytest.mark.slow
DECODERS = ["wal2bq", pytest.param("pgoutput", marks=slow)]


@pytest.fixture
def other_pipeline(pipeline, new_pipeline, bigquery):
    """The same source and slot as `pipeline`, with another dataset."""
    pipeline.source.run_script(ITEMS)
    return new_pipeline(slot=pipeline.slot, dataset=f"{bigquery.prefix}_dev")


def assert_rejected(pipeline, *arguments):
    output = pipeline.run_command(*arguments, expected_exit_code=EXIT_REPAIR).output
    assert "has no record of it" in output and "--adopt-slot" in output


def wait_for_release(pipeline):
    slots = "SELECT count(*) FROM pg_replication_slots WHERE active AND database = current_database()"
    pipeline.wait_until(lambda: pipeline.source.fetch_value(slots) == 0, "the slots to be released")


def list_intents(pipeline):
    journal = pipeline.bigquery.get_table(f"{pipeline.changes_dataset}.wal2bq_slot_{pipeline.slot}")
    return [key for key in journal.get("labels") or {} if key.startswith("wal2bq_intent_")]


def start_until_intent(pipeline):
    """Starts `run --once`, and returns it and the fault that stalls the write of its intent."""
    control = pipeline.bigquery.control
    fault = control.inject(Fault("stall", op="tables.patch", table=f"{pipeline.changes_dataset}.wal2bq_slot_*"))
    shipper = pipeline.spawn("run", "--once")
    pipeline.wait_until(lambda: control.holding(fault), "the write of the intent")
    return shipper, fault


def crash_before_creation(pipeline):
    """Leaves an intent with no slot."""
    shipper, fault = start_until_intent(pipeline)
    shipper.kill()
    pipeline.bigquery.control.release(fault)
    pipeline.wait_until(lambda: list_intents(pipeline), "the intent")
    wait_for_release(pipeline)
    assert pipeline.get_slot_value("slot_name") is None


def crash_after_creation(pipeline, *arguments):
    """Leaves a new slot with no watermark."""
    control = pipeline.bigquery.control
    journal = f"{pipeline.changes_dataset}.wal2bq_slot_*"
    faults = [control.inject(Fault("error", op=op, table=journal, count=None)) for op in ("append", "jobs.load")]
    shipper = pipeline.spawn(*arguments)
    pipeline.wait_until(lambda: any(map(control.hits, faults)), "the first journal write")
    shipper.kill()
    wait_for_release(pipeline)
    control.release()
    assert pipeline.get_slot_value("slot_name") == pipeline.slot


@pytest.mark.parametrize("decoder", DECODERS)
def test_another_dataset_changes_nothing(pipeline, other_pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(VISITS)
    pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    other_pipeline.configure(tables=["public.visit"])

    def get_state():
        members = pipeline.source.fetch_rows("SELECT oid FROM pg_publication_rel ORDER BY 1")
        return pipeline.get_slot_value("confirmed_flush_lsn"), members, bigquery.list_datasets()

    wait_for_release(pipeline)
    expected_state = get_state()
    for arguments in (["run"], ["run", "--once"], ["resync", "--all"], ["check"], ["drop"]):
        assert_rejected(other_pipeline, *arguments)
    assert get_state() == expected_state
    pipeline.catch_up()


@pytest.mark.emulated
def test_a_crash_after_creating_the_slot_needs_no_flag(pipeline, other_pipeline):
    crash_after_creation(pipeline, "run")
    pipeline.source.run_script(ITEM_CHANGES)
    assert_rejected(other_pipeline, "run", "--once")
    pipeline.catch_up()
    if pipeline.source.cluster.major >= 17:
        assert pipeline.get_slot_value("failover")


@slow
@pytest.mark.emulated
def test_a_crash_after_recreating_the_slot_needs_no_flag(pipeline):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    wait_for_release(pipeline)
    pipeline.run_command("drop")
    pipeline.source.run_script(ITEM_CHANGES)
    crash_after_creation(pipeline, "resync", "--all")
    pipeline.run_command("resync", "--all")
    pipeline.assert_replicated()


@slow
@pytest.mark.emulated
def test_a_stale_intent_does_not_match_a_later_slot(pipeline, other_pipeline):
    crash_before_creation(other_pipeline)
    crash_after_creation(pipeline, "run")
    assert_rejected(other_pipeline, "run", "--once")
    pipeline.catch_up()


@slow
@pytest.mark.emulated
def test_the_loser_of_two_first_starts_is_rejected(pipeline, other_pipeline, bigquery):
    loser, fault = start_until_intent(other_pipeline)
    pipeline.catch_up()
    bigquery.control.release(fault)
    assert loser.wait() == EXIT_RETRY
    assert list_intents(other_pipeline) == []
    assert_rejected(other_pipeline, "run", "--once")


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_two_first_starts_of_one_destination_both_run(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(ITEMS)
    shippers = [pipeline.spawn("run"), pipeline.spawn("run")]
    pipeline.await_replicated()
    pipeline.wait_until(lambda: any("waiting as a standby" in shipper.log for shipper in shippers), "a standby")
    for shipper in shippers:
        shipper.stop()


@slow
def test_another_dataset_does_not_wait_for_an_active_slot(pipeline, other_pipeline):
    pipeline.start()
    pipeline.await_replicated()
    for arguments in (["run"], ["resync", "--all"], ["check"]):
        assert_rejected(other_pipeline, *arguments)
    other_pipeline.run_command("resync", "--all", "--adopt-slot", expected_exit_code=EXIT_RETRY)


@slow
def test_a_slot_that_another_destination_recreated_is_rejected(pipeline, other_pipeline):
    pipeline.run_once()
    wait_for_release(pipeline)
    pipeline.run_command("drop")
    other_pipeline.run_once()
    pipeline.source.run_script(ITEM_CHANGES)
    assert_rejected(pipeline, "resync", "--all")
    assert_rejected(pipeline, "drop")
    other_pipeline.catch_up()
    wait_for_release(pipeline)
    pipeline.run_command("resync", "--all", "--adopt-slot")
    pipeline.assert_replicated()
    assert "could not resume" in other_pipeline.run_expecting_failure()


@slow
def test_another_clusters_slot_of_the_same_name_is_rejected(pipeline, new_pipeline, new_cluster, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    database = new_cluster().create_database(pipeline.source.name)
    database.run_script(ITEMS)
    new_pipeline(database, slot=pipeline.slot, dataset=f"{bigquery.prefix}_dev").run_once()
    pipeline.configure(source=database.conninfo())
    assert_rejected(pipeline, "resync", "--all")


@slow
@pytest.mark.emulated
@pytest.mark.parametrize("has_project", [True, False])
def test_drop_works_without_bigquery(pipeline, has_project):
    pipeline.source.execute("SELECT pg_create_logical_replication_slot(%s, 'wal2bq')", [pipeline.slot])
    with Proxy(pipeline.source.cluster.port) as proxy:
        proxy.reject_connections()
        pipeline.configure(endpoint=f"http://127.0.0.1:{proxy.port}")
        if not has_project:
            pipeline.configure(project=None)
        pipeline.run_command("drop", *(["--adopt-slot"] if has_project else []))
    assert pipeline.get_slot_value("slot_name") is None


def test_adopt_slot_has_no_configuration_key(pipeline):
    pipeline.configure(adopt_slot=True)
    assert "adopt_slot" in pipeline.run_once(expected_exit_code=EXIT_USAGE).output
