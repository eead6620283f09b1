"""Replica names, partitioning and clustering, and the adoption of existing tables."""

import datetime
import json

import pytest
from harness.compare import Expectation

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS

EVENT = "public.event"
EVENTS = """
    CREATE TABLE event (event_id SERIAL PRIMARY KEY, creation_timestamp TIMESTAMPTZ NOT NULL, event_data JSONB);
    INSERT INTO event (creation_timestamp, event_data)
    SELECT now() - make_interval(days => age), jsonb_build_object('age', age) FROM unnest('{0,1,2,30}'::int[]) age;
"""
EVENT_CHANGES = """
    INSERT INTO event (creation_timestamp) VALUES (now());
    UPDATE event SET creation_timestamp = creation_timestamp - interval '2 days' WHERE event_id = 1;
    DELETE FROM event WHERE event_id = 2;
    UPDATE event SET event_data = '"touched after it expired"' WHERE event_id = 4;
"""
WEEK_MS = str(7 * 24 * 3600 * 1000)
RECENT = "creation_timestamp > now() - interval '7 days'"


def test_the_config_decides_the_layout(pipeline, bigquery):
    layout = {
        "dataset": f"{bigquery.prefix}_elsewhere",
        "name": "happenings",
        "partition": {"column": "creation_timestamp", "by": "month"},
        "cluster": ["creation_timestamp", "event_id"],
        "labels": {"team": "growth"},
    }
    ranges = {"partition": {"column": "id", "start": 0, "end": 100, "interval": 10}, "cluster": []}
    pipeline.configure(rules=[{"table": EVENT, **layout}, {"table": ITEM, **ranges}])
    pipeline.source.run_script(EVENTS + ITEMS + "COMMENT ON COLUMN item.name IS 'What the \"label\" says';")
    pipeline.run_once()
    pipeline.source.run_script(EVENT_CHANGES + ITEM_CHANGES + "INSERT INTO item VALUES (-5), (5000);")
    pipeline.catch_up()

    events = bigquery.get_table(f"{bigquery.prefix}_elsewhere.happenings")
    assert events["timePartitioning"] == {"type": "MONTH", "field": "creation_timestamp"}
    assert events["clustering"]["fields"] == ["creation_timestamp", "event_id"]
    assert events["labels"]["team"] == "growth"
    items = bigquery.get_table(pipeline.get_table(ITEM).replica)
    assert items["rangePartitioning"] == {"field": "id", "range": {"start": "0", "end": "100", "interval": "10"}}
    assert "clustering" not in items
    assert items["schema"]["fields"][1]["description"] == 'What the "label" says'


@pytest.mark.emulated
def test_defaults_cluster_on_the_key_and_inherit_no_expiry(pipeline, bigquery):
    for dataset in (bigquery.prefix, pipeline.changes_dataset):
        bigquery.create_dataset(dataset, defaultTableExpirationMs=WEEK_MS, defaultPartitionExpirationMs=WEEK_MS)
    pipeline.configure(rules=[{"table": EVENT, "partition": {"column": "creation_timestamp", "by": "day"}}])
    pipeline.source.run_script(ITEMS + EVENTS + "CREATE TABLE blob (k bytea PRIMARY KEY);")
    pipeline.catch_up()
    assert bigquery.get_table(pipeline.get_table(ITEM).replica)["clustering"]["fields"][0] == "id"
    for dataset in bigquery.list_datasets():
        for name in bigquery.list_tables(dataset):
            table = bigquery.get_table(f"{dataset}.{name}")
            assert "expirationTime" not in table, name
            assert "expirationMs" not in table.get("timePartitioning", {}), name


@pytest.mark.emulated
@pytest.mark.slow
def test_new_datasets_get_the_kms_key(pipeline, bigquery):
    key = "projects/p/locations/europe/keyRings/r/cryptoKeys/k"
    pipeline.configure(kms_key=key)
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    keys = [
        bigquery.call("GET", f"/datasets/{name}")["defaultEncryptionConfiguration"] for name in bigquery.list_datasets()
    ]
    assert keys == [{"kmsKeyName": key}] * 2


@pytest.mark.parametrize(
    ("layout", "expected_text"),
    [
        ({"partition": {"column": "name", "by": "day"}}, "name"),
        ({"partition": {"column": "missing", "by": "day"}}, "missing"),
        ({"partition": {"column": "day", "by": "hour"}}, "day"),
        ({"partition": {"column": "id", "start": 0, "end": 10**9, "interval": 1}}, "partition"),
        ({"cluster": ["ratio"]}, "ratio"),
        ({"cluster": ["id", "name", "price", "day", "n"]}, "cluster"),
        ({"labels": {"Team Name": "x"}}, "Team Name"),
    ],
)
def test_an_invalid_layout_is_rejected_at_startup(pipeline, layout, expected_text):
    pipeline.configure(rules=[{"table": ITEM, **layout}])
    pipeline.source.run_script(ITEMS + "ALTER TABLE item ADD day date, ADD ratio float8, ADD n int;")
    assert expected_text in pipeline.run_expecting_failure()
    assert pipeline.get_slot_value("slot_name") is None


