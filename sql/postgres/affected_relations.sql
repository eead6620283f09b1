-- The relations whose description can depend on the relations in $1 or the types in $2: the users of a type, however
-- deeply it is nested, and every member of a partition or inheritance tree. pg_depend leads from a parent to its
-- children, and from a type to the types and columns that use it.
WITH RECURSIVE affected(catalog, oid) AS (
    SELECT 'pg_class'::regclass::oid, unnest($1::oid[])
    UNION SELECT 'pg_type'::regclass::oid, unnest($2::oid[])
    UNION SELECT next.*
          FROM affected,
               LATERAL (SELECT classid, objid
                        FROM (SELECT classid, objid FROM pg_depend
                              WHERE refclassid = affected.catalog AND refobjid = affected.oid OFFSET 0) AS dependent
                        WHERE classid IN ('pg_class'::regclass, 'pg_type'::regclass)
                        UNION ALL SELECT affected.catalog, inhparent FROM pg_inherits
                                  WHERE affected.catalog = 'pg_class'::regclass AND inhrelid = affected.oid
                        UNION ALL SELECT 'pg_type'::regclass::oid, reltype FROM pg_class
                                  WHERE affected.catalog = 'pg_class'::regclass AND oid = affected.oid AND reltype <> 0
                        OFFSET 0) AS next)
SELECT oid FROM pg_class
WHERE oid = ANY (ARRAY(SELECT oid FROM affected WHERE catalog = 'pg_class'::regclass))
  AND relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't'
ORDER BY oid
