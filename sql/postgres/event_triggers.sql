-- The event triggers of ddl_messages.sql. Only an administrator can create one, so its schema can be trusted.
SELECT count(*) AS installed_count, count(*) FILTER (WHERE evtenabled = 'A') AS enabled_count
FROM pg_event_trigger
JOIN pg_proc ON pg_proc.oid = evtfoid
JOIN pg_namespace ON pg_namespace.oid = pronamespace
WHERE evtname IN ('wal2bq_ddl_command_end', 'wal2bq_sql_drop', 'wal2bq_table_rewrite') AND nspname = 'wal2bq_ddl'
