"""`wal2bq verify --repair` replaces the rows that differ, and no others."""

import pytest
from harness.drift import get_writable_table
from harness.shipper import EXIT_NOT_CURRENT, EXIT_USAGE
from localbq.client import Fault

from e2e.test_verify import MODES, SHIPMENT, SHIPMENTS, read_report, run_verify

NOTE = "public.note"
NOTES = """
    CREATE TABLE note (id int PRIMARY KEY, label text, body text);
    ALTER TABLE note ALTER body SET STORAGE EXTERNAL;
    INSERT INTO note SELECT g, 'note ' || g, repeat(md5(g::text), 200) FROM generate_series(1, 10) g;
"""

# Each runs after the repair's snapshot, and before its commit.
CONCURRENT_CHANGES = {
    "key_change": "UPDATE note SET id = 101 WHERE id = 1; DELETE FROM note WHERE id = 2; UPDATE note SET label = 'x'",
    "truncate": "TRUNCATE note; INSERT INTO note VALUES (2, 'new', 'short')",
    "add_column": "ALTER TABLE note ADD rank int DEFAULT 7; UPDATE note SET rank = 8 WHERE id = 1",
    "rewrite": "ALTER TABLE note ALTER id TYPE bigint",
}
DECODERS = ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)]


def corrupt_shipments(pipeline):
    """Key 1 is changed, 2 is missing and 77 is extra."""
    bigquery, stored = pipeline.bigquery, get_writable_table(pipeline, SHIPMENT)
    extra = "77 AS id, '77' AS _key, CONCAT(_pos, '0') AS _pos"
    bigquery.query(f"""
        UPDATE {stored} SET label = 'wrong' WHERE id = 1;
        INSERT INTO {stored} SELECT * REPLACE ({extra}) FROM {stored} WHERE id = 3;
        DELETE FROM {stored} WHERE id = 2
    """)


