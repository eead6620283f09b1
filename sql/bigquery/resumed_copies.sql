-- The copies whose later passes wrote rows under the first pass's prefix, each with a position above those passes' snapshots.
-- The digits of a 'replace' row after the prefix are the last snapshot's LSN, or 0. An uncommitted copy has no known end.
SELECT SUBSTR(_pos, 1, 28) AS prefix,
  IFNULL(MAX(IF(_op = 'replace', CONCAT(SUBSTR(_pos, 1, 4), SUBSTR(_pos, 29)), NULL)), 'g') AS end_pos
FROM {{log}}
WHERE _op IN ('copy', 'replace')
GROUP BY 1
HAVING LOGICAL_OR(_op = 'copy' AND SUBSTR(_pos, 29) >= {{second_pass}})
