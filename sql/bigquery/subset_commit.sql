-- Commits a subset copy. Its copied rows stay uncommitted, and those that differ are written again under a new prefix.
CREATE TEMP TABLE stored_rows AS
{{stored}};
CREATE TEMP TABLE copied_rows AS
{{copied}};
-- One statement is atomic, and a second run writes the same positions.
INSERT INTO {{log}} (_pos, _op, _key, _commit_time, _leaf, _exact{{names}})
WITH
stored_only AS (
  SELECT s.* FROM stored_rows AS s LEFT JOIN copied_rows AS c ON c.h = s.h AND c.duplicate_index = s.duplicate_index
  WHERE c.h IS NULL),
-- With a key, an update replaces every stored row that has it. A new row is a 'copy', which starts a key interval for
-- unchanged TOAST values as an insert does, but does not end the trace of an erase.
written AS (
  SELECT c._pos, IF({{has_key}} AND r._key IS NOT NULL, 'update', 'copy') AS _op
  FROM copied_rows AS c
  LEFT JOIN stored_rows AS s ON s.h = c.h AND s.duplicate_index = c.duplicate_index
  LEFT JOIN (SELECT DISTINCT _key FROM stored_only) AS r ON r._key = c._key
  WHERE s.h IS NULL OR ({{has_key}} AND r._key IS NOT NULL))
SELECT CONCAT({{prefix}}, SUBSTR(l._pos, 29)), w._op, l._key, l._commit_time, l._leaf, l._exact{{copied_values}}
FROM {{log}} AS l JOIN written AS w ON w._pos = l._pos
WHERE {{copied_range}}
UNION ALL
-- Numbering the deletes would sort them all on one worker. No copied row has the first digit f.
SELECT CONCAT({{prefix}}, 'f', SUBSTR(TO_HEX(SHA256(CONCAT(s.h, CAST(CAST(s.duplicate_index AS STRING) AS BYTES)))), 1, 15)),
  'delete', s._key, {{time}}, IFNULL(s._leaf, 0), NULL{{key_values}}
FROM stored_only AS s LEFT JOIN (SELECT DISTINCT _key FROM copied_rows) AS c ON c._key = s._key
WHERE NOT {{has_key}} OR c._key IS NULL
UNION ALL
SELECT {{replace_row}}, NULL{{nulls}}
