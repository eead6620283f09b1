-- The columns of the tables in $1. A table's key is its replica identity index, else a primary key that is not
-- deferrable; is_identity marks the columns of the index by which an UPDATE or DELETE logs its old row.
WITH key AS (
    SELECT DISTINCT ON (indrelid) indrelid, (indkey::int2[])[0:indnkeyatts - 1] AS attnums,
           relreplident = 'd' OR (relreplident = 'i' AND indisreplident) AS is_identity,
           coalesce((SELECT refobjid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid
                                                      AND refclassid = 'pg_constraint'::regclass LIMIT 1),
                    indexrelid) AS key_oid -- REINDEX CONCURRENTLY replaces the index, but not its constraint
    FROM pg_index
    JOIN pg_class ON pg_class.oid = indrelid
    WHERE indrelid = ANY ($1::oid[]) AND indisvalid AND indimmediate
      AND (indisprimary OR (indisreplident AND relreplident = 'i'))
    ORDER BY indrelid, indisreplident AND relreplident = 'i' DESC)
SELECT attrelid AS relation, attnum, attname AS name, atttypid AS type, atttypmod AS typmod, attgenerated AS generated,
       pg_attribute.xmin, attlen AS length, attcollation AS collation, key.key_oid,
       attnum = ANY (key.attnums) AS is_key, attnum = ANY (key.attnums) AND key.is_identity AS is_identity,
       attacl IS NOT NULL AND has_column_privilege(attrelid, attnum, 'SELECT') AS is_granted,
       CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END AS missing_value, description AS comment
FROM pg_attribute
LEFT JOIN key ON key.indrelid = attrelid
LEFT JOIN pg_description ON objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum
WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
ORDER BY attrelid, attnum
