"""`wal2bq resync` with --where or with a partition replaces those rows, and no others."""

import pytest
from harness.drift import get_writable_table
from harness.shipper import EXIT_NOT_CURRENT, EXIT_USAGE

pytestmark = pytest.mark.emulated

slow = pytest.mark.slow

ITEM = "public.item"
ITEMS = """
    CREATE TABLE item (id int PRIMARY KEY, region text, label text);
    ALTER TABLE item REPLICA IDENTITY FULL;
    INSERT INTO item SELECT g, CASE WHEN g < 10 THEN 'east' ELSE 'west' END, 'right' FROM generate_series(1, 15) g;
"""


def add_extra_row(pipeline, stored, model_id, extra_id):
    extra = f"{extra_id} AS id, '{extra_id}' AS _key, CONCAT(_pos, '0') AS _pos"
    pipeline.bigquery.query(f"INSERT INTO {stored} SELECT * REPLACE ({extra}) FROM {stored} WHERE id = {model_id}")


def find_differing_ids(pipeline, columns="id, label"):
    relation = "replica" if pipeline.settings.get("mode") == "upsert" else "live_view"
    actual = set(pipeline.select(ITEM, relation, columns))
    return {row[0] for row in actual ^ set(pipeline.source.fetch_rows(f"SELECT {columns} FROM item"))}


@pytest.mark.parametrize(
    ("mode", "decoder", "has_service"),
    [
        ("merge", "wal2bq", False),
        pytest.param("append", "pgoutput", True, marks=slow),
        pytest.param("upsert", "wal2bq", True, marks=slow),
    ],
)
def test_where_replaces_the_rows_that_match_on_either_side(pipeline, bigquery, mode, decoder, has_service):
    pipeline.configure(mode=mode, decoder=decoder)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    stored = get_writable_table(pipeline, ITEM)
    add_extra_row(pipeline, stored, 4, 104)
    add_extra_row(pipeline, stored, 14, 114)
    bigquery.query(f"""
        UPDATE {stored} SET label = 'wrong' WHERE id IN (1, 11);
        UPDATE {stored} SET region = IF(id = 3, 'west', 'east') WHERE id IN (3, 13);
        DELETE FROM {stored} WHERE id IN (2, 12)
    """)
    if has_service:
        pipeline.start()
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")

    command = pipeline.run_command("resync", ITEM, "--where", "region ~ '^e' AND ')' <> $$;$$ -- (")
    assert "rows replaced: 5" in command.log
    assert find_differing_ids(pipeline, "id, region, label") == {11, 12, 114}
    assert pipeline.get_table(ITEM).copies == 1


def test_where_takes_only_one_expression_and_cannot_write(pipeline):
    pipeline.source.run_script(ITEMS + "CREATE SEQUENCE counter")
    pipeline.run_once()
    for condition in (
        "id = 1) OR (true",
        "true THEN true END OR CASE WHEN true",
        "true; DELETE FROM public.item",
        "true) TO STDOUT; COMMIT; DELETE FROM public.item; COPY (SELECT WHERE (true",
        "true /*",
        "id",
        "absent = 1",
        "",
    ):
        pipeline.run_command("resync", ITEM, "--where", condition, expected_exit_code=EXIT_USAGE)
    pipeline.run_command("resync", "--all", "--where", "true", expected_exit_code=EXIT_USAGE)
    writing = "nextval('public.counter') > 0"
    command = pipeline.run_command("resync", ITEM, "--where", writing, expected_exit_code=EXIT_NOT_CURRENT)
    assert "read-only transaction" in command.log
    assert pipeline.source.fetch_rows("SELECT count(*), (SELECT is_called FROM counter) FROM item") == [(15, False)]


