-- Every truncation in the range, once.
, truncations AS (
  SELECT _pos, _op, _leaf, MIN(_commit_time) AS _commit_time FROM truncation_rows
  WHERE _pos < {{high}}
  GROUP BY _pos, _op, _leaf)
