-- In the buckets whose sums differ, the rows that one side has more often than the other; net counts the source's.
SELECT d.k, d.h, d.net
FROM (
  SELECT {{key}} AS k, s.h, SUM(IF(s.side = 'source', 1, -1)) AS net
  FROM {{checksums}} AS s
  WHERE s.side IN ('source', 'replica') AND MOD(s.h, {{buckets}}) IN ({{differing}})
  GROUP BY 1, 2) AS d
WHERE d.net != 0 AND (d.k IS NULL OR d.k NOT IN (SELECT k FROM {{checksums}} WHERE side = 'skip')){{confirmed}}
