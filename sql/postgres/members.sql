-- The tables (those in $2, or all if it is empty) and the schemas that the publication $1 lists.
-- Version 14 has no row filters, column lists or schemas: there the names resolve to "absent", and pg_depend
-- replaces pg_publication_namespace, which the query could not name. Likewise EXCEPT before version 19.
SELECT listed.*
FROM (SELECT NULL::pg_node_tree AS prqual, NULL::int2vector AS prattrs, false AS prexcept) AS absent,
     LATERAL (SELECT oid, prrelid AS relation, 0::oid AS schema, prqual::text AS row_filter, prattrs::text AS column_list,
                     prexcept AS is_excepted
              FROM pg_publication_rel
              WHERE prpubid = $1::oid AND ($2::oid[] = '{}' OR prrelid = ANY ($2))) AS listed
UNION ALL
SELECT objid, 0, max(refobjid) FILTER (WHERE refclassid = 'pg_namespace'::regclass), NULL, NULL, false
FROM pg_depend
WHERE classid = to_regclass('pg_publication_namespace')
GROUP BY objid
HAVING bool_or(refclassid = 'pg_publication'::regclass AND refobjid = $1)
ORDER BY schema
