-- A row if the first copy from the range's first version on lacks an earlier row, whose end no log has. It may be the
-- erased row, under a former key. A recovery, whose 'replace' row has _leaf 4, deletes such a row instead of lacking it.
WITH log_rows AS ({{log_rows}}),
changes AS (
  SELECT * FROM log_rows
  WHERE _key IS NOT NULL
    AND (_op != 'copy' OR SUBSTR(_pos, 1, 28) IN (SELECT SUBSTR(_pos, 1, 28) FROM log_rows WHERE _op = 'replace'))),
first_version AS (SELECT SUBSTR(_pos, 1, 28) AS prefix, _leaf FROM changes WHERE {{range}} ORDER BY _pos LIMIT 1),
next_copy AS (
  SELECT MIN(SUBSTR(r._pos, 1, 28)) AS prefix, f._leaf,
    IFNULL(MIN(IF(r._leaf = 4, r._pos, NULL)) = MIN(r._pos), FALSE) AS is_recovery
  FROM first_version AS f CROSS JOIN log_rows AS r
  WHERE r._op = 'replace' AND r._leaf IN (0, 4, f._leaf) AND r._pos >= f.prefix
  GROUP BY f._leaf),
first_copy AS (
  SELECT f.prefix, f._leaf, f.is_recovery,
    MAX(IF(r._op = 'truncate' AND r._pos < f.prefix AND r._leaf IN (0, f._leaf), r._pos, '')) AS truncation_pos
  FROM next_copy AS f CROSS JOIN log_rows AS r
  GROUP BY f.prefix, f._leaf, f.is_recovery),
events AS (
  SELECT _key, _pos, _leaf, IF(_op = 'delete', 'end', 'row') AS kind FROM changes
  UNION ALL
  SELECT _old_key, _pos, _leaf, 'end' FROM changes WHERE _old_key IS NOT NULL)
SELECT c.prefix
FROM events AS e JOIN first_copy AS c ON c._leaf = e._leaf
WHERE e._pos > c.truncation_pos
GROUP BY c.prefix, c.is_recovery, e._key
HAVING ENDS_WITH(MAX(IF(e._pos < c.prefix, CONCAT(e._pos, e.kind), '')), 'row')
  AND COUNTIF(STARTS_WITH(e._pos, c.prefix) AND e.kind = 'row') = 0
  AND (NOT c.is_recovery OR COUNTIF(STARTS_WITH(e._pos, c.prefix)) > 0)
LIMIT 1
