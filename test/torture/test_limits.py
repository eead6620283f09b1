"""Large inputs under limits on memory and time (make limits). Each test prints what it measured."""

import re
import time
import urllib.request

import pytest
from e2e.union_model import UNION, UNION_RULE
from harness.processes import get_cpu_seconds, get_peak_memory, get_private_memory
from harness.writers import Writers
from localbq.client import Fault

pytestmark = pytest.mark.slow
MEGABYTE = 1 << 20
SHIPPER_MEMORY_LIMIT = 100 * MEGABYTE
SERVER_MEMORY_LIMIT = 64 * MEGABYTE


@pytest.fixture
def new_large_pipeline(new_pipeline, new_cluster):
    def create():
        cluster = new_cluster({"max_locks_per_transaction": 512, "max_wal_size": "8GB", "wal_sender_timeout": "10s"})
        pipeline = new_pipeline(cluster.create_database(), freshness="1h", dataset=f"shop{cluster.port}")
        pipeline.timeout = 3000
        return pipeline

    return create


@pytest.fixture
def pipeline(new_large_pipeline):
    return new_large_pipeline()


class ResourceMonitor:
    """Starts the service on tables that are current, and measures it and its walsender."""

    def __init__(self, pipeline, *arguments):
        self.pipeline = pipeline
        self.service = pipeline.start(*arguments)
        pipeline.wait_until(lambda: pipeline.get_slot_value("active"), "the service to connect")
        self.walsender_pid = pipeline.get_slot_value("active_pid")
        self.walsender_peak = 0

    def replicate(self, changes):
        """Returns the CPU time that the shipper and the walsender spent on the changes."""
        before = self.get_cpu_seconds()
        self.pipeline.source.run_script(changes)
        lsn = self.pipeline.source.fetch_value("SELECT pg_current_wal_lsn()")

        def is_flushed():
            self.walsender_peak = max(self.walsender_peak, get_private_memory(self.walsender_pid))
            return self.pipeline.is_confirmed(lsn)

        self.pipeline.wait_until(is_flushed, "the changes to be flushed")
        return self.get_cpu_seconds() - before

    def get_cpu_seconds(self):
        return get_cpu_seconds(self.service.pid) + get_cpu_seconds(self.walsender_pid)

    def finish(self, description, extra=0, server_extra=0):
        peak = get_peak_memory(self.service.pid)
        print(f"\n{description}: shipper {peak / MEGABYTE:.0f} MB, walsender {self.walsender_peak / MEGABYTE:.0f} MB")
        assert self.pipeline.get_slot_value("active_pid") == self.walsender_pid, "the replication connection was lost"
        self.pipeline.stop()
        assert peak < SHIPPER_MEMORY_LIMIT + extra
        assert self.walsender_peak < SERVER_MEMORY_LIMIT + extra + server_extra


def assert_linear(small, large):
    print(f"\nten times the size: {small:.1f} s, then {large:.1f} s of CPU time")
    assert large < 20 * max(small, 0.2)


def test_one_transaction_of_ten_million_rows(pipeline):
    pipeline.source.run_script("CREATE TABLE reading (id int PRIMARY KEY, n int)")
    pipeline.run_once()
    monitor = ResourceMonitor(pipeline)
    small = monitor.replicate("INSERT INTO reading SELECT -g, g FROM generate_series(1, 1000000) g")
    walsender_peak = monitor.walsender_peak
    large = monitor.replicate("INSERT INTO reading SELECT g, g FROM generate_series(1, 10000000) g")
    monitor.finish("10 million rows", server_extra=64 * MEGABYTE)  # logical_decoding_work_mem
    assert_linear(small, large)
    assert monitor.walsender_peak < walsender_peak + 32 * MEGABYTE
    pipeline.run_once()
    totals = "COUNT(*), SUM(id), SUM(n)"
    assert pipeline.select("public.reading", "replica", totals) == pipeline.source.fetch_rows(
        f"SELECT {totals} FROM reading"
    )


