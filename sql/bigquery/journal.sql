-- Each table's latest record with its definition, and its latest without; and, with a NULL stem, the latest watermark
-- and column policy.
SELECT j.version, j.stem, j.landed, j.reached, j.record, j.has_definition, COUNT(*) OVER () AS row_count
FROM (SELECT *, IFNULL(stem IS NOT NULL AND STRPOS(record, {{marker}}) > 0, FALSE) AS has_definition FROM {{journal}}) AS j
WHERE TRUE
QUALIFY ROW_NUMBER() OVER (PARTITION BY j.stem, j.landed IS NULL, j.has_definition ORDER BY j.version DESC) = 1
