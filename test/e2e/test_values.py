"""Types, encodings and names that test/cases does not cover."""

import json

import pytest
from harness.postgres import quote

from e2e.shop import ITEM, ITEMS


@pytest.mark.parametrize("decoder", ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("encoding", "word"),
    [("LATIN1", "crème"), pytest.param("WIN1252", "€uro™", marks=pytest.mark.slow), ("EUC_JP", "表ソ港")],
)
def test_other_encodings_are_converted_to_utf8(new_pipeline, cluster, encoding, word, decoder):
    pipeline = new_pipeline(cluster.create_database(encoding=encoding), decoder=decoder)
    table = quote(word)
    pipeline.source.run_script(
        f"""
        CREATE TYPE mood AS ENUM ('{word}');
        CREATE TABLE {table} ({table} text PRIMARY KEY, words text[], doc jsonb, mood mood);
        INSERT INTO {table} VALUES ('{word}', '{{{word},NULL}}', '{{"{word}": 1}}', '{word}'),
          ('{word}!', NULL, NULL, NULL);
        """
    )
    pipeline.run_once()
    pipeline.source.run_script(
        f"""
        DELETE FROM {table} WHERE mood IS NULL;
        INSERT INTO {table} SELECT '{word}?', words[1:1], doc, mood FROM {table};
        ALTER TABLE {table} ADD "{word}2" text DEFAULT '{word}';
        """
    )
    pipeline.catch_up()
    pipeline.source.drop()


@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
@pytest.mark.slow
def test_invalid_utf8_in_sql_ascii_is_flagged_and_preserved(new_pipeline, cluster, decoder):
    pipeline = new_pipeline(cluster.create_database(encoding="SQL_ASCII"), decoder=decoder)
    values = {1: b"caf\xe9", 2: "café".encode(), 3: b"\xff\xfe"}
    insert = "INSERT INTO note VALUES (%s, convert_from(%s, 'SQL_ASCII'))"
    pipeline.source.run_script("CREATE TABLE note (id int PRIMARY KEY, body text)")
    for offset in (0, 10):
        for key, value in values.items():
            pipeline.source.execute(insert, [key + offset, value])
        pipeline.run_once()

    rows = pipeline.select("public.note", "replica", "id, body, _exact")
    stored = {
        key: bytes.fromhex(json.loads(exact)["body"][2:]) if exact else body.encode() for key, body, exact in rows
    }
    assert stored == {key + offset: value for key, value in values.items() for offset in (0, 10)}
    assert {key % 10 for key, _, exact in rows if exact} == {1, 3}
    pipeline.source.drop()


def test_vectors_are_arrays_of_floats(pipeline, cluster):
    if not cluster.has_extension("vector"):
        pytest.skip("this server has no pgvector")
    pipeline.source.run_script("CREATE EXTENSION vector")
    half_type = "halfvec" if pipeline.source.fetch_value("SELECT to_regtype('halfvec')") else "vector"
    pipeline.source.run_script(
        f"""
        CREATE TABLE passage (id int PRIMARY KEY, whole vector(3), half {half_type}(2));
        INSERT INTO passage VALUES (1, '[0.1,-2,3e30]', '[1.5,0.333]'), (2, NULL, NULL);
        """
    )
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO passage SELECT id + 10, whole, half FROM passage")
    pipeline.catch_up()


TABLE_NAMES = [
    ("public", "twin"),
    ("public", "Twin"),
    ("public", "twin__log"),
    ("public", "a_b"),
    ("public_a", "b"),
    ("public", "`; DROP TABLE x; --"),
    ("public", "../../datasets?x=%2F#"),
    ("odd.schema", 'say "hi"$20300101'),
    ("wal2bq", "tables"),
    ("public", "注文"),
]


@pytest.mark.parametrize("one_dataset", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_every_table_name_maps_to_a_stable_unique_name(pipeline, bigquery, one_dataset):
    pipeline.configure(tables=["*"])
    if not one_dataset:
        pipeline.configure(dataset=None, dataset_prefix=bigquery.prefix)

    def create_table(schema, table, index):
        name = quote(schema, table)
        pipeline.source.execute(
            f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}; CREATE TABLE {name} (id int PRIMARY KEY)"
        )
        pipeline.source.execute(f"INSERT INTO {name} VALUES ({index})")

    for index, (schema, table) in enumerate(TABLE_NAMES):
        create_table(schema, table, index)
    pipeline.run_once()
    replicas = {name: table.replica for name, table in pipeline.get_tables().items()}
    assert len(set(replicas.values())) == len(TABLE_NAMES)
    assert replicas["public.注文"].endswith("注文")

    # This one sorts first, and would take another table's name if names were recomputed.
    create_table("public", "a$b", 99)
    for schema, table in TABLE_NAMES:
        pipeline.source.execute(f"UPDATE {quote(schema, table)} SET id = id + 100")
    pipeline.catch_up()
    assert replicas.items() <= {name: table.replica for name, table in pipeline.get_tables().items()}.items()


@pytest.mark.slow
def test_column_names_are_preserved_where_valid_and_are_stable(pipeline):
    pipeline.source.run_script('CREATE TABLE t (id int PRIMARY KEY, "Größe" int, "select" int, "a.b" int, "a$b" int)')
    pipeline.run_once()
    names = pipeline.get_table("public.t").column_names
    assert (names["id"], names["Größe"], names["select"]) == ("id", "Größe", "select")
    pipeline.source.run_script('ALTER TABLE t DROP "a.b", ADD "ID" int; INSERT INTO t VALUES (1, 2, 3, 4, 5);')
    pipeline.catch_up()
    del names["a.b"]
    assert names.items() <= pipeline.get_table("public.t").column_names.items()


def test_a_table_with_no_identity_is_copied_again_only_when_it_must_be(pipeline):
    pipeline.source.run_script("CREATE TABLE click (page text); INSERT INTO click VALUES ('/'), ('/');")
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO click VALUES ('/'), ('/help')")
    pipeline.catch_up()
    assert pipeline.get_table("public.click").copies == 1
    pipeline.source.run_script("DELETE FROM click WHERE page = '/help'")
    assert "REPLICA IDENTITY FULL" in pipeline.catch_up().output
    assert pipeline.get_table("public.click").copies == 2


@pytest.mark.slow
def test_a_repeatedly_stale_table_is_copied_with_backoff_and_not_reported_current(pipeline):
    pipeline.source.run_script("CREATE TABLE click AS SELECT generate_series(1, 20000) AS n;" + ITEMS)
    pipeline.run_once()
    pipeline.start()
    for iteration in range(12):
        pipeline.source.run_script(f"DELETE FROM click WHERE n = {iteration + 1}; UPDATE item SET price = {iteration};")
        pipeline.await_replicated(ITEM, relations=("live_view",))
    table = pipeline.get_table("public.click")
    assert table.copies < 8
    if table.state == "current":
        pipeline.assert_replicated("public.click", relations=("live_view",))


@pytest.mark.slow
def test_a_toast_value_survives_more_key_changes_than_the_recursion_limit(pipeline):
    pipeline.source.run_script(
        """
        CREATE TABLE baton (id int PRIMARY KEY, body text);
        ALTER TABLE baton ALTER body SET STORAGE EXTERNAL;
        INSERT INTO baton VALUES (0, repeat('run', 2000));
        """
    )
    pipeline.run_once()
    pipeline.source.run_script("DO $$ BEGIN FOR i IN 1..700 LOOP UPDATE baton SET id = id + 1; END LOOP; END $$")
    pipeline.catch_up()
