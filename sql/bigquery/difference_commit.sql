-- Commits a difference copy. Its uploads stay uncommitted, and what differs is written again under new prefixes.
-- One statement is atomic, and a second run adds no position.
INSERT INTO {{log}} (_pos, _op, _key, _commit_time, _leaf, _exact{{names}})
WITH
-- A scan under several snapshots says nothing about a key that changed between the first and the last. The range
-- includes what an earlier run of this statement has written.
changed_keys AS (
  SELECT _wal2bq_key AS _key, ENDS_WITH(MIN(CONCAT(l._pos, l._op)), 'insert') AS is_inserted
  FROM {{log}} AS l, UNNEST([l._key, IFNULL(l._old_key, l._key)]) AS _wal2bq_key
  WHERE {{changed_range}} AND (l._op IN ('insert', 'update', 'delete', 'refused')
    OR (l._op = 'copy' AND SUBSTR(l._pos, 21, 8) = 'ffffffff'))
  GROUP BY _wal2bq_key),
-- A recovery's rows lie below these truncations, and a verification's above them.
truncated_leaves AS (
  SELECT l._leaf FROM {{log}} AS l WHERE {{changed_range}} AND l._op = 'truncate' AND NOT {{is_recovery}}),
uploads AS (
  SELECT l._pos, l._key, l._leaf, SUBSTR(l._pos, 1, 28) != {{copy_prefix}} AS is_modified
  FROM {{log}} AS l
  WHERE {{upload_range}} AND l._op = 'copy' AND SUBSTR(l._pos, 1, 28) IN ({{upload_prefixes}})),
matches AS (
  SELECT DISTINCT CAST(id AS INT64) AS id
  FROM (SELECT _key FROM uploads WHERE _leaf = 4) AS u, UNNEST(SPLIT(SUBSTR(u._key, 2), ',')) AS id),
copied AS (
  SELECT * FROM uploads WHERE _leaf != 4
  QUALIFY ROW_NUMBER() OVER (PARTITION BY _key, SUBSTR(_pos, 1, 28) ORDER BY _pos DESC) = 1),
-- An update replaces every stored row with its key. A 'copy' row starts a key interval for unchanged TOAST values, and
-- needs a key that the replica lacks or that the same merge deletes. A modified row is written at its own snapshot.
written AS (
  SELECT c._pos, IF(c.is_modified, CONCAT(SUBSTR(c._pos, 1, 20), 'ffffffff'), {{prefix}}) AS prefix,
    IF(IF(c.is_modified, k._key IS NULL, s._key IS NOT NULL), 'update', 'copy') AS _op
  FROM copied AS c
  LEFT JOIN changed_keys AS k ON k._key = c._key
  LEFT JOIN (SELECT DISTINCT k AS _key FROM {{hashes}}) AS s ON s._key = c._key
  WHERE (c.is_modified OR k._key IS NULL)
    AND c._leaf NOT IN (SELECT _leaf FROM truncated_leaves) AND 0 NOT IN (SELECT _leaf FROM truncated_leaves)),
-- A key that was inserted after the first snapshot had no row there, even if a later pass has matched it.
deleted AS (
  SELECT s.* FROM (SELECT * EXCEPT (k, h), k AS _key FROM {{hashes}}) AS s
  LEFT JOIN matches AS m ON m.id = s.id
  LEFT JOIN changed_keys AS k ON k._key = s._key
  LEFT JOIN (SELECT DISTINCT _key FROM copied WHERE NOT is_modified) AS c ON c._key = s._key
  WHERE s._key IS NOT NULL AND IF(k._key IS NULL, m.id IS NULL AND c._key IS NULL, k.is_inserted AND {{is_recovery}})
    AND s._leaf NOT IN (SELECT _leaf FROM truncated_leaves) AND 0 NOT IN (SELECT _leaf FROM truncated_leaves)
  QUALIFY ROW_NUMBER() OVER (PARTITION BY s._key ORDER BY s._leaf) = 1)
SELECT CONCAT(w.prefix, SUBSTR(l._pos, 29)), w._op, l._key, l._commit_time, l._leaf, l._exact{{copied_values}}
FROM {{log}} AS l JOIN written AS w ON w._pos = l._pos
WHERE {{upload_range}}
UNION ALL
-- Numbering the deletes would sort them all on one worker. No copied row has the first digit f.
SELECT CONCAT({{prefix}}, 'f', SUBSTR(TO_HEX(SHA256(s._key)), 1, 15)), 'delete', s._key, {{time}}, s._leaf, NULL{{key_values}}
FROM deleted AS s
UNION ALL
SELECT r._pos, 'replace', NULL, r._commit_time, r._leaf, NULL{{nulls}}
FROM UNNEST([{{replace_rows}}]) AS r
-- A predecessor that still streams from the old primary can append below the snapshot. A merge would apply its changes.
WHERE IF({{gap_count}} = (SELECT MAX(h) FROM {{hashes}} WHERE _leaf = 4), TRUE,
  ERROR('wal2bq: another shipper has written to its log since its rows were hashed'))
