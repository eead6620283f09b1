"""A table that is no longer replicated leaves the journal only once BigQuery stores none of its rows."""

import pytest

NAMES = ("deleted", "has_log", "has_replica", "renamed", "active")


def create_table(pipeline, name):
    pipeline.source.execute(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1), (2)")


@pytest.mark.parametrize("decoder", ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)])
def test_only_a_record_with_no_stored_rows_is_removed(pipeline, bigquery, decoder):
    pipeline.configure(decoder=decoder)
    for name in NAMES:
        create_table(pipeline, name)
    pipeline.run_once()
    pipeline.source.run_script("DROP TABLE deleted, has_log, has_replica; ALTER TABLE renamed RENAME TO new_name;")
    pipeline.run_once()
    tables = pipeline.get_tables()
    for name in NAMES[:-1]:
        table = tables[f"public.{name}"]
        assert table.state == "not_followed"
        kept = {"has_log": table.log_table, "has_replica": table.replica}.get(name)
        for stored in {table.replica, table.log_table, table.log_table.replace("__log", "__mark")} - {kept}:
            bigquery.delete_table(stored)

    assert "removed public.deleted from the journal" in pipeline.run_once().log
    assert pipeline.get_tables().keys() == tables.keys() - {"public.deleted"}
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    assert bigquery.fetch_value(f"SELECT COUNT(*) FROM {journal} WHERE source_table = 'deleted'") == 0

    create_table(pipeline, "deleted")
    pipeline.run_once()
    pipeline.assert_replicated()
    assert pipeline.get_table("public.deleted").replica == tables["public.deleted"].replica
