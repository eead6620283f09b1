"""The compacted table that bounds the cost of a live view in append mode."""

import json

import pytest

from e2e.test_governance import list_tagged_columns, tag_columns

pytestmark = pytest.mark.emulated
DAY = 24 * 3600
ACCOUNT = "public.account"
ACCOUNTS = """
    CREATE TABLE account (id int PRIMARY KEY, balance int, secret text);
    INSERT INTO account SELECT g, 0, 'secret-' || g FROM generate_series(1, 1200) g;
"""
UPDATE = "UPDATE account SET balance = balance + 1"


def create_compacted_table(pipeline):
    """Returns its name."""
    pipeline.configure(mode="append")
    pipeline.source.run_script(ACCOUNTS)
    pipeline.run_once()
    assert "public_account__compacted" not in pipeline.bigquery.list_tables(pipeline.changes_dataset)
    pipeline.source.run_script(UPDATE)
    pipeline.catch_up()
    return f"{pipeline.changes_dataset}.public_account__compacted"


def test_the_live_views_bill_does_not_grow_with_the_log(pipeline, bigquery):
    create_compacted_table(pipeline)
    table = pipeline.get_table(ACCOUNT)
    bigquery.control.scale(table.log_table, 10_000)
    bills = []
    for _ in range(5):
        bigquery.control.advance(2 * DAY)
        pipeline.source.run_script(UPDATE)
        pipeline.run_once()
        job = bigquery.control.bigquery().query(
            f"SELECT SUM(balance) FROM {bigquery.quote(table.live_view)}", location=bigquery.location
        )
        job.result()
        bills.append(job.total_bytes_billed)
    assert bills[-1] <= 1.05 * bills[1], bills
    pipeline.assert_replicated()
    assert (table.replica, pipeline.select(ACCOUNT, "history_view", "COUNT(*)")) == (None, [(7 * 1200,)])


@pytest.mark.slow
def test_few_changes_cause_no_merge_and_a_deleted_compacted_table_is_rebuilt(pipeline, bigquery):
    compacted = bigquery.quote(create_compacted_table(pipeline))
    pipeline.source.run_script("DELETE FROM account WHERE id = 1; UPDATE account SET id = 0 WHERE id = 2")
    pipeline.catch_up()
    assert bigquery.fetch_value(f"SELECT COUNT(*) FROM {compacted}") == 1200
    pipeline.run_command("verify")

    bigquery.query(f"UPDATE {compacted} SET balance = -1 WHERE id = 9")
    assert pipeline.run_command("verify", expected_exit_code=None).exit_code != 0
    bigquery.query(f"DROP TABLE {compacted}")
    pipeline.catch_up()
    pipeline.source.run_script("ALTER TABLE account RENAME balance TO amount; ALTER TABLE account ADD note text")
    pipeline.catch_up()
    assert pipeline.get_table(ACCOUNT).copies == 1


@pytest.mark.slow
@pytest.mark.parametrize("later_mode", ["append", "merge"])
def test_erase_and_scrub_cover_the_compacted_table(pipeline, bigquery, later_mode):
    compacted = bigquery.quote(create_compacted_table(pipeline))
    pipeline.configure(mode=later_mode)
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM account WHERE id = 7")
    pipeline.run_command("erase", ACCOUNT, "--key", json.dumps({"id": 7}))
    assert bigquery.fetch_rows(f"SELECT COUNT(*), COUNTIF(id = 7) FROM {compacted}") == [(1199, 0)]
    pipeline.catch_up()

    pipeline.configure(rules=[{"table": ACCOUNT, "exclude_columns": ["secret"]}])
    pipeline.run_once()
    rows = bigquery.fetch_rows(f"SELECT * FROM {compacted}")
    assert len(rows) == 1199 and "secret-" not in repr(rows)


@pytest.mark.slow
def test_the_logs_policy_tags_reach_the_compacted_table(pipeline, bigquery):
    compacted = create_compacted_table(pipeline)
    tag_columns(bigquery, pipeline.get_table(ACCOUNT).log_table, "secret")
    pipeline.run_once()
    assert list_tagged_columns(bigquery, compacted) == {"secret"}


def is_compacted(pipeline, compacted):
    """Asserts that the live view reads the compacted table exactly if that exists."""
    bigquery, name = pipeline.bigquery, compacted.split(".")[1]
    is_read = name in bigquery.get_table(pipeline.get_table(ACCOUNT).live_view)["view"]["query"]
    assert is_read == (name in bigquery.list_tables(pipeline.changes_dataset))
    return is_read


def test_a_log_is_compacted_only_while_it_has_no_row_policy(pipeline, bigquery):
    compacted = create_compacted_table(pipeline)
    bigquery.control.configure(row_policy_tables=[pipeline.get_table(ACCOUNT).log_table])
    pipeline.source.run_script(UPDATE)
    pipeline.catch_up()
    assert not is_compacted(pipeline, compacted)

    bigquery.control.configure(row_policy_tables=[])
    pipeline.catch_up()
    assert is_compacted(pipeline, compacted)


@pytest.mark.slow
def test_an_earlier_row_policy_prevents_the_compacted_table(pipeline, bigquery):
    bigquery.control.configure(row_policy_tables=[f"{pipeline.changes_dataset}.public_account__log"])
    compacted = create_compacted_table(pipeline)
    assert not is_compacted(pipeline, compacted)
    assert bigquery.control.requests("tables.insert", compacted) == []


@pytest.mark.slow
def test_the_compacted_table_is_deleted_although_the_row_policy_excludes_the_shipper(pipeline, bigquery):
    compacted = create_compacted_table(pipeline)
    bigquery.control.configure(filtered_tables=[pipeline.get_table(ACCOUNT).log_table])
    pipeline.start().wait_for_log("is not compacted while its log has a row access policy")
    pipeline.stop()
    assert not is_compacted(pipeline, compacted)

    bigquery.control.configure(filtered_tables=[])
    pipeline.catch_up()
