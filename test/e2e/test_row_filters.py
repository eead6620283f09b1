"""The rule key "where", with both decoders. A value that starts with "hidden" must never reach BigQuery."""

import pytest
from harness.compare import Expectation

pytestmark = pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])

CUSTOMER = "public.customer"
EU = Expectation(where="region = 'eu'")
CUSTOMERS = """
    CREATE TABLE customer (id int PRIMARY KEY, region text, note text);
    ALTER TABLE customer REPLICA IDENTITY FULL, ALTER note SET STORAGE EXTERNAL;
    INSERT INTO customer VALUES (1, 'eu', 'one'), (2, 'eu', 'two'), (3, 'us', 'hidden-3'), (4, NULL, 'hidden-4'),
                                (5, 'us', repeat('long ', 1000));
"""
SALES = """
    CREATE TABLE sale (id int, region text, note text, PRIMARY KEY (id, region)) PARTITION BY RANGE (id);
    CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
    CREATE TABLE sale_high (note text, region text NOT NULL, id int NOT NULL);
    ALTER TABLE sale ATTACH PARTITION sale_high FOR VALUES FROM (10) TO (20);
    INSERT INTO sale VALUES (1, 'eu', 'one'), (2, 'us', 'hidden-2'), (11, 'eu', 'eleven'), (12, 'us', 'hidden-12');
"""


def set_filter(pipeline, decoder, condition, table=CUSTOMER, **rule):
    pipeline.configure(decoder=decoder, rules=[{"table": table, "where": condition, **rule}] if condition else None)


def assert_nothing_leaked(pipeline):
    assert pipeline.bigquery.find_tables_containing("hidden") == []


def assert_blocked(pipeline, name, *fragments):
    pipeline.run_expecting_failure()
    table = pipeline.get_table(name)
    assert table.state == "blocked"
    for fragment in fragments:
        assert fragment in table.detail


@pytest.mark.parametrize("mode", ["merge", *(pytest.param(m, marks=pytest.mark.slow) for m in ("append", "upsert"))])
def test_rows_enter_and_leave_the_filter_with_no_copy(pipeline, decoder, mode):
    pipeline.configure(mode=mode)
    set_filter(pipeline, decoder, EU.where)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.catch_up(expectation=EU)
    pipeline.source.run_script(
        """
        UPDATE customer SET region = 'us', note = 'hidden-1' WHERE id = 1;
        UPDATE customer SET region = 'eu' WHERE id = 5;
        UPDATE customer SET id = 20 WHERE id = 2;
        UPDATE customer SET region = 'asia' WHERE id = 3;
        DELETE FROM customer WHERE id = 4;
        INSERT INTO customer VALUES (6, 'eu', 'six'), (7, '"e\\u,', 'hidden-7'), (8, 'eu', 'eight');
        DELETE FROM customer WHERE id = 8;
        """
    )
    pipeline.catch_up(expectation=EU)
    assert pipeline.get_table(CUSTOMER).copies == 1
    assert_nothing_leaked(pipeline)
    if mode != "upsert":
        assert pipeline.select(CUSTOMER, "log_table", "id", "WHERE id IN (3, 4, 7)") == []


@pytest.mark.slow
def test_check_verify_and_erase_apply_the_filter(pipeline, decoder):
    set_filter(pipeline, decoder, EU.where)
    pipeline.source.run_script(CUSTOMERS + "UPDATE customer SET note = 'personal' WHERE id = 1;")
    assert f"{CUSTOMER}: {EU.where}" in pipeline.run_command("check").output
    pipeline.catch_up(expectation=EU)
    pipeline.run_command("verify")
    pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 1}', expected_exit_code=None)
    assert pipeline.bigquery.find_tables_containing("personal")

    pipeline.source.execute("UPDATE customer SET region = 'us' WHERE id = 1")
    pipeline.run_command("erase", CUSTOMER, "--key", '{"id": 1}')
    assert pipeline.bigquery.find_tables_containing("personal") == []
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["merge", "append", "upsert"])
def test_turning_the_filter_on_changing_it_and_turning_it_off(pipeline, decoder, mode):
    pipeline.configure(decoder=decoder, mode=mode)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.catch_up()
    pipeline.source.run_script("INSERT INTO customer VALUES (6, 'us', 'hidden-6'); DELETE FROM customer WHERE id = 3")
    pipeline.catch_up()

    set_filter(pipeline, decoder, EU.where)
    pipeline.source.execute("INSERT INTO customer VALUES (7, 'us', 'hidden-7'), (8, 'eu', 'eight')")
    pipeline.catch_up(expectation=EU)
    assert_nothing_leaked(pipeline)

    narrower = Expectation(where="region = 'eu' AND note <> 'one'")
    set_filter(pipeline, decoder, narrower.where)
    pipeline.catch_up(expectation=narrower)
    if mode != "upsert":
        assert pipeline.select(CUSTOMER, "log_table", "id", "WHERE id = 1") == []

    set_filter(pipeline, decoder, None)
    pipeline.catch_up()
    pipeline.catch_up()
    assert pipeline.get_table(CUSTOMER).copies == 4


