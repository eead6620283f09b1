import json
import re
from pathlib import Path

import pytest
from harness.shipper import EXIT_USAGE

SAMPLES = Path(__file__).parent / "datastream"
SOURCE = (SAMPLES / "source_config.json").read_text()
DESTINATION = (SAMPLES / "destination_config.json").read_text()

EXPECTED = {
    "slot": "wal2bq",
    "decoder": "pgoutput",
    "publication": "shop_pub",
    "tables": ["billing.*", "public.orders", "public.customers"],
    "exclude_tables": ["billing.cards"],
    "copy_workers": 4,
    "project": "acme",
    "location": "EU",
    "mode": "merge",
    "freshness": "900s",
    "dataset_prefix": "pg_wal2bq",
    "changes_dataset": "pg_wal2bq_changes",
    "rules": [
        {"table": "public.customers", "include_columns": ["id", "name"]},
        {"table": "billing.invoices", "exclude_columns": ["iban"]},
    ],
}


def run_import(wal2bq, *files, flags=(), expected_exit_code=0):
    names = [wal2bq.write_file(f"{index}.json", content) for index, content in enumerate(files)]
    return wal2bq("import-datastream", *names, *flags, expected_exit_code=expected_exit_code)


def import_config(wal2bq, *files, flags=()):
    return json.loads(run_import(wal2bq, *files, flags=flags).stdout)


def build_objects(schema, *tables):
    return {"postgresqlSchemas": [{"schema": schema, "postgresqlTables": [{"table": name} for name in tables]}]}


def build_rule_set(table, *rules):
    identifier = {"postgresqlIdentifier": {"schema": "public", "table": table}}
    return {"objectFilter": {"sourceObjectIdentifier": identifier}, "customizationRules": rules}


