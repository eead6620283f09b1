"""A table that is selected but cannot be replicated is unhealthy, stops no other, and recovers once it is fixed."""

import json

import pytest
from cli.test_monitor import MonitoredService
from harness.shipper import EXIT_NOT_CURRENT, EXIT_REPAIR

from e2e.shop import ITEM, ITEM_CHANGES, ITEMS, VISIT, VISITS

slow = pytest.mark.slow
DECODERS = ["wal2bq", "pgoutput"]


@pytest.fixture
def role(pipeline, cluster):
    """Owns and can read item and visit. The pipeline connects as it."""
    role = cluster.create_role("REPLICATION")
    pipeline.source.run_script(f"""{ITEMS} {VISITS}
        GRANT CREATE ON DATABASE {pipeline.source.name} TO {role};
        ALTER TABLE item OWNER TO {role};
        ALTER TABLE visit OWNER TO {role};
    """)
    pipeline.configure(source=pipeline.source.conninfo(user=role))
    return role


def get_status_tables(pipeline, expected_exit_code):
    document = json.loads(pipeline.run_command("status", "--json", expected_exit_code=expected_exit_code).stdout)
    return {table["table"]: table for table in document["tables"]}


@pytest.mark.parametrize("decoder", ["wal2bq", pytest.param("pgoutput", marks=slow)])
def test_a_revoked_table_is_unhealthy_everywhere_and_recovers(pipeline, role, decoder):
    pipeline.configure(decoder=decoder)
    service = MonitoredService(pipeline)
    pipeline.await_replicated()
    pipeline.source.run_script(f"REVOKE SELECT ON visit FROM {role}; DELETE FROM visit WHERE id = 1; {ITEM_CHANGES}")
    fix = f"GRANT SELECT ON public.visit TO {role};"

    table = pipeline.await_state(VISIT, "blocked", "not_followed")
    assert (table.state, table.overdue) == ("blocked", True) and fix in table.detail
    pipeline.await_replicated(ITEM)
    assert service.get("/healthz") == (503, f"public.visit is blocked: role {role} may not read it. {fix}\n")
    assert service.fetch_metrics()['wal2bq_table_state{table="public.visit",state="blocked"}'] == 1
    assert fix in pipeline.run_command("status", expected_exit_code=EXIT_NOT_CURRENT).stdout

    pipeline.source.run_script(fix)
    pipeline.await_replicated()
    assert service.get("/healthz") == (200, "ok\n")
    assert service.shipper.log.count("public.visit is blocked") == 1


def test_a_table_that_is_blocked_at_the_first_start_stops_no_other(pipeline, role):
    pipeline.source.run_script("ALTER TABLE visit ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout
    assert "BYPASSRLS" in pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT).output
    pipeline.assert_replicated(ITEM)
    assert pipeline.get_table(VISIT).state == "blocked"
    pipeline.source.run_script(f"ALTER ROLE {role} BYPASSRLS")
    pipeline.catch_up()


@slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_once_fails_for_a_revoked_table_until_it_is_dropped(pipeline, role, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.run_once()
    pipeline.source.run_script(f"REVOKE SELECT ON visit FROM {role}; DELETE FROM visit;")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    assert get_status_tables(pipeline, EXIT_NOT_CURRENT)[VISIT]["state"] == "blocked"
    assert "GRANT SELECT" in pipeline.run_command("verify", expected_exit_code=EXIT_NOT_CURRENT).stdout
    pipeline.source.run_script("DROP TABLE visit")
    pipeline.catch_up()
    table = get_status_tables(pipeline, 0)[VISIT]
    assert table["state"] == "not_followed" and "dropped" in table["detail"]


@slow
@pytest.mark.parametrize("mode", ["merge", "upsert"])
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_revoke_that_is_undone_between_two_polls_loses_nothing(pipeline, role, decoder, mode):
    pipeline.configure(decoder=decoder, mode=mode)
    pipeline.source.run_script("ALTER TABLE item REPLICA IDENTITY FULL; ALTER TABLE visit REPLICA IDENTITY FULL;")
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script(f"""
        REVOKE SELECT ON visit FROM {role};
        DELETE FROM visit WHERE id = 1;
        GRANT SELECT ON visit TO {role};
    """)
    pipeline.await_replicated()
    pipeline.source.run_script("INSERT INTO visit VALUES (3, '/help')")
    pipeline.await_replicated()


@slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_new_table_is_blocked_until_its_fix_is_run(pipeline, role, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script(f"""
        BEGIN;
        CREATE UNLOGGED TABLE cache (id int PRIMARY KEY);
        ALTER TABLE cache OWNER TO {role};
        INSERT INTO cache VALUES (1);
        COMMIT;
    """)
    pipeline.source.run_script(pipeline.await_state("public.cache", "blocked").detail.partition(". ")[2])
    pipeline.await_replicated("public.cache")


@slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_named_table_that_the_publication_lacks_is_blocked(pipeline, decoder):
    pipeline.configure(decoder=decoder, publication="shop", tables=["public.*", VISIT])
    pipeline.source.run_script(f"{ITEMS} {VISITS} CREATE TABLE other (n int); CREATE PUBLICATION shop FOR TABLE item;")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    tables = pipeline.get_tables()
    assert {name: table.state for name, table in tables.items()} == {ITEM: "current", VISIT: "blocked"}
    pipeline.source.run_script(tables[VISIT].detail.partition(". ")[2])
    pipeline.catch_up(ITEM, VISIT)


@slow
def test_commands_accept_a_record_that_never_had_a_schema(pipeline, role):
    pipeline.source.run_script(f"REVOKE SELECT ON visit FROM {role}")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    for tool in ("dataform", "dbt"):
        assert f"{VISIT} gets no model" in pipeline.run_command("export", tool, str(pipeline.directory / tool)).output
    for command in (["resync", VISIT], ["erase", VISIT, "--key", '{"id": 9}']):
        shipper = pipeline.run_command(*command, expected_exit_code=None)
        assert shipper.exit_code != 0 and VISIT in shipper.output
    pipeline.run_command("resync", ITEM)

    pipeline.configure(tables=[ITEM])
    pipeline.catch_up(ITEM)
    assert pipeline.get_table(VISIT).state == "not_followed"


@slow
def test_status_lists_tables_that_no_shipper_has_seen(pipeline, role):
    pipeline.run_once()
    pipeline.source.run_script(f"CREATE TABLE fresh (n int); GRANT SELECT ON fresh TO {role};")
    assert get_status_tables(pipeline, EXIT_NOT_CURRENT)["public.fresh"]["state"] == "pending"
    pipeline.source.run_script(f"REVOKE SELECT ON fresh FROM {role}")
    output = pipeline.run_command("status", expected_exit_code=EXIT_NOT_CURRENT).stdout
    assert "blocked" in output and "GRANT SELECT ON public.fresh" in output


def test_status_shows_a_table_that_was_blocked_while_no_shipper_ran(pipeline, role):
    pipeline.run_once()
    pipeline.source.run_script(f"REVOKE SELECT ON visit FROM {role}")
    tables = get_status_tables(pipeline, EXIT_NOT_CURRENT)
    assert (tables[ITEM]["state"], tables[VISIT]["state"]) == ("current", "blocked")
    assert f"GRANT SELECT ON public.visit TO {role};" in tables[VISIT]["detail"]


@slow
def test_status_does_not_block_a_table_whose_excluded_column_was_renamed(pipeline, role):
    pipeline.configure(rules=[{"table": ITEM, "exclude_columns": ["name"]}])
    pipeline.run_once()
    pipeline.source.run_script("ALTER TABLE item RENAME name TO title")
    assert get_status_tables(pipeline, 0)[ITEM]["state"] == "current"
