"""What `erase` and a scrub must not delete, and what they cannot find by a key."""

import re

import pytest
from harness.compare import Expectation
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

pytestmark = pytest.mark.slow

CUSTOMER = "public.customer"
CUSTOMER_TABLE = "CREATE TABLE customer (id int PRIMARY KEY, name text);"
CUSTOMERS = CUSTOMER_TABLE + "INSERT INTO customer VALUES (1, 'forget-me'), (2, 'keep-me');"
MORE_CUSTOMERS = "INSERT INTO customer SELECT g, g FROM generate_series(10, 20) g;"
HASH_KEY = "a key of thirty-two bytes or more"


def erase_row(pipeline, table=CUSTOMER, key='{"id": 1}', expected_exit_code=0):
    return pipeline.run_command("erase", table, "--key", key, expected_exit_code=expected_exit_code)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_erase_is_sure_of_a_regclass_key_until_names_change(pipeline, is_swapped):
    pipeline.source.run_script("""
        CREATE SCHEMA named; CREATE TABLE named.a (); CREATE TABLE named.b ();
        CREATE TABLE customer (id regclass PRIMARY KEY, name text);
        INSERT INTO customer VALUES ('named.a', 'first'), ('named.b', 'second');
    """)
    pipeline.start()
    pipeline.await_replicated(CUSTOMER)
    if is_swapped:
        pipeline.source.run_script("""
            ALTER TABLE named.a RENAME TO c; ALTER TABLE named.b RENAME TO a; ALTER TABLE named.c RENAME TO b;
        """)
    pipeline.source.run_script("DELETE FROM customer WHERE id = 'named.a'::regclass")
    command = erase_row(pipeline, key='{"id": "named.a"}', expected_exit_code=EXIT_NOT_CURRENT if is_swapped else 0)
    assert ("another name" in command.log) == is_swapped
    surviving_versions = pipeline.select(CUSTOMER, "history_view", "COUNT(*)", "WHERE name = 'first'")
    assert surviving_versions == [(2 if is_swapped else 0,)]


def test_erase_cannot_be_sure_of_a_row_that_was_updated_under_a_renamed_enum_label(pipeline):
    pipeline.source.run_script("""
        CREATE TYPE code AS ENUM ('old'); CREATE TABLE customer (id code PRIMARY KEY, name text);
        INSERT INTO customer VALUES ('old', 'first');
    """)
    pipeline.run_once()
    pipeline.source.run_script("ALTER TYPE code RENAME VALUE 'old' TO 'new'")
    pipeline.source.run_script("UPDATE customer SET name = 'second'")
    pipeline.source.run_script("DELETE FROM customer")
    assert "key may have changed" in erase_row(pipeline, CUSTOMER, '{"id": "new"}', EXIT_NOT_CURRENT).log


