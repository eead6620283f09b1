"""The alert rules under promtool, and the dashboard's queries on a Prometheus server that scrapes a real shipper."""

import contextlib
import json
import re
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml
from cli.test_monitor import ITEMS, MonitoredService
from harness.processes import build_pdeathsig_prefix, find_free_port

from .tools import PACKAGING_DIRECTORY, TOOLS_DIRECTORY, run_tool

ALERTS_PATH = PACKAGING_DIRECTORY / "alerts.yml"
SLOT = 'slot="shop"'
TABLE = 'slot="shop",table="public.item"'
BLOCKED = f'wal2bq_table_state{{{TABLE},state="blocked"}}'

# The series, in promtool's notation with one sample a minute; the minute of evaluation; and the alerts that then fire.
SCENARIOS = [
    ({}, 60, []),
    ({'up{job="wal2bq"}': "0x60"}, 4, []),
    ({'up{job="wal2bq"}': "0x60"}, 6, ["Wal2bqDown"]),
    ({'up{job="wal2bq"}': "1 stale"}, 8, ["Wal2bqDown"]),
    ({f"wal2bq_connected{{{SLOT}}}": "0x60"}, 6, ["Wal2bqDisconnected"]),
    ({f'wal2bq_connected{{{SLOT},instance="standby"}}': "0x60", f"wal2bq_connected{{{SLOT}}}": "1x60"}, 6, []),
    ({f"wal2bq_wal_retained_bytes{{{SLOT}}}": f"{9 << 30}x60"}, 11, []),
    ({f"wal2bq_wal_retained_bytes{{{SLOT}}}": f"{11 << 30}x60"}, 11, ["Wal2bqWalRetained"]),
    ({f"wal2bq_table_overdue{{{TABLE}}}": "1x60", BLOCKED: "0x60"}, 6, ["Wal2bqTableOverdue"]),
    ({f"wal2bq_table_overdue{{{TABLE}}}": "1x60", BLOCKED: "1x60"}, 6, ["Wal2bqTableBlocked"]),
    ({f"wal2bq_table_dead_letters_total{{{TABLE}}}": "3x60"}, 6, []),
    ({f"wal2bq_table_dead_letters_total{{{TABLE}}}": "3 3 4x60"}, 6, ["Wal2bqDeadLetters"]),
    ({f"wal2bq_table_unexplained_repairs_total{{{TABLE}}}": "1x60"}, 6, []),
    ({f"wal2bq_table_unexplained_repairs_total{{{TABLE}}}": "1 1 2x60"}, 6, ["Wal2bqUnexplainedRepair"]),
    ({f"wal2bq_retries_total{{{SLOT}}}": "0+3x60"}, 50, []),
    ({f"wal2bq_retries_total{{{SLOT}}}": "0+12x60"}, 50, ["Wal2bqRetrying"]),
    ({f"wal2bq_table_billed_bytes_total{{{TABLE}}}": f"0+{10 << 30}x60"}, 60, []),
    ({f"wal2bq_table_billed_bytes_total{{{TABLE}}}": f"0+{20 << 30}x60"}, 60, ["Wal2bqCostly"]),
]


def build_rule_test(series, minute, expected_alerts):
    return {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": values} for name, values in ({'up{job="wal2bq"}': "1x60"} | series).items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected_alerts],
            }
        ],
    }


def test_each_alert_fires_only_in_its_scenarios(tmp_path):
    (group,) = yaml.safe_load(ALERTS_PATH.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == {name for *_, names in SCENARIOS for name in names}
    run_tool("promtool", "check", "rules", ALERTS_PATH)
    tests = {"rule_files": [str(ALERTS_PATH)], "tests": [build_rule_test(*scenario) for scenario in SCENARIOS]}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    run_tool("promtool", "test", "rules", tmp_path / "tests.yml")


@contextlib.contextmanager
def run_prometheus(directory, target_port):
    """Yields a function that returns the label sets of a query's result."""
    port = find_free_port()
    job = {"job_name": "wal2bq", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    (directory / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))

    def query_labels(expression):
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            try:
                connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
            except ConnectionRefusedError:
                return []
            reply = connection.getresponse()
            body = reply.read()
        assert reply.status == 200, (expression, body)
        return [sample["metric"] for sample in json.loads(body)["data"]["result"]]

    command = [
        TOOLS_DIRECTORY / "bin/prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen([*build_pdeathsig_prefix("KILL"), *command]) as server:
        try:
            yield query_labels
        finally:
            server.kill()


def expand_variables(expression):
    return re.sub(r"\$(slot|table)", ".*", expression).replace("$__rate_interval", "1m")


def test_each_dashboard_query_returns_the_labels_of_its_legend(pipeline, tmp_path):
    dashboard = json.loads((PACKAGING_DIRECTORY / "grafana-dashboard.json").read_text())
    queries = [
        (target["expr"], set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])))
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append((selector, {label}))

    pipeline.source.run_script(ITEMS)
    service = MonitoredService(pipeline)
    with run_prometheus(tmp_path, service.port) as query_labels:
        pipeline.await_replicated()
        run_tool("promtool", "check", "metrics", stdin=service.get("/metrics")[1])

        def check_queries():
            for expression, expected_labels in queries:
                label_sets = query_labels(expand_variables(expression))
                assert label_sets and all(expected_labels <= labels.keys() for labels in label_sets), expression

        pipeline.wait_until_passes(check_queries)
