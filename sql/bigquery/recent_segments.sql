-- For each key that a range of the log modifies before it inserts it, its segment if that is a recent one, or else NULL.
SELECT r.v
FROM (
  SELECT _wal2bq_key AS _key FROM {{log}} AS l, UNNEST([l._key, IFNULL(l._old_key, l._key)]) AS _wal2bq_key
  WHERE {{range}} AND l._op IN ('insert', 'update', 'delete', 'refused')
  GROUP BY _wal2bq_key
  HAVING MIN(l._pos) < MIN(IF(l._op = 'insert', l._pos, 'g'))) AS k
LEFT JOIN (SELECT t._key, t._wal2bq_segment AS v FROM {{replica}} AS t WHERE t._wal2bq_segment IN ({{segments}})) AS r
  ON r._key = k._key
