"""`wal2bq verify` accepts a correct replica, also under writes, and reports each difference in an incorrect one."""

import json
import random

import pytest
from harness import bank
from harness.drift import get_writable_table
from harness.shipper import EXIT_NOT_CURRENT, EXIT_REPAIR, EXIT_USAGE
from harness.writers import Writers
from localbq.client import Fault

from e2e.cases import load_cases
from e2e.random_data import RandomTable
from e2e.test_cases import CaseRun

MODES = ["merge", *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("append", "upsert"))]
DAY = 24 * 3600
SHIPMENT = "public.shipment"
SHIPMENTS = """
    CREATE TABLE shipment (id int PRIMARY KEY, label text, due date);
    ALTER TABLE shipment REPLICA IDENTITY FULL;
    INSERT INTO shipment SELECT g, 'shipment ' || g, 'infinity' FROM generate_series(1, 50) g;
"""
SHIPMENT_CHANGES = """
    UPDATE shipment SET label = 'late' WHERE id = 1;
    UPDATE shipment SET id = 102 WHERE id = 2;
    DELETE FROM shipment WHERE id = 3;
    INSERT INTO shipment VALUES (104, 'new');
"""

# Each column's type and value, and minimal changes to it in BigQuery.
CELLS = {
    "flag": ("bool", "false", ["TRUE", "NULL"]),
    "whole": ("int8", "9007199254740993", ["9007199254740992"]),
    "double": ("float8", "0.1", ["0.10000000000000002", "-0.1", "CAST('nan' AS FLOAT64)"]),
    "unreal": ("float8", "'NaN'", ["CAST('inf' AS FLOAT64)", "NULL"]),
    "price": ("numeric(12,2)", "100", ["1", "NUMERIC '100.000000001'"]),
    "vast": ("numeric", "0.50", ["BIGNUMERIC '0.50000000000000000000000000000000000001'"]),
    "word": ("text", "''", ["NULL", "' '"]),
    "lines": ("text", "E'é\\n\"'", ["'é\\\\n\"'"]),
    "blob": ("bytea", "''", ["NULL", "b'\\x00'"]),
    "born": ("date", "'1969-12-31'", ["'1970-01-01'"]),
    "alarm": ("time", "'00:00:00'", ["'00:00:00.000001'"]),
    "wall": ("timestamp", "'0001-01-01'", ["'0001-01-01 00:00:00.000001'"]),
    "moment": ("timestamptz", "'2024-02-29 12:00Z'", ["'2024-02-29 12:00:00.000001Z'"]),
    "words": ("text[]", "'{a;1:b,c}'", ["['a', 'b', 'c']", "['c', 'a;1:b']", "ARRAY<STRING>[]"]),
    "ratios": ("float8[]", "'{1,2}'", ["[1.0, 2, 2]"]),
    "papers": ("jsonb[]", "ARRAY['1', '{}']::jsonb[]", ["[JSON '1', JSON '[]']"]),
    "paper": (
        "jsonb",
        """'{"n": [9007199254740993, 0.5], "ab": {"s": "1"}}'""",
        [
            """JSON '{"n": [9007199254740992, 0.5], "ab": {"s": "1"}}'""",
            """JSON '{"n": [0.5, 9007199254740993], "ab": {"s": "1"}}'""",
            """JSON '{"n": [9007199254740993, 0.5], "ab": {"s": 1}}'""",
            """JSON '{"n": [9007199254740993, 0.5], "ab": {}, "s": "1"}'""",
            "NULL",
        ],
    ),
    "nothing": ("jsonb", "NULL", ["JSON 'null'"]),
    "due": ("date", "'infinity'", []),
}
CHANGES = [f"{name} = {change}" for name, (_, _, changes) in CELLS.items() for change in changes]
CHANGES += ["_exact = NULL", """_exact = JSON '{"due": "-infinity"}'"""]