@pytest.mark.emulated
@pytest.mark.parametrize("statement", ["DELETE FROM customer", "DROP TABLE customer"])
def test_erase_leaves_neither_the_key_nor_its_digest(pipeline, bigquery, statement):
    pipeline.source.run_script("CREATE TABLE customer (id text PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.start()
    pipeline.await_replicated()
    bigquery.control.inject(Fault("refuse_rows", table="*customer__log", marker="forget-me"))
    pipeline.source.run_script("INSERT INTO customer VALUES ('forget-me')")
    pipeline.await_state(CUSTOMER, "blocked")
    records = bigquery.fetch_rows(f"SELECT record FROM {pipeline.quote_metadata_table(f'wal2bq_slot_{pipeline.slot}')}")
    (digest,) = set(re.findall(r'"digest": ?(\d+)', repr(records)))
    pipeline.source.run_script(statement)
    pipeline.await_state(CUSTOMER, "current", "not_followed")
    erase_row(pipeline, key='{"id": "forget-me"}')
    assert bigquery.find_tables_containing("forget-me") == []
    assert bigquery.find_tables_containing(digest) == []


@pytest.mark.emulated
def test_a_dead_shippers_late_append_is_erased_too(pipeline, bigquery):
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    fault = bigquery.control.inject(Fault("stall", op="append", table="*customer__log"))
    pipeline.start()
    pipeline.source.run_script("UPDATE customer SET name = 'forget-me late' WHERE id = 1")
    pipeline.wait_until(lambda: bigquery.control.holding(fault), "the append to be held")
    pipeline.kill()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    erase_row(pipeline)
    bigquery.control.release()
    pipeline.wait_until(lambda: pipeline.select(CUSTOMER, "log_table", "1", "WHERE id = 1"), "the append")
    pipeline.source.run_script("ALTER TABLE customer RENAME name TO label")
    pipeline.catch_up()
    assert bigquery.find_tables_containing("forget-me") == []
    assert pipeline.get_table(CUSTOMER).copies == 1


@pytest.mark.emulated
@pytest.mark.parametrize("removal", ["erase", "scrub"])
def test_an_abandoned_copy_is_covered(pipeline, bigquery, removal):
    pipeline.configure(transport="load")
    pipeline.source.run_script(CUSTOMERS)
    fault = bigquery.control.inject(Fault("hold_job", op="jobs.load", table="*customer__log"))
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault), "the load job to be held")
    pipeline.kill()
    bigquery.control.release()
    pipeline.wait_until(lambda: bigquery.find_tables_containing("forget-me"), "the load job")
    assert pipeline.select(CUSTOMER, "log_table", "DISTINCT _op") == [("copy",)]
    if removal == "erase":
        pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
        erase_row(pipeline)
        pipeline.assert_replicated()
    else:
        pipeline.configure(rules=[{"table": CUSTOMER, "exclude_columns": ["name"]}])
        pipeline.catch_up(expectation=Expectation(excluded=("name",)))
    assert bigquery.find_tables_containing("forget-me") == []


@pytest.mark.parametrize("is_hashed", [False, True])
def test_erase_cannot_be_sure_after_a_change_of_key_and_keeps_the_row_with_an_equal_former_key(pipeline, is_hashed):
    if is_hashed:
        pipeline.configure(hash_key=HASH_KEY, rules=[{"table": CUSTOMER, "hash_columns": ["id", "code"]}])
    pipeline.source.run_script("""
        CREATE TABLE customer (code int PRIMARY KEY, id int NOT NULL, name text);
        INSERT INTO customer VALUES (2, 1, 'forget-me'), (1, 2, 'keep-me');
    """)
    pipeline.run_once()
    pipeline.source.run_script("ALTER TABLE customer DROP CONSTRAINT customer_pkey, ADD PRIMARY KEY (id)")
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 1")
    assert "another key" in erase_row(pipeline, expected_exit_code=EXIT_NOT_CURRENT).log
    assert pipeline.select(CUSTOMER, "history_view", "name", "ORDER BY name") == [("forget-me",), *[("keep-me",)] * 2]


def rewrite_and_delete(pipeline, statement, is_copied_first):
    """The row with id 2 is deleted after the statement, and before or after the copy that follows it."""
    pipeline.run_once()
    pipeline.source.run_script(statement)
    if is_copied_first:
        pipeline.run_once()
    pipeline.source.run_script("DELETE FROM customer WHERE id = 2")


@pytest.mark.parametrize(
    ("decoder", "setup", "expression", "is_copied_first"),
    [
        ("wal2bq", CUSTOMERS, "id + 1", True),
        ("wal2bq", CUSTOMERS, "3 - id", False),
        ("pgoutput", CUSTOMERS, "3 - id", True),
        ("wal2bq", CUSTOMERS + MORE_CUSTOMERS, "CASE WHEN id < 3 THEN 3 - id ELSE id END", False),
        ("wal2bq", "CREATE TABLE customer (id int PRIMARY KEY); INSERT INTO customer VALUES (1), (2)", "id + 1", False),
    ],
    ids=["shifted", "swapped", "pgoutput", "partial", "key_only"],
)
def test_erase_cannot_be_sure_after_a_rewrite_that_permutes_keys(pipeline, decoder, setup, expression, is_copied_first):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(setup)
    rewrite_and_delete(pipeline, f"ALTER TABLE customer ALTER id TYPE int USING {expression}", is_copied_first)
    assert "key may have changed" in erase_row(pipeline, key='{"id": 2}', expected_exit_code=EXIT_NOT_CURRENT).log

    # A row that began after the rewrite has had no other key.
    pipeline.source.run_script("INSERT INTO customer VALUES (7); DELETE FROM customer WHERE id = 7")
    erase_row(pipeline, key='{"id": 7}')


