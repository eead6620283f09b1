"""Queries written for Datastream's tables work on the compatibility views."""

import datetime
import json
import re

import pytest

ITEMS = """
    CREATE TABLE item (id int PRIMARY KEY, name text, seen timestamp, tags text[], price money);
    INSERT INTO item VALUES (1, 'a', '2020-01-02 03:04:05', '{x,y}', 1.5), (2, 'b', NULL, NULL, NULL);
"""
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@pytest.fixture
def quote_view(pipeline, bigquery):
    pipeline.configure(datastream_views=f"{bigquery.prefix}_ds")
    return lambda name: bigquery.quote(f"{bigquery.prefix}_ds.{name}")


def get_epoch_milliseconds(source):
    return source.fetch_value("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)")


@pytest.mark.parametrize("mode", ["merge", "upsert"])
def test_merge_schema(pipeline, bigquery, quote_view, mode):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(ITEMS + "ALTER TABLE item REPLICA IDENTITY FULL;")
    pipeline.run_once()
    before = get_epoch_milliseconds(pipeline.source)
    pipeline.source.run_script("UPDATE item SET name = 'c' WHERE id = 2")
    after = get_epoch_milliseconds(pipeline.source)
    pipeline.run_once()

    def check():
        types, (one, two) = bigquery.fetch_result(f"SELECT * FROM {quote_view('public_item')} ORDER BY id")
        assert list(types.values()) == ["INT64", "STRING", "TIMESTAMP", "JSON", "FLOAT64", "RECORD"]
        assert one["seen"] == datetime.datetime(2020, 1, 2, 3, 4, 5, tzinfo=datetime.UTC)
        assert (json.loads(one["tags"]), one["price"], two["tags"], two["name"]) == (["x", "y"], 1.5, None, "c")
        assert list(two["datastream_metadata"]) == ["uuid", "source_timestamp"]
        assert before <= two["datastream_metadata"]["source_timestamp"] <= after
        assert UUID.fullmatch(two["datastream_metadata"]["uuid"])

    pipeline.wait_until_passes(check)


def test_views_track_schema_changes_with_a_dataset_per_schema(pipeline, bigquery, quote_view):
    pipeline.configure(dataset=None, dataset_prefix=bigquery.prefix)
    pipeline.source.run_script("CREATE TABLE visit (page text); ALTER TABLE visit REPLICA IDENTITY FULL;")
    pipeline.run_once()
    pipeline.source.run_script("ALTER TABLE visit ADD t timestamp; INSERT INTO visit VALUES ('/', now());")
    pipeline.run_once()

    view = f"{bigquery.prefix}_ds_public.visit"
    assert bigquery.get_column_types(view)["t"] == "TIMESTAMP"
    assert bigquery.fetch_rows(f"SELECT page, datastream_metadata.is_deleted FROM {bigquery.quote(view)}") == [
        ("/", False)
    ]


def test_append_only_schema(pipeline, bigquery, quote_view):
    pipeline.configure(mode="append")
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    pipeline.source.run_script(
        """
        UPDATE item SET name = 'c' WHERE id = 1;
        UPDATE item SET id = 3 WHERE id = 1;
        BEGIN; DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (2, 'd'); COMMIT;
        """
    )
    pipeline.run_once()

    order = "datastream_metadata.source_timestamp {0}, datastream_metadata.change_sequence_number {0}"
    events = bigquery.query(f"SELECT * FROM {quote_view('public_item')} ORDER BY id, {order.format('ASC')}")
    assert [(row["id"], row["name"], row["datastream_metadata"]["change_type"]) for row in events] == [
        (1, "a", "INSERT"),
        (1, "c", "UPDATE-INSERT"),
        (1, "c", "UPDATE-DELETE"),
        (2, "b", "INSERT"),
        (2, "b", "DELETE"),
        (2, "d", "INSERT"),
        (3, "c", "UPDATE-INSERT"),
    ]
    assert len({row["datastream_metadata"]["uuid"] for row in events}) == len(events)

    latest = f"""
        SELECT id, name FROM (
          SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY {order.format("DESC")}) AS n
          FROM {quote_view("public_item")})
        WHERE n = 1 AND datastream_metadata.change_type NOT IN ('DELETE', 'UPDATE-DELETE') ORDER BY id
    """
    assert bigquery.fetch_rows(latest) == pipeline.source.fetch_rows("SELECT id, name FROM item ORDER BY id")


def test_an_existing_datastream_table_is_never_replaced(pipeline, bigquery, quote_view):
    bigquery.create_dataset(f"{bigquery.prefix}_ds")
    bigquery.query(f"CREATE TABLE {quote_view('public_item')} AS SELECT 7 AS id")
    pipeline.source.run_script(ITEMS)

    assert f"{bigquery.prefix}_ds.public_item" in pipeline.run_expecting_failure()
    assert bigquery.fetch_rows(f"SELECT * FROM {quote_view('public_item')}") == [(7,)]

    bigquery.delete_table(f"{bigquery.prefix}_ds.public_item")
    pipeline.catch_up()
    assert bigquery.fetch_rows(f"SELECT id FROM {quote_view('public_item')} ORDER BY id") == [(1,), (2,)]
