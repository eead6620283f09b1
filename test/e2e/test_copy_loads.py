"""A copy is loaded as Avro, within a disk budget, workers and quota of its own."""

import time

import pytest
from localbq.client import Fault

from e2e.stalled_copy import BIG, BIG_TABLE, await_release

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow

AVRO, JSON = "AVRO", "NEWLINE_DELIMITED_JSON"
SMALL = "public.small"
SMALL_TABLE = "CREATE TABLE small (id int PRIMARY KEY, note text); INSERT INTO small VALUES (1, 'a');"
SAMPLES = r"""
    CREATE TABLE sample (
        id bigint PRIMARY KEY, flag bool, ratio float8, price numeric(38, 9), total numeric(76, 38), note text,
        data bytea, day date, clock time, local timestamp, instant timestamptz, document jsonb,
        prices numeric(10, 2)[], notes text[], documents jsonb[]);
    INSERT INTO sample (id) VALUES (0);
    INSERT INTO sample VALUES
        (-9223372036854775808, false, '-0', -99999999999999999999999999999.999999999, -1e38 + 1e-38, '', '',
         '0001-01-01', '00:00', '0001-01-01', '0001-01-01 00:00Z', 'null', '{}', '{}', '{}'),
        (9223372036854775807, true, 'NaN', 99999999999999999999999999999.999999999, 1e38 - 1e-38, repeat(E'é\n"', 30),
         '\x00ff', '9999-12-31', '23:59:59.999999', '9999-12-31 23:59:59.999999', '9999-12-31 23:59:59.999999Z',
         '{"a": [1, "\""]}', '{-1.28,0,1.28}', array_fill(E'a\\'::text, '{70}'), '{"{\"a\": 1}",2}');
    INSERT INTO sample (id, day, price) VALUES (1, 'infinity', 'NaN');
    -- Either side of each byte boundary of the unscaled values.
    INSERT INTO sample (id, price, total)
    SELECT 1 + row_number() OVER (), CASE WHEN bytes < 16 THEN unscaled * 1e-9 END, unscaled * 1e-38
    FROM generate_series(1, 31) bytes, generate_series(-1, 1) step, unnest('{-1,1}'::int[]) sign,
        LATERAL (SELECT sign * trunc(2::numeric ^ (8 * bytes - 1)) + step AS unscaled) value;
"""


def list_loads(bigquery, table):
    return [(entry.source_format, entry.error) for entry in bigquery.control.requests("jobs.load", f"*{table}__log")]


def test_every_type_is_copied_as_avro(pipeline, bigquery):
    pipeline.source.run_script(SAMPLES)
    pipeline.catch_up()
    assert list_loads(bigquery, "sample") == [(AVRO, "")]


@pytest.mark.parametrize(
    "script",
    [
        pytest.param('ALTER TABLE small RENAME note TO "größe"', id="column_name"),
        pytest.param("UPDATE small SET note = repeat('x', 17000000)", id="large_row", marks=slow),
    ],
)
def test_what_avro_cannot_hold_is_copied_as_json(pipeline, bigquery, script):
    pipeline.source.run_script(SMALL_TABLE + script)
    pipeline.catch_up()
    assert list_loads(bigquery, "small") == [(JSON, "")]


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(BIG_TABLE, id="key", marks=slow),
        pytest.param(BIG_TABLE.replace(" PRIMARY KEY", ""), id="keyless", marks=slow),
    ],
)
def test_the_rows_of_a_rejected_avro_file_are_read_again_as_json(pipeline, bigquery, script):
    pipeline.source.run_script(script)
    pipeline.configure(mode="append", spool_mb=1, copy_workers=1)
    bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*big__log", reason="invalid", skip=2))
    pipeline.catch_up()
    loads = list_loads(bigquery, "big")
    assert (AVRO, "invalid") in loads and loads[-1] == (JSON, "")
    status = pipeline.get_table(BIG)
    assert (status.copies, status.dead_letters) == (1, 0)


def assert_changes_flow(pipeline):
    """Twice, since a stream reader that is about to pause may still pass the first change."""
    for row_id in (2, 3):
        pipeline.source.execute(f"INSERT INTO small VALUES ({row_id}, 'b')")
        pipeline.await_replicated(SMALL)


def start_with_small_table(pipeline, **settings):
    pipeline.source.run_script(SMALL_TABLE + "CREATE SCHEMA staging")
    pipeline.configure(mode="append", **settings)
    pipeline.start()
    pipeline.await_replicated()


@pytest.mark.parametrize("transport", ["load", pytest.param("stream", marks=slow)])
def test_changes_flow_while_a_copy_has_filled_its_disk_budget(pipeline, bigquery, transport):
    start_with_small_table(pipeline, transport=transport, spool_mb=1, copy_workers=1)
    hold_fault = bigquery.control.inject(Fault("hold_job", op="jobs.load", table="*big__log", count=None))
    pipeline.source.run_script(BIG_TABLE.replace("big", "staging.big"))
    pipeline.source.run_script("ALTER TABLE staging.big SET SCHEMA public")
    pipeline.wait_until(lambda: bigquery.control.holding(hold_fault), "the copy's first load job")
    await_release(pipeline)
    assert_changes_flow(pipeline)
    bigquery.control.release()
    pipeline.await_replicated()


@slow
def test_changes_are_loaded_while_copies_occupy_all_their_workers(pipeline, bigquery):
    start_with_small_table(pipeline, transport="load")
    hold_fault = bigquery.control.inject(Fault("hold_job", op="jobs.load", table="*held_*__log", count=None))
    pipeline.source.run_script("".join(f"CREATE TABLE staging.held_{i} AS SELECT 1 AS id;" for i in range(18)))
    pipeline.source.run_script("".join(f"ALTER TABLE staging.held_{i} SET SCHEMA public;" for i in range(18)))
    pipeline.wait_until(lambda: bigquery.control.holding(hold_fault) >= 16, "16 load jobs")
    assert_changes_flow(pipeline)


@slow
def test_a_copy_leaves_the_quota_to_changes_after_a_quota_error(pipeline, bigquery):
    """The quota refills by one job in about a load_interval, and the copy lets ten accumulate."""
    pipeline.source.run_script(SMALL_TABLE)
    pipeline.configure(mode="append", load_interval="1s")
    bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*small__log", reason="quotaExceeded"))
    start_time = time.monotonic()
    pipeline.start()
    pipeline.await_replicated()
    assert time.monotonic() - start_time > 10
    assert list_loads(bigquery, "small") == [(AVRO, "quotaExceeded"), (AVRO, "")]
