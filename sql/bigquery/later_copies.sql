-- The copies that can have followed a gap in the erased row's lifetime: those after its first version, up to the first
-- full copy after its last change. A 'replace' row with _leaf 2 or 3 only continues a copy. One with 4 commits a
-- recovery, whose uploads share just its first 20 digits.
WITH log_rows AS ({{log_rows}}),
lifetime AS (SELECT MIN(_pos) AS first_pos, MAX(_pos) AS last_pos FROM log_rows AS t WHERE {{is_erased}}),
copies AS (
  SELECT SUBSTR(_pos, 1, IF(_leaf = 4, 20, 28)) AS prefix,
    MIN(IF(_leaf = 0 AND SUBSTR(_pos, 1, 28) > last_pos, SUBSTR(_pos, 1, 28), 'g'))
    OVER () AS last_prefix
  FROM log_rows CROSS JOIN lifetime
  WHERE _op = 'replace' AND _leaf NOT IN (2, 3) AND SUBSTR(_pos, 1, 28) > first_pos)
SELECT DISTINCT prefix FROM copies WHERE prefix <= last_prefix
