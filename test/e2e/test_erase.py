"""`wal2bq erase`."""

import re

import pytest
from harness.shipper import EXIT_NOT_CURRENT, EXIT_REPAIR, EXIT_USAGE
from localbq.client import Fault

CUSTOMER = "public.customer"
CUSTOMERS = """
    CREATE TABLE customer (id int PRIMARY KEY, name text);
    INSERT INTO customer VALUES (1, 'forget-me 1'), (2, 'keep-me 1');
"""
CHANGE_KEY_AND_DELETE = """
    UPDATE customer SET name = 'forget-me 2' WHERE id = 1;
    UPDATE customer SET id = 5, name = 'forget-me 3' WHERE id = 1;
    INSERT INTO customer VALUES (1, 'keep-me heir');
    UPDATE customer SET name = 'keep-me 2' WHERE id = 2;
    DELETE FROM customer WHERE id = 5;
"""


def assert_erased(pipeline):
    assert pipeline.bigquery.find_tables_containing("forget-me") == []
    kept = pipeline.select(CUSTOMER, "history_view", "name", "ORDER BY name")
    assert kept == [("keep-me 1",), ("keep-me 2",), ("keep-me heir",)]


@pytest.mark.parametrize(
    ("mode", "service"), [("merge", True), ("append", False), pytest.param("merge", False, marks=pytest.mark.slow)]
)
def test_erase_removes_every_version_through_key_changes(pipeline, mode, service):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script(CHANGE_KEY_AND_DELETE)
    if service:
        pipeline.start()
        pipeline.await_replicated()
    pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 5}')
    pipeline.wait_until_passes(lambda: assert_erased(pipeline))
    pipeline.await_replicated()


def test_erase_rejects_a_row_that_still_exists_in_the_source(pipeline):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    shipper = pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 1}', expected_exit_code=EXIT_REPAIR)
    assert "Delete it in PostgreSQL first" in shipper.log
    assert "key" in pipeline.run_command("erase", CUSTOMER, "--key", '{"name": "x"}', expected_exit_code=EXIT_USAGE).log
    pipeline.assert_replicated()


@pytest.mark.slow
def test_a_replay_does_not_restore_an_erased_row(pipeline):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.execute("SELECT pg_copy_logical_replication_slot(%s, %s)", [pipeline.slot, f"{pipeline.slot}_old"])
    pipeline.source.run_script(CHANGE_KEY_AND_DELETE)
    pipeline.run_once()
    pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 5}')

    # Moves the slot back to before the row's changes, as a server crash can.
    pipeline.wait_until(lambda: not pipeline.get_slot_value("active"), "the slot to be released")
    pipeline.source.execute("SELECT pg_drop_replication_slot(%s)", [pipeline.slot])
    pipeline.source.execute("SELECT pg_copy_logical_replication_slot(%s, %s)", [f"{pipeline.slot}_old", pipeline.slot])
    pipeline.catch_up()
    assert_erased(pipeline)


@pytest.mark.emulated
def test_a_delayed_erase_keeps_a_newer_row_with_the_same_key(pipeline, bigquery):
    pipeline.configure(mode="append")
    pipeline.source.run_script(CUSTOMERS)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    bigquery.control.inject(Fault("deny", op="tabledata.list", table="*wal2bq_requests*", count=None))
    pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 1}', expected_exit_code=EXIT_REPAIR)
    pipeline.kill()
    bigquery.control.release()
    pipeline.source.run_script("INSERT INTO customer VALUES (1, 'newcomer')")
    pipeline.catch_up()
    assert bigquery.find_tables_containing("forget-me") == []


def erase_customer(pipeline, key, table=CUSTOMER, expected_exit_code=0):
    return pipeline.run_command("erase", table, "--key", f'{{"id": {key}}}', expected_exit_code=expected_exit_code)


def parse_version_counts(command):
    """The reported counts, by table name without the dataset."""
    return {name: int(count) for count, name in re.findall(r"removed (\d+) versions? from \w+\.(\w+)", command.stdout)}


