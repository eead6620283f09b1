-- For each type in $1, what its values' text depends on: the labels of the enums and the attributes of the composites
-- that can be reached from it, and as name_type each type of object_names.sql that can. A version changes with its
-- dependency, and stays changed if that is undone. The decoder compares an enum's own values with its labels, but cannot
-- see those inside another type, so there a new label changes the versions too.
WITH RECURSIVE reachable(root, oid) AS (
    SELECT root, root FROM unnest($1::oid[]) AS root
    UNION
    SELECT root, unnest((
        SELECT ARRAY[nullif(typbasetype, 0), nullif(typelem, 0)]
               || ARRAY(SELECT rngsubtype FROM pg_range WHERE type.oid IN (rngtypid, rngmultitypid))
               || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
        FROM pg_type AS type WHERE type.oid = reachable.oid))
    FROM reachable)
SELECT root AS type, format('e%s:%s', pg_enum.oid, enumlabel) AS dependency,
       format('v%s:%s', pg_enum.oid, pg_enum.xmin)
       || CASE WHEN enumtypid = root THEN '' ELSE ':' || count(*) OVER (PARTITION BY root, enumtypid) END AS version,
       CASE WHEN enumtypid = root THEN enumlabel END AS label, 0::oid AS name_type
FROM reachable JOIN pg_enum ON enumtypid = reachable.oid
UNION ALL
SELECT root, format('c%s:%s', typrelid, (SELECT string_agg(attnum::text, ',' ORDER BY attnum) FROM pg_attribute
                                         WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)),
       format('v%s:%s', typrelid, (SELECT relnatts FROM pg_class WHERE oid = typrelid)), NULL, 0
FROM reachable, LATERAL (SELECT typrelid FROM pg_type WHERE oid = reachable.oid AND typtype = 'c' OFFSET 0) AS composite
UNION ALL
SELECT root, NULL, NULL, NULL, oid FROM reachable JOIN pg_type USING (oid) WHERE oid < 16384 AND typname ~ '^(reg|aclitem$)'
ORDER BY type
