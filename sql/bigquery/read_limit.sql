-- The watermark up to which a view reads: the flush watermark, or the table's read limit if that is lower.
-- The base copy is always flushed. 'g' sorts above every hex digit.
(SELECT GREATEST({{above_base_copy}}, LEAST(
  ARRAY_AGG(landed IGNORE NULLS ORDER BY version DESC LIMIT 1)[SAFE_OFFSET(0)],
  IFNULL(ARRAY_AGG(IF(stem = {{base_name}}, IFNULL(held_at, 'g'), NULL) IGNORE NULLS
    ORDER BY version DESC LIMIT 1)[SAFE_OFFSET(0)], 'g')))
FROM {{journal}} WHERE landed IS NOT NULL OR stem = {{base_name}})
