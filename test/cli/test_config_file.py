"""Errors in the configuration file. test/unit/test_config.c covers the parsing of valid files."""

import json
import re

import pytest
from harness import ROOT
from harness.shipper import EXIT_USAGE


def get_config_error(wal2bq, content):
    return wal2bq("peek", "--config", wal2bq.write_file("c.json", content), expected_exit_code=EXIT_USAGE).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: unexpected end of data"),
        ("slot: a\n", "must be JSON"),
        ('{"source": {"slot": "a"} /* never closed', "unexpected end of data"),
        ("[]", "expected an object"),
        ('{\n"slot": "a"\n"dataset": "d"}', "c.json, line 3"),
        ('{"slot": "a"},\n"exclude_tables": ["secret"]}', "text follows the closing brace"),
        ('{"slot": "a"}\n{"slot": "b"}', "line 2: text follows"),
        ('{"slot": "a",\n "sl\\u006ft": "b"}', 'line 2: the key "sl\\u006ft" is repeated'),
        (
            '{"rules": [{"table": "t", "exclude_columns": ["a"], "exclude_columns": []}]}',
            '"exclude_columns" is repeated',
        ),
        ('{"slot": "a"}'.encode("utf-16"), "Save it as UTF-8"),
        ('{"tables": ["café"]}'.encode("latin-1"), "invalid utf-8"),
        ("[" * 100, "nesting too deep"),
        ({"table": "t"}, 'Did you mean "tables"?'),
        ({"exclude-tables": []}, 'Did you mean "exclude_tables"?'),
        ({"bucket": "b"}, "The keys here are: source, source_auth, tables"),
        ({"once": True}, 'unknown key "once"'),
        ({"tables": "t"}, "tables: expected a list"),
        ({"tables": [1]}, "tables: expected a string"),
        ({"slot": None}, "slot: expected a string in quotes, not null"),
        ({"slot": "a\0b"}, "NUL character"),
        ({"no_copy": "false"}, "no_copy: expected true or false without quotes"),
        ({"copy_workers": 2.5}, "expected a whole number"),
        ({"log_retention_days": 10**30}, "not a whole number from 0"),
        ({"freshness": 900}, "a number and a unit"),
        ({"kms_key": "key"}, "keyRings"),
        ({"labels": {"Team": "a"}}, "starts with a lower-case letter"),
        ({"labels": {"team": "A"}}, "A label's value"),
        ({"source": {"database": "d"}}, 'source: unknown key "database"'),
        ({"source": {"password": 1234}}, "password: expected a string"),
        ({"hash_key": {"env": "A", "file": "b"}}, "expected a string, or one of"),
        ({"hash_key": {"env": "$A"}}, "without a $"),
        ({"hash_key": {"secret_manager": "projects/p/secrets/s"}}, "versions/latest"),
        ({"rules": {"table": "t"}}, "rules: expected a list"),
        ({"rules": [{"mode": "append"}]}, 'rule 1: "table" is missing'),
        ({"log_retention_days": 7, "rules": [{"table": "t", "mode": "append"}]}, "the rule for t: log retention"),
        ({"transport": "load", "rules": [{"table": "t", "mode": "upsert"}]}, "Use --transport stream"),
    ],
)
def test_invalid_file(wal2bq, content, message):
    assert message in get_config_error(wal2bq, content)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"exclude_column": ["a"]}, 'Did you mean "exclude_columns"?'),
        ({"hash_columns": ["a"]}, 'needs a "hash_key"'),
        ({"include_columns": []}, "the list is empty"),
        ({"table": "public.*", "name": "n"}, "has a wildcard"),
        ({"name": "d.t"}, '"dataset" is a key of its own'),
        ({"dataset": "wal2bq_changes"}, "cannot share a dataset"),
        ({"cluster": list("abcde")}, "at most 4 columns"),
        ({"cluster": ["a"], "exclude_columns": ["a"]}, 'needs the column "a"'),
        ({"partition": "day"}, "not one of auto|none"),
        ({"partition": {"by": "day"}}, '"column" is missing'),
        ({"partition": {"column": "a", "by": "week"}}, "not one of hour|day|month|year"),
        ({"partition": {"column": "a"}, "include_columns": ["b"]}, 'needs the column "a"'),
        ({"partition": {"column": "a", "require_filter": True}, "mode": "upsert"}, "required partition filter"),
        ({"partition": {"column": "a", "start": 0, "end": 9}}, 'needs "start", "end" and "interval"'),
        ({"partition": {"column": "a", "start": 9, "end": 9, "interval": 1}}, "must be greater"),
        ({"partition": {"column": "a", "start": 0, "end": 10001, "interval": 1}}, "at least 2."),
        ({"partition": {"column": "a", "start": 1 - 2**63, "end": 2**63 - 1, "interval": 9}}, "10000 partitions"),
        ({"partition": {"column": "a", "start": 0, "end": 9, "interval": 1, "expiry_days": 1}}, "for time columns"),
    ],
)
def test_invalid_rule(wal2bq, rule, message):
    assert message in get_config_error(wal2bq, {"rules": [{"table": "t", **rule}]})


def test_unreadable_file(wal2bq):
    assert (
        "could not read none.json: No such file"
        in wal2bq("peek", "--config", "none.json", expected_exit_code=EXIT_USAGE).stderr
    )
    assert "could not read .: Is a directory" in wal2bq("peek", "--config", ".", expected_exit_code=EXIT_USAGE).stderr


def test_errors_after_loading_follow_the_log_format(wal2bq):
    entry = json.loads(get_config_error(wal2bq, {"log_format": "json", "hash_key": {"env": "UNSET"}}))
    assert entry["severity"] == "ERROR"
    assert entry["message"] == "hash_key: the environment variable UNSET is not set"


def test_the_examples_load(wal2bq):
    manual = (ROOT / "docs" / "configuration.md").read_text()
    examples = re.findall(r"```jsonc\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in [*examples, (ROOT / "shipper" / "packaging" / "wal2bq.json").read_text()]:
        # This command reads the settings first, and reaches no server.
        result = wal2bq(
            "import-datastream", "none", "--config", wal2bq.write_file("c.json", example), expected_exit_code=EXIT_USAGE
        )
        assert "could not read none" in result.stderr
