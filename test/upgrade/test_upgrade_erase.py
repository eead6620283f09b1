"""The baseline revision did not record which relations have had a table's name."""

import pytest
from harness.shipper import EXIT_NOT_CURRENT

from upgrade import scenario

pytestmark = [pytest.mark.emulated, pytest.mark.slow]


def trim_journal(pipeline):
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    pipeline.bigquery.query(f"DELETE FROM {journal} WHERE stem IS NOT NULL AND STRPOS(record, 'hash_key_digest') = 0")


def test_erase_cannot_be_sure_of_a_former_name_that_another_table_took(new_cluster, new_pipeline, monkeypatch):
    baseline_directory = scenario.build_baseline()
    pipeline = new_pipeline(new_cluster({}).create_database(), decoder="pgoutput")
    pipeline.source.run_script("""
        CREATE TABLE person (id int PRIMARY KEY, name text); INSERT INTO person VALUES (1, 'a'), (2, 'b');
        CREATE TABLE alike (LIKE person INCLUDING ALL); INSERT INTO alike TABLE person;
        CREATE TABLE item (id int PRIMARY KEY, title text); INSERT INTO item TABLE person;
    """)
    with monkeypatch.context() as patch:
        patch.setenv("WAL2BQ_SHIPPER", str(baseline_directory / "shipper/wal2bq"))
        pipeline.run_once()
        pipeline.source.run_script(
            "ALTER TABLE person RENAME TO archive; CREATE TABLE person (LIKE archive INCLUDING ALL)"
        )
        pipeline.run_once()
    pipeline.source.run_script("DELETE FROM archive; DELETE FROM alike; DELETE FROM item")

    def erase_row(table, key, expected_exit_code):
        return pipeline.run_command("erase", table, "--key", f'{{"id": {key}}}', expected_exit_code=expected_exit_code)

    assert "public_person__log may hold it" in erase_row("public.archive", 1, EXIT_NOT_CURRENT).log
    erase_row("public.alike", 1, 0)

    # Once the journal is trimmed, the columns are evidence.
    trim_journal(pipeline)
    assert "public_person__log may hold it" in erase_row("public.archive", 2, EXIT_NOT_CURRENT).log
    erase_row("public.item", 2, 0)


def test_erase_finds_former_names_that_a_trimmed_journal_lacks(new_cluster, new_pipeline, monkeypatch):
    """The columns of the renamed table and of its successor diverge, and a replica is left under an earlier name."""
    baseline_directory = scenario.build_baseline()
    pipeline = new_pipeline(new_cluster({}).create_database(), decoder="pgoutput")
    pipeline.source.run_script("""
        CREATE TABLE person (id int PRIMARY KEY, name text, is_active bool);
        INSERT INTO person VALUES (1, 'a', true), (2, 'b', true);
        CREATE TABLE item (id int PRIMARY KEY, name text, is_active bool, price int);
        INSERT INTO item VALUES (1, 'desk', true, 5);
        CREATE TABLE visit (id int PRIMARY KEY, page text); INSERT INTO visit VALUES (1, '/');
    """)
    with monkeypatch.context() as patch:
        patch.setenv("WAL2BQ_SHIPPER", str(baseline_directory / "shipper/wal2bq"))
        pipeline.run_once()
        pipeline.source.run_script("""
            ALTER TABLE person RENAME TO archive; ALTER TABLE archive ADD archived_at date;
            CREATE TABLE person (id int PRIMARY KEY, email text);
        """)
        pipeline.configure(rules=[{"table": "public.visit", "name": "second"}])
        pipeline.run_once()
    pipeline.source.run_script("DELETE FROM archive; DELETE FROM item; DELETE FROM visit")
    pipeline.run_once()
    trim_journal(pipeline)

    def erase_row(table, expected_exit_code):
        return pipeline.run_command("erase", table, "--key", '{"id": 1}', expected_exit_code=expected_exit_code)

    assert "public_person__log may hold it" in erase_row("public.archive", EXIT_NOT_CURRENT).log
    assert "public_visit holds its key" in erase_row("public.visit", EXIT_NOT_CURRENT).log
    erase_row("public.item", 0)
