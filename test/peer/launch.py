"""Starts local-bigquery offline, with three missing features patched in. Runs under its own Python."""

import gzip
import importlib.resources
import sys
from pathlib import Path
from typing import Any

import duckdb


def use_installed_extensions() -> None:
    """DuckDB gets its extensions from their wheels, by way of the working directory."""
    directory = str(Path("extensions").resolve())
    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "extension_directory": directory}
    offline |= {"custom_extension_repository": directory, "autoinstall_extension_repository": directory}
    original: Any = duckdb.connect

    def connect(*arguments: Any, **_: Any) -> Any:
        connection = original(*arguments, config=offline)
        connection.execute("SET GLOBAL TimeZone = 'UTC'")
        return connection

    duckdb.connect = connect
    for name in ("ducklake", "spatial"):
        package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
        connect().install_extension(str(next(package.rglob(f"{name}.duckdb_extension"))))


def unzip_uploads() -> None:
    from local_bigquery.api import uploads

    start_job = uploads._start

    def start(project: str, job: Any, path: str) -> Any:
        Path(path).write_bytes(gzip.decompress(Path(path).read_bytes()))
        return start_job(project, job, path)

    uploads._start = start


def apply_patched_views() -> None:
    """Unpatched, local-bigquery stores a view's new query but keeps running the old one."""
    from local_bigquery.catalog import tables
    from local_bigquery.jobs.query import translate_view

    store = tables.update

    def update(project: str, dataset: str, table: str, body: Any, *arguments: Any, **options: Any) -> Any:
        if body.view:
            query = translate_view(project, dataset, body.view.query)
            tables.database.execute(f"CREATE OR REPLACE VIEW {tables.name(project, dataset, table)} AS {query}")
        return store(project, dataset, table, body, *arguments, **options)

    tables.update = update


def separate_window_names() -> None:
    """Its DuckDB rejects two SELECTs of one statement that give their windows the same name."""
    from local_bigquery.sql.rules import STATEMENT_RULES
    from sqlglot import exp

    def rename(tree: Any, _: Any) -> Any:
        for index, select in enumerate(list(tree.find_all(exp.Select))):
            for window in select.find_all(exp.Window):
                name = window.this if window.arg_key == "windows" else window.args.get("alias")
                if name and window.parent_select is select:
                    name.set("this", f"{name.name}_{index}")
        return tree

    STATEMENT_RULES.append(rename)


if __name__ == "__main__":
    use_installed_extensions()
    unzip_uploads()
    apply_patched_views()
    separate_window_names()

    from local_bigquery.cli import main

    main(sys.argv[1:])
