"""The one in-memory DuckDB database that holds every project's rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from ..errors import ApiError, invalid_query, make_named_error, unsupported


@cache
def root() -> duckdb.DuckDBPyConnection:
    # Each request has its own thread. The optimizers named here can turn -0 into 0.
    connection = duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "enable_external_access": False,
            "disabled_optimizers": "statistics_propagation,compressed_materialization,top_n_window_elimination",
        }
    )
    connection.execute("CREATE TABLE snapshot_anchor (x BOOLEAN)")
    return connection


def _convert_to_api_error(error: duckdb.Error) -> ApiError:
    message = str(error)
    if isinstance(error, duckdb.TransactionException):
        return make_named_error("transactionAborted", f"({message})")
    if isinstance(error, duckdb.InvalidInputException | duckdb.DataError):
        return invalid_query(re.sub(r"^.*?Error: (Python exception .*?: \w+: )?", "", message.split("\n\n")[0]))
    return unsupported(f"this statement: {message[:1000]}")


class Connection:
    """Has temporary tables and a transaction of its own."""

    def __init__(self) -> None:
        self._cursor = root().cursor()
        self.in_transaction = False

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self._cursor.close()

    def run(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        try:
            return self._cursor.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            raise _convert_to_api_error(error) from None

    def begin(self) -> None:
        self.run("BEGIN; FROM snapshot_anchor")  # DuckDB takes its snapshot at the first read.
        self.in_transaction = True

    def end(self, commit: bool) -> None:
        self.in_transaction = False
        self.run("COMMIT" if commit else "ROLLBACK")

    @contextmanager
    def atomic(self) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.begin()
        try:
            yield
        except BaseException:
            self.end(commit=False)
            raise
        self.end(commit=True)
