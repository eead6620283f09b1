-- For each given table, or for all if none is given: how many removed rows of the publication list it, and its schema.
-- Such a row is invisible, but an index scan still counts its entry, and the slot's catalog_xmin keeps that for as long as
-- no poll has passed the removal. The operands run from left to right, and a row comparison admits only the counted index.
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
:missing_catalogs
SELECT c.oid, current_setting('track_counts') AS track_counts,
       greatest(-pg_stat_get_xact_tuples_returned(table_index)
                - (SELECT count(*) FROM pg_publication_rel
                   WHERE (prrelid, prpubid) BETWEEN (c.oid, p.oid) AND (c.oid, p.oid))
                + pg_stat_get_xact_tuples_returned(table_index), 0) AS table_count,
       greatest(-pg_stat_get_xact_tuples_returned(schema_index)
                - (SELECT count(*) FROM pg_publication_namespace WHERE pnnspid = c.relnamespace AND pnpubid = p.oid)
                + pg_stat_get_xact_tuples_returned(schema_index), 0) AS schema_count
FROM pg_class AS c, pg_publication AS p,
     to_regclass('pg_publication_rel_prrelid_prpubid_index') AS table_index,
     to_regclass('pg_publication_namespace_pnnspid_pnpubid_index') AS schema_index
WHERE pubname = :name AND relkind IN ('r', 'p') AND c.oid >= 16384 AND (:oids::oid[] = '{}' OR c.oid = ANY (:oids))
ORDER BY c.oid;
SET LOCAL enable_seqscan TO DEFAULT;
SET LOCAL enable_bitmapscan TO DEFAULT