# JSON formatting that BigQuery normalizes, and names whose order depends on their escapes.
DOCUMENTS = r"""
    CREATE TABLE paper (id serial PRIMARY KEY, body json, bodies json[]);
    INSERT INTO paper (body) VALUES
        ('[1.0, 1e3, 1E+2, -0, -0.0, 0e9, 0.10, 67.174118, 1e15, 1e-7, 5e-324, 1.7976931348623157e308, -2.5e-11]'),
        ('[9223372036854775807, -9223372036854775808, 18446744073709551615, 18446744073709551616, 1e19]'),
        ('[100000000000000000000, -9223372036854775809, 1234567890123456.0, 0.1234567890123456789012]'),
        ('{ "b" : 1, "a":{"z":[{"y":1,"x":2}], "":null}, "aa": true, "B": false }'),
        ('{"\"": 1, "#": 2, "\\": 3, "\n": 4, "]": 5, "\u00e9": 6, "z": 7, "\ud83d\udea2": 8, "\uff5e": 9}'),
        ('"\/ \u0041 \b\f\r\t \u001f \u007f \u2028 \\\" , 1.0 | {"'), ('""'), ('-1.50'), ('true'), ('null'), ('{}'),
        ('{"a": 1, "a": 2}'), ((repeat('[', 490) || repeat(']', 490))::json);
    UPDATE paper SET bodies = ARRAY[body, body] WHERE id % 2 = 0;
    CREATE TABLE ratio AS SELECT g AS id, power(-1.7::float8, g) AS x, (1 / 3.0 * g)::float4 AS y, 2::float8 ^ g AS z
        FROM generate_series(-90, 90) g;
    INSERT INTO ratio (x) VALUES ('-0'), ('-Infinity'), ('5e-324'), ('1e-10'), ('1e15'), ('999999999999999.9');
"""


def run_verify(pipeline, *tables, expected_exit_code=0):
    """Returns the JSON report, keyed by table name."""
    return read_report(pipeline.run_command("verify", "--json", *tables, expected_exit_code=expected_exit_code))


def read_report(shipper):
    return {table["table"]: table for table in json.loads(shipper.stdout)["tables"]}


def get_differences(table):
    return {(difference["kind"], difference["key"]) for difference in table["differences"]}


def verify_with_concurrent_changes(pipeline, changes, assert_applied=None):
    """The changes reach the replica after the source's snapshot, and before BigQuery's."""
    control = pipeline.bigquery.control
    pipeline.start()
    pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    stall_fault = control.inject(Fault("stall", op="jobs.query", sql="SHA256"))
    shipper = pipeline.spawn("verify", "--json")
    pipeline.wait_until(
        lambda: control.holding(stall_fault) or shipper.exit_code is not None, "verify to hash the replica"
    )
    pipeline.source.run_script(changes)
    pipeline.wait_until_passes(assert_applied or pipeline.assert_replicated)
    control.release(stall_fault)
    exit_code = shipper.wait()
    report = read_report(shipper)[SHIPMENT]
    assert exit_code == (0 if report["result"] == "equal" else EXIT_NOT_CURRENT)
    return report


@pytest.mark.parametrize("mode", MODES)
def test_a_minimal_change_to_any_cell_is_reported(pipeline, bigquery, mode):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(f"""
        CREATE TABLE sample (id int PRIMARY KEY, {", ".join(f'"{name}" {cell[0]}' for name, cell in CELLS.items())});
        ALTER TABLE sample REPLICA IDENTITY FULL;
        INSERT INTO sample SELECT g, {", ".join(cell[1] for cell in CELLS.values())} FROM generate_series(0, 49) g;
    """)
    pipeline.run_once()
    assert run_verify(pipeline)["public.sample"]["rows"] == 50

    stored = get_writable_table(pipeline, "public.sample")
    script = [f"UPDATE {stored} SET {change} WHERE id = {key}" for key, change in enumerate(CHANGES)]
    script.append(f"DELETE FROM {stored} WHERE id = 48")
    copy = "77 AS id, '77' AS _key, CONCAT(_pos, '0') AS _pos"
    script.append(f"INSERT INTO {stored} SELECT * REPLACE ({copy}) FROM {stored} WHERE id = 49")
    bigquery.query(";\n".join(script))

    report = run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)["public.sample"]
    assert (report["changed"], report["missing"], report["extra"]) == (len(CHANGES), 1, 1)
    assert get_differences(report) == {("changed", str(key)) for key in range(20)} | {
        ("missing", "48"),
        ("extra", "77"),
    }
    assert not [name for name in bigquery.list_tables(pipeline.changes_dataset) if "verify" in name]


