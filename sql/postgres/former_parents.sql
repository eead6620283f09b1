-- The tables in $1 that may have left a parent since slot $2 was last confirmed: a row for each such parent and column.
-- NO INHERIT and DETACH PARTITION leave one trace, which is a new version of each inherited column in pg_attribute.
-- With $3, pgoutput names the parent of a partition itself, if the parent is published as a whole.
WITH horizon AS (SELECT age(catalog_xmin) AS max_age FROM pg_replication_slots WHERE slot_name = $2),
attribute AS NOT MATERIALIZED (
    SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.attisdropped, a.attinhcount,
           age(a.xmin) BETWEEN 0 AND (TABLE horizon) AND NOT (a.xmin = ctid_column.xmin AND a.cmin = ctid_column.cmin)
           AND NOT EXISTS (SELECT FROM pg_attrdef AS d
                           WHERE adrelid = a.attrelid AND adnum = a.attnum AND d.xmin = a.xmin AND d.cmin = a.cmin
                             AND a.xmin = ctid_column.xmin) AS is_updated
    FROM pg_attribute AS a
    JOIN pg_attribute AS ctid_column ON ctid_column.attrelid = a.attrelid AND ctid_column.attnum = -1
    WHERE a.attnum > 0),
updated AS MATERIALIZED (
    SELECT * FROM attribute WHERE attrelid = ANY (string_to_array($1, ',')::oid[]) AND attinhcount = 0 AND is_updated),
-- ANALYZE clears relhassubclass, in a new version of the row.
parent_column AS MATERIALIZED (
    SELECT attribute.*, relhassubclass
    FROM pg_class AS p JOIN attribute ON attrelid = p.oid AND NOT attisdropped
    WHERE EXISTS (TABLE updated) AND p.oid >= 16384 AND (relhassubclass OR age(p.xmin) BETWEEN 0 AND (TABLE horizon))
      AND (relkind = 'r'
           OR (relkind = 'p' AND NOT ($3 AND EXISTS (SELECT FROM pg_index WHERE indrelid = p.oid AND indisprimary))))),
pair AS (
    SELECT DISTINCT c.attrelid AS child, p.attrelid AS parent
    FROM updated AS c JOIN parent_column AS p USING (attname, atttypid)
    WHERE c.attrelid <> p.attrelid),
-- A column with no namesake may have been renamed or dropped in the child since, or be new in the parent.
matched AS (
    SELECT child, parent, p.attname, p.attnum, namesake.attnum AS namesake, candidates.attnums,
           namesake.attnum IS NOT NULL OR (relhassubclass AND (p.is_updated OR cardinality(candidates.attnums) >=
               count(*) FILTER (WHERE namesake.attnum IS NULL AND NOT p.is_updated)
               OVER (PARTITION BY child, parent, p.atttypid))) AS is_explained
    FROM pair
    JOIN parent_column AS p ON p.attrelid = parent
    LEFT JOIN updated AS namesake ON (namesake.attrelid, namesake.attname) = (child, p.attname),
    LATERAL (SELECT ARRAY(SELECT c.attnum FROM updated AS c
                          WHERE c.attrelid = child AND (c.atttypid = p.atttypid OR c.attisdropped)
                            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = parent AND attname = c.attname
                                                                       AND NOT attisdropped)) AS attnums) AS candidates)
SELECT child, parent, nspname AS schema, relname AS table_name, attname AS name, attnum,
       coalesce(namesake::text, array_to_string(attnums, ' ')) AS child_attnums
FROM (SELECT *, bool_and(is_explained) OVER (PARTITION BY child, parent) AS is_possible FROM matched) AS judged
JOIN pg_class ON pg_class.oid = parent
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE is_possible
ORDER BY child, parent, attnum
