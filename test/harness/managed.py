"""A source with the privileges of a managed server, and the optional event triggers."""

from harness import ROOT
from harness.pipeline import Pipeline
from harness.postgres import Database, quote

# The ways in which the shipper can learn of DDL. "triggers" is pgoutput with the event triggers.
DDL_SOURCES = ("wal2bq", "pgoutput", "triggers")


def install_event_triggers(database: Database) -> None:
    database.run_script((ROOT / "sql/postgres/ddl_messages.sql").read_text())


def remove_event_triggers(database: Database) -> None:
    database.execute("DROP SCHEMA wal2bq_ddl CASCADE")


def configure_without_superuser(pipeline: Pipeline, ddl_source: str) -> str:
    """Returns a new role that owns the database, and as which the shipper connects."""
    source = pipeline.source
    role = source.cluster.create_role("REPLICATION")
    source.execute(f"ALTER DATABASE {quote(source.name)} OWNER TO {role}")
    pipeline.configure(source=source.conninfo(user=role), decoder="wal2bq" if ddl_source == "wal2bq" else "pgoutput")
    if ddl_source == "triggers":
        install_event_triggers(source)
    return role
