"""Lets a test change the rows that a shipper has stored."""

from harness.pipeline import Pipeline


def get_writable_table(pipeline: Pipeline, name: str) -> str:
    """The quoted name of the table that stores the mode's rows, recreated if necessary so that it accepts DML."""
    table, bigquery = pipeline.get_table(name), pipeline.bigquery
    stored = bigquery.quote(table.replica or table.log_table)
    if table.mode != "upsert":
        return stored
    resource = bigquery.get_table(table.replica)
    key = ", ".join(resource["tableConstraints"]["primaryKey"]["columns"])
    bigquery.query(f"""
        CREATE TEMP TABLE kept AS SELECT * FROM {stored};
        DROP TABLE {stored};
        CREATE TABLE {stored} AS SELECT * FROM kept;
        ALTER TABLE {stored} ADD PRIMARY KEY ({key}) NOT ENFORCED
    """)
    # With its owner tag, and without the recorded creation time, the shipper accepts the new table as its replica.
    dataset, table_name = table.replica.split(".")[-2:]
    changes = {member: resource[member] for member in ("labels", "schema") if member in resource}
    bigquery.call("PATCH", f"/datasets/{dataset}/tables/{table_name}", json=changes)
    journal = pipeline.quote_metadata_table(f"wal2bq_slot_{pipeline.slot}")
    record = """REPLACE(record, '"replica_created_at"', '"ignored"')"""
    bigquery.query(f"UPDATE {journal} SET record = {record} WHERE stem IS NOT NULL")
    return stored
