"""Policy tags, masking, row access policies and customer-managed keys."""

import re

import pytest
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

TAG = "projects/1/locations/eu/taxonomies/2/policyTags/3"
KEY = "projects/p/locations/eu/keyRings/r/cryptoKeys/k"
SCHEMA = """
    CREATE TABLE person (id int PRIMARY KEY, email text, age int);
    INSERT INTO person VALUES (1, 'a@example.com', 30), (2, 'b@example.com', 40);
"""

pytestmark = pytest.mark.emulated


def tag_columns(bigquery, table, *names):
    fields = bigquery.get_table(table)["schema"]["fields"]
    fields = [field | ({"policyTags": {"names": [TAG]}} if field["name"] in names else {}) for field in fields]
    bigquery.call("PATCH", "/datasets/{}/tables/{}".format(*table.split(".")), json={"schema": {"fields": fields}})


def list_tagged_columns(bigquery, table):
    return {field["name"] for field in bigquery.get_table(table)["schema"]["fields"] if field.get("policyTags")}


def test_tags_reach_the_log_and_survive_a_rename_and_a_new_replica(pipeline, database, bigquery):
    database.run_script(SCHEMA)
    pipeline.catch_up()
    table = pipeline.get_table("public.person")
    tag_columns(bigquery, table.replica, "id", "email")
    pipeline.catch_up()
    assert list_tagged_columns(bigquery, table.log_table) == {"id", "email", "_key", "_old_key"}

    database.run_script("ALTER TABLE person RENAME email TO address; ALTER TABLE person ADD city text")
    pipeline.catch_up()
    assert list_tagged_columns(bigquery, table.replica) == {"id", "address", "_key"}

    bigquery.delete_table(table.replica)
    pipeline.catch_up()
    assert list_tagged_columns(bigquery, table.replica) == {"id", "address", "_key"}
    assert list_tagged_columns(bigquery, table.log_table) == {"id", "email", "_key", "_old_key"}


@pytest.mark.parametrize("mode", ["merge", pytest.param("append", marks=pytest.mark.slow)])
def test_tags_reach_dead_letters_and_erase_requests(new_pipeline, database, bigquery, mode):
    pipeline = new_pipeline(mode=mode)
    database.run_script(SCHEMA + "CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.run_once()
    table = pipeline.get_table("public.person")
    origin = table.replica if mode == "merge" else table.log_table
    dead_letters = f"{pipeline.changes_dataset}.wal2bq_dead_letters"
    requests = f"{pipeline.changes_dataset}.wal2bq_requests_{pipeline.slot}"
    tag_columns(bigquery, origin, "email")
    database.run_script("DELETE FROM person WHERE id = 1")
    pipeline.run_once()
    assert (list_tagged_columns(bigquery, dead_letters), list_tagged_columns(bigquery, requests)) == ({"reason"}, set())

    # The service is idle, so only the command can tag the requests before it posts the key.
    pipeline.start()
    database.run_script("INSERT INTO other VALUES (1)")
    pipeline.await_replicated(relations=("live_view",))
    tag_columns(bigquery, origin, "id")
    fault = bigquery.control.inject(Fault("fail_job", op="jobs.query", table=requests, reason="invalid"))
    assert pipeline.run_command("erase", "public.person", "--key", '{"id": 1}', expected_exit_code=None).exit_code != 0
    assert bigquery.control.hits(fault) == 1
    assert list_tagged_columns(bigquery, dead_letters) == {"key", "reason"}
    assert list_tagged_columns(bigquery, requests) == {"key"}
    pipeline.run_command("erase", "public.person", "--key", '{"id": 1}')


def test_the_tables_of_verify_are_tagged_before_they_have_rows(new_pipeline, database, bigquery):
    pipeline = new_pipeline(kms_key=KEY)
    database.run_script(SCHEMA)
    pipeline.run_once()
    bigquery.control.configure(required_kms_key=KEY)
    replica = pipeline.get_table("public.person").replica
    tag_columns(bigquery, replica, "id")
    bigquery.query(f"UPDATE {bigquery.quote(replica)} SET age = 0 WHERE id = 1")

    denial = bigquery.control.inject(
        Fault("error", op="tables.patch", table="*.wal2bq_verify_*", reason="accessDenied")
    )
    assert "bigquery.tables.setCategory" in pipeline.run_command("verify", expected_exit_code=None).output
    assert bigquery.control.hits(denial) == 1
    assert not any("INSERT" in job.sql for job in bigquery.control.requests("jobs.query", "*.wal2bq_verify_*"))

    bigquery.control.inject(Fault("error", op="tables.delete", reason="accessDenied", count=None))
    result = pipeline.run_command("verify", expected_exit_code=EXIT_NOT_CURRENT)
    names = re.findall(r"the table (\S+) is left to expire", result.output)
    assert [list_tagged_columns(bigquery, name) for name in names] == [{"k", "h"}] * 2
    assert all("expirationTime" in bigquery.get_table(name) for name in names)
    assert bigquery.fetch_value(f"SELECT STRING_AGG(DISTINCT k) FROM {bigquery.quote(names[1])}") == "1"


@pytest.mark.parametrize("restriction", ["masked", pytest.param("filtered", marks=pytest.mark.slow)])
def test_restricted_rows_are_never_read(pipeline, database, bigquery, restriction):
    database.run_script(SCHEMA)
    pipeline.catch_up()
    table = pipeline.get_table("public.person")
    if restriction == "masked":
        tag_columns(bigquery, table.replica, "email")
        bigquery.control.configure(masked_tags=[TAG])
    else:
        bigquery.control.configure(filtered_tables=[table.log_table])
    for command in ("check", "verify"):
        result = pipeline.run_command(command, expected_exit_code=None)
        assert result.exit_code != 0
        assert "could not read every row and column of" in result.output

    database.run_script("UPDATE person SET age = age + 1")
    pipeline.start().wait_for_log("could not read every row and column of")
    pipeline.stop()
    assert [request.sql for request in bigquery.control.requests("jobs.query") if request.error] == []
    assert sorted(pipeline.select("public.person", "replica", "age")) == [(30,), (40,)]

    bigquery.control.configure(masked_tags=[], filtered_tables=[])
    pipeline.catch_up()


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["tag", "row policy", "none"])
def test_a_protected_table_is_rebuilt_after_a_crash_in_a_merge(pipeline, database, bigquery, policy):
    database.run_script(SCHEMA)
    pipeline.catch_up()
    table = pipeline.get_table("public.person")
    if policy == "tag":
        tag_columns(bigquery, table.replica, "email")
    elif policy == "row policy":
        bigquery.control.configure(row_policy_tables=[table.log_table])
    fault = bigquery.control.inject(Fault("hold_job", op="jobs.query", sql="MERGE ", at="COMMIT"))
    database.run_script("UPDATE person SET age = age + 1")
    pipeline.configure(freshness="1s")
    pipeline.start()
    pipeline.wait_until(lambda: bigquery.control.holding(fault), "the merge reaches its COMMIT")
    pipeline.kill()
    bigquery.control.release(fault)
    request_count = len(bigquery.control.requests("jobs.query"))
    pipeline.catch_up()
    purposes = {request.labels["wal2bq_purpose"] for request in bigquery.control.requests("jobs.query")[request_count:]}
    assert ("rebuild" in purposes, pipeline.get_table("public.person").copies) == (policy != "none", 1)


