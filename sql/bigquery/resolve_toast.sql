-- Replaces each unchanged TOAST value with the latest value that was sent for its row.
-- An unchanged value is a NULL struct; a NULL value is a struct that holds NULL.
, resolved_events AS (
  SELECT _pos, _op, _key, _old_key, _commit_time, _leaf, _has_unchanged_toast, _is_truncated{{columns}}
  FROM {{from}}
  WINDOW w AS (PARTITION BY {{row_id}} ORDER BY _pos ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW))