def spawn_stalled_repair(pipeline):
    """Returns the command and the fault, once the service has copied the rows and is about to commit them."""
    pipeline.configure(freshness="1s")
    pipeline.source.run_script(NOTES)
    pipeline.catch_up()
    pipeline.bigquery.query(f"UPDATE {get_writable_table(pipeline, NOTE)} SET body = 'wrong' WHERE id <= 3")
    control = pipeline.bigquery.control
    pipeline.start()
    pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    stall_fault = control.inject(Fault("stall", op="jobs.query", sql="stored_rows"))
    command = pipeline.spawn("verify", "--repair", "--json")
    pipeline.wait_until(lambda: control.holding(stall_fault), "the service to commit the repair")
    return command, stall_fault


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("mode", MODES)
def test_only_the_differing_rows_are_written(pipeline, bigquery, mode, decoder):
    pipeline.configure(mode=mode, decoder=decoder)
    pipeline.source.run_script(SHIPMENTS)
    pipeline.catch_up()
    corrupt_shipments(pipeline)

    assert run_verify(pipeline, "--repair")[SHIPMENT]["repaired"] == 3
    pipeline.assert_replicated()
    assert pipeline.get_table(SHIPMENT).copies == 1
    assert not [name for name in bigquery.list_tables(pipeline.changes_dataset) if "verify" in name]
    if mode != "upsert":
        history = bigquery.quote(pipeline.get_table(SHIPMENT).history_view)
        newer = f"SELECT id, _op FROM {history} WHERE _valid_from > (SELECT MIN(_valid_from) FROM {history})"
        assert sorted(bigquery.fetch_rows(newer)) == [(1, "update"), (2, "copy")]
    assert run_verify(pipeline, "--repair")[SHIPMENT]["repaired"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("change", CONCURRENT_CHANGES)
def test_changes_during_a_repair_outrank_it(pipeline, change, decoder):
    pipeline.configure(decoder=decoder)
    command, stall_fault = spawn_stalled_repair(pipeline)
    pipeline.source.run_script(CONCURRENT_CHANGES[change])
    if change == "truncate":
        lsn = pipeline.get_wal_lsn()
        pipeline.wait_until(lambda: pipeline.is_confirmed(lsn), "the service to flush the changes")
    pipeline.bigquery.control.release(stall_fault)
    assert command.wait() == 0, command.output
    pipeline.await_replicated()


@pytest.mark.slow
def test_a_repair_continues_after_a_crash(pipeline):
    command, stall_fault = spawn_stalled_repair(pipeline)
    pipeline.kill()
    pipeline.bigquery.control.release(stall_fault)
    pipeline.start()
    assert command.wait() == 0, command.output
    assert read_report(command)[NOTE]["repaired"] == 3
    pipeline.assert_replicated()
    assert pipeline.get_table(NOTE).copies == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_table_with_no_key_keeps_the_counts_of_its_duplicates(pipeline, bigquery, mode):
    pipeline.configure(mode=mode)
    pipeline.source.run_script("""
        CREATE TABLE visit (page int);
        ALTER TABLE visit REPLICA IDENTITY FULL;
        INSERT INTO visit SELECT g % 4 FROM generate_series(1, 12) g;
    """)
    pipeline.catch_up()
    stored = get_writable_table(pipeline, "public.visit")
    bigquery.query(f"""
        INSERT INTO {stored} SELECT * REPLACE (CONCAT(_pos, '0') AS _pos) FROM {stored} WHERE page = 1;
        DELETE FROM {stored} WHERE _pos = (SELECT MIN(_pos) FROM {stored} WHERE page = 2)
    """)
    run_verify(pipeline, "--repair")
    pipeline.assert_replicated()
    assert pipeline.get_table("public.visit").copies == 1
    history = bigquery.quote(pipeline.get_table("public.visit").history_view)
    assert bigquery.fetch_value(f"SELECT COUNT(*) FROM {history} WHERE _valid_to IS NULL") == 12


@pytest.mark.slow
def test_restricted_columns_stay_restricted_and_foreign_rows_are_deleted(pipeline, bigquery):
    rule = {"table": "public.member", "hash_columns": ["email"], "exclude_columns": ["pin"]}
    pipeline.configure(hash_key="k" * 32, rules=[rule])
    pipeline.source.run_script("""
        CREATE TABLE member (email text PRIMARY KEY, pin text, rank int);
        INSERT INTO member SELECT g || '@clear.example', 'secret' || g, g FROM generate_series(1, 5) g;
    """)
    pipeline.run_once()
    stored = get_writable_table(pipeline, "public.member")
    bigquery.query(f"UPDATE {stored} SET rank = 0 WHERE rank = 1; INSERT INTO {stored} (rank) VALUES (9)")
    assert run_verify(pipeline, "--repair")["public.member"]["repaired"] == 2
    assert bigquery.fetch_rows(f"SELECT rank FROM {stored} ORDER BY rank") == [(rank,) for rank in range(1, 6)]
    assert not bigquery.find_tables_containing("clear.example") + bigquery.find_tables_containing("secret1")


@pytest.mark.slow
def test_a_dead_letter_is_cleared_once_its_row_fits(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS)
    pipeline.catch_up()
    fault = bigquery.control.inject(Fault("refuse_rows", table="*shipment__log", marker="rejected", count=None))
    pipeline.source.run_script("UPDATE shipment SET label = 'rejected' WHERE id = 1")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    assert run_verify(pipeline, "--repair", expected_exit_code=EXIT_NOT_CURRENT)[SHIPMENT]["dead_letters"] == 1
    assert pipeline.get_table(SHIPMENT).state == "blocked"

    bigquery.control.release(fault)
    assert run_verify(pipeline, "--repair")[SHIPMENT]["repaired"] == 1
    pipeline.assert_replicated()
    assert pipeline.get_table(SHIPMENT).copies == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "children",
    [
        "PARTITION BY LIST ((id % 2)); CREATE TABLE even PARTITION OF item (PRIMARY KEY (id)) FOR VALUES IN (0);"
        "CREATE TABLE odd PARTITION OF item (PRIMARY KEY (id)) FOR VALUES IN (1)",
        "; ALTER TABLE item ADD PRIMARY KEY (id); CREATE TABLE child () INHERITS (item);"
        "INSERT INTO child VALUES (1, 'child'), (1, 'child'), (2, 'child')",
    ],
    ids=["partitions", "keyless_child"],
)
def test_rows_of_leaves_are_repaired(pipeline, bigquery, children):
    pipeline.configure(tables=["public.item"], mode="append")
    pipeline.source.run_script(f"""
        CREATE TABLE item (id int, label text) {children};
        INSERT INTO item SELECT g, 'item' FROM generate_series(1, 6) g;
    """)
    pipeline.run_once()
    bigquery.query(f"UPDATE {get_writable_table(pipeline, 'public.item')} SET label = 'wrong' WHERE id = 1")
    assert run_verify(pipeline, "--repair")["public.item"]["repaired"] > 0
    expected = pipeline.source.fetch_rows("SELECT id, label FROM item ORDER BY id, label")
    assert pipeline.select("public.item", "live_view", "id, label", "ORDER BY id, label") == expected
    assert pipeline.get_table("public.item").copies == 1