@pytest.mark.slow
def test_a_merge_whose_bill_is_hidden_stretches_the_freshness(pipeline, database, bigquery):
    database.run_script(SCHEMA)
    pipeline.configure(freshness="auto")
    pipeline.catch_up()
    table = pipeline.get_table("public.person")
    bigquery.control.scale(table.replica, 10**9)
    bigquery.control.configure(row_policy_tables=[table.replica])
    database.run_script("UPDATE person SET age = age + 1")
    pipeline.run_once()
    view = bigquery.quote(f"{pipeline.changes_dataset}.wal2bq_tables")
    assert bigquery.fetch_value(f"SELECT freshness_seconds FROM {view}") == 24 * 3600


@pytest.mark.parametrize("mode", ["merge", pytest.param("upsert", marks=pytest.mark.slow)])
def test_every_table_and_result_has_the_key(new_pipeline, database, bigquery, mode):
    pipeline = new_pipeline(kms_key=KEY, mode=mode)
    for dataset in (bigquery.prefix, pipeline.changes_dataset):
        bigquery.create_dataset(dataset)
    bigquery.control.configure(required_kms_key=KEY)
    database.run_script(SCHEMA + "ALTER TABLE person REPLICA IDENTITY FULL")
    pipeline.run_once()
    database.run_script("TRUNCATE person; INSERT INTO person VALUES (3, 'c', 1); UPDATE person SET age = 2")
    pipeline.run_once()
    pipeline.run_command("verify")
    assert [request.sql for request in bigquery.control.requests("jobs.query") if request.error == "invalid"] == []


@pytest.mark.slow
def test_tables_under_another_key_are_rejected(pipeline, database):
    database.run_script(SCHEMA)
    pipeline.catch_up()
    pipeline.configure(kms_key=KEY)
    assert "bq cp -f --destination_kms_key" in pipeline.run_command("check", expected_exit_code=78).output
    assert "not with --kms-key" in pipeline.run_expecting_failure()


@pytest.mark.slow
def test_check_warns_of_time_partitions_in_upsert_mode(new_pipeline, database):
    database.run_script("CREATE TABLE visit (id int PRIMARY KEY, day date)")
    rule = {"table": "public.visit", "mode": "upsert", "partition": {"column": "day", "by": "month"}}
    assert "over 10 years old" in new_pipeline(rules=[rule]).run_command("check").output
