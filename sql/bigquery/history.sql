-- Every version of every row. A truncation interval is the range of positions that one truncation ends.
-- 'g' sorts above every position, and means that no truncation follows.
, truncation_intervals AS (
  SELECT *, IFNULL(LAG(_pos) OVER (PARTITION BY _leaf ORDER BY _pos), '') AS _start FROM truncations),
bounded_events AS (
  SELECT e.*, e._op IN ('delete', 'old_key_delete', 'refused') AS _is_end,
    LEAST(IFNULL(by_leaf._pos, 'g'), IFNULL(by_table._pos, 'g')) AS _truncation_pos,
    IF(IFNULL(by_leaf._pos, 'g') < IFNULL(by_table._pos, 'g'), by_leaf._commit_time, by_table._commit_time)
      AS _truncation_time
  FROM {{from}} AS e
  LEFT JOIN truncation_intervals AS by_leaf
    ON by_leaf._leaf = e._leaf AND e._pos > by_leaf._start AND e._pos < by_leaf._pos
  -- The product is 0, written so that the join has an equality between its two sides.
  LEFT JOIN truncation_intervals AS by_table
    ON by_table._leaf = e._leaf * 0 AND e._pos > by_table._start AND e._pos < by_table._pos
  WHERE {{event_filter}}),
-- Among the duplicates in a table with no key, the nth delete ends the nth insert.
numbered_events AS (SELECT *, {{duplicate_index}} AS _duplicate_index FROM bounded_events),
versions AS (
  SELECT *, LEAD(_commit_time) OVER w AS _next_time, LEAD(_is_end) OVER w AS _next_is_end
  FROM numbered_events
  WINDOW w AS (PARTITION BY _key, _truncation_pos, _duplicate_index ORDER BY _pos)),
-- No filter on _pos can pass the windows above, which need the whole log. So the values come from a scan of their own,
-- which such a filter prunes. Only those with unchanged TOAST values depend on other rows.
complete_versions AS (
  SELECT s.*{{resolved_columns}}, v._next_time, v._next_is_end, v._truncation_pos, v._truncation_time
  FROM (
    SELECT * FROM stored_rows WHERE TRUE
    QUALIFY ROW_NUMBER() OVER (PARTITION BY _pos ORDER BY _op = 'refused', _leaf) = 1) AS s
  JOIN versions AS v ON v._pos = s._pos
  WHERE NOT v._is_end)
SELECT {{columns}}e._key, e._pos, e._op, e._commit_time AS _valid_from,
  IFNULL(e._next_time, e._truncation_time) AS _valid_to,
  IFNULL(e._next_is_end, e._truncation_pos != 'g' AND CONCAT(SUBSTR(e._truncation_pos, 1, 28), e._key) NOT IN
    (SELECT CONCAT(SUBSTR(_pos, 1, 28), _key) FROM valid_changes WHERE _op = 'copy')) AS _is_deleted,
  {{exact}} AS _exact
FROM complete_versions AS e