FORMAT_VARIANTS = {
    "unchanged": lambda text: text,
    "snake case": lambda text: re.sub(r'"\w+":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), text),
    "missing commas": lambda text: text.replace(",\n", "\n"),
    "trailing commas": lambda text: re.sub(r'(["\]}])(\n\s*[\]}])', r"\1,\2", text),
    "from Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quoted numbers": lambda text: text.replace(": 4,", ': "4",'),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_gcloud_files(wal2bq, variant):
    reformat = FORMAT_VARIANTS[variant]
    assert import_config(wal2bq, reformat(SOURCE), reformat(DESTINATION)) == EXPECTED


def test_file_order_does_not_matter(wal2bq):
    assert import_config(wal2bq, DESTINATION, SOURCE) == EXPECTED


def test_the_source_and_changes_dataset_flags_are_kept(wal2bq):
    flags = ("--source", "host=db dbname=shop", "--changes-dataset", "audit")
    expected = {**EXPECTED, "source": "host=db dbname=shop", "changes_dataset": "audit"}
    assert import_config(wal2bq, SOURCE, DESTINATION, flags=flags) == expected


def test_a_source_from_the_environment_is_written_as_a_reference(wal2bq):
    wal2bq.environment["WAL2BQ_SOURCE"] = "host=db password=hunter2"
    assert import_config(wal2bq, SOURCE, DESTINATION)["source"] == {"env": "WAL2BQ_SOURCE"}
    source = {"connection": "host=db", "password": {"file": "password.txt"}}
    wal2bq.environment["WAL2BQ_SOURCE"] = json.dumps(source)
    assert import_config(wal2bq, SOURCE, DESTINATION)["source"] == source


def test_a_described_stream_with_its_profile(wal2bq):
    stream = {
        "name": "projects/acme/locations/europe-west1/streams/shop",
        "state": "RUNNING",
        "labels": {"team": "data"},
        "sourceConfig": {"sourceConnectionProfile": "p", "postgresqlSourceConfig": {"publication": "all"}},
        "destinationConfig": {
            "bigqueryDestinationConfig": {
                "singleTargetDataset": {"datasetId": "raw"},
                "appendOnly": {},
                "blmtConfig": {},
            }
        },
        "backfillAll": {"postgresqlExcludedObjects": build_objects("public", "audit")},
    }
    connection = {"hostname": "db", "port": 5432, "username": "cdc", "password": "hunter2", "database": "shop"}
    profile = {"name": "p", "postgresqlProfile": connection, "privateConnectivity": {}}

    result = run_import(wal2bq, stream, profile)

    assert json.loads(result.stdout) == {
        "source": {"host": "db", "port": 5432, "dbname": "shop", "user": "cdc"},
        "slot": "wal2bq",
        "decoder": "pgoutput",
        "publication": "all",
        "project": "acme",
        "mode": "append",
        "dataset": "raw_wal2bq",
        "rules": [{"table": "public.audit", "no_copy": True}],
    }
    unsupported_keys = re.findall(r"(\w+) is not carried over", result.stderr)
    assert sorted(unsupported_keys) == ["blmtConfig", "labels", "password", "privateConnectivity"]
    assert "the location is not in these files" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_rule_sets_become_layouts(wal2bq):
    by_month = {"column": "at", "partitioningTimeGranularity": "PARTITIONING_TIME_GRANULARITY_MONTH"}
    by_id = {"column": "id", "end": "9007199254740993", "interval": "1000000000000"}
    rule_sets = [
        build_rule_set(
            "a",
            {"bigqueryPartitioning": {"timeUnitPartition": by_month, "requirePartitionFilter": True}},
            {"bigqueryClustering": {"columns": ["x", "y"]}},
        ),
        build_rule_set("b", {"bigqueryPartitioning": {"integerRangePartition": by_id}}),
        build_rule_set("c", {"bigqueryPartitioning": {"ingestionTimePartition": {}}}),
    ]

    result = run_import(wal2bq, {"publication": "p"}, DESTINATION, rule_sets)

    assert json.loads(result.stdout)["rules"] == [
        {
            "table": "public.a",
            "partition": {"column": "at", "by": "MONTH", "require_filter": True},
            "cluster": ["x", "y"],
        },
        {"table": "public.b", "partition": {"column": "id", "start": 0, "end": 2**53 + 1, "interval": 10**12}},
    ]
    assert "ingestionTimePartition is not carried over" in result.stderr


@pytest.mark.parametrize("dataset_id", ["acme:raw", "acme.raw", "projects/acme/datasets/raw"])
def test_single_dataset(wal2bq, dataset_id):
    config = import_config(
        wal2bq, SOURCE, {"singleTargetDataset": {"datasetId": dataset_id}}, flags=["--location", "US"]
    )
    assert (config["project"], config["dataset"], config["location"]) == ("acme", "raw_wal2bq", "US")


def test_never_reuses_datastreams_slot_or_datasets(wal2bq):
    config = import_config(wal2bq, {"replicationSlot": "wal2bq"}, {"sourceHierarchyDatasets": {}})
    assert (config["slot"], config["dataset_prefix"]) == ("wal2bq_2", "wal2bq")
    result = run_import(wal2bq, SOURCE, DESTINATION, flags=["--dataset-prefix", "pg"], expected_exit_code=EXIT_USAGE)
    assert '"pg" is where Datastream writes' in result.stderr


def test_special_characters_in_names_are_quoted(wal2bq):
    config = import_config(wal2bq, {"includeObjects": build_objects("My Schema", "a.b", 'c"d', "log_*")}, DESTINATION)
    assert config["tables"] == ['"My Schema"."a.b"', '"My Schema"."c""d"', '"My Schema".log_*']


def test_no_backfill_and_zero_freshness(wal2bq):
    result = run_import(wal2bq, SOURCE, DESTINATION.replace("900s", "0s"), {"backfillNone": {}})
    config = json.loads(result.stdout)
    assert config["no_copy"] and "freshness" not in config
    assert "the __live views are always current" in result.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([SOURCE], "no file holds the stream's destination"),
        ([SOURCE, SOURCE, DESTINATION], "1.json: an earlier file already gives the stream's source"),
        ([SOURCE.replace("excludeObjects", "excludeObject"), DESTINATION], 'Did you mean "excludeObjects"?'),
        ([SOURCE.replace('"table": "cards"', ""), DESTINATION], '"table" is missing'),
        ([{"publication": "p", "excludeObjects": {}, "exclude_objects": {}}, DESTINATION], "given twice"),
        ([{"includeObjects": {"mysqlDatabases": []}}, DESTINATION], "Only streams from PostgreSQL to BigQuery"),
        ([{"includeObjects": {"postgresqlSchemas": {"schema": "s"}}}, DESTINATION], "expected a list"),
        ([SOURCE, {"path": "/", "avroFileFormat": {}}], "not part of a Datastream stream"),
        ([SOURCE, DESTINATION.replace('"merge": {}', '"merge": {}, "appendOnly": {}')], "both merge and appendOnly"),
        ([SOURCE, DESTINATION.replace("900s", "0900")], "a number and a unit"),
        ([SOURCE, DESTINATION.replace('"EU"', '"E U"')], 'location: "E U" is not allowed'),
    ],
)
def test_invalid_input_prints_no_configuration(wal2bq, files, message):
    result = run_import(wal2bq, *files, expected_exit_code=EXIT_USAGE)
    assert message in result.stderr
    assert result.stdout == ""


def test_the_result_replicates_what_the_stream_selected(wal2bq, pipeline):
    pipeline.source.run_script(
        """
        CREATE SCHEMA billing;
        CREATE TABLE orders (id int PRIMARY KEY);
        CREATE TABLE unlisted (id int PRIMARY KEY);
        CREATE TABLE customers (id int PRIMARY KEY, name text, email text);
        CREATE TABLE billing.cards (id int PRIMARY KEY);
        CREATE TABLE billing.invoices (id int PRIMARY KEY, total int, iban text);
        INSERT INTO customers VALUES (1, 'a', 'a@example.com');
        CREATE PUBLICATION shop_pub FOR ALL TABLES;
        """
    )
    bigquery = pipeline.bigquery
    flags = ["--project", bigquery.project, "--dataset-prefix", bigquery.prefix, "--slot", pipeline.slot]
    pipeline.configure(dataset=None, **import_config(wal2bq, SOURCE, DESTINATION, flags=flags))
    pipeline.run_once()
    pipeline.source.execute("INSERT INTO billing.invoices VALUES (1, 10, 'DE00')")
    pipeline.run_once()

    assert {name: list(table.column_names) for name, table in pipeline.get_tables().items()} == {
        "public.orders": ["id"],
        "public.customers": ["id", "name"],
        "billing.invoices": ["id", "total"],
    }
    assert pipeline.select("public.customers", "replica", "id, name") == [(1, "a")]
    assert pipeline.select("billing.invoices", "replica", "id, total") == [(1, 10)]
    assert pipeline.source.fetch_value("SELECT puballtables FROM pg_publication WHERE pubname = 'shop_pub'")