@pytest.mark.parametrize(
    ("statement", "is_copied_first"),
    [
        ("ALTER TABLE customer ALTER id TYPE bigint", False),
        ("ALTER TABLE customer ALTER name TYPE text USING upper(name), ADD rank serial", True),
        ("UPDATE customer SET id = id + 10; UPDATE customer SET id = 13 - id; ALTER TABLE customer ADD n serial", True),
    ],
    ids=["wider_key", "other_columns", "logged_key_changes"],
)
def test_erase_is_sure_after_a_rewrite_that_keeps_keys(pipeline, statement, is_copied_first):
    pipeline.source.run_script(CUSTOMERS)
    rewrite_and_delete(pipeline, statement, is_copied_first)
    erase_row(pipeline, key='{"id": 2}')
    names = {name.lower() for (name,) in pipeline.select(CUSTOMER, "log_table", "name", "WHERE name IS NOT NULL")}
    assert names == {pipeline.source.fetch_value("SELECT lower(name) FROM customer")}


def test_erase_keeps_the_rows_of_a_table_that_had_its_oid_in_a_former_cluster(new_cluster, new_pipeline):
    scripts = [CUSTOMERS, "CREATE TABLE item (id int PRIMARY KEY, title text); INSERT INTO item VALUES (1, 'desk');"]
    original, restored = (new_cluster().create_database("shop") for _ in range(2))
    original.run_script("".join(reversed(scripts)))
    restored.run_script("".join(scripts))
    assert original.fetch_value("SELECT 'item'::regclass::oid") == restored.fetch_value(
        "SELECT 'customer'::regclass::oid"
    )
    pipeline = new_pipeline(original, decoder="pgoutput")
    pipeline.run_once()
    pipeline.source = restored
    pipeline.configure(source=restored.conninfo())
    pipeline.run_command("resync", "--all")
    restored.run_script("DELETE FROM customer WHERE id = 1")
    erase_row(pipeline)
    assert pipeline.bigquery.find_tables_containing("forget-me") == []
    assert pipeline.select("public.item", "history_view", "title") == [("desk",)] * 2


def test_a_repeated_scrub_keeps_the_hashes_of_an_upsert_replica(pipeline):
    expectation = Expectation(hashed=("name",), hash_key=HASH_KEY)
    pipeline.configure(mode="upsert", hash_key=HASH_KEY)
    pipeline.source.run_script(CUSTOMERS + "ALTER TABLE customer REPLICA IDENTITY FULL")
    pipeline.run_once()
    pipeline.configure(rules=[{"table": CUSTOMER, "hash_columns": ["name"]}])
    pipeline.catch_up(expectation=expectation)
    pipeline.source.run_script("TRUNCATE customer; INSERT INTO customer VALUES (3, 'third')")
    for _ in range(2):
        pipeline.catch_up(expectation=expectation)


def test_a_scrub_keeps_other_writers_values_in_an_adopted_upsert_replica(pipeline, bigquery):
    bigquery.create_dataset(bigquery.prefix)
    adopted = bigquery.quote(f"{bigquery.prefix}.public_customer")
    bigquery.query(f"CREATE TABLE {adopted} (id INT64, name STRING, PRIMARY KEY (id) NOT ENFORCED)")
    pipeline.configure(mode="upsert")
    pipeline.source.run_script(CUSTOMERS + "ALTER TABLE customer REPLICA IDENTITY FULL")
    pipeline.run_once()
    bigquery.query(f"INSERT INTO {adopted} (id, name) VALUES (3, 'another writer')")
    pipeline.configure(rules=[{"table": CUSTOMER, "name": "second", "exclude_columns": ["name"]}])
    pipeline.run_once()
    assert bigquery.fetch_rows(f"SELECT name FROM {adopted} WHERE name IS NOT NULL") == [("another writer",)]
