-- The "source_types" of docs/format.md for listed.type, as the plugin gives them. jsonb's text has no line break.
WITH RECURSIVE reachable(oid) AS (
    SELECT listed.type
    UNION
    SELECT unnest((
        SELECT ARRAY[nullif(typbasetype, 0), CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0) END]
               || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
        FROM pg_type AS type WHERE type.oid = reachable.oid))
    FROM reachable)
SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
    'oid', type.oid::int8, 'base', nullif(typbasetype, 0)::int8,
    'output', (SELECT proname FROM pg_proc WHERE pg_proc.oid = typoutput),
    'element', CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0)::int8 END, 'delimiter', typdelim,
    'attributes', CASE WHEN typtype = 'c' THEN (
        SELECT coalesce(jsonb_agg(jsonb_build_object('name', attname, 'typid', atttypid::int8) ORDER BY attnum), '[]')
        FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) END)) ORDER BY type.oid)
FROM reachable, LATERAL (SELECT * FROM pg_type WHERE pg_type.oid = reachable.oid OFFSET 0) AS type
