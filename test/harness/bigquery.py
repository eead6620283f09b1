"""One test's BigQuery namespace: a project on the local server, or prefixed datasets in a real project.

It calls the REST API directly because Google's client reads a JSON null as NULL and rounds JSON numbers.
"""

import base64
import datetime
import os
import secrets
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import requests
from localbq.client import Project, Server
from localbq.profiles import PROFILES, get_profile_name

GOOGLE_ENDPOINT = "https://bigquery.googleapis.com"
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
# At this clock speed a table's load job quota refills by one every 29 ms, so tests stay within the quotas.
CLOCK_SPEED = 2000


def read_interval(text: str) -> tuple[int, int, Decimal]:
    """Returns the months, days and seconds of Y-M D H:M:S[.F]."""
    year_month, days, clock = text.split()
    years, months = map(int, year_month.lstrip("-").split("-"))
    hours, minutes, seconds = map(Decimal, clock.lstrip("-").split(":"))
    month_sign, clock_sign = (-1 if part.startswith("-") else 1 for part in (year_month, clock))
    return month_sign * (years * 12 + months), int(days), clock_sign * ((hours * 60 + minutes) * 60 + seconds)


CELL_READERS: dict[str, Callable[[str], Any]] = {
    "BOOL": lambda text: text == "true",
    "INT64": int,
    "FLOAT64": float,
    "NUMERIC": Decimal,
    "BIGNUMERIC": Decimal,
    "BYTES": base64.b64decode,
    "DATE": datetime.date.fromisoformat,
    "TIME": datetime.time.fromisoformat,
    "DATETIME": datetime.datetime.fromisoformat,
    "TIMESTAMP": lambda text: EPOCH + datetime.timedelta(microseconds=int(text)),
    "STRING": str,
    "JSON": str,
    "GEOGRAPHY": str,
    "INTERVAL": read_interval,
}

Row = dict[str, Any]


class BigQueryError(AssertionError):
    """An AssertionError, so that polling waits for a table that does not exist yet."""


def get_live_project() -> str | None:
    return os.environ.get("WAL2BQ_LIVE_PROJECT")


def get_type_name(field: Row) -> str:
    name = STANDARD_NAMES.get(field["type"], field["type"])
    if name == "RANGE":
        name = f"RANGE<{field['rangeElementType']['type']}>"
    return f"ARRAY<{name}>" if field.get("mode") == "REPEATED" else str(name)


def read_cell(field: Row, value: Any) -> Any:
    """JSON stays text."""
    if field.get("mode") == "REPEATED":
        return [read_cell({**field, "mode": "NULLABLE"}, item["v"]) for item in value or []]
    if value is None:
        return None
    if "fields" in field:
        return read_row(field["fields"], value)
    if field["type"] == "RANGE":
        bounds = value[1:-1].split(", ")
        return tuple(None if bound == "UNBOUNDED" else read_cell(field["rangeElementType"], bound) for bound in bounds)
    return CELL_READERS[get_type_name(field)](value)


def read_row(fields: list[Row], row: Row) -> Row:
    return {field["name"]: read_cell(field, cell["v"]) for field, cell in zip(fields, row["f"], strict=True)}


