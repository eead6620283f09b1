-- Counts the changes that were merged into the replica after the source's snapshot.
SELECT COUNT(*) AS changes, COUNTIF(l._op IN ('truncate', 'replace')) AS truncations
FROM {{log}} AS l
WHERE {{range}} AND l._pos < {{to}}
