"""A project: its datasets and tables, and the operations on them that REST and DDL share."""

import threading
from dataclasses import dataclass, field
from typing import Any

from ..client import LoggedConnection, LoggedRequest
from ..errors import ApiError, invalid
from . import clock, rules
from .database import Connection
from .faults import Faults
from .rules import Resource
from .table import Column, Table, tick

MAX_PARTITIONS_PER_JOB = 4000


@dataclass
class Dataset:
    resource: Resource
    tables: dict[str, Table] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)

    @property
    def location(self) -> str:
        return self.resource["location"]


class Project:
    """Whatever reads or changes tables holds `lock`, for one statement or request at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lock = threading.Condition()
        self.clock = clock.Clock()
        self.quotas = clock.Quotas(self.clock)
        self.faults = Faults()
        self.datasets: dict[str, Dataset] = {}
        self.definitions = 0  # Changes whenever a table is created, altered or dropped.
        self.jobs: dict[str, Any] = {}
        self.jobs_by_request: dict[str, Any] = {}
        self.uploads: dict[str, Any] = {}
        self.log: list[LoggedRequest] = []
        self.connections: list[LoggedConnection] = []
        self.connection_rate: float | None = None
        self.table_delay = 0.0
        self.schema_delay = 0.0
        self.propagation_seconds = 0.0
        self.statement_seconds = 0.0
        self.load_seconds = 0.0
        self.load_rate: float | None = None
        self.estimates_ignore_clustering = False
        self.bills_each_reference = False
        self.required_kms_key: str | None = None
        self.masked_tags: list[str] = []
        self.filtered_tables: list[str] = []
        self.row_policy_tables: list[str] = []
        self.tokens: list[str] | None = None

    def accepts(self, authorization: str) -> bool:
        return self.tokens is None or authorization in [f"Bearer {token}" for token in self.tokens]

    def get_visibility_cutoff(self, delay: float) -> float:
        """The Write API has noticed what was defined up to this value of clock.elapsed()."""
        return self.clock.elapsed() - max(delay, self.propagation_seconds * self.clock.speed)

    def check_key(self, configuration: Resource | None, description: str) -> None:
        if self.required_kms_key not in (None, (configuration or {}).get("kmsKeyName")):
            raise invalid(f"{description} violates the organization policy, which requires {self.required_kms_key}")

    def is_restricted(self, table: Table, columns: list[Column]) -> bool:
        """Whether the caller lacks a TRUE row filter on the table, or Fine-Grained Reader on one of the columns."""
        tags = {name for column in columns for name in column.field.get("policyTags", {}).get("names", [])}
        return table.short_name in self.filtered_tables or not tags.isdisjoint(self.masked_tags)

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise ApiError("notFound", f"Not found: Dataset {self.name}:{name}")
        return self.datasets[name]

    def find_table(self, dataset: str, name: str) -> Table | None:
        table = self.datasets[dataset].tables.get(name) if dataset in self.datasets else None
        if table and int(table.resource.get("expirationTime", 2**63)) <= self.clock.millis():
            self.drop_table(table)
            return None
        return table

    def table(self, dataset: str, name: str) -> Table:
        self.dataset(dataset)
        if table := self.find_table(dataset, name):
            return table
        raise ApiError("notFound", f"Not found: Table {self.name}:{dataset}.{name}")

    def put_dataset(self, name: str, resource: Resource) -> Dataset:
        """Creates a dataset, or replaces its settings."""
        rules.check_dataset_name(name)
        rules.check_labels(resource.get("labels", {}))
        rules.check_encryption(resource.get("defaultEncryptionConfiguration"))
        if 0 < int(resource.get("defaultTableExpirationMs", 0)) < 3_600_000:
            raise invalid("The default table expiration must be at least an hour")
        now = str(self.clock.millis())
        resource = {"location": "US", "creationTime": now, **resource} | {
            "kind": "bigquery#dataset",
            "id": f"{self.name}:{name}",
            "datasetReference": {"projectId": self.name, "datasetId": name},
            "etag": f"e{tick()}",
            "lastModifiedTime": now,
        }
        dataset = self.datasets.setdefault(name, Dataset(resource))
        dataset.resource = resource
        return dataset

    def drop_dataset(self, name: str) -> None:
        for table in list(self.dataset(name).tables.values()):
            self.drop_table(table)
        del self.datasets[name]

    def new_table(self, db: Connection, dataset_name: str, name: str, resource: Resource) -> Table:
        """Returns a table that is invisible until publish() is called."""
        rules.check_table_name(name)
        resource = _apply_defaults(
            _validate_resource(resource), self.dataset(dataset_name).resource, self.clock.millis()
        )
        if "view" not in resource:
            self.check_key(resource.get("encryptionConfiguration"), f"Table {dataset_name}.{name}")
        table = Table(self.name, dataset_name, name, self.clock)
        resource |= {
            "kind": "bigquery#table",
            "id": str(table),
            "tableReference": {"projectId": self.name, "datasetId": dataset_name, "tableId": name},
            "type": "VIEW" if "view" in resource else "TABLE",
        }
        table.define(db, resource)
        return table

    def publish(self, table: Table) -> None:
        dataset = self.dataset(table.dataset)
        if old := dataset.tables.get(table.name):
            self.drop_table(old)
        table.recreated = table.name in dataset.dropped
        dataset.tables[table.name] = table
        self.definitions = tick()

    def check_absent(self, dataset: str, name: str) -> None:
        if self.find_table(dataset, name):
            raise ApiError("duplicate", f"Already Exists: Table {self.name}:{dataset}.{name}")

    def alter_table(
        self, db: Connection, table: Table, resource: Resource, old_names: dict[str, str] | None = None
    ) -> None:
        resource = _validate_resource(resource)
        if _get_partition_scheme(resource) != _get_partition_scheme(table.resource):
            raise invalid("Cannot change the partitioning of an existing table")
        if ("view" in resource) != table.is_view:
            raise invalid("Cannot change a table into a view, or a view into a table")
        table.define(db, resource, old_names)
        self.definitions = tick()

    def drop_table(self, table: Table) -> None:
        dataset = self.dataset(table.dataset)
        if dataset.tables.pop(table.name, None):
            dataset.dropped.add(table.name)
            self.definitions = tick()
            with Connection() as db:
                db.run(f"DROP TABLE IF EXISTS {table.stored}")

    def consume_update_quota(self, dataset: str, name: str, enforce: bool = True) -> None:
        """DML consumes the quota for table updates, but is not limited by it."""
        table = self.find_table(dataset, name)
        partitioned = table is not None and table.is_partitioned
        limit = clock.PARTITIONED_TABLE_UPDATES if partitioned else clock.TABLE_UPDATES
        self.quotas.consume(limit, f"{dataset}.{name}", enforce=enforce)
        if enforce and not partitioned:
            self.quotas.consume(clock.TABLE_MODIFICATIONS, f"{dataset}.{name}")

    def consume_partition_quota(self, db: Connection, table: Table, touched: int, enforce: bool) -> None:
        """Called after a job has written, and before it commits."""
        if touched > MAX_PARTITIONS_PER_JOB:
            message = f"Too many partitions produced by query, allowed {MAX_PARTITIONS_PER_JOB}, produces {touched}"
            raise ApiError("resourcesExceeded", message)
        if "timePartitioning" in table.resource:
            [(total,)] = db.run(f"SELECT count(DISTINCT {table.partition_sql()}) FROM {table.rows_sql()}")
            if total > rules.MAX_PARTITIONS:
                raise ApiError("resourcesExceeded", f"Table {table} would have over {rules.MAX_PARTITIONS} partitions")
        limit = clock.INGESTION_PARTITIONS if table.is_ingestion_partitioned else clock.COLUMN_PARTITIONS
        self.quotas.consume(limit, table.short_name, touched, enforce)

    def wait_for_transaction(self, table: Table) -> None:
        """A change from outside queues behind the transaction that has updated or deleted in the table."""
        self.lock.wait_for(lambda: table.mutator is None)


def _validate_resource(resource: Resource) -> Resource:
    resource = dict(resource)
    if "schema" in resource:
        resource["schema"] = {"fields": rules.normalize_fields(resource["schema"].get("fields", []))}
    if resource.get("timePartitioning", {}).get("requirePartitionFilter"):
        resource["requirePartitionFilter"] = True
    if len(resource.get("description", "")) > 16_384:
        raise invalid("The table's description is too long")
    rules.check_layout(resource)
    rules.check_labels(resource.get("labels", {}))
    rules.check_encryption(resource.get("encryptionConfiguration"))
    return resource


def _apply_defaults(resource: Resource, dataset: Resource, now: int) -> Resource:
    resource |= {"creationTime": str(now), "location": dataset["location"]}
    if "defaultEncryptionConfiguration" in dataset and "view" not in resource:
        resource.setdefault("encryptionConfiguration", dataset["defaultEncryptionConfiguration"])
    if "timePartitioning" in resource and int(dataset.get("defaultPartitionExpirationMs", 0)):
        inherited = {"expirationMs": str(dataset["defaultPartitionExpirationMs"])}
        resource["timePartitioning"] = inherited | resource["timePartitioning"]
    elif lifetime := int(dataset.get("defaultTableExpirationMs", 0)):
        resource.setdefault("expirationTime", str(now + lifetime))
    return resource


def _get_partition_scheme(resource: Resource) -> tuple[Any, ...]:
    bounds = resource.get("rangePartitioning", {}).get("range", {})
    return (
        [name.lower() for name in rules.get_layout_columns(resource)["partitioning"]],
        resource.get("timePartitioning", {}).get("type"),
        {key: int(bound) for key, bound in bounds.items()},
    )


_projects: dict[str, Project] = {}


def get_project(name: str) -> Project:
    return _projects.get(name) or _projects.setdefault(name, Project(name))


def delete_project(name: str) -> None:
    project = get_project(name)
    project.faults.release_all()
    with project.lock:
        for dataset in list(project.datasets):
            project.drop_dataset(dataset)
        _projects.pop(name, None)
