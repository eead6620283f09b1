"""Exported projects. The slow tests compile them with the real Dataform and dbt, and run the resulting SQL."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from harness.shipper import EXIT_REPAIR, EXIT_USAGE

TOOLS = ROOT / ".build" / "export-tools"
COMMENT = """{{ env_var("HOME") }} {% raw %} {# ${ref('x')} } `\\ é\n--- \u0085\U0001f600"""
DESCRIPTION = COMMENT.replace("\n", " ").replace("\u0085", " ")
SHOP = f"""
    CREATE TABLE item (id int PRIMARY KEY, "select" text, "it's -- #1" text);
    INSERT INTO item VALUES (1, 'a', 'b');
    COMMENT ON COLUMN item."select" IS $comment${COMMENT}$comment$;
    CREATE TABLE "Item" (id int PRIMARY KEY);
    INSERT INTO "Item" VALUES (2);
    CREATE TABLE "../{{{{ my }}}} log" (id int PRIMARY KEY);
    INSERT INTO "../{{{{ my }}}} log" VALUES (3);
"""
EXPECTED_ROWS = [[(1, "a", "b")], [(2,)], [(3,)]]


@pytest.fixture
def shop(pipeline):
    pipeline.configure(freshness="15m", rules=[{"table": "*log", "mode": "append"}])
    pipeline.source.run_script(SHOP)
    pipeline.run_once()
    return pipeline


@pytest.fixture(scope="module")
def tools():
    TOOLS.mkdir(parents=True, exist_ok=True)
    subprocess.run(["flock", TOOLS, Path(__file__).parent / "tools" / "install", TOOLS], check=True)
    return TOOLS


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def fetch_model_rows(bigquery, queries):
    return sorted([row[:-1] for row in bigquery.fetch_rows(query)] for query in queries)


def run_tool(command, environment):
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return result.stdout


def test_exporting_again_updates_only_unedited_files(shop, tmp_path):
    for tool in ("dataform", "dbt"):
        shop.run_command("export", tool, str(tmp_path / tool))
    models = sorted(tmp_path.glob("*/*/staging/*.sql*"))
    assert len(models) == 6
    assert "`select`" in (tmp_path / "dbt/models/staging/stg_public__item.sql").read_text()
    edited = [path for path in models if "_log" in path.name]
    for path in edited:
        path.write_text(path.read_text() + "WHERE id > 0\n")
    (tmp_path / "dbt" / "profiles.yml").unlink()
    before = read_files(tmp_path)

    shop.source.run_script('ALTER TABLE "Item" ADD fresh int; ALTER TABLE "../{{ my }} log" ADD fresh int;')
    shop.run_once()
    for tool in ("dataform", "dbt"):
        assert "has been edited, and is left alone" in shop.run_command("export", tool, str(tmp_path / tool)).log

    assert read_files(tmp_path).keys() == before.keys()
    assert all(path.read_text().endswith("WHERE id > 0\n") for path in edited)
    assert ["fresh" in path.read_text() for path in models].count(True) == 2


def test_failures_are_reported(shop, tmp_path):
    (tmp_path / "file").touch()
    assert (
        "the choices are dataform and dbt"
        in shop.run_command("export", "looker", str(tmp_path), expected_exit_code=EXIT_USAGE).log
    )
    assert (
        "Not a directory"
        in shop.run_command("export", "dbt", str(tmp_path / "file"), expected_exit_code=EXIT_REPAIR).log
    )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_dataform_compiles_it(shop, tools, tmp_path):
    shop.run_command("export", "dataform", str(tmp_path))

    # The settings name a version of Dataform's core, which it fetches with npm.
    graph = json.loads(run_tool([tools / "node_modules/.bin/dataform", "compile", "--json", tmp_path], os.environ))

    assert not graph.get("graphErrors")
    assert len(graph["declarations"]) == 4
    assert fetch_model_rows(shop.bigquery, [table["query"] for table in graph["tables"]]) == EXPECTED_ROWS
    columns = [column for table in graph["tables"] for column in table["actionDescriptor"]["columns"]]
    assert {"description": DESCRIPTION, "path": ["select"]} in columns
    assert shop.bigquery.fetch_rows(graph["assertions"][0]["query"]) == []
    shop.bigquery.control.advance(86400)
    assert len(shop.bigquery.fetch_rows(graph["assertions"][0]["query"])) == 3


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_dbt_parses_and_compiles_it(shop, tools, tmp_path, closed_port):
    shop.run_command("export", "dbt", str(tmp_path))
    environment = {**shop.environment, "DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    dbt = [tools / "dbt/bin/dbt", "--warn-error"]
    directory_flags = ["--project-dir", tmp_path, "--profiles-dir", tmp_path]

    # Neither command connects; the profile makes sure that it would not look for credentials if it did.
    offline = f"method: oauth-secrets\n      token: none\n      api_endpoint: http://127.0.0.1:{closed_port}"
    profile = tmp_path / "profiles.yml"
    profile.write_text(profile.read_text().replace("method: oauth", offline))
    run_tool([*dbt, "parse", *directory_flags], environment)
    run_tool([*dbt, "compile", "--no-populate-cache", "--no-introspect", *directory_flags], environment)

    manifest = json.loads((tmp_path / "target" / "manifest.json").read_text())
    models = [node for node in manifest["nodes"].values() if node["resource_type"] == "model"]
    (test,) = [node for node in manifest["nodes"].values() if node["resource_type"] == "test"]
    assert fetch_model_rows(shop.bigquery, [model["compiled_code"] for model in models]) == EXPECTED_ROWS
    assert [model["columns"]["select"]["description"] for model in models if "select" in model["columns"]] == [
        DESCRIPTION
    ]
    assert shop.bigquery.fetch_rows(test["compiled_code"]) == []
    freshness = [source["loaded_at_query"] for source in manifest["sources"].values() if source["loaded_at_query"]]
    assert [shop.bigquery.fetch_value(query) is not None for query in freshness] == [True] * 3