@pytest.mark.slow
def test_a_mistyped_filter_that_is_reverted_keeps_the_history(pipeline, decoder):
    set_filter(pipeline, decoder, EU.where)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.run_once()
    pipeline.source.execute("DELETE FROM customer WHERE id = 1")
    pipeline.run_once()
    set_filter(pipeline, decoder, "region = 'eu' AND nte <> ''")
    pipeline.source.execute("INSERT INTO customer VALUES (6, 'us', 'hidden-6'), (7, 'eu', 'seven')")
    assert_blocked(pipeline, CUSTOMER, '"nte" does not exist')
    set_filter(pipeline, decoder, EU.where)
    pipeline.catch_up(expectation=EU)
    assert pipeline.select(CUSTOMER, "log_table", "note", "WHERE note = 'one'")
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_an_insufficient_replica_identity_blocks_the_table_and_no_update(pipeline, decoder):
    set_filter(pipeline, decoder, EU.where)
    pipeline.source.run_script(CUSTOMERS + "ALTER TABLE customer REPLICA IDENTITY DEFAULT;")
    statement = "ALTER TABLE public.customer REPLICA IDENTITY FULL;"
    assert statement in pipeline.run_command("check", expected_exit_code=None).output
    assert statement in pipeline.run_expecting_failure()
    pipeline.source.execute("UPDATE customer SET note = 'first' WHERE id = 1")
    pipeline.source.execute(statement)
    pipeline.catch_up(expectation=EU)

    pipeline.source.run_script(
        f"""
        ALTER TABLE customer REPLICA IDENTITY DEFAULT;
        UPDATE customer SET region = 'us', note = 'hidden-1' WHERE id = 1;
        DELETE FROM customer WHERE id = 2;
        {statement}
        """
    )
    pipeline.catch_up(expectation=EU)
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_a_partition_that_lacks_the_identity_for_a_while_is_copied(pipeline, decoder):
    expectation = Expectation(where="note NOT LIKE 'hid%'")
    set_filter(pipeline, decoder, expectation.where, "public.sale")
    pipeline.source.run_script(
        SALES + "ALTER TABLE sale_low REPLICA IDENTITY FULL; ALTER TABLE sale_high REPLICA IDENTITY FULL;"
    )
    pipeline.catch_up(expectation=expectation)
    pipeline.source.execute("UPDATE sale SET note = 'hidden-11' WHERE id = 11")
    pipeline.catch_up(expectation=expectation)
    assert pipeline.get_table("public.sale").copies == 1
    pipeline.source.run_script(
        """
        ALTER TABLE sale_low REPLICA IDENTITY DEFAULT;
        DELETE FROM sale WHERE id = 1;
        ALTER TABLE sale_low REPLICA IDENTITY FULL;
        """
    )
    pipeline.catch_up(expectation=expectation)
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_ddl_on_the_columns_of_the_filter(pipeline, decoder):
    set_filter(pipeline, decoder, EU.where)
    pipeline.source.run_script(CUSTOMERS + "ALTER TABLE customer ADD other text DEFAULT 'eu';")
    pipeline.catch_up(expectation=EU)
    swap = """
        ALTER TABLE customer RENAME region TO swapped; ALTER TABLE customer RENAME other TO region;
        ALTER TABLE customer RENAME swapped TO other;
    """
    pipeline.source.run_script(f"BEGIN; {swap} INSERT INTO customer VALUES (6, 'eu', 'six', 'us'); {swap} COMMIT;")
    pipeline.catch_up(expectation=EU)

    pipeline.source.run_script("ALTER TABLE customer DROP region; INSERT INTO customer VALUES (7, 'hidden-7', 'us')")
    assert_blocked(pipeline, CUSTOMER, "row filter")
    pipeline.source.run_script(
        "UPDATE customer SET other = 'us' WHERE note LIKE 'hidden%'; ALTER TABLE customer RENAME other TO region"
    )
    pipeline.catch_up(expectation=EU)
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_the_filter_follows_renamed_tables_detached_partitions_and_new_tables(pipeline, decoder):
    pipeline.configure(decoder=decoder, rules=[{"table": name, "where": EU.where} for name in ("sale", "customer*")])
    pipeline.source.run_script(CUSTOMERS + SALES)
    pipeline.start()
    pipeline.await_replicated(expectation=EU)
    pipeline.source.run_script(
        """
        UPDATE sale SET id = 13 WHERE id = 1;
        UPDATE sale SET region = 'us', note = 'hidden-11' WHERE id = 11;
        CREATE TABLE sale_new PARTITION OF sale FOR VALUES FROM (20) TO (30);
        INSERT INTO sale VALUES (21, 'eu', 'new'), (22, 'us', 'hidden-22');
        ALTER TABLE sale DETACH PARTITION sale_low;
        INSERT INTO sale_low VALUES (3, 'eu', 'three'), (4, 'us', 'hidden-4');
        ALTER TABLE customer RENAME TO client;
        INSERT INTO client VALUES (6, 'eu', 'six'), (7, 'us', 'hidden-7');
        CREATE TABLE customer_new (id int, region text, note text, PRIMARY KEY (id, region));
        INSERT INTO customer_new VALUES (1, 'eu', 'one'), (2, 'us', 'hidden-2');
        """
    )
    pipeline.await_replicated(expectation=EU)
    pipeline.kill()
    pipeline.source.execute("INSERT INTO client VALUES (8, 'eu', 'eight'), (9, 'us', 'hidden-9')")
    pipeline.catch_up(expectation=EU)
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_a_filter_on_one_partition_blocks_its_table(pipeline, decoder):
    pipeline.configure(decoder=decoder, rules=[{"table": "public.sale*", "where": EU.where}])
    pipeline.source.run_script(
        SALES + "CREATE TABLE archive (LIKE sale INCLUDING ALL) PARTITION BY RANGE (id);"
        "CREATE TABLE archive_old PARTITION OF archive FOR VALUES FROM (-10) TO (0);"
        "INSERT INTO archive VALUES (-1, 'us', 'unfiltered');"
    )
    pipeline.run_once()
    pipeline.source.run_script(
        """
        ALTER TABLE sale DETACH PARTITION sale_low;
        ALTER TABLE archive ATTACH PARTITION sale_low FOR VALUES FROM (0) TO (10);
        INSERT INTO archive VALUES (5, 'us', 'hidden-5');
        """
    )
    assert_blocked(pipeline, "public.archive", "public.sale_low has a row filter")
    pipeline.source.execute("DROP TABLE sale_low")
    pipeline.catch_up("public.archive")
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_expressions_on_enums_excluded_columns_children_and_a_table_with_no_key(pipeline, decoder):
    condition = """state IN ('open', 'paid') AND lower("Code") LIKE 'a%' AND data->>'k' = 'v' AND at >= '2026-01-01'"""
    expectation = Expectation(where=condition, excluded=("state",), includes_children=True)
    set_filter(pipeline, decoder, condition, "public.event", exclude_columns=["state"])
    insert = """
        INSERT INTO {} SELECT state::state, code, '{{"k": "v"}}', at::timestamptz
        FROM unnest('{{open,paid,void}}'::text[]) state, unnest('{{Ab,b}}'::text[]) code,
             unnest('{{2025-12-31 23:59Z,2026-01-01 00:00Z}}'::text[]) at;
    """
    pipeline.source.run_script(
        f"""
        CREATE TYPE state AS ENUM ('open', 'paid', 'void');
        CREATE TABLE event (state state, "Code" varchar(5), data jsonb, at timestamptz);
        CREATE SCHEMA internal; CREATE TABLE internal.child () INHERITS (event);
        ALTER TABLE event REPLICA IDENTITY FULL; ALTER TABLE internal.child REPLICA IDENTITY FULL;
        {insert.format("event")}
        """
    )
    pipeline.start()
    pipeline.await_replicated("public.event", expectation=expectation)
    pipeline.source.run_script(insert.format("internal.child") + "UPDATE event SET state = 'void' WHERE state = 'paid'")
    pipeline.await_replicated("public.event", expectation=expectation)
    assert pipeline.get_table("public.event").copies == 1

    pipeline.source.run_script(
        """
        BEGIN; ALTER TYPE state RENAME VALUE 'paid' TO 'swapped'; ALTER TYPE state RENAME VALUE 'void' TO 'paid';
        ALTER TYPE state RENAME VALUE 'swapped' TO 'void'; COMMIT;
        """
    )
    pipeline.await_replicated("public.event", expectation=expectation)
    pipeline.source.execute("""INSERT INTO event VALUES ('paid', 'a', '{"k": "v"}', '2026-02-02')""")
    pipeline.await_replicated("public.event", expectation=expectation)


