-- Every table if $1 is empty; otherwise the tables in $1, their descendants, and every ancestor of those.
-- No function here takes a lock, so a table that is being altered does not block the query.
WITH RECURSIVE
link AS NOT MATERIALIZED (SELECT inhrelid, inhparent, inhseqno, xmin FROM pg_inherits WHERE NOT inhdetachpending),
descendant(oid) AS (SELECT unnest($1::oid[])
               UNION SELECT unnest(ARRAY(SELECT inhrelid FROM link WHERE inhparent = descendant.oid)) FROM descendant),
related(oid) AS (SELECT oid FROM descendant
               UNION SELECT unnest(ARRAY(SELECT inhparent FROM link WHERE inhrelid = related.oid)) FROM related)
SELECT c.oid, c.relnamespace AS schema_oid, n.nspname AS schema, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified_name, quote_ident(n.nspname) AS quoted_schema,
       c.relkind AS kind, c.relpersistence = 'p' AS is_logged, c.relreplident AS identity, c.relfilenode AS filenode,
       c.reltoastrelid AS toast_oid, c.relnatts AS natts, c.reltuples::int8 AS row_count,
       c.relpages::int8 * current_setting('block_size')::int AS byte_count,
       link.inhparent AS parent, (SELECT sum(xmin::text::int8) FROM link WHERE inhrelid = c.oid) AS attach_xid,
       array_to_string(ARRAY(SELECT inhparent FROM link WHERE inhrelid = c.oid ORDER BY inhseqno), ' ') AS parents,
       (SELECT max(xmin::text::int8) FILTER (WHERE refclassid = 'pg_namespace'::regclass) FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = 0) AS schema_xid,
       -- ATTACH and DETACH update every column, so only PARTITION OF leaves one from the command that made the table.
       c.relispartition AND c.relfilenode IN (0, c.oid) AND EXISTS (
           SELECT FROM pg_attribute AS a, pg_attribute AS ctid_column
           WHERE a.attrelid = c.oid AND a.attinhcount > 0 AND ctid_column.attrelid = c.oid AND ctid_column.attnum = -1
             AND a.xmin = ctid_column.xmin AND a.cmin = ctid_column.cmin AND a.xmax = '0' AND ctid_column.xmax = '0')
           AS is_created_as_partition,
       CASE WHEN c.relkind = 'p' THEN (SELECT min(xmin::text::int8) FROM pg_attribute
                                       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) END AS min_column_xid,
       has_schema_privilege(n.oid, 'USAGE') AS has_schema_usage, has_table_privilege(c.oid, 'SELECT') AS is_readable,
       c.relrowsecurity AND row_security_active(c.oid) AS has_row_security, pg_has_role(c.relowner, 'USAGE') AS is_owned,
       EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
       OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e')
           AS is_in_extension,
       quote_ident(current_user) AS role,
       EXISTS (SELECT FROM pg_class AS v JOIN pg_namespace AS s ON s.oid = v.relnamespace
               WHERE s.nspname = 'timescaledb_information' AND v.relname = 'hypertables') AS has_timescaledb
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
LEFT JOIN link ON link.inhrelid = c.oid AND c.relispartition
WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384
  AND ($1 = '{}' OR c.oid = ANY (ARRAY(SELECT oid FROM related)))
ORDER BY c.oid
