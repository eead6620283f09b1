"""SIGHUP: the same process applies a changed configuration, and ignores an invalid one."""

import random
import signal

import pytest
from harness import bank
from harness.compare import Expectation
from harness.writers import Writers
from torture import workload

TABLES = """
    CREATE TABLE kept (id int PRIMARY KEY); CREATE TABLE added (id int PRIMARY KEY);
    INSERT INTO kept VALUES (1); INSERT INTO added VALUES (1), (2);
"""
RELOADED = "the configuration is reloaded"
IGNORED = "the previous settings stay in effect"


def reload_and_wait(pipeline, outcome, shipper=None, **settings):
    shipper = shipper or pipeline.service
    previous_count = shipper.log.count(outcome)
    pipeline.configure(**settings)
    pipeline.reload(shipper)
    pipeline.wait_until(lambda: shipper.log.count(outcome) > previous_count, f"{outcome!r} in the log")


def start_with_one_table(pipeline):
    pipeline.configure(tables=["public.kept"])
    pipeline.source.run_script(TABLES)
    service = pipeline.start()
    pipeline.await_replicated("public.kept")
    return service


def test_a_reload_adds_a_table_and_copies_no_other(pipeline):
    start_with_one_table(pipeline)
    reload_and_wait(pipeline, RELOADED, tables=["public.*"], rules=[{"table": "added", "where": "id > 1"}])
    pipeline.source.execute("INSERT INTO kept VALUES (2)")
    pipeline.await_replicated("public.added", expectation=Expectation(where="id > 1"))
    pipeline.await_replicated("public.kept")
    assert pipeline.get_table("public.kept").copies == 1
    pipeline.stop()


@pytest.mark.slow
def test_an_invalid_configuration_is_logged_and_ignored(pipeline):
    service = start_with_one_table(pipeline)
    valid_settings = dict(pipeline.settings)
    cases = [
        ({"tabels": ["public.*"]}, "tabels"),
        ({"slot": "another"}, 'a change of "slot" needs a restart'),
        ({"hash_key": {"file": "missing"}}, "hash_key"),
        ({"rules": [{"table": "kpet", "exclude_columns": ["id"]}]}, "matches no selected table"),
        ({"source": valid_settings["source"] + " dbname=missing"}, '"missing" does not exist'),
    ]
    for row_id, (settings, message) in enumerate(cases, 2):
        reload_and_wait(pipeline, IGNORED, tables=["public.*"], **settings)
        assert message in service.log
        pipeline.settings = dict(valid_settings)
        pipeline.source.execute(f"INSERT INTO kept VALUES ({row_id})")
        pipeline.await_replicated("public.kept")
    assert list(pipeline.get_tables()) == ["public.kept"]
    assert RELOADED not in service.log
    pipeline.stop()


@pytest.mark.slow
def test_a_standby_takes_over_with_its_reloaded_configuration(pipeline):
    start_with_one_table(pipeline)
    standby = pipeline.spawn("run")
    standby.wait_for_log("waiting as a standby")
    reload_and_wait(pipeline, "applying the new configuration", standby, tables=["public.*"])
    pipeline.stop()
    pipeline.service = standby
    pipeline.await_replicated()
    pipeline.stop()


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_reloads_under_the_torture_workload_lose_nothing(pipeline, decoder):
    """The ticker is never reconfigured, so its log must have every commit from one copy."""
    rng = random.Random(1)
    pipeline.timeout *= 4
    schema, steps = workload.build_workload("merge")
    pipeline.configure(decoder=decoder, exclude_tables=["public.document"])
    pipeline.source.run_script(schema)
    filter_rule = {"table": "public.sale", "where": "id % 2 = 0"}
    changes = [
        {"exclude_tables": ["public.scratch"]},
        {"rules": [filter_rule, {"table": "public.document", "mode": "append"}], "freshness": "2s"},
        {"exclude_tables": ["public.unkeyed"], "transport": "load"},
        {"exclude_tables": None, "rules": [filter_rule], "transport": "stream"},
    ]
    with Writers(pipeline.source, *steps, seed=1, delay=0.05):
        service = pipeline.start()
        pipeline.await_state("public.ticker", "current")
        for settings in changes:
            reload_and_wait(pipeline, RELOADED, **settings)
            tick = pipeline.source.fetch_value("SELECT n FROM ticker") + rng.randrange(1, 20)
            pipeline.wait_until(
                lambda tick=tick: pipeline.select("public.ticker", "live_view", "n", f"WHERE n >= {tick}"), "the ticker"
            )
            ((current, checking, savings),) = pipeline.bigquery.fetch_rows(bank.build_audit_query(pipeline))
            assert current < len(bank.TABLES) or checking + savings == bank.TOTAL
        for _ in range(3):
            service.process.send_signal(signal.SIGHUP)

    pipeline.await_replicated("public.sale", expectation=Expectation(where=filter_rule["where"]))
    pipeline.await_replicated(*bank.TABLES, *(f"public.{name}" for name in ("ticker", "document", "scratch", "draft")))
    pipeline.await_replicated("public.unkeyed")
    ticks = sorted(n for (n,) in pipeline.select("public.ticker", "log_table", "DISTINCT n", "WHERE n IS NOT NULL"))
    assert ticks == list(range(ticks[0], ticks[-1] + 1))
    assert pipeline.get_table("public.ticker").copies == 1
    pipeline.stop()
