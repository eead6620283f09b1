-- The keys that may have a row in the replica, and that a range of the log updates or deletes.
-- With soft deletes an inserted key may have one too.
SELECT DISTINCT _wal2bq_key AS _key
FROM {{log}} AS l, UNNEST([l._key, IFNULL(l._old_key, l._key)]) AS _wal2bq_key
WHERE {{range}} AND {{is_modification}}
