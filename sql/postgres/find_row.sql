-- Generates the query that reads a JSON object as the columns $2 of the table $1, and returns whether the table contains that
-- row. A key column is compared by its index's own operator, and any other by its text. $3 lists the inheritance children
-- that the table owns, each followed by a comma. A row that fails the row filter $4 counts as absent.
SELECT format('SELECT EXISTS (SELECT FROM %s%s AS stored WHERE (%s) AND %s%s) AS found, given.* '
              'FROM json_to_record($1) AS given(%s)',
              CASE WHEN relkind <> 'p' AND $3 = '' THEN 'ONLY ' END, pg_class.oid::regclass, $4::text,
              CASE WHEN $3 <> '' THEN format('stored.tableoid = ANY (''{%s%s}''::oid[]) AND ', $3, pg_class.oid) END,
              string_agg(CASE WHEN equals IS NOT NULL THEN format('stored.%I %s given.%1$I', attname, equals)
                              ELSE format('(num_nulls(stored.%I), concat(stored.%1$I)) = '
                                          '(num_nulls(given.%1$I), concat(given.%1$I))', attname) END, ' AND '),
              string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)) AS statement
FROM pg_class
JOIN pg_attribute ON attrelid = pg_class.oid AND attnum = ANY (string_to_array($2, ',')::int2[])
LEFT JOIN LATERAL (
    SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) AS equals
    FROM pg_index
    JOIN pg_opclass ON pg_opclass.oid = indclass[array_position(indkey::int2[], attnum)]
    JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype AND amopstrategy = 3
    JOIN pg_operator ON pg_operator.oid = amopopr
    WHERE indrelid = attrelid AND (indisprimary OR indisreplident) AND attnotnull
    LIMIT 1) AS index ON true
WHERE pg_class.oid = $1
GROUP BY pg_class.oid
