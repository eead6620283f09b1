"""Settings from WAL2BQ_<KEY> variables."""

import json
import re

import pytest
from harness.shipper import EXIT_USAGE

DESTINATION = {"singleTargetDataset": {"datasetId": "acme:shop"}}


def load_settings(wal2bq, *flags):
    """import-datastream prints some of the loaded settings, and connects to nothing."""
    files = wal2bq.write_file("source.json", {"publication": "p"}), wal2bq.write_file("destination.json", DESTINATION)
    return json.loads(wal2bq("import-datastream", *files, *flags).stdout)


def test_a_variable_overrides_the_file_and_a_flag_overrides_both(wal2bq):
    wal2bq.write_file("c.json", {"slot": "file", "project": "file", "location": "file", "no_copy": True})
    wal2bq.environment.update(
        WAL2BQ_CONFIG="c.json",
        WAL2BQ_SLOT="variable",
        WAL2BQ_PROJECT="not valid",
        WAL2BQ_LOCATION="",
        WAL2BQ_NO_COPY="0",
    )
    settings = load_settings(wal2bq, "--project", "flag")
    assert [settings.get(key) for key in ("slot", "project", "location", "no_copy")] == [
        "variable",
        "flag",
        "file",
        None,
    ]


def test_every_key_has_a_variable(wal2bq):
    error = wal2bq(
        "check", "--config", wal2bq.write_file("c.json", {"x" * 20: 1}), expected_exit_code=EXIT_USAGE
    ).stderr
    keys = re.search(r"The keys here are: (.*)\.", error)[1].split(", ")
    assert {"source", "rules", "verbose"} <= set(keys)
    for key in set(keys) - {"credentials", "ca_file"}:  # any text is a valid path
        name = f"WAL2BQ_{key.upper()}"
        wal2bq.environment[name] = '{"' + "x" * 100
        assert name in wal2bq("check", expected_exit_code=EXIT_USAGE).stderr
        del wal2bq.environment[name]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("WAL2BQ_RULE", "[]", "Did you mean WAL2BQ_RULES?"),
        ("WAL2BQ_exclude_tables", "a", "Did you mean WAL2BQ_EXCLUDE_TABLES?"),
        ("WAL2BQ_NO_COPY", "maybe", "is not true, false, 1 or 0"),
        ("WAL2BQ_TABLES", "a,,b", "WAL2BQ_TABLES: the value is empty"),
        ("WAL2BQ_RULES", '[{"table": "a", "exclude_column": ["b"]}]', 'Did you mean "exclude_columns"?'),
    ],
)
def test_an_invalid_variable_is_rejected(wal2bq, name, value, message):
    wal2bq.environment[name] = value
    assert message in wal2bq("check", expected_exit_code=EXIT_USAGE).stderr


def test_variables_of_kubernetes_and_of_secrets_are_allowed(wal2bq):
    source = {"connection": {"env": "WAL2BQ_SOURCE"}, "password": {"env": "WAL2BQ_SOURCE2"}}
    wal2bq.environment.update(
        WAL2BQ_PORT="tcp://127.0.0.1:9477", WAL2BQ_SERVICE_HOST="127.0.0.1", WAL2BQ_SOURCE="host=db", WAL2BQ_SOURCE2="x"
    )
    assert load_settings(wal2bq, "--config", wal2bq.write_file("c.json", {"source": source}))["source"] == source


def test_a_run_that_is_configured_only_by_variables(pipeline, wal2bq):
    pipeline.source.run_script("""
        CREATE TABLE "a,b" (id int PRIMARY KEY); INSERT INTO "a,b" VALUES (1);
        CREATE TABLE item (id int PRIMARY KEY, secret text); INSERT INTO item VALUES (1, 'x');
        CREATE TABLE other (id int PRIMARY KEY);""")
    settings = {
        **pipeline.settings,
        "tables": 'public."a,b", public.item',
        "rules": [{"table": "item", "exclude_columns": ["secret"]}],
    }
    wal2bq.environment = pipeline.environment | {
        f"WAL2BQ_{key.upper()}": value if isinstance(value, str) else json.dumps(value)
        for key, value in settings.items()
    }
    wal2bq("run", "--once")
    tables = json.loads(wal2bq("status", "--json").stdout)["tables"]
    assert [(table["table"], table["rows_copied"]) for table in tables] == [("public.a,b", 1), ("public.item", 1)]
    replica = tables[1]["replica"]
    assert [dict(row).keys() & {"id", "secret"} for row in pipeline.bigquery.query(f"SELECT * FROM {replica}")] == [
        {"id"}
    ]
