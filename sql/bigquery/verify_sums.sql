-- Sums, unlike an exclusive or, do not cancel duplicate rows. Each takes 26 bits of the hash, so it cannot overflow.
SELECT s.side, MOD(s.h, {{buckets}}) AS bucket, COUNT(*) AS n,
  SUM(MOD(DIV(s.h, {{buckets}}), 67108864)) AS low, SUM(DIV(DIV(s.h, {{buckets}}), 67108864)) AS high,
  MAX(IF(s.side = 'merged', s.k, NULL)) AS merged
FROM {{checksums}} AS s
GROUP BY 1, 2
