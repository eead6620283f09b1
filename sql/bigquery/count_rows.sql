-- Counts what the shipper counts as it writes: each position once, without 'stale' rows and uncommitted copies.
-- first_partition is a lower bound for every row of the range, including those still in flight, which get a day.
SELECT COUNTIF(_is_counted) AS row_count, COUNTIF(_is_counted AND _pos >= {{split}}) AS upper_row_count,
  COUNTIF(_is_counted AND _has_new_key) AS new_key_count,
  COUNTIF(_is_counted AND _is_copy) AS copy_row_count, COUNTIF(_pos = {{base_commit}}) AS base_commit_count,
  UNIX_MICROS(LEAST(IFNULL(MIN(_first_day), CURRENT_TIMESTAMP()),
    TIMESTAMP_TRUNC(TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY), DAY))) AS first_partition
FROM (
  SELECT _pos, _is_copy, _is_counted, MIN(_day) AS _first_day, LOGICAL_OR(_is_new_key) AS _has_new_key
  FROM (
    SELECT l._pos, l._leaf, l._PARTITIONTIME AS _day, l._op = 'copy' AS _is_copy,
      l._op IN ('insert', 'copy') OR l._old_key IS NOT NULL AS _is_new_key,
      l._pos < {{end}} AND l._op != 'stale' AND (l._op != 'copy' OR SUBSTR(l._pos, 1, 28) IN (
        SELECT SUBSTR(l._pos, 1, 28) FROM {{log}} AS l WHERE {{range}} AND l._pos < {{end}} AND l._op = 'replace'))
        AS _is_counted
    FROM {{log}} AS l WHERE {{range}})
  GROUP BY _pos, _leaf, _is_copy, _is_counted)