@pytest.mark.slow
def test_rules_and_a_publication_filter_all_apply(pipeline, cluster, decoder):
    if cluster.major < 15:
        pytest.skip("a publication's row filter requires PostgreSQL 15")
    rules = [{"table": "*", "where": "id < 8 OR id > 9"}, {"table": CUSTOMER, "where": EU.where}]
    pipeline.configure(decoder=decoder, publication="shop", rules=rules)
    pipeline.source.run_script(CUSTOMERS + "CREATE PUBLICATION shop FOR TABLE customer WHERE (id > 1);")
    expectation = Expectation(where="region = 'eu' AND id > 1 AND id NOT IN (8, 9)")
    pipeline.catch_up(expectation=expectation)
    pipeline.source.run_script(
        "INSERT INTO customer VALUES (0, 'eu', 'hidden-0'), (8, 'eu', 'hidden-8'), (10, 'eu', 'ten');"
        "UPDATE customer SET id = 11 WHERE id = 1; UPDATE customer SET id = 9 WHERE id = 2;"
    )
    pipeline.catch_up(expectation=expectation)
    assert_nothing_leaked(pipeline)


@pytest.mark.slow
def test_a_row_for_which_the_filter_raises_an_error_causes_a_copy(pipeline, decoder):
    expectation = Expectation(where="10 / id > 3")
    set_filter(pipeline, decoder, expectation.where)
    pipeline.source.run_script(CUSTOMERS)
    pipeline.catch_up(expectation=expectation)
    pipeline.source.run_script("INSERT INTO customer VALUES (0, 'eu', 'hidden-0'); DELETE FROM customer WHERE id < 2")
    pipeline.catch_up(expectation=expectation)
    assert pipeline.get_table(CUSTOMER).copies == 2
    assert_nothing_leaked(pipeline)


