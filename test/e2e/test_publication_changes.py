"""Publications that are altered, dropped and re-created, and the tables that wal2bq cannot publish."""

import re

import pytest
from harness.proxy import Proxy

slow = pytest.mark.slow
for_each_decoder = pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])

EXIT_NOT_CURRENT = 1
EXIT_RETRY = 75
ROW_COUNT = 5
ALL_OPERATIONS = "SET (publish = 'insert, update, delete, truncate')"


def create_tables(pipeline, *names):
    for name in names:
        pipeline.source.execute(f"""CREATE TABLE {name} (id int PRIMARY KEY, note text);
            INSERT INTO {name} SELECT generate_series(1, {ROW_COUNT})""")


def get_recopied_tables(pipeline):
    return {table.source_table for table in pipeline.get_tables().values() if table.rows_copied != ROW_COUNT}


def require_version(cluster, major):
    if cluster.major < major:
        pytest.skip(f"needs PostgreSQL {major}")


def start_with_publication(pipeline, members="TABLE orders", decoder="pgoutput"):
    pipeline.configure(decoder=decoder, tables=None, publication="shop")
    pipeline.source.execute(f"CREATE PUBLICATION shop FOR {members}")
    pipeline.run_once()


@pytest.mark.parametrize("decoder", ["pgoutput", pytest.param("wal2bq", marks=slow)])
@pytest.mark.parametrize("is_exhaustive", [False, pytest.param(True, marks=slow)])
def test_changes_that_leave_the_rows_the_same_cost_no_copy(pipeline, cluster, decoder, is_exhaustive):
    create_tables(pipeline, "orders", "other")
    start_with_publication(pipeline, decoder=decoder)
    changes = [f"ALTER PUBLICATION shop OWNER TO {cluster.create_role('SUPERUSER')}"]
    if is_exhaustive:
        changes += [
            "CREATE PUBLICATION unrelated; ALTER PUBLICATION shop SET (publish_via_partition_root = true)",
            f"ALTER PUBLICATION shop {ALL_OPERATIONS}",
            "ALTER PUBLICATION shop SET TABLE orders, other; ALTER PUBLICATION shop DROP TABLE other",
        ]
    if is_exhaustive and cluster.major >= 15:
        changes += [
            "DROP TABLE other; ALTER PUBLICATION shop ADD TABLES IN SCHEMA public",
            "ALTER PUBLICATION shop DROP TABLE orders",
        ]
    for change in changes:
        pipeline.source.run_script(f"{change}; INSERT INTO orders SELECT max(id) + 1 FROM orders")
        pipeline.catch_up("public.orders")
        assert pipeline.get_table("public.orders").rows_copied == ROW_COUNT, change


def test_a_round_trip_out_of_a_publication_is_repaired(pipeline, cluster):
    require_version(cluster, 15)
    create_tables(pipeline, "listed", "filtered", "untouched")
    pipeline.source.execute("""CREATE SCHEMA web; CREATE SCHEMA staging;
        CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE leaf PARTITION OF tree DEFAULT; INSERT INTO tree SELECT generate_series(1, 5)""")
    create_tables(pipeline, "web.moved", "web.unmoved")
    start_with_publication(pipeline, "TABLE listed, filtered, untouched, tree, TABLES IN SCHEMA web")
    pipeline.source.run_script("""
        ALTER PUBLICATION shop DROP TABLE listed; DELETE FROM listed WHERE id = 1;
        ALTER PUBLICATION shop ADD TABLE listed;
        ALTER PUBLICATION shop SET TABLE listed, filtered WHERE (id > 1), untouched, tree, TABLES IN SCHEMA web;
        DELETE FROM filtered WHERE id = 1;
        ALTER PUBLICATION shop SET TABLE listed, filtered, untouched, tree, TABLES IN SCHEMA web;
        ALTER TABLE web.moved SET SCHEMA staging; DELETE FROM staging.moved WHERE id = 1;
        ALTER TABLE staging.moved SET SCHEMA web;
        ALTER TABLE tree DETACH PARTITION leaf; DELETE FROM leaf WHERE id = 1;
        ALTER TABLE tree ATTACH PARTITION leaf DEFAULT;
    """)
    pipeline.catch_up(*pipeline.get_tables())
    assert get_recopied_tables(pipeline) == {"listed", "filtered", "moved", "leaf"}


