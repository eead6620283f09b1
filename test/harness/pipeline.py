"""A source database, a BigQuery fixture and the shippers between them, run through the command line."""

import json
import os
import secrets
import signal
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.bigquery import BigQueryFixture, Row
from harness.compare import Expectation, assert_table_equal, read_source
from harness.polling import wait_until_passes
from harness.postgres import Database
from harness.shipper import Shipper, ShipperError, build_isolated_environment

DEFAULT_EXPECTATION = Expectation()


@dataclass(frozen=True)
class TableStatus:
    """A row of wal2bq_tables."""

    row: Row

    def __getattr__(self, name: str) -> Any:
        try:
            return self.row[name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def name(self) -> str:
        return f"{self.source_schema}.{self.source_table}"

    @property
    def column_names(self) -> dict[str, str]:
        """Maps each source column name to its BigQuery column name."""
        return {column["source"]: column["name"] for column in json.loads(self.row["columns"])}


class Pipeline:
    """Settings are the configuration file's keys, and None removes one. Tables are named "schema.table"."""

    def __init__(self, source: Database, bigquery: BigQueryFixture, **settings: Any) -> None:
        self.source = source
        self.bigquery = bigquery
        self.shippers: list[Shipper] = []
        self.service: Shipper | None = None
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="wal2bq-run-")
        self.directory = Path(self._temporary_directory.name)
        self.environment = build_isolated_environment(self.directory) if bigquery.endpoints else dict(os.environ)
        self.timeout = 60 if bigquery.endpoints else 900
        self.settings: dict[str, Any] = {
            "source": source.conninfo(),
            "slot": f"slot_{secrets.token_hex(4)}",
            "tables": ["public.*"],
            "project": bigquery.project,
            "location": bigquery.location,
            "dataset": bigquery.prefix,
            "freshness": "1s",
            "load_interval": "200ms" if bigquery.endpoints else None,
            **bigquery.endpoints,
            **settings,
        }

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *_: object) -> None:
        with self._temporary_directory:
            for shipper in self.shippers:
                shipper.kill()
            for shipper in self.shippers:
                shipper.require_no_crash()

    def configure(self, **settings: Any) -> None:
        """Applies to commands that start after this call."""
        self.settings.update(settings)

    @property
    def slot(self) -> str:
        return str(self.settings["slot"])

    @property
    def changes_dataset(self) -> str:
        if self.settings.get("changes_dataset"):
            return str(self.settings["changes_dataset"])
        if self.settings.get("dataset"):
            return f"{self.settings['dataset']}_changes"
        return f"{self.settings['dataset_prefix']}_wal2bq_changes"

    def write_config(self, path: Path) -> None:
        path.write_text(json.dumps({key: value for key, value in self.settings.items() if value is not None}))

    def reload(self, shipper: Shipper) -> None:
        """Writes the present settings to the shipper's configuration file, and sends it SIGHUP."""
        self.write_config(Path(shipper.arguments[shipper.arguments.index("--config") + 1]))
        shipper.process.send_signal(signal.SIGHUP)

    def spawn(self, command: str, *arguments: str) -> Shipper:
        config = self.directory / f"config{len(self.shippers)}.json"
        self.write_config(config)
        self.shippers.append(Shipper([command, "--config", str(config), *arguments], self.directory, self.environment))
        return self.shippers[-1]

    def run_command(self, command: str, *arguments: str, expected_exit_code: int | None = 0) -> Shipper:
        """Waits for the command to exit. With expected_exit_code=None, the caller must check the result."""
        shipper = self.spawn(command, *arguments)
        exit_code = shipper.wait(10 * self.timeout)
        shipper.require_no_crash()
        if expected_exit_code is not None and exit_code != expected_exit_code:
            raise ShipperError(f"expected exit {expected_exit_code}: {shipper.describe()}")
        return shipper

    def run_once(self, *arguments: str, expected_exit_code: int | None = 0) -> Shipper:
        return self.run_command("run", "--once", *arguments, expected_exit_code=expected_exit_code)

    def run_expecting_failure(self, *arguments: str) -> str:
        """Asserts that `run --once` fails, and returns its output."""
        shipper = self.run_once(*arguments, expected_exit_code=None)
        assert shipper.exit_code != 0, f"expected a nonzero exit code: {shipper.describe()}"
        return shipper.output

    def start(self, *arguments: str) -> Shipper:
        """Starts the service. If it exits before stop() or kill(), every wait fails immediately."""
        self.service = self.spawn("run", *arguments)
        return self.service

    def stop(self) -> None:
        assert self.service is not None
        service, self.service = self.service, None
        service.stop()

    def kill(self) -> None:
        assert self.service is not None
        self.service.require_running()
        self.service.kill()
        self.service = None

    def wait_until_passes[T](self, check: Callable[[], T], timeout: float | None = None) -> T:
        def check_while_running() -> T:
            if self.service is not None:
                self.service.require_running()
            return check()

        return wait_until_passes(check_while_running, timeout or self.timeout)

    def wait_until(self, condition: Callable[[], object], description: str, timeout: float | None = None) -> None:
        def check() -> None:
            assert condition(), f"timed out waiting for {description}"

        self.wait_until_passes(check, timeout)

    def get_slot_value(self, expression: str) -> Any:
        """An expression over the slot's row in pg_replication_slots; None if there is no slot."""
        return self.source.fetch_value(
            f"SELECT {expression} FROM pg_replication_slots WHERE slot_name = %s", [self.slot]
        )

    def get_wal_lsn(self) -> str:
        return str(self.source.fetch_value("SELECT pg_current_wal_lsn()"))

    def is_confirmed(self, lsn: str) -> bool:
        return bool(self.get_slot_value(f"confirmed_flush_lsn >= '{lsn}'"))

    def quote_metadata_table(self, name: str) -> str:
        """The quoted name of one of the shipper's metadata tables."""
        return self.bigquery.quote(f"{self.changes_dataset}.{name}")

    def get_tables(self) -> dict[str, TableStatus]:
        """Keyed by source name. If several tables have had a name, returns the one that is still replicated."""
        rows = self.bigquery.query(f"SELECT * FROM {self.quote_metadata_table('wal2bq_tables')}")
        slot_tables = [TableStatus(row) for row in rows if row["slot"] == self.slot]
        return {table.name: table for table in sorted(slot_tables, key=lambda table: table.state != "not_followed")}

    def get_table(self, name: str) -> TableStatus:
        tables = self.get_tables()
        assert name in tables, f"{name} is not in wal2bq_tables, which has {sorted(tables)}"
        return tables[name]

    def await_state(self, name: str, *states: str) -> TableStatus:
        def check() -> TableStatus:
            table = self.get_table(name)
            assert table.state in states, f"{name} is {table.state}: {table.detail}"
            return table

        return self.wait_until_passes(check)

    def select(self, name: str, relation: str, columns: str = "*", clauses: str = "") -> list[tuple[Any, ...]]:
        """Reads a table's replica, log_table, live_view or history_view."""
        return self.bigquery.fetch_rows(
            f"SELECT {columns} FROM {self.bigquery.quote(self.get_table(name).row[relation])} {clauses}"
        )

    def assert_table(
        self,
        table: TableStatus,
        expectation: Expectation = DEFAULT_EXPECTATION,
        relations: tuple[str, ...] = (),
        state: str = "current",
    ) -> None:
        assert table.state == state, f"{table.name} is {table.state}: {table.detail}"
        source = read_source(self.source, table.source_schema, table.source_table, expectation)
        clauses = "WHERE NOT _is_deleted" if expectation.has_soft_deletes else ""
        for relation in relations or RELATIONS_BY_MODE[table.mode]:
            assert table.row[relation], f"{table.name} has no {relation}"
            assert_table_equal(source, self.bigquery, table.row[relation], table.column_names, clauses)

    def assert_replicated(
        self, *names: str, expectation: Expectation = DEFAULT_EXPECTATION, relations: tuple[str, ...] = ()
    ) -> None:
        """Asserts that the mode's replica and live view equal the source. `names` defaults to every source table."""
        tables = self.get_tables()
        names = names or tuple(list_source_tables(self.source))
        assert names, f"no tables to compare: database {self.source.name} has none"
        for name in names:
            assert name in tables, f"{name} is not in wal2bq_tables, which has {sorted(tables)}"
            self.assert_table(tables[name], expectation, relations)

    def await_replicated(
        self, *names: str, expectation: Expectation = DEFAULT_EXPECTATION, relations: tuple[str, ...] = ()
    ) -> None:
        self.wait_until_passes(lambda: self.assert_replicated(*names, expectation=expectation, relations=relations))

    def catch_up(self, *names: str, expectation: Expectation = DEFAULT_EXPECTATION) -> Shipper:
        """`run --once`, after which the tables must equal the source."""
        shipper = self.run_once()
        self.assert_replicated(*names, expectation=expectation)
        return shipper

    def describe_shippers(self) -> str:
        return "\n\n".join(shipper.describe() for shipper in self.shippers[-6:])


RELATIONS_BY_MODE: Mapping[str, tuple[str, ...]] = {
    "merge": ("live_view", "replica"),
    "append": ("live_view",),
    "upsert": ("replica",),
}


def list_source_tables(source: Database) -> list[str]:
    """The tables that "*" selects."""
    rows = source.fetch_rows(
        """
        SELECT nspname || '.' || relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition
          AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1
        """
    )
    return [name for (name,) in rows]