def test_formatting_is_not_a_difference(pipeline):
    pipeline.source.run_script(DOCUMENTS)
    pipeline.catch_up()
    pipeline.run_command("verify")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_tables_are_equal(pipeline, seed):
    pipeline.configure(mode=["merge", "append"][seed % 2])
    rng = random.Random(seed)
    tables = [RandomTable(pipeline.source, rng, f"t{index}", width=16) for index in range(4)]
    pipeline.run_once()
    for _ in range(2):
        for table in tables:
            table.write(25)
        pipeline.run_command("verify")
        pipeline.run_once()


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_last_cell_of_the_widest_table_is_compared(pipeline, bigquery):
    types = ["int", "float8", "text", "jsonb"]
    columns = ", ".join(f"c{index} {types[index % 4]}" for index in range(1, 1600))
    pipeline.source.run_script(f"""
        CREATE TABLE wide (id int PRIMARY KEY, {columns});
        INSERT INTO wide (id, c1, c2, c3, c1599) SELECT g, 0.5, 'x', '[]', '1' FROM generate_series(1, 2) g;
    """)
    pipeline.run_once()
    bigquery.query(f"UPDATE {get_writable_table(pipeline, 'public.wide')} SET c1599 = JSON '2' WHERE id = 2")
    assert get_differences(run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)["public.wide"]) == {
        ("changed", "2")
    }


def test_foreign_rows_are_reported_as_extra_in_the_text_output(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS + "CREATE TABLE unkeyed (n int); INSERT INTO unkeyed VALUES (1), (2), (2);")
    pipeline.run_once()
    shipment, unkeyed = get_writable_table(pipeline, SHIPMENT), get_writable_table(pipeline, "public.unkeyed")
    bigquery.query(f"""
        INSERT INTO {shipment} (id, _key) VALUES (60, NULL), (61, NULL), (62, '62');
        UPDATE {shipment} SET _exact = JSON '{{"due": "infinity", "label": "x"}}' WHERE id = 7;
        INSERT INTO {unkeyed} SELECT * FROM {unkeyed} WHERE n = 2  -- An exclusive or would cancel these two.
    """)
    [key] = {key for (key,) in pipeline.select("public.unkeyed", "replica", "_key", "WHERE n = 2")}
    assert pipeline.run_command("verify", expected_exit_code=EXIT_NOT_CURRENT).stdout.splitlines() == [
        "public.shipment: DIFFERENT, 50 rows, 1 changed, 3 extra",
        "  changed  7",
        "  extra    (no _key) (2 rows)",
        "  extra    62",
        "public.unkeyed: DIFFERENT, 3 rows, 2 extra",
        f"  extra    {key} (2 rows)",
        "Tables equal: 0 of 2",
    ]


def write_random_changes(connection, rng):
    key = rng.randint(1, 50)
    if connection.execute("DELETE FROM shipment WHERE id = %s", [key]).rowcount == 0:
        connection.execute("INSERT INTO shipment VALUES (%s, %s)", [key, str(rng.random())])


@pytest.mark.parametrize("mode", MODES)
def test_concurrent_writes_cause_no_false_positive(pipeline, mode):
    pipeline.configure(mode=mode)
    pipeline.source.run_script(SHIPMENTS + bank.SCHEMA)
    pipeline.run_once()
    pipeline.start()
    pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    with Writers(pipeline.source, bank.transfer, write_random_changes, delay=0.05) as writers:
        for _ in range(2):
            writers.await_commits(10)
            assert sorted(run_verify(pipeline)) == sorted([SHIPMENT, *bank.TABLES])


