"""pg_partman creates and drops daily partitions under writes."""

import pytest
from harness.writers import Writers

pytestmark = pytest.mark.slow
TABLE = "public.event"
DAY_COUNT = 30
RETENTION_DAYS = 7
INITIAL_ROW_COUNT = 200
PARENT_KEY = "ALTER TABLE event ADD PRIMARY KEY (id, created_at);"
TEMPLATE_KEY = "ALTER TABLE partman.template ADD PRIMARY KEY (id);"


def create_partition_set(database, key_statement):
    database.run_script(f"""
        CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
        CREATE TABLE event (id bigserial, created_at timestamptz NOT NULL, hits int) PARTITION BY RANGE (created_at);
        CREATE TABLE partman.template (LIKE event);
        {key_statement}
        SELECT partman.create_parent('{TABLE}', 'created_at', 'native', 'daily',
            p_template_table => 'partman.template');
        UPDATE partman.part_config SET retention_keep_table = false;
        INSERT INTO event (created_at) SELECT now() - g % 4 * interval '1 day'
        FROM generate_series(1, {INITIAL_ROW_COUNT}) g;
    """)


def run_maintenance(database, day):
    """pg_partman premakes from the newest row, and measures retention from the real date, so that decreases."""
    database.run_script(f"""
        INSERT INTO event (created_at) VALUES (now() + interval '{day} days');
        UPDATE partman.part_config SET retention = '{RETENTION_DAYS - day} days';
        BEGIN; LOCK event; SELECT partman.run_maintenance(); COMMIT;
    """)


def simulate_days(pipeline):
    day = 0

    def write_rows(connection, rng):
        connection.execute("INSERT INTO event (created_at) VALUES (now() + %s * interval '1 day')", [day])
        connection.execute("UPDATE event SET hits = %s WHERE id = lastval() - %s", [day, rng.randrange(200)])
        connection.execute("DELETE FROM event WHERE id = lastval() - %s", [rng.randrange(2000)])

    with Writers(pipeline.source, write_rows, delay=0.05) as writers:
        for day in range(1, DAY_COUNT + 1):
            run_maintenance(pipeline.source, day)
            writers.await_commits(5)
            lsn = pipeline.get_wal_lsn()
            pipeline.wait_until(lambda lsn=lsn: pipeline.is_confirmed(lsn), f"day {day} to be confirmed")
            pipeline.await_state(TABLE, "current")


def measure_copied_rows(pipeline, key_statement):
    """Returns the number of rows that are copied after the initial snapshot."""
    create_partition_set(pipeline.source, key_statement)
    if pipeline.settings.get("publication"):
        pipeline.source.execute("CREATE PUBLICATION shared FOR TABLE event WITH (publish_via_partition_root)")
    pipeline.start()
    pipeline.await_replicated(TABLE)
    simulate_days(pipeline)
    pipeline.await_replicated(TABLE)
    pipeline.stop()
    oldest_day = pipeline.source.fetch_value("SELECT min(created_at)::date - current_date FROM event")
    assert DAY_COUNT - RETENTION_DAYS - 2 <= oldest_day <= DAY_COUNT - RETENTION_DAYS + 1
    assert pipeline.source.fetch_value("SELECT count(*) FROM event_default") == 0
    ((row_count,),) = pipeline.select(TABLE, "log_table", "COUNT(DISTINCT _pos)", "WHERE _op = 'copy'")
    table = pipeline.get_table(TABLE)
    print(f"rows copied: {row_count} in {table.copies} copies")
    return row_count - INITIAL_ROW_COUNT


@pytest.mark.parametrize(
    ("decoder", "publication", "key_statement"),
    [
        pytest.param("wal2bq", None, PARENT_KEY, id="plugin"),
        pytest.param("pgoutput", None, PARENT_KEY, id="pgoutput"),
        pytest.param("pgoutput", "shared", PARENT_KEY, id="pgoutput-via_root"),
        pytest.param("wal2bq", None, TEMPLATE_KEY, id="plugin-template_key"),
        pytest.param("pgoutput", None, TEMPLATE_KEY, id="pgoutput-template_key"),
    ],
)
def test_thirty_days_copy_no_row_after_the_initial_snapshot(pipeline, decoder, publication, key_statement):
    if not pipeline.source.cluster.has_extension("pg_partman"):
        pytest.skip("needs pg_partman")
    pipeline.configure(decoder=decoder, publication=publication)
    assert measure_copied_rows(pipeline, key_statement) == 0