@slow
def test_a_member_that_is_added_and_removed_is_repaired(pipeline, cluster):
    require_version(cluster, 15)
    create_tables(pipeline, "filtered", "untouched")
    pipeline.source.execute("""CREATE SCHEMA web; CREATE SCHEMA staging; CREATE SCHEMA unlisted;
        CREATE TABLE staging.tree (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE staging.leaf PARTITION OF staging.tree DEFAULT;
        INSERT INTO staging.tree SELECT generate_series(1, 5)""")
    create_tables(pipeline, "unlisted.moved")
    members = "TABLE untouched, staging.tree, filtered WHERE (id < 9), unlisted.moved WHERE (id < 9)"
    start_with_publication(pipeline, f"{members}, TABLES IN SCHEMA web")
    pipeline.source.run_script("""
        ALTER PUBLICATION shop ADD TABLES IN SCHEMA public; INSERT INTO filtered VALUES (9);
        ALTER PUBLICATION shop DROP TABLES IN SCHEMA public; DELETE FROM filtered WHERE id IN (1, 9);
        ALTER TABLE unlisted.moved SET SCHEMA web; INSERT INTO web.moved VALUES (9);
        ALTER TABLE web.moved SET SCHEMA unlisted; DELETE FROM unlisted.moved WHERE id IN (1, 9);
        ALTER PUBLICATION shop ADD TABLE staging.leaf WHERE (id > 1); DELETE FROM staging.leaf WHERE id = 1;
        ALTER PUBLICATION shop DROP TABLE staging.leaf;
    """)
    pipeline.catch_up(*pipeline.get_tables())
    assert get_recopied_tables(pipeline) == {"filtered", "moved", "leaf"}


@slow
def test_a_round_trip_through_except_is_repaired(pipeline, cluster):
    require_version(cluster, 19)
    create_tables(pipeline, "orders", "untouched")
    start_with_publication(pipeline, "ALL TABLES")
    pipeline.start()
    pipeline.source.execute("INSERT INTO orders VALUES (9)")
    pipeline.await_replicated()
    pipeline.source.execute("""ALTER PUBLICATION shop SET ALL TABLES EXCEPT (TABLE orders);
        DELETE FROM orders WHERE id < 3; ALTER PUBLICATION shop SET ALL TABLES""")
    pipeline.await_replicated()
    assert pipeline.get_table("public.untouched").copies == 1


@slow
@pytest.mark.parametrize("is_vacuumed", [False, True])
def test_a_change_of_owner_does_not_hide_unpublished_deletes(pipeline, cluster, is_vacuumed):
    create_tables(pipeline, "orders")
    pipeline.source.execute("CREATE PUBLICATION shop FOR TABLE orders")
    if is_vacuumed:
        # This frees as many line pointers below the row as the two hidden versions need.
        pipeline.source.run_script(f"ALTER PUBLICATION shop {ALL_OPERATIONS};" * 3 + "VACUUM pg_publication")
    pipeline.configure(decoder="pgoutput", tables=None, publication="shop")
    pipeline.run_once()
    pipeline.source.run_script(f"""
        ALTER PUBLICATION shop SET (publish = 'insert'); DELETE FROM orders WHERE id = 1;
        ALTER PUBLICATION shop {ALL_OPERATIONS}; ALTER PUBLICATION shop OWNER TO {cluster.create_role("SUPERUSER")};
    """)
    pipeline.catch_up()


@pytest.mark.parametrize("decoder", ["pgoutput", pytest.param("wal2bq", marks=slow)])
def test_a_recreated_publication_recovers_with_the_same_slot(pipeline, decoder):
    create_tables(pipeline, "orders")
    start_with_publication(pipeline, decoder=decoder)
    pipeline.source.run_script("""
        UPDATE orders SET note = 'before' WHERE id = 3; DROP PUBLICATION shop; DELETE FROM orders WHERE id = 1;
        CREATE PUBLICATION shop FOR TABLE orders; DELETE FROM orders WHERE id = 2; UPDATE orders SET note = 'after';
    """)
    assert "created the slot" not in pipeline.catch_up().output
    assert pipeline.select("public.orders", "log_table", "DISTINCT id", "WHERE note = 'before'") == [(3,)]


@slow
@for_each_decoder
def test_the_service_waits_for_a_dropped_publication(pipeline, decoder):
    create_tables(pipeline, "orders")
    start_with_publication(pipeline, decoder=decoder)
    pipeline.source.run_script("DROP PUBLICATION shop; DELETE FROM orders WHERE id = 1")
    assert "CREATE PUBLICATION" in pipeline.run_once(expected_exit_code=EXIT_RETRY).output
    service = pipeline.start()
    pipeline.wait_until(lambda: "could not find publication" in service.output, "the warning")
    pipeline.source.execute("CREATE PUBLICATION shop FOR TABLE orders")
    pipeline.await_replicated()

    # This transaction writes before the publication exists, and commits after.
    pipeline.source.run_script("DROP PUBLICATION shop; DELETE FROM orders WHERE id = 2")
    with pipeline.source.connect() as writer, writer.transaction():
        writer.execute("DELETE FROM orders WHERE id = 3")
        pipeline.source.execute("CREATE PUBLICATION shop FOR TABLE orders")
    pipeline.await_replicated()


