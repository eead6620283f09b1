-- The keys whose rows were inserted, updated or deleted in a range of the log.
SELECT DISTINCT _wal2bq_key AS k
FROM {{log}} AS l, UNNEST([l._key, IFNULL(l._old_key, l._key)]) AS _wal2bq_key
WHERE {{range}} AND l._pos < {{to}} AND l._op IN ('insert', 'update', 'delete', 'refused')
