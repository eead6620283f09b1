-- The replica's rows, as t, that the base copy lacks and the log cannot yield any more. The log's partitions expire in
-- order, so an update with an unchanged TOAST value can be resolved while its key has an earlier, complete version.
FROM {{replica}} AS t{{join}}
WHERE t._key IS NOT NULL AND t._pos != '' AND t._pos < {{base_copy}} AND {{filter}}
  AND t._key NOT IN (SELECT l._key FROM {{log}} AS l
    WHERE l._pos >= {{base_copy}} AND l._pos < CONCAT({{base_copy}}, 'g') AND l._op = 'copy')
  AND SUBSTR(t._pos, 1, 44) NOT IN (
    SELECT SUBSTR(l._pos, 1, 44) FROM {{log}} AS l
    WHERE l._pos < {{base_copy}} AND l._op IN ('insert', 'update', 'copy')
    QUALIFY l._pos >= {{merged}}
      OR l._pos >= MIN(IF(ARRAY_LENGTH(l._unchanged) > 0, 'g', l._pos)) OVER (PARTITION BY l._key))
