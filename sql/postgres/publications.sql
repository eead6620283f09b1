-- One row for each of the publications named $1 and $2, whether or not it exists. pubgencols was added in version 18.
-- shipper/model/publication_state.h explains the line pointers. A page is pruned only by a vacuum, which sets relpages,
-- or when it is nearly full.
WITH pointer AS (SELECT oid, (ctid::text::point)[0] AS block, (ctid::text::point)[1]::int AS line FROM pg_publication)
SELECT p.oid, p.xmin, p.puballtables AS is_for_all_tables, p.pubviaroot AS is_via_root,
       p.pubinsert AS publishes_inserts, p.pubtruncate AS publishes_truncates,
       p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AS publishes_all_operations,
       to_jsonb(p) ->> 'pubgencols' = 's' AS publishes_generated,
       pg_is_in_recovery() AS is_standby,
       coalesce(pg_has_role(p.pubowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE')) AS is_alterable,
       p.pubinsert::int + 2 * p.pubupdate::int + 4 * p.pubdelete::int + 8 * p.pubtruncate::int AS operations,
       hashtext(concat_ws(' ', p.pubowner, p.pubviaroot, to_jsonb(p) -> 'pubgencols')) AS options_digest,
       hashtext(concat_ws(' ', pg_relation_filenode(p.tableoid), own.block)) AS page_digest, own.line, last_line,
       (SELECT max(unused) + 1 FROM generate_series(0, own.line) AS unused WHERE unused <> ALL (lines)) AS run_line,
       cardinality(lines) = last_line AS is_page_dense,
       own.block = 0 AND last_line < 50 AND (SELECT relpages = 0 FROM pg_class WHERE oid = p.tableoid) AS is_page_unpruned
FROM (VALUES (1, $1), (2, $2)) AS requested(ordinal, name)
LEFT JOIN pg_publication AS p ON p.pubname = requested.name
LEFT JOIN pointer AS own ON own.oid = p.oid
CROSS JOIN LATERAL (SELECT array_agg(line) AS lines, max(line) AS last_line FROM pointer WHERE block = own.block) AS page
ORDER BY requested.ordinal