@pytest.mark.slow
def test_an_erase_removes_the_versions_that_a_repair_wrote(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS + "UPDATE shipment SET label = 'private label' WHERE id = 2")
    pipeline.catch_up()
    bigquery.query(f"UPDATE {get_writable_table(pipeline, SHIPMENT)} SET label = 'wrong' WHERE id = 2")
    assert run_verify(pipeline, "--repair")[SHIPMENT]["repaired"] == 1
    pipeline.source.run_script("UPDATE shipment SET id = 102 WHERE id = 2; DELETE FROM shipment WHERE id = 102")
    pipeline.run_command("erase", SHIPMENT, "--key", '{"id": 102}')
    assert run_verify(pipeline, "--repair")[SHIPMENT]["repaired"] == 0
    assert not bigquery.find_tables_containing("private label")
    assert pipeline.get_table(SHIPMENT).copies == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "decoder", "has_service"),
    [("merge", "wal2bq", False), ("append", "wal2bq", True), ("merge", "pgoutput", True)],
)
def test_resync_of_a_partition_replaces_only_its_rows(pipeline, bigquery, mode, decoder, has_service):
    pipeline.configure(mode=mode, decoder=decoder)
    pipeline.source.run_script("""
        CREATE TABLE item (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (10) PARTITION BY HASH (id);
        CREATE TABLE low_all PARTITION OF low FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE high PARTITION OF item FOR VALUES FROM (10) TO (20);
        INSERT INTO item VALUES (1, 'right'), (11, 'right');
    """)
    pipeline.run_once()
    stored = get_writable_table(pipeline, "public.item")
    extra = "id + 1 AS id, CAST(id + 1 AS STRING) AS _key, CONCAT(_pos, '0') AS _pos"
    bigquery.query(f"""
        UPDATE {stored} SET label = 'wrong' WHERE _key IS NOT NULL;
        INSERT INTO {stored} SELECT * REPLACE ({extra}) FROM {stored} WHERE _key IS NOT NULL
    """)
    if has_service:
        pipeline.start()
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    pipeline.run_command("resync", "public.low")

    def assert_only_low_is_replaced():
        rows = pipeline.select("public.item", "live_view", "id, label", "ORDER BY id")
        assert rows == [(1, "right"), (11, "wrong"), (12, "wrong")]

    if has_service:
        pipeline.wait_until_passes(assert_only_low_is_replaced)
    assert_only_low_is_replaced()
    pipeline.run_command("resync", "public.absent", expected_exit_code=EXIT_USAGE)
