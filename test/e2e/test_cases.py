"""Every case in test/cases, in each mode, by each transport and decoder, with the shipper running or stopped."""

import itertools

import pytest
from harness.compare import Expectation
from harness.pipeline import list_source_tables

from e2e.cases import EXTENSIONS, load_cases

QUICK = ("merge", "stream", "wal2bq", "running")
VARIANTS = [
    pytest.param(*variant, id="-".join(variant), marks=[] if variant == QUICK else [pytest.mark.slow])
    for variant in itertools.product(
        ["merge", "append", "upsert"], ["stream", "load"], ["wal2bq", "pgoutput"], ["running", "stopped"]
    )
    if variant[:2] != ("upsert", "load")
]

CATALOG_SQL = """
    SELECT c.oid::regclass::text, relreplident, identity.indexrelid IS NOT NULL, keys.types, keys.generated,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attlen = -1 AND NOT attisdropped),
           nspname || '.' || relname
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_index identity ON indrelid = c.oid AND indimmediate
        AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END,
    LATERAL (SELECT array_agg(atttypid::regtype::text) AS types, bool_or(attgenerated <> '') AS generated
             FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (identity.indkey)) keys
    WHERE relkind IN ('r', 'p') AND nspname NOT IN ('pg_catalog', 'information_schema')
"""
TOO_LARGE_FOR_UPSERT = ["large_rows.chart"]
UPSERT_KEY_TYPES = {"smallint", "integer", "bigint", "text", "uuid", "bytea", "boolean"}


class CaseRun:
    """Runs a group of cases through one shipper."""

    def __init__(self, pipeline, cases, mode, transport, decoder):
        self.pipeline, self.database, self.cases = pipeline, pipeline.source, cases
        self.upsert, self.pgoutput = mode == "upsert", decoder == "pgoutput"
        self.expectation = Expectation(generated_columns_optional=self.pgoutput)
        pipeline.configure(mode=mode, transport=transport, decoder=decoder, tables=["*"])
        pipeline.timeout *= 4

    def fetch_catalog(self):
        with self.database.connect(options="-c search_path=pg_catalog") as connection:
            return connection.execute(CATALOG_SQL).fetchall()

    def set_up(self):
        self.database.run_script(EXTENSIONS)
        for case in self.cases:
            case.set_up(self.database)
        # Applies the fix that the shipper's errors suggest; those errors have their own tests.
        schemas_without_identity = {
            row[0].split(".")[0] for row in self.fetch_catalog() if row[1] == "n" or row[1] != "f" and not row[2]
        }
        for table, _, _, _, _, toastable, _ in self.fetch_catalog():
            if self.pgoutput and table.split(".")[0] in schemas_without_identity or self.upsert and toastable:
                self.database.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        if self.pgoutput:
            self.create_publication()

    def create_publication(self):
        """Uses only what a managed service allows: no plugin, and a role that may only replicate and read."""
        cluster = self.database.cluster
        generated = ", publish_generated_columns = stored" if cluster.major >= 18 else ""
        self.database.execute(f"CREATE PUBLICATION cases FOR ALL TABLES WITH (publish_via_partition_root{generated})")
        role = cluster.create_role("REPLICATION BYPASSRLS IN ROLE pg_read_all_data")
        self.pipeline.configure(source=self.database.conninfo(user=role), tables=None, publication="cases")

    def get_unsupported_tables(self):
        """The tables that pgoutput or BigQuery's native CDC cannot replicate correctly."""
        names = set(TOO_LARGE_FOR_UPSERT) if self.upsert else set()
        for _, identity, keyed, key_types, generated_key, toastable, name in self.fetch_catalog():
            if self.upsert and (not keyed or not set(key_types) <= UPSERT_KEY_TYPES or toastable and identity != "f"):
                names.add(name)
            if self.pgoutput and generated_key and self.database.cluster.major < 18:
                names.add(name)
        return names & set(list_source_tables(self.database))

    def exclude_unsupported_tables(self):
        self.pipeline.configure(exclude_tables=sorted(self.get_unsupported_tables()) or None)

    def assert_pending_tables(self, pending):
        """Removes from `pending` the tables that equal the source, and fails if any remain."""
        tables, failures = self.pipeline.get_tables(), []
        for name in sorted(pending):
            try:
                assert name in tables, "is not in wal2bq_tables"
                self.pipeline.assert_table(tables[name], self.expectation)
                pending.remove(name)
            except AssertionError as failure:
                failures.append(f"{name}: {failure}")
        assert not failures, "\n".join(failures)

    def get_supported_tables(self):
        return set(list_source_tables(self.database)) - self.get_unsupported_tables()

    def run(self, running):
        self.set_up()
        if not self.get_supported_tables():
            return
        self.exclude_unsupported_tables()
        self.pipeline.run_once()
        if running:
            self.pipeline.start()
            self.pipeline.wait_until(lambda: self.pipeline.get_slot_value("active"), "the service to connect")
        for case in self.cases:
            case.apply_changes(self.database)
        pending = self.get_supported_tables()
        if running:
            self.pipeline.wait_until_passes(lambda: self.assert_pending_tables(pending))
            self.pipeline.stop()
        else:
            self.exclude_unsupported_tables()
            shipper = self.pipeline.run_once(expected_exit_code=None)
            self.assert_pending_tables(pending)
            assert shipper.exit_code == 0


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("mode", "transport", "decoder", "shipper"), VARIANTS)
def test_replica_equals_source(new_pipeline, new_cluster, bigquery, mode, transport, decoder, shipper):
    cluster = new_cluster(plugin=decoder == "wal2bq")
    cases = load_cases()
    groups = [[case] for case in cases if case.alters_database] + [[case for case in cases if not case.alters_database]]
    for index, group in enumerate(filter(None, groups)):
        pipeline = new_pipeline(cluster.create_database(), dataset=f"{bigquery.prefix}_{index}")
        CaseRun(pipeline, group, mode, transport, decoder).run(shipper == "running")