@pytest.mark.emulated
def test_a_merge_past_the_snapshot_hides_no_other_difference(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS)
    pipeline.run_once()
    bigquery.query(f"UPDATE {get_writable_table(pipeline, SHIPMENT)} SET label = 'wrong' WHERE id = 9")

    def assert_merged():
        assert pipeline.select(SHIPMENT, "replica", "label", "WHERE id = 104") == [("new",)]

    report = verify_with_concurrent_changes(pipeline, SHIPMENT_CHANGES, assert_merged)
    assert (get_differences(report), report["rows"], report["left_out"]) == ({("changed", "9")}, 50, 0)


@pytest.mark.slow
@pytest.mark.emulated
def test_a_truncation_past_the_snapshot_compares_only_the_log(pipeline):
    pipeline.source.run_script(SHIPMENTS)
    pipeline.run_once()
    report = verify_with_concurrent_changes(pipeline, "TRUNCATE shipment")
    assert (report["result"], report["rows"], report["log_only"]) == ("equal", 50, True)


@pytest.mark.slow
@pytest.mark.emulated
def test_with_an_incomplete_log_rows_written_after_the_snapshot_are_skipped(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS)
    pipeline.run_once()
    bigquery.query(f"DELETE FROM {bigquery.quote(pipeline.get_table(SHIPMENT).log_table)} WHERE TRUE")
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    trimmed_record = """CONCAT('{"trimmed":true,', SUBSTR(record, 2))"""
    bigquery.query(f"UPDATE {journal} SET record = {trimmed_record} WHERE stem IS NOT NULL")
    report = verify_with_concurrent_changes(pipeline, SHIPMENT_CHANGES)
    assert (report["result"], report["left_out"]) == ("equal", 5)


@pytest.mark.emulated
def test_an_upsert_table_is_read_fresh_and_a_later_delete_is_no_difference(pipeline, bigquery):
    pipeline.configure(mode="upsert", freshness="20m")
    bigquery.control.configure(speed=50)
    pipeline.source.run_script(SHIPMENTS)
    pipeline.run_once()

    def assert_upserted():
        assert pipeline.select(SHIPMENT, "replica", "label", "WHERE id = 104") == [("new",)]

    report = verify_with_concurrent_changes(pipeline, SHIPMENT_CHANGES, assert_upserted)
    assert report["result"] == "equal"
    assert bigquery.get_table(pipeline.get_table(SHIPMENT).replica)["maxStaleness"] == "0-0 0 0:20:0"


@pytest.mark.emulated
def test_verify_catches_up_by_itself_and_reports_dead_letters(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS + "CREATE TABLE shipment_old (id int); CREATE TABLE other (id int);")
    pipeline.run_once()
    pipeline.source.run_script(SHIPMENT_CHANGES + "DROP TABLE shipment_old;")
    assert list(run_verify(pipeline, "ship*")) == [SHIPMENT]

    bigquery.control.inject(Fault("refuse_rows", table="*shipment__log", marker="poison", count=None))
    pipeline.source.run_script("INSERT INTO shipment VALUES (200, 'poison'), (201, 'fine')")
    bigquery.query(f"DELETE FROM {get_writable_table(pipeline, SHIPMENT)} WHERE id = 9")
    report = run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)[SHIPMENT]
    assert {row["key"]: "dead_letter" in row for row in report["differences"]} == {"9": False, "200": True}
    assert (report["missing"], report["dead_letters"]) == (2, 1)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("column", "by"),
    [
        ("timestamptz", "hour"),
        *(pytest.param(*p, marks=pytest.mark.slow) for p in [("date", "day"), ("timestamp", "month")]),
    ],
)
def test_expired_rows_are_skipped_and_the_others_compared(pipeline, bigquery, column, by):
    bigquery.control.configure(speed=50)
    pipeline.configure(rules=[{"table": "event", "partition": {"column": "at", "by": by, "expiry_days": 40}}])
    pipeline.source.run_script(f"""
        CREATE TABLE event (id int PRIMARY KEY, at {column});
        INSERT INTO event SELECT g, now() - g * interval '1 day' FROM generate_series(0, 99) g;
        INSERT INTO event VALUES (-1, NULL);
    """)
    pipeline.run_once()
    bigquery.control.advance(3 * DAY)
    report = run_verify(pipeline)["public.event"]
    assert report["rows"] + report["expired"] == 101 and 0 < report["rows"] <= 39

    bigquery.query(f"DELETE FROM {get_writable_table(pipeline, 'public.event')} WHERE id IN (-1, 0)")
    assert get_differences(run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)["public.event"]) == {
        ("missing", "-1"),
        ("missing", "0"),
    }