@pytest.mark.parametrize("service", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_erase_covers_former_names_and_reports_what_it_removed(pipeline, bigquery, service):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE customer SET id = 3 WHERE id = 1; ALTER TABLE customer RENAME TO client")
    pipeline.run_once()
    pipeline.source.run_script("UPDATE client SET id = 5 WHERE id = 3; DELETE FROM client WHERE id = 5")
    if service:
        pipeline.start()
        pipeline.await_replicated()
    command = erase_customer(pipeline, 5, "public.client")
    assert parse_version_counts(command) == {"public_customer": 1, "public_customer__log": 2, "public_client__log": 2}
    assert bigquery.find_tables_containing("forget-me") == []
    assert pipeline.select(CUSTOMER, "replica", "name") == [("keep-me 1",)]
    assert (
        bigquery.fetch_rows(f"SELECT * FROM {pipeline.quote_metadata_table(f'wal2bq_requests_{pipeline.slot}')}") == []
    )
    assert "found no stored version" in erase_customer(pipeline, 5, "public.client", EXIT_NOT_CURRENT).log


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_erase_keeps_the_row_of_the_table_that_took_the_former_name(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("""
        ALTER TABLE customer RENAME TO archive; CREATE TABLE customer (LIKE archive INCLUDING ALL);
        INSERT INTO customer VALUES (1, 'keep-me successor');
    """)
    pipeline.catch_up()
    pipeline.source.run_script("DELETE FROM archive WHERE id = 1")
    erase_customer(pipeline, 1, "public.archive")
    assert bigquery.find_tables_containing("forget-me") == []
    assert ("keep-me successor",) in pipeline.select(CUSTOMER, "history_view", "name")
    pipeline.assert_replicated()


@pytest.mark.emulated
def test_erase_cannot_be_sure_once_retention_has_removed_a_key_change(pipeline, bigquery):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.configure(rules=[{"table": CUSTOMER, "name": "second"}])
    pipeline.run_once()
    pipeline.source.run_script("UPDATE customer SET id = 5 WHERE id = 1; UPDATE customer SET name = name || '!'")
    pipeline.run_once()
    bigquery.control.advance(40 * 24 * 3600)
    pipeline.configure(log_retention_days=30)
    pipeline.source.run_script("DELETE FROM customer")
    pipeline.run_once()
    assert pipeline.select(CUSTOMER, "log_table", "id", "WHERE _old_key IS NOT NULL") == []

    assert "under a former key" in erase_customer(pipeline, 5, CUSTOMER, EXIT_NOT_CURRENT).log
    assert parse_version_counts(erase_customer(pipeline, 1)) == {"public_customer": 1}
    assert bigquery.find_tables_containing("forget-me") == []
    erase_customer(pipeline, 2)
    assert bigquery.find_tables_containing("keep-me") == []


@pytest.mark.slow
def test_erase_covers_former_replicas_of_every_mode(pipeline, bigquery):
    pipeline.source.run_script(CUSTOMERS + "ALTER TABLE customer REPLICA IDENTITY FULL")
    pipeline.run_once()
    for name in ("second", "third"):
        pipeline.configure(mode="upsert", freshness="1h", rules=[{"table": CUSTOMER, "name": name}])
        pipeline.run_once()
    staleness = bigquery.get_table(f"{bigquery.prefix}.second")["maxStaleness"]
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    assert parse_version_counts(erase_customer(pipeline, 1)) == {
        "public_customer": 1,
        "public_customer__log": 1,
        "second": 1,
    }
    assert bigquery.find_tables_containing("forget-me") == []
    assert bigquery.fetch_rows(f"SELECT name FROM {bigquery.quote(f'{bigquery.prefix}.second')}") == [("keep-me 1",)]
    assert bigquery.get_table(f"{bigquery.prefix}.second")["maxStaleness"] == staleness


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["DROP TABLE customer", "ALTER TABLE customer SET SCHEMA private"])
def test_erase_covers_a_table_that_is_no_longer_replicated(pipeline, bigquery, statement):
    pipeline.source.run_script(CUSTOMERS + "CREATE SCHEMA private; CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.run_once()
    pipeline.source.run_script(statement)
    pipeline.run_once()
    if "private" in statement:
        assert "still holds it" in erase_customer(pipeline, 1, expected_exit_code=EXIT_REPAIR).log
        pipeline.source.run_script("DELETE FROM private.customer WHERE id = 1")
    erase_customer(pipeline, 1)
    assert bigquery.find_tables_containing("forget-me") == []
    assert pipeline.select(CUSTOMER, "live_view", "name") == [("keep-me 1",)]


PARTITIONED_CUSTOMERS = """
    CREATE TABLE customer (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF customer FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF customer FOR VALUES FROM (10) TO (20);
    INSERT INTO customer VALUES (1, 'forget-me 1'), (2, 'keep-me 1');
"""


@pytest.mark.parametrize("decoder", ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)])
def test_erase_follows_partition_moves(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(PARTITIONED_CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("""
        UPDATE customer SET id = 3, name = 'forget-me 2' WHERE id = 1;
        UPDATE customer SET id = 11 WHERE id = 3;
        UPDATE customer SET id = 4 WHERE id = 11;
        DELETE FROM customer WHERE id = 4;
    """)
    assert parse_version_counts(erase_customer(pipeline, 4)) == {"public_customer__log": 4}
    assert pipeline.select(CUSTOMER, "log_table", "DISTINCT _key", "WHERE _key IS NOT NULL") == [("2",)]
    assert bigquery.find_tables_containing("forget-me") == []
    pipeline.assert_replicated()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["another row", "keep-me 1"], ids=["other_values", "common_values"])
def test_erase_keeps_a_deleted_row_that_only_precedes_the_insert(pipeline, name):
    pipeline.source.run_script(PARTITIONED_CUSTOMERS + "INSERT INTO customer VALUES (3, 'keep-me 1')")
    pipeline.run_once()
    pipeline.source.run_script(f"""
        BEGIN; DELETE FROM customer WHERE id = 2; INSERT INTO customer VALUES (11, '{name}'); COMMIT;
        DELETE FROM customer WHERE id = 11;
    """)
    assert "may have moved between partitions" in erase_customer(pipeline, 11, CUSTOMER, EXIT_NOT_CURRENT).log
    assert pipeline.select(CUSTOMER, "history_view", "id", "ORDER BY id") == [(1,), (2,), (3,)]


@pytest.mark.slow
def test_erase_cannot_be_sure_of_a_move_between_separately_replicated_partitions(pipeline, bigquery):
    pipeline.configure(tables=["public.low", "public.high"])
    pipeline.source.run_script(PARTITIONED_CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE customer SET id = 11 WHERE id = 1; DELETE FROM customer WHERE id = 11")
    assert "from the partition public.low" in erase_customer(pipeline, 11, "public.high", EXIT_NOT_CURRENT).log
    erase_customer(pipeline, 1, "public.low")
    assert bigquery.find_tables_containing("forget-me") == []


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_erase_follows_a_partition_through_detach_and_attach(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(PARTITIONED_CUSTOMERS + "INSERT INTO customer VALUES (3, 'second-row')")
    pipeline.run_once()
    pipeline.source.run_script("ALTER TABLE customer DETACH PARTITION low")
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM low WHERE id = 1")
    erase_customer(pipeline, 1, "public.low")
    assert bigquery.find_tables_containing("forget-me") == []
    pipeline.source.run_script("ALTER TABLE customer ATTACH PARTITION low FOR VALUES FROM (0) TO (10)")
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 3")
    erase_customer(pipeline, 3)
    assert bigquery.find_tables_containing("second-row") == []
    pipeline.assert_replicated()


@pytest.mark.slow
def test_erase_is_sure_of_a_hashed_key_until_the_hash_key_changes(pipeline):
    pipeline.configure(
        hash_key="the first key, of thirty-two bytes", rules=[{"table": CUSTOMER, "hash_columns": ["id"]}]
    )
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 2")
    erase_customer(pipeline, 2)
    pipeline.configure(hash_key="the second key, of thirty-two bytes")
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    assert "hash_key" in erase_customer(pipeline, 1, expected_exit_code=EXIT_NOT_CURRENT).log


@pytest.mark.slow
@pytest.mark.emulated
def test_erase_reports_the_versions_of_a_failed_attempt_and_the_dead_letters(pipeline, bigquery):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    bigquery.control.inject(Fault("refuse_rows", table="*customer__log", marker="forget-me 2", count=None))
    pipeline.source.run_script("UPDATE customer SET name = 'forget-me 2' WHERE id = 1")
    pipeline.run_once(expected_exit_code=None)
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    fault = bigquery.control.inject(Fault("error_after", sql="^DELETE.*__log", reason="invalid"))
    assert parse_version_counts(erase_customer(pipeline, 1)) == {"public_customer__log": 1, "wal2bq_dead_letters": 1}
    assert bigquery.control.hits(fault) == 1
    assert bigquery.fetch_rows(f"SELECT * FROM {pipeline.quote_metadata_table('wal2bq_dead_letters')}") == []


@pytest.mark.slow
def test_erase_cannot_be_sure_of_a_row_that_appeared_while_the_table_was_deselected(pipeline, bigquery):
    pipeline.source.run_script(CUSTOMERS + "CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.run_once()
    pipeline.configure(tables=["public.other"])
    pipeline.run_once()
    pipeline.source.run_script("UPDATE customer SET id = 5 WHERE id = 1")
    pipeline.run_once()
    pipeline.configure(tables=["public.*"])
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer")
    erase_customer(pipeline, 2)
    assert "key may have changed" in erase_customer(pipeline, 5, expected_exit_code=EXIT_NOT_CURRENT).log
    erase_customer(pipeline, 1)
    assert bigquery.find_tables_containing("-me") == []


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_erase_covers_the_rows_of_inheritance_children(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder, tables=[CUSTOMER])
    pipeline.source.run_script(CUSTOMERS)
    pipeline.source.run_script("""
        CREATE TABLE member (PRIMARY KEY (id)) INHERITS (customer); INSERT INTO member VALUES (7, 'forget-me 2');
    """)
    pipeline.run_once()
    pipeline.source.run_script("UPDATE member SET id = 1; DELETE FROM ONLY customer WHERE id = 1")
    assert "still holds it" in erase_customer(pipeline, 1, expected_exit_code=EXIT_REPAIR).log
    pipeline.source.run_script("DELETE FROM member")
    assert parse_version_counts(erase_customer(pipeline, 1)) == {"public_customer__log": 3}
    assert bigquery.find_tables_containing("forget-me") == []


@pytest.mark.slow
def test_erasing_from_a_former_parents_log_causes_no_copy(pipeline):
    pipeline.source.run_script(PARTITIONED_CUSTOMERS)
    pipeline.run_once()
    pipeline.source.run_script("ALTER TABLE customer DETACH PARTITION low")
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM low WHERE id = 1")
    assert "public_customer__log" in parse_version_counts(erase_customer(pipeline, 1, "public.low"))
    pipeline.source.run_script("ALTER TABLE customer RENAME name TO label")
    pipeline.catch_up()
    assert pipeline.get_table(CUSTOMER).copies == 1