def test_expiry_and_a_required_filter_break_neither_merges_nor_verify(pipeline, bigquery):
    partition = {"column": "creation_timestamp", "by": "day", "expiry_days": 7, "require_filter": True}
    pipeline.configure(rules=[{"table": EVENT, "partition": partition}])
    pipeline.source.run_script(EVENTS)
    pipeline.run_once()
    pipeline.source.run_script(EVENT_CHANGES)
    pipeline.run_once()
    table = bigquery.get_table(pipeline.get_table(EVENT).replica)
    assert (table["requirePartitionFilter"], table["timePartitioning"]["expirationMs"]) == (True, WEEK_MS)
    rows = pipeline.select(
        EVENT, "replica", "event_id, creation_timestamp", "WHERE creation_timestamp > '2000-01-01' ORDER BY 1"
    )
    assert rows == pipeline.source.fetch_rows(
        f"SELECT event_id, creation_timestamp FROM event WHERE {RECENT} ORDER BY 1"
    )
    pipeline.run_command("verify")


@pytest.mark.slow
def test_a_row_moved_out_of_an_expired_partition_keeps_its_toast_value(pipeline):
    pipeline.configure(
        rules=[{"table": EVENT, "partition": {"column": "creation_timestamp", "by": "day", "expiry_days": 7}}]
    )
    pipeline.source.run_script(
        EVENTS
        + "ALTER TABLE event ALTER event_data SET STORAGE EXTERNAL;"
        + "UPDATE event SET event_data = to_jsonb(repeat('e', 5000));"
    )
    pipeline.run_once()
    pipeline.source.run_script("UPDATE event SET creation_timestamp = now() WHERE event_id = 4")
    pipeline.catch_up(expectation=Expectation(where=RECENT))


def create_event_table(bigquery, columns="event_id STRING NOT NULL, creation_timestamp TIMESTAMP, event_data STRING"):
    bigquery.create_dataset(bigquery.prefix)
    table = bigquery.quote(f"{bigquery.prefix}.event")
    bigquery.query(f"CREATE TABLE {table} ({columns}) PARTITION BY DATE(creation_timestamp)")
    bigquery.query(f"ALTER TABLE {table} ADD PRIMARY KEY (event_id) NOT ENFORCED")
    bigquery.query(f"ALTER TABLE {table} SET OPTIONS (partition_expiration_days = 7)")
    return table


@pytest.mark.parametrize("mode", ["merge", "upsert"])
def test_an_adopted_table_keeps_its_types_and_layout(pipeline, bigquery, mode):
    table = create_event_table(bigquery)
    before = bigquery.get_table(f"{bigquery.prefix}.event")
    pipeline.configure(mode=mode, rules=[{"table": EVENT, "name": "event"}])
    pipeline.source.run_script(EVENTS + ("ALTER TABLE event REPLICA IDENTITY FULL;" if mode == "upsert" else ""))
    pipeline.run_once()
    pipeline.source.run_script(EVENT_CHANGES)
    pipeline.run_once()

    rows = bigquery.fetch_rows(f"SELECT event_id, creation_timestamp, event_data FROM {table} ORDER BY 1")
    source = pipeline.source.fetch_rows(
        f"SELECT event_id::text, creation_timestamp, event_data FROM event WHERE {RECENT} ORDER BY 1"
    )
    assert [(key, at, data and json.loads(data)) for key, at, data in rows] == source
    after = bigquery.get_table(f"{bigquery.prefix}.event")
    for attribute in ("creationTime", "timePartitioning", "tableConstraints", "clustering"):
        assert after.get(attribute) == before.get(attribute)
    assert after["schema"]["fields"][:3] == before["schema"]["fields"]
    assert all(field.get("mode") != "REQUIRED" and field["name"][0] == "_" for field in after["schema"]["fields"][3:])
    pipeline.run_command("verify")


def test_a_lossy_declared_type_is_rejected_with_the_column_name(pipeline, bigquery):
    create_event_table(bigquery, "event_id INT64, creation_timestamp TIMESTAMP, event_data INT64")
    pipeline.configure(rules=[{"table": EVENT, "name": "event"}])
    pipeline.source.run_script(EVENTS)
    assert "event_data" in pipeline.run_expecting_failure()


def test_existing_rows_are_kept_unless_replace_existing_rows_is_set(pipeline, bigquery):
    table = create_event_table(bigquery)
    bigquery.query(f"INSERT INTO {table} VALUES ('theirs', '{datetime.datetime.now(datetime.UTC)}', NULL)")
    pipeline.configure(rules=[{"table": EVENT, "name": "event"}])
    pipeline.source.run_script(EVENTS)
    assert "replace_existing_rows" in pipeline.run_expecting_failure()
    assert bigquery.fetch_rows(f"SELECT event_id FROM {table}") == [("theirs",)]

    pipeline.configure(rules=[{"table": EVENT, "name": "event", "replace_existing_rows": True}])
    pipeline.run_once()
    assert bigquery.fetch_rows(f"SELECT event_id FROM {table} ORDER BY 1") == [("1",), ("2",), ("3",)]