@slow
def test_stored_values_are_evaluated_with_their_source_types(pipeline, bigquery):
    pipeline.configure(hash_key="k" * 32, rules=[{"table": ITEM, "hash_columns": ["email"]}])
    pipeline.source.run_script("""
        CREATE TYPE size AS ENUM ('small', 'large');
        CREATE TABLE item (id int PRIMARY KEY, label text, size size, due date, at timestamptz, price numeric,
                           code bytea, "Notes" jsonb, email text);
        INSERT INTO item VALUES
            (1, 'right', 'large', 'infinity', '2030-01-02 03:04:05.6Z', 1.5, '\\x00ff', '{"a": [1]}', 'a@example.com'),
            (2, 'right', 'small', '2030-01-01', NULL, NULL, NULL, NULL, NULL),
            (3, 'right', 'small', '2030-01-01', NULL, NULL, NULL, NULL, NULL);
    """)
    pipeline.run_once()
    stored = get_writable_table(pipeline, ITEM)
    for row_id in (1, 2, 3):
        add_extra_row(pipeline, stored, row_id, 100 + row_id)
    bigquery.query(f"UPDATE {stored} SET size = 'invalid' WHERE id = 103")

    condition = """
        size > 'small' AND due = 'infinity' AND at = '2030-01-02 03:04:05.6Z' AND price = 1.5 AND code = '\\x00ff'
        AND "Notes" @> '{"a": [1]}' OR size IS NULL
    """
    pipeline.run_command("resync", ITEM, "--where", condition)
    assert find_differing_ids(pipeline) == {102}

    # BigQuery has only the hash, so every stored row that differs counts as a match.
    pipeline.run_command("resync", ITEM, "--where", "email = 'a@example.com'")
    assert find_differing_ids(pipeline) == set()


@slow
def test_where_backfills_part_of_a_table_that_was_never_copied(pipeline):
    pipeline.configure(no_copy=True)
    pipeline.source.run_script(ITEMS + "CREATE SCHEMA other; CREATE TABLE other.chosen AS VALUES (1), (2)")
    pipeline.run_once()
    pipeline.run_command("resync", ITEM, "--where", "id IN (TABLE other.chosen)")
    assert pipeline.select(ITEM, "replica", "id", "ORDER BY id") == [(1,), (2,)]


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_resync_of_a_partition_in_upsert_mode(pipeline, bigquery, decoder):
    pipeline.configure(mode="upsert", decoder=decoder)
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, label varchar(10)) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (10) PARTITION BY HASH (id);
        CREATE TABLE low0 PARTITION OF low FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE low1 PARTITION OF low FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE high PARTITION OF item DEFAULT;
        INSERT INTO item VALUES (1, 'right'), (3, 'right'), (11, 'right');
    """)
    pipeline.run_once()
    stored = get_writable_table(pipeline, ITEM)
    add_extra_row(pipeline, stored, 1, 2)
    add_extra_row(pipeline, stored, 11, 12)
    bigquery.query(f"UPDATE {stored} SET label = 'wrong' WHERE TRUE")
    pipeline.run_command("resync", "public.low")
    assert find_differing_ids(pipeline) == {11, 12}
    pipeline.run_command("resync", "public.high")
    pipeline.assert_replicated()
    assert pipeline.get_table(ITEM).copies == 1


@slow
@pytest.mark.parametrize(("mode", "decoder"), [("merge", "wal2bq"), ("append", "pgoutput")])
def test_resync_of_an_inheritance_child_replaces_only_its_rows(pipeline, bigquery, mode, decoder):
    pipeline.configure(mode=mode, decoder=decoder, tables=[ITEM])
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, label text);
        CREATE TABLE first (PRIMARY KEY (id)) INHERITS (item);
        CREATE TABLE second (PRIMARY KEY (id)) INHERITS (item);
        INSERT INTO item VALUES (1, 'right'); INSERT INTO first VALUES (2, 'right');
        INSERT INTO second VALUES (3, 'right');
    """)
    pipeline.run_once()
    stored = get_writable_table(pipeline, ITEM)
    add_extra_row(pipeline, stored, 2, 102)
    add_extra_row(pipeline, stored, 3, 103)
    bigquery.query(f"UPDATE {stored} SET label = 'wrong' WHERE _key IS NOT NULL")
    pipeline.run_command("resync", "public.first")
    assert find_differing_ids(pipeline) == {1, 3, 103}
    pipeline.run_command("resync", ITEM, "--where", "id >= 3")
    assert find_differing_ids(pipeline) == ({1} if mode == "append" else set())
