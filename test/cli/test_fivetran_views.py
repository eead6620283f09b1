"""Soft deletes as other tools see them: the Fivetran and Datastream views, and the exported models."""

import json

import pytest

ITEMS = """
    CREATE TABLE item (id int PRIMARY KEY, seen timestamp, tags text[], _fivetran_synced text);
    ALTER TABLE item REPLICA IDENTITY FULL;
    INSERT INTO item VALUES (1, '2020-01-02 03:04:05', '{x,y}', 'own'), (2, NULL, NULL, NULL);
"""
SOFT_RULES = [{"table": "public.item", "deletes": "soft"}]


def test_views_and_models_of_a_table_with_soft_deletes(pipeline, bigquery, tmp_path):
    views = f"{bigquery.prefix}_ft"
    pipeline.configure(dataset=None, dataset_prefix=bigquery.prefix, rules=SOFT_RULES)
    pipeline.configure(fivetran_views=views, datastream_views=f"{bigquery.prefix}_ds")
    pipeline.source.run_script(ITEMS + "CREATE TABLE visit (page text); ALTER TABLE visit REPLICA IDENTITY FULL;")
    assert "merge, soft deletes" in pipeline.run_command("check").output
    pipeline.run_once()
    before = pipeline.source.fetch_value("SELECT clock_timestamp()")
    pipeline.source.run_script("DELETE FROM item WHERE id = 1")
    after = pipeline.source.fetch_value("SELECT clock_timestamp()")
    pipeline.run_once()

    types, (one, two) = bigquery.fetch_result(f"SELECT * FROM {bigquery.quote(f'{views}_public.item')} ORDER BY id")
    assert types == {
        "id": "INT64",
        "seen": "DATETIME",
        "tags": "JSON",
        "src_fivetran_synced": "STRING",
        "_fivetran_deleted": "BOOL",
        "_fivetran_synced": "TIMESTAMP",
    }
    assert (one["_fivetran_deleted"], json.loads(one["tags"]), two["_fivetran_deleted"]) == (True, ["x", "y"], False)
    assert before <= one["_fivetran_synced"] <= after
    assert "_fivetran_id" in bigquery.get_column_types(f"{views}_public.visit")
    assert bigquery.fetch_rows(f"SELECT id FROM {bigquery.quote(f'{bigquery.prefix}_ds_public.item')}") == [(2,)]

    pipeline.configure(rules=None)
    for tool in ("dataform", "dbt"):
        pipeline.run_command("export", tool, str(tmp_path / tool))
        models = tmp_path.glob(f"{tool}/*/staging/stg_*.sql*")
        assert [path.stem for path in models if "`_is_deleted`," in path.read_text()] == ["stg_public__item"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["merge", "append", "upsert"])
def test_views_are_added_to_a_table_with_hard_deletes_and_restored(pipeline, bigquery, mode):
    view = f"{bigquery.prefix}_ft.public_item"
    query = f"SELECT id, _fivetran_deleted FROM {bigquery.quote(view)}"
    pipeline.configure(mode=mode)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script("DELETE FROM item WHERE id = 1")
    pipeline.configure(fivetran_views=f"{bigquery.prefix}_ft")
    pipeline.run_once()
    bigquery.delete_table(view)
    pipeline.run_once()
    pipeline.wait_until(lambda: bigquery.fetch_rows(query) == [(2, False)], "the view to show the remaining row")


@pytest.mark.parametrize("suffix", ["", "_changes", "_ds"])
def test_the_views_need_a_dataset_of_their_own(pipeline, bigquery, suffix):
    pipeline.configure(fivetran_views=bigquery.prefix + suffix, datastream_views=f"{bigquery.prefix}_ds")
    assert "Give --fivetran-views another dataset" in pipeline.run_expecting_failure()
