"""/metrics, /healthz, systemd notifications and progress output, on a running service."""

import contextlib
import json
import os
import pty
import re
import select
import socket
import subprocess
from http.client import HTTPConnection

import pytest
from harness import ROOT
from harness.processes import build_pdeathsig_prefix
from harness.shipper import EXIT_REPAIR, get_shipper_path
from localbq.client import Fault

ITEMS = "CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item SELECT generate_series(1, 50);"


class MonitoredService:
    def __init__(self, pipeline, *arguments):
        self.shipper = pipeline.start("--metrics", "0", *arguments)
        self.shipper.wait_for_log("serving /metrics")
        self.port = int(re.search(r"/healthz at http://127\.0\.0\.1:(\d+)", self.shipper.log)[1])

    def get(self, path, method="GET"):
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def fetch_metrics(self):
        """Keyed by metric name and labels, without the slot label."""
        lines = [line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines() if not line.startswith("#")]
        samples = {re.sub(r'\{slot="\w+"\}|slot="\w+",', "", name): float(value) for name, value in lines}
        assert len(samples) == len(lines), "Prometheus rejects a duplicate series"
        return samples


def test_metrics_of_a_healthy_service(pipeline):
    pipeline.source.run_script(ITEMS)
    service = MonitoredService(pipeline, "--log-format", "json")
    pipeline.await_replicated()
    pipeline.source.run_script("DELETE FROM item WHERE id <= 3")
    pipeline.await_replicated()

    expected = {
        "wal2bq_connected": 1,
        "wal2bq_standby": 0,
        'wal2bq_table_state{table="public.item",state="current"}': 1,
        'wal2bq_table_state{table="public.item",state="copying"}': 0,
        'wal2bq_table_rows_copied_total{table="public.item"}': 50,
        'wal2bq_table_changes_total{table="public.item"}': 3,
        'wal2bq_table_overdue{table="public.item"}': 0,
    }

    def check():
        metrics = service.fetch_metrics()
        assert {name: metrics[name] for name in expected} == expected
        assert metrics['wal2bq_table_billed_bytes_total{table="public.item"}'] > 0
        assert metrics["wal2bq_wal_retained_bytes"] > 0

    pipeline.wait_until_passes(check)
    assert service.get("/healthz") == (200, "ok\n")
    assert (service.get("/")[0], service.get("/metrics", "POST")[0]) == (404, 405)

    names = {sample.split("{")[0] for sample in service.fetch_metrics()}
    assert set(re.findall(r"wal2bq_\w+(?=[\[)]| [>=])", (ROOT / "shipper/packaging/alerts.yml").read_text())) <= names
    assert names <= set(re.findall(r"wal2bq_\w+", (ROOT / "docs/monitoring.md").read_text()))

    pipeline.source.run_script("DROP TABLE item;" + ITEMS)
    pipeline.await_replicated()
    assert service.fetch_metrics()['wal2bq_table_state{table="public.item",state="current"}'] == 1

    pipeline.stop()
    assert {json.loads(line)["severity"] for line in service.shipper.log.splitlines()} <= {"INFO", "WARNING"}


@pytest.mark.emulated
def test_an_overdue_table_fails_the_health_check(pipeline, bigquery):
    pipeline.source.run_script(ITEMS)
    pipeline.run_once()
    bigquery.control.inject(Fault("deny", table="*public_item*", count=None))
    service = MonitoredService(pipeline)
    pipeline.source.run_script("DELETE FROM item WHERE id = 1")

    pipeline.wait_until(lambda: "public.item is overdue" in service.get("/healthz")[1], "the table to be overdue")
    assert service.get("/healthz")[0] == 503
    assert service.fetch_metrics()['wal2bq_table_overdue{table="public.item"}'] == 1


def test_losing_the_source_fails_the_health_check(new_pipeline, new_cluster):
    cluster = new_cluster()
    pipeline = new_pipeline(cluster.create_database())
    pipeline.source.run_script(ITEMS)
    service = MonitoredService(pipeline)
    pipeline.await_replicated()

    cluster.stop("immediate")
    pipeline.wait_until(
        lambda: service.get("/healthz") == (503, "not connected to the slot\n"), "the health check to fail"
    )
    assert service.get("/livez") == (200, "ok\n")
    cluster.start()
    pipeline.wait_until(lambda: service.get("/healthz")[0] == 200, "recovery")


def test_the_service_and_a_healthy_standby_notify_systemd(pipeline):
    pipeline.source.run_script(ITEMS)
    pipeline.environment["NOTIFY_SOCKET"] = str(pipeline.directory / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(pipeline.environment["NOTIFY_SOCKET"])
        systemd.settimeout(60)
        pipeline.start()
        assert systemd.recv(4096).startswith(b"READY=1\nSTATUS=")
        pipeline.await_replicated()

        standby = MonitoredService(pipeline)
        while b"standby" not in systemd.recv(4096):
            pass
    assert standby.get("/healthz") == (200, "standby\n")
    assert standby.fetch_metrics()["wal2bq_standby"] == 1


def test_a_port_in_use_is_reported(pipeline):
    pipeline.source.run_script(ITEMS)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert (
            f"port {port}: Address already in use"
            in pipeline.run_once("--metrics", str(port), expected_exit_code=EXIT_REPAIR).log
        )


@pytest.mark.emulated
def test_a_terminal_shows_copy_progress(pipeline, bigquery):
    """In upsert mode a copy's first rows wait for the replica, so the copy stays at its start."""
    pipeline.source.run_script(ITEMS + "ALTER TABLE item REPLICA IDENTITY FULL; ANALYZE item;")
    pipeline.configure(mode="upsert")
    bigquery.control.inject(Fault("stall", op="tables.insert", table="*.public_item", count=None))
    config = pipeline.directory / "terminal.json"
    config.write_text(json.dumps(pipeline.settings))
    pty_master, pty_slave = pty.openpty()
    terminal_output = bytearray()

    def has_progress_bar():
        if select.select([pty_master], [], [], 0)[0]:
            terminal_output.extend(os.read(pty_master, 1 << 16))
        return b"[--------------------] public.item: 0 rows (0%), 0/s" in terminal_output

    command = [*build_pdeathsig_prefix("KILL"), get_shipper_path(), "run", "--config", config]
    with subprocess.Popen(command, stderr=pty_slave, env=pipeline.environment) as run:
        try:
            pipeline.wait_until(has_progress_bar, "the progress bar")
        finally:
            run.kill()
            os.close(pty_master)
            os.close(pty_slave)
