-- The bound and the partition key of each relation in $1, a list of OIDs. key has the name of each column, which is NULL
-- for an expression, and its operator class's type, which is 0 if another comparison than the type's own applies.
-- Without a relation, pg_get_expr takes no lock.
SELECT c.oid, pg_get_expr(c.relpartbound, 0) AS bound, partstrat AS strategy,
       (SELECT json_agg(json_build_object(
                   'name', attname,
                   'type', CASE WHEN opcdefault AND collisdeterministic IS NOT FALSE THEN opcintype::int8 ELSE 0 END)
                   ORDER BY ordinal)
        FROM unnest(partattrs::int2[], partclass::oid[], partcollation::oid[])
             WITH ORDINALITY AS key(attnum, class_oid, collation_oid, ordinal)
        JOIN pg_opclass ON pg_opclass.oid = class_oid
        LEFT JOIN pg_attribute AS a ON attrelid = c.oid AND a.attnum = key.attnum
        LEFT JOIN pg_collation ON pg_collation.oid = collation_oid) AS key
FROM pg_class AS c
LEFT JOIN pg_partitioned_table ON partrelid = c.oid
WHERE c.oid = ANY (string_to_array($1, ',')::oid[])
ORDER BY c.oid
