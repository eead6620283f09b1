-- The types in $1, with domains resolved; for an array, its element likewise.
WITH RECURSIVE step(root, oid, typmod, element) AS (
    SELECT DISTINCT root, root, -1, false FROM unnest($1::oid[]) AS root
    UNION ALL
    SELECT root, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END,
           CASE WHEN typmod = -1 THEN typtypmod ELSE typmod END, element OR typtype <> 'd'
    FROM step, LATERAL (SELECT * FROM pg_type WHERE oid = step.oid OFFSET 0) AS type
    WHERE typtype = 'd' OR (NOT element AND typoutput = 'array_out'::regproc)),
base AS (
    SELECT step.*, typlen, typdelim, (SELECT proname FROM pg_proc WHERE oid = typoutput) AS output
    FROM step, LATERAL (SELECT * FROM pg_type WHERE oid = step.oid OFFSET 0) AS type
    WHERE typtype <> 'd')
SELECT outer_type.root AS type, outer_type.oid AS base, coalesce(element_type.typmod, outer_type.typmod) AS typmod,
       outer_type.typlen AS length, outer_type.output,
       element_type.oid AS element, element_type.output AS element_output, element_type.typdelim AS delimiter
FROM base AS outer_type
LEFT JOIN base AS element_type ON element_type.root = outer_type.root AND element_type.element
WHERE NOT outer_type.element
ORDER BY outer_type.root
