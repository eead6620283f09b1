-- How many source rows a difference copy's uploads account for. A match list, with _leaf 4, stands for each of its IDs.
SELECT IFNULL(SUM(row_count), 0) AS n
FROM (
  SELECT MAX(IF(l._leaf = 4, ARRAY_LENGTH(SPLIT(l._key, ',')), 1)) AS row_count
  FROM {{log}} AS l
  WHERE {{range}} AND l._op = 'copy' AND SUBSTR(l._pos, 1, 28) IN ({{prefixes}})
  GROUP BY l._pos)