@slow
@pytest.mark.parametrize("is_running", [False, True])
def test_a_dropped_managed_publication_is_created_again(pipeline, is_running):
    pipeline.configure(decoder="pgoutput")
    create_tables(pipeline, "orders")
    pipeline.run_once()
    if is_running:
        pipeline.start()
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
    pipeline.source.execute(f"DROP PUBLICATION wal2bq_{pipeline.slot}; DELETE FROM orders WHERE id = 1")
    if not is_running:
        pipeline.catch_up()
        pipeline.start()
    pipeline.await_replicated()
    pipeline.source.execute("UPDATE orders SET note = 'streamed'")
    pipeline.await_replicated()


def test_keyless_and_unowned_tables_block_only_themselves(pipeline, cluster):
    role = cluster.create_role("REPLICATION IN ROLE pg_read_all_data")
    pipeline.configure(decoder="pgoutput", source=pipeline.source.conninfo(user=role))
    create_tables(pipeline, "orders", "unowned")
    pipeline.source.execute(f"""CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1);
        ALTER TABLE orders OWNER TO {role}; ALTER TABLE keyless OWNER TO {role};
        GRANT CREATE ON DATABASE {pipeline.source.name} TO {role}""")
    pipeline.run_once(expected_exit_code=EXIT_NOT_CURRENT)
    pipeline.assert_replicated("public.orders")
    tables = pipeline.get_tables()
    assert (tables["public.keyless"].state, tables["public.unowned"].state) == ("blocked", "blocked")
    pipeline.source.execute("UPDATE keyless SET n = 2; DELETE FROM keyless; DELETE FROM unowned WHERE id = 1")

    pipeline.source.execute(tables["public.unowned"].detail.partition("run:")[2] + "DROP TABLE keyless")
    pipeline.catch_up()


@for_each_decoder
def test_excepted_tables_are_not_shipped(pipeline, cluster, bigquery, decoder):
    require_version(cluster, 19)
    create_tables(pipeline, "orders")
    pipeline.source.execute("""CREATE TABLE plain (note text); INSERT INTO plain VALUES ('hidden-1');
        CREATE TABLE tree (note text) PARTITION BY LIST (note); CREATE TABLE leaf PARTITION OF tree DEFAULT;
        INSERT INTO tree VALUES ('hidden-2')""")
    start_with_publication(pipeline, "ALL TABLES EXCEPT (TABLE plain, tree)", decoder)
    pipeline.source.execute("""INSERT INTO plain VALUES ('hidden-3'); INSERT INTO tree VALUES ('hidden-4');
        DELETE FROM orders WHERE id = 1""")
    pipeline.catch_up("public.orders")
    assert list(pipeline.get_tables()) == ["public.orders"]
    assert bigquery.find_tables_containing("hidden-") == []

    pipeline.source.execute("ALTER PUBLICATION shop SET ALL TABLES EXCEPT (TABLE orders, tree)")
    pipeline.catch_up("public.plain")
    assert pipeline.get_table("public.orders").state == "not_followed"


@for_each_decoder
def test_a_slot_raises_the_effective_wal_level(cluster, new_cluster, new_pipeline, decoder):
    require_version(cluster, 19)
    pipeline = new_pipeline(new_cluster({"wal_level": "replica"}).create_database(), decoder=decoder)
    create_tables(pipeline, "orders")
    pipeline.run_once()
    pipeline.source.execute("UPDATE orders SET id = -id")
    pipeline.catch_up()
    assert get_recopied_tables(pipeline) == set()


def test_an_unknown_major_version_is_refused(pipeline, cluster):
    create_tables(pipeline, "orders")

    def imitate_version_20(data):
        data = data.replace(b"transaction_timeout", b"wal2bq.ignored_name")  # Added in version 17.
        return re.sub(rb"server_version\0\d\d", b"server_version\x0020", data)

    with Proxy(cluster.port, imitate_version_20) as proxy:
        pipeline.configure(source=pipeline.source.conninfo(port=proxy.port))
        output = pipeline.run_expecting_failure()
    assert "could not use PostgreSQL 20" in output and "Upgrade wal2bq" in output
    assert pipeline.get_slot_value("slot_name") is None