def test_a_value_of_90_megabytes(pipeline):
    pipeline.source.run_script("CREATE TABLE film (id int PRIMARY KEY, reel text)")
    pipeline.run_once()
    monitor = ResourceMonitor(pipeline)
    monitor.replicate(
        "INSERT INTO film SELECT 1, string_agg(md5(g::text), '') FROM generate_series(1, 90000000 / 32) g"
    )
    monitor.finish("a 90 MB value", extra=4 * 90_000_000)
    pipeline.catch_up()


def test_1600_columns(pipeline):
    names = [f"a_column_with_a_long_name_{index}" for index in range(1599)]
    columns = ", ".join(f"{name} {['int2', 'text'][index % 2]}" for index, name in enumerate(names))
    pipeline.source.run_script(f"CREATE TABLE wide (id int PRIMARY KEY, {columns}); INSERT INTO wide VALUES (0);")
    pipeline.run_once()
    monitor = ResourceMonitor(pipeline)
    values = ", ".join(["g"] * 1600)
    monitor.replicate(
        f"INSERT INTO wide SELECT {values} FROM generate_series(1, 50) g; UPDATE wide SET id = -1 WHERE id = 1;"
    )
    monitor.finish("1,600 columns")
    pipeline.catch_up()


def build_repeated_sql(first, last, statement):
    return f"SELECT format('{statement}', g) FROM generate_series({first}, {last}) g \\gexec\n"


def test_2000_tables(new_large_pipeline):
    def create_and_change(count):
        pipeline = new_large_pipeline()
        pipeline.configure(mode="append")
        pipeline.source.run_script("CREATE TABLE t0 (id int PRIMARY KEY)")
        pipeline.run_once()
        monitor = ResourceMonitor(pipeline)
        before = monitor.get_cpu_seconds()
        monitor.replicate(
            build_repeated_sql(1, count - 1, "CREATE TABLE t%1$s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (0)")
        )
        current = f"SELECT COUNTIF(state = 'current') FROM {pipeline.quote_metadata_table('wal2bq_tables')}"
        pipeline.wait_until(lambda: pipeline.bigquery.fetch_value(current) == count, "the copies")
        monitor.replicate(build_repeated_sql(0, count - 1, "INSERT INTO t%1$s VALUES (%1$s + 1)"))
        cpu_seconds = monitor.get_cpu_seconds() - before
        monitor.finish(f"{count:,} tables")
        pipeline.assert_replicated()
        return cpu_seconds

    assert_linear(create_and_change(200), create_and_change(2000))


def test_1000_partitions(new_large_pipeline):
    def create_and_change(count):
        pipeline = new_large_pipeline()
        pipeline.source.run_script("CREATE TABLE log (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);")
        pipeline.run_once()
        monitor = ResourceMonitor(pipeline)
        create = build_repeated_sql(
            0, count - 1, "CREATE TABLE log%1$s PARTITION OF log FOR VALUES FROM (%1$s) TO (%1$s + 1)"
        )
        cpu_seconds = monitor.replicate(
            f"BEGIN; {create} COMMIT; INSERT INTO log SELECT generate_series(0, {count - 1}), 0;"
        )
        cpu_seconds += monitor.replicate("UPDATE log SET n = 1; DROP TABLE log7; TRUNCATE log8; UPDATE log SET n = 2;")
        monitor.finish(f"{count:,} partitions")
        pipeline.catch_up()
        assert pipeline.get_table("public.log").rows_copied == 0
        return cpu_seconds

    assert_linear(create_and_change(100), create_and_change(1000))


