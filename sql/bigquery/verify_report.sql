-- The first few keys of each kind of difference, with the totals. A key with different rows on both sides is "changed".
WITH
keyed AS (
  SELECT k, SUM(GREATEST(net, 0)) AS source_only, SUM(GREATEST(-net, 0)) AS replica_only
  FROM {{differences}} GROUP BY k),
counted AS (
  SELECT k, 'changed' AS kind, LEAST(source_only, replica_only) AS n FROM keyed
  UNION ALL SELECT k, 'missing', source_only - replica_only FROM keyed
  UNION ALL SELECT k, 'extra', replica_only - source_only FROM keyed),
explained AS (
  SELECT c.*, IF(c.kind = 'extra', NULL, dead.reason) AS reason
  FROM counted AS c LEFT JOIN ({{dead_letters}}) AS dead ON dead.k = c.k
  WHERE c.n > 0)
SELECT kind, SUBSTR(k, 1, 1000) AS k, n, reason,
  SUM(n) OVER (PARTITION BY kind) AS total, SUM(IF(reason IS NULL, 0, n)) OVER () AS dead_letters
FROM explained AS e
WHERE TRUE
QUALIFY ROW_NUMBER() OVER (PARTITION BY e.kind ORDER BY LENGTH(e.k), e.k) <= {{limit}}
ORDER BY e.kind, LENGTH(e.k), e.k
