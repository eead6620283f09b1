-- Counts a log's rows to erase, and finds their partitions. A replay may have stored a change twice, under two hash keys.
-- A delete holds the key, but is no version. A row that has no partition yet gets one at or after recent_day.
SELECT COUNT(*) AS row_count, COUNT(DISTINCT IF(l._op IN ('delete', 'refused'), NULL, l._pos)) AS version_count,
  UNIX_MICROS(MIN(l._PARTITIONTIME)) AS first_day, UNIX_MICROS(MAX(l._PARTITIONTIME)) AS last_day,
  UNIX_MICROS(TIMESTAMP_TRUNC(TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY), DAY)) AS recent_day
FROM {{log}} AS l
WHERE l._key IS NOT NULL AND l._pos IN (SELECT t._pos FROM {{log}} AS t WHERE t._key IS NOT NULL AND {{condition}})
