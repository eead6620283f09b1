-- For each relation in $1, or for all if it is empty, a number that changes with any catalog row that describes it.
WITH relation AS (
    SELECT oid, xmin, relnamespace FROM pg_class
    WHERE relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't' AND oid >= 16384
      AND ($1::oid[] = '{}' OR oid = ANY ($1))),
namespace AS MATERIALIZED (
    SELECT oid, xmin,
           (SELECT xmin FROM pg_depend
            WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e' LIMIT 1) AS extension_xmin
    FROM pg_namespace AS n WHERE oid = ANY (ARRAY(SELECT DISTINCT relnamespace FROM relation)))
SELECT oid, hashtextextended(sum(hashoidextended(id, version::text::int8))::text, 0) AS version,
       string_agg(id::text, ' ') FILTER (WHERE kind = 'parent') AS parents
FROM (SELECT 'class', oid, oid, xmin FROM relation
      UNION ALL SELECT 'other', relation.oid, namespace.oid, unnest(ARRAY[namespace.xmin, extension_xmin])
                FROM relation JOIN namespace ON namespace.oid = relnamespace
      UNION ALL SELECT 'other', attrelid, attnum::oid, xmin FROM pg_attribute
                WHERE attnum > 0 AND ($1 = '{}' OR attrelid = ANY ($1))
      UNION ALL SELECT 'other', indrelid, indexrelid, xmin FROM pg_index
                WHERE (indisprimary OR indisreplident) AND ($1 = '{}' OR indrelid = ANY ($1))
      UNION ALL SELECT 'other', objoid, objsubid::oid, xmin FROM pg_description
                WHERE classoid = 'pg_class'::regclass AND ($1 = '{}' OR objoid = ANY ($1))
      UNION ALL SELECT 'parent', inhrelid, inhparent, xmin FROM pg_inherits WHERE $1 = '{}' OR inhrelid = ANY ($1)
      UNION ALL SELECT 'other', inhparent, inhrelid, xmin FROM pg_inherits WHERE $1 = '{}' OR inhparent = ANY ($1)
      UNION ALL SELECT 'other', prrelid, oid, xmin FROM pg_publication_rel WHERE $1 = '{}' OR prrelid = ANY ($1)
      UNION ALL SELECT 'other', objid, refobjid, xmin FROM pg_depend
                WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND ($1 = '{}' OR objid = ANY ($1))
     ) AS catalog_row(kind, oid, id, version)
GROUP BY oid
HAVING bool_or(kind = 'class')
ORDER BY oid
