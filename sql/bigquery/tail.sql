-- The first CTEs of log compaction: the changes in one range of the log. From here on, the columns are c0, c1...
-- BigQuery may evaluate a CTE again at each reference, so every reference counts as that many table scans.
-- A truncation deletes every older row of its leaf; leaf 0 is the whole table. A copy is a truncation and its rows.
truncation_rows AS (
  SELECT l._pos, l._op, l._leaf, l._commit_time FROM {{log}} AS l
  WHERE {{constant_range}} AND (l._op = 'truncate' OR (l._op = 'replace' AND {{copy_filter}}))),
-- One row, from one scan of the log and one of the journal. The truncation at '' keeps its input from being empty.
-- A copy's rows share 28 digits with the 'replace' row that commits it, and are ignored without that row.
bounds AS (
  SELECT MAX(high) AS high, IFNULL(MAX(IF(_leaf = 0, _pos, NULL)), '') AS table_truncation,
    ARRAY_AGG(IF(_leaf = 0, NULL, STRUCT(_leaf, _pos)) IGNORE NULLS) AS leaf_truncations,
    ARRAY_AGG(DISTINCT copy_prefix IGNORE NULLS) AS copy_prefixes
  FROM (
    SELECT high, _leaf, IF(_op = 'replace', SUBSTR(_pos, 1, 28), NULL) AS copy_prefix, MAX(_pos) AS _pos
    FROM (SELECT _pos, _op, _leaf FROM truncation_rows UNION ALL SELECT '', 'truncate', 0)
    CROSS JOIN (SELECT {{high}} AS high)
    WHERE _pos < high
    GROUP BY high, _leaf, copy_prefix)),
-- base_rows may add rows of the replica, whose _op is 'base' or 'deleted'. They then share the one reference to bounds below.
stored_rows AS (
  SELECT l._pos, l._op, l._key, l._old_key, l._commit_time, l._leaf,
    {{has_unchanged_toast}} AS _has_unchanged_toast, FALSE AS _is_truncated{{columns}}
  FROM {{log}} AS l
  WHERE {{range}} AND l._op IN ('insert', 'update', 'delete', 'refused', 'copy'){{base_rows}}),
-- The log is at-least-once, so positions are deduplicated. A row that was written outranks its 'refused' row,
-- and a replay by pgoutput can give a row another _leaf.
valid_changes AS (
  SELECT l.* REPLACE ({{is_truncated}} AS _is_truncated)
  FROM stored_rows AS l CROSS JOIN bounds AS b
  WHERE {{is_base}} OR (l._pos < b.high AND (l._op != 'copy' OR SUBSTR(l._pos, 1, 28) IN UNNEST(b.copy_prefixes)))
  QUALIFY {{is_base}} OR ROW_NUMBER() OVER (PARTITION BY l._pos ORDER BY l._op = 'refused', l._leaf) = 1),
-- A key change is two events: an update at the new key, and a delete at the old one.
log_events AS (
  SELECT e.* REPLACE (IF(is_old_key, 'old_key_delete', _op) AS _op, IF(is_old_key, _old_key, _key) AS _key,
    IF(is_old_key, _key, _old_key) AS _old_key)
  FROM valid_changes AS e CROSS JOIN UNNEST([FALSE, TRUE]) AS is_old_key
  WHERE NOT is_old_key OR _old_key IS NOT NULL)
