-- Traces rows through the key changes that omitted an unchanged TOAST value.
, links AS (
  SELECT CONCAT('+', _pos, _old_key) AS key_interval, _key_interval AS parent FROM ({{log_intervals}})
  WHERE _op = 'old_key_delete' AND _has_unchanged_toast),
-- BigQuery allows 500 iterations. The shipper copies the table again before a chain reaches that length.
chains AS (
  SELECT key_interval, parent AS origin, 1 AS depth FROM links WHERE NOT STARTS_WITH(parent, '+')
  UNION ALL
  SELECT l.key_interval, c.origin, c.depth + 1
  FROM chains AS c JOIN links AS l ON l.parent = c.key_interval WHERE c.depth < 490),
traced_events AS (
  SELECT e.*, IFNULL(c.origin, e._key_interval) AS _row
  FROM ({{intervals}}) AS e LEFT JOIN chains AS c ON c.key_interval = e._key_interval)
