"""A range of WAL that every reader decodes through its own copy of one slot."""

import itertools

from harness.pipeline import list_source_tables
from harness.postgres import Cluster

from benchmarks.workloads import Workload

PUBLICATION = "replicated"
slot_numbers = itertools.count(1)


class Backlog:
    """The constructor creates the tables, and write() generates their changes."""

    def __init__(self, cluster: Cluster, workload: Workload) -> None:
        self.cluster = cluster
        self.workload = workload
        self.database = cluster.create_database()
        self.database.execute(workload.setup)
        self.tables = [name for name in list_source_tables(self.database) if name.startswith("public.")]
        self.database.execute(f"CREATE PUBLICATION {PUBLICATION} FOR TABLE {', '.join(self.tables)}")
        self.end_lsn = ""
        self._slot = f"slot{next(slot_numbers)}"
        self.database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self._slot])

    def __enter__(self) -> Backlog:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.drop()

    def write(self) -> None:
        """Also vacuums and checkpoints, so that no background work or hint-bit write affects a measurement."""
        self.workload.run(self.database)
        self.end_lsn = str(self.database.fetch_value("SELECT pg_current_wal_lsn()"))
        self.database.execute(f"VACUUM (INDEX_CLEANUP OFF, TRUNCATE OFF) {', '.join(self.tables)}")
        self.database.execute("CHECKPOINT")

    def log_statement_durations(self) -> None:
        self.database.execute(f"ALTER DATABASE {self.database.name} SET log_min_duration_statement = 0")

    def copy_slot(self, plugin: str) -> str:
        slot = f"slot{next(slot_numbers)}"
        self.database.execute("SELECT pg_copy_logical_replication_slot(%s, %s, false, %s)", [self._slot, slot, plugin])
        return slot