@pytest.mark.slow
@pytest.mark.emulated
def test_a_table_that_is_not_current_is_never_equal(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS)
    pipeline.run_once()
    bigquery.control.inject(Fault("deny", op="tables.insert", table="*unborn*", count=None))
    pipeline.source.run_script("CREATE TABLE unborn (id int PRIMARY KEY)")
    report = run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)
    assert (report[SHIPMENT]["result"], report["public.unborn"]["result"]) == ("equal", "not_current")


def test_verify_replicates_nothing_under_different_settings(pipeline, bigquery):
    pipeline.source.run_script(SHIPMENTS + "CREATE TABLE other (id int PRIMARY KEY)")
    assert "no slot" in pipeline.run_command("verify", expected_exit_code=EXIT_REPAIR).log
    assert bigquery.list_datasets() == []

    pipeline.configure(rules=[{"table": SHIPMENT, "exclude_columns": ["label"]}])
    pipeline.run_once()
    pipeline.source.run_script("INSERT INTO shipment VALUES (60, 'private')")
    assert "shipmnet" in pipeline.run_command("verify", "shipmnet", expected_exit_code=EXIT_USAGE).log
    settings = dict(pipeline.settings)
    for other in ({"rules": None}, {"tables": [SHIPMENT]}, {"tables": None}, {"mode": "append"}):
        pipeline.configure(**{"mode": None, **settings, **other})
        assert "same" in pipeline.run_command("verify", expected_exit_code=EXIT_USAGE).log
    assert bigquery.find_tables_containing("private") == []


@pytest.mark.emulated
def test_verify_does_not_download_the_replica(pipeline, bigquery):
    pipeline.source.run_script(
        "CREATE TABLE large AS SELECT generate_series(1, 20000) AS id; ALTER TABLE large ADD PRIMARY KEY (id)"
    )
    pipeline.run_once()
    bigquery.query(f"DELETE FROM {get_writable_table(pipeline, 'public.large')} WHERE id = 12345")
    before = len(bigquery.control.requests())
    assert get_differences(run_verify(pipeline, expected_exit_code=EXIT_NOT_CURRENT)["public.large"]) == {
        ("missing", "12345")
    }
    assert sum(request.rows for request in bigquery.control.requests()[before:]) < 1000


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("mode", ["merge", "append", "upsert"])
def test_verify_passes_every_case(new_pipeline, cluster, bigquery, mode):
    cases = load_cases()
    groups = [[case] for case in cases if case.alters_database] + [[case for case in cases if not case.alters_database]]
    for index, group in enumerate(filter(None, groups)):
        pipeline = new_pipeline(cluster.create_database(), dataset=f"{bigquery.prefix}_{index}")
        run = CaseRun(pipeline, group, mode, "stream", "wal2bq")
        run.set_up()
        if not run.get_supported_tables():
            continue
        run.exclude_unsupported_tables()
        pipeline.run_once()
        for case in group:
            case.apply_changes(pipeline.source)
        run.exclude_unsupported_tables()
        pipeline.run_once()
        assert set(run_verify(pipeline)) == run.get_supported_tables()