class BigQueryFixture:
    """Every dataset's name starts with the prefix. Tables are named "dataset.table"."""

    def __init__(self, project: str, location: str, url: str, session: requests.Session) -> None:
        self.project = project
        self.location = location
        self.prefix = f"w{secrets.token_hex(4)}"
        self.endpoints: dict[str, str] = {}
        self._base_url = f"{url}/bigquery/v2/projects/{project}"
        self._session = session
        self._control: Project | None = None

    @classmethod
    def create_local(cls, server: Server) -> BigQueryFixture:
        project = f"test-{secrets.token_hex(4)}"
        bigquery = cls(project, "EU", f"{server.url}/observer", cls._create_proxyless_session())
        bigquery.endpoints = {"endpoint": server.url, "grpc_endpoint": server.grpc_url}
        if server.certificate:
            bigquery._session.verify = bigquery.endpoints["ca_file"] = str(server.certificate)
        bigquery._control = server.project(project)
        bigquery._control.configure(speed=CLOCK_SPEED, **PROFILES[get_profile_name()])
        return bigquery

    @classmethod
    def create_live(cls) -> BigQueryFixture:
        """WAL2BQ_LIVE_ENDPOINT and WAL2BQ_LIVE_GRPC_ENDPOINT select an emulator instead of Google's endpoints."""
        project, location = os.environ["WAL2BQ_LIVE_PROJECT"], os.environ["WAL2BQ_LIVE_LOCATION"]
        if url := os.environ.get("WAL2BQ_LIVE_ENDPOINT"):
            bigquery = cls(project, location, url, cls._create_proxyless_session())
            bigquery.endpoints = {"endpoint": url, "grpc_endpoint": os.environ["WAL2BQ_LIVE_GRPC_ENDPOINT"]}
            return bigquery

        import google.auth
        from google.auth.transport.requests import AuthorizedSession

        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/bigquery"])
        return cls(project, location, GOOGLE_ENDPOINT, AuthorizedSession(credentials))  # type: ignore[no-untyped-call]

    @staticmethod
    def _create_proxyless_session() -> requests.Session:
        session = requests.Session()
        session.trust_env = False
        return session

    @property
    def control(self) -> Project:
        """Faults, the clock and the request log; mark a test that uses them `emulated`."""
        if self._control is None:
            raise RuntimeError("only the local BigQuery can be controlled")
        return self._control

    def close(self) -> None:
        if self._control is not None:
            self._control.drop()
            return
        for dataset in self.list_datasets():
            self.call("DELETE", f"/datasets/{dataset}", params={"deleteContents": "true"})

    def call(self, method: str, path: str, **options: Any) -> Row:
        reply = self._session.request(method, self._base_url + path, timeout=300, **options)
        if not reply.ok:
            raise BigQueryError(f"{method} {path} {options.get('json', '')}: {reply.status_code} {reply.text}")
        return dict(reply.json()) if reply.content else {}

    def fetch_result(self, statement: str) -> tuple[dict[str, str], list[Row]]:
        """The type of each column, and the rows."""
        request = {"query": statement, "useLegacySql": False, "location": self.location}
        page = self.call("POST", "/queries", json={**request, "formatOptions": {"useInt64Timestamp": True}})
        rows = list(page.get("rows", []))
        while not page["jobComplete"] or page.get("pageToken"):
            parameters = {"location": self.location, "pageToken": page.get("pageToken")}
            path = f"/queries/{page['jobReference']['jobId']}"
            page = self.call("GET", path, params={**parameters, "formatOptions.useInt64Timestamp": "true"})
            rows += page.get("rows", [])
        fields = page.get("schema", {}).get("fields", [])
        return {field["name"]: get_type_name(field) for field in fields}, [read_row(fields, row) for row in rows]

    def query(self, statement: str) -> list[Row]:
        return self.fetch_result(statement)[1]

    def fetch_rows(self, statement: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.query(statement)]

    def fetch_value(self, statement: str) -> Any:
        rows = self.fetch_rows(statement)
        return rows[0][0] if rows else None

    def quote(self, table: str) -> str:
        return f"`{self.project}.{table}`"

    def create_dataset(self, dataset: str, **properties: Any) -> None:
        reference = {"projectId": self.project, "datasetId": dataset}
        self.call("POST", "/datasets", json={"datasetReference": reference, "location": self.location, **properties})

    def list_datasets(self) -> list[str]:
        names = [item["datasetReference"]["datasetId"] for item in self._list("/datasets", "datasets")]
        return sorted(name for name in names if name.startswith(self.prefix))

    def list_tables(self, dataset: str) -> list[str]:
        return sorted(item["tableReference"]["tableId"] for item in self._list(f"/datasets/{dataset}/tables", "tables"))

    def get_table(self, table: str) -> Row:
        """The REST resource."""
        return self.call("GET", self._get_table_path(table))

    def get_column_types(self, table: str) -> dict[str, str]:
        return {field["name"]: get_type_name(field) for field in self.get_table(table)["schema"]["fields"]}

    def delete_table(self, table: str) -> None:
        self.call("DELETE", self._get_table_path(table))

    def find_tables_containing(self, text: str) -> list[str]:
        """Every table or view of this fixture that has `text` in a cell or in its definition."""
        tables = [f"{dataset}.{name}" for dataset in self.list_datasets() for name in self.list_tables(dataset)]
        return [t for t in tables if text in repr((self.get_table(t), self.query(f"SELECT * FROM {self.quote(t)}")))]

    def _list(self, path: str, member: str) -> list[Row]:
        page = self.call("GET", path)
        items = list(page.get(member, []))
        while token := page.get("nextPageToken"):
            page = self.call("GET", path, params={"pageToken": token})
            items += page.get(member, [])
        return items

    @staticmethod
    def _get_table_path(table: str) -> str:
        dataset, name = table.split(".", 1)
        return f"/datasets/{dataset}/tables/{quote(name, safe='')}"