def test_check_rejects_conditions_that_are_invalid_or_mutable(pipeline, decoder):
    reasons = {
        "at > now() - interval '1 day'": "not immutable",
        "at > 'today'": "not immutable",
        "id > 0 AND now() IS NOT NULL": "not immutable",
        "id < nextval('public.counter')": "not immutable",
        "is_allowed(id)": "does not exist",
        "id + 1": "must be type boolean",
        "id >": "syntax error",
        "count(id) > 0": "aggregate",
        "missing = 1": "none of the table's columns",
        "pair IS NULL": 'type of column "pair"',
    }
    pipeline.source.run_script(
        "CREATE SEQUENCE counter; CREATE TYPE pair AS (x int);"
        "CREATE FUNCTION is_allowed(int) RETURNS bool IMMUTABLE RETURN true;"
        + "".join(f"CREATE TABLE t{i} (id int PRIMARY KEY, at timestamptz, pair pair);" for i in range(len(reasons)))
    )
    pipeline.configure(decoder=decoder, rules=[{"table": f"t{i}", "where": text} for i, text in enumerate(reasons)])
    check = pipeline.run_command("check", expected_exit_code=None)
    assert check.exit_code != 0
    for condition, reason in reasons.items():
        assert any(f"({condition}) is invalid" in line and reason in line for line in check.output.splitlines())
    assert not pipeline.source.fetch_value("SELECT is_called FROM counter")