def test_persistently_failing_rows_block_other_tables_only_until_the_retry_timeout(pipeline, bigquery):
    """The error looks transient, and affects only the row that needs a load job; the table's other rows succeed."""
    pipeline.source.run_script("CREATE TABLE note (id serial PRIMARY KEY, body text); CREATE TABLE other (id int);")
    pipeline.run_once()
    fault = bigquery.control.inject(Fault("fail_job", op="jobs.load", table="*note__log", count=None))
    pipeline.start()
    with Writers(pipeline.source, lambda connection, _: connection.execute("INSERT INTO note DEFAULT VALUES"), delay=1):
        pipeline.source.run_script("INSERT INTO note (body) VALUES (repeat('x', 5000000))")
        start_time = time.monotonic()
        pipeline.wait_until(lambda: pipeline.get_table("public.note").state == "set_aside", "the table", timeout=480)
        print(f"\nrows that keep failing: set aside after {time.monotonic() - start_time:.0f} s")
        for index in range(3):
            pipeline.source.run_script(f"INSERT INTO other VALUES ({index})")
            pipeline.wait_until_passes(
                lambda: pipeline.assert_replicated("public.other", relations=("live_view",)), timeout=20
            )
    bigquery.control.release(fault)
    pipeline.await_replicated("public.note", relations=("live_view",))


def test_a_long_outage_of_bigquery(pipeline, bigquery):
    pipeline.source.run_script("CREATE TABLE note (id int PRIMARY KEY, body text)")
    pipeline.run_once()
    monitor = ResourceMonitor(pipeline, "--metrics", "0")
    address = re.search(r"http://127\.0\.0\.1:\d+", monitor.service.log).group()

    def fetch_lag():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/metrics") as reply:
            return max(map(float, re.findall(r"^wal2bq_\w*lag_seconds\S* (\S+)$", reply.read().decode(), re.MULTILINE)))

    bigquery.control.inject(Fault("error", count=None))
    lags = []
    for batch in range(12):
        rows = f"generate_series({batch} * 30000, {batch} * 30000 + 29999)"
        pipeline.source.run_script(f"INSERT INTO note SELECT g, repeat(md5(g::text), 30) FROM {rows} g")
        time.sleep(10)
        lags.append(fetch_lag())
    assert lags[-1] > lags[5] + 30 > lags[0] + 60
    bigquery.control.release()
    monitor.replicate("DELETE FROM note WHERE id = 0")
    monitor.finish("two minutes' outage with 350 MB waiting")
    totals = "COUNT(*), SUM(id), SUM(LENGTH(body))"
    assert pipeline.select("public.note", "live_view", totals) == pipeline.source.fetch_rows(
        f"SELECT {totals} FROM note"
    )
    assert pipeline.get_table("public.note").copies == 1


def test_one_thousand_tenants_in_a_union(pipeline):
    pipeline.configure(tables=["tenant_*.*"], rules=[UNION_RULE])
    tenants = [f"tenant_{number}" for number in range(1000)]
    pipeline.source.run_script(
        "".join(
            f"CREATE SCHEMA {tenant}; CREATE TABLE {tenant}.orders (id int PRIMARY KEY, note text);"
            f"INSERT INTO {tenant}.orders VALUES (1, '{tenant}'), (2, 'deleted');"
            for tenant in tenants
        )
    )
    started_at = time.monotonic()
    pipeline.run_once()
    copy_seconds = time.monotonic() - started_at
    pipeline.source.run_script("".join(f"DELETE FROM {tenant}.orders WHERE id = 2;" for tenant in tenants))
    started_at = time.monotonic()
    output = pipeline.run_once("--verbose").output
    print(f"\n1,000 tenants: copied in {copy_seconds:.0f} s, merged in {time.monotonic() - started_at:.0f} s")
    assert re.findall(r"merged (\S+) up to", output) == [UNION]
    assert sorted(pipeline.select(UNION, "replica", "_source, note")) == sorted(
        (f"{tenant}.orders", tenant) for tenant in tenants
    )
    datasets = (pipeline.settings["dataset"], pipeline.changes_dataset)
    objects = [name for dataset in datasets for name in pipeline.bigquery.list_tables(dataset)]
    assert len([name for name in objects if "wal2bq_" not in name]) == 5, objects
