-- The history, with Datastream's append-only schema: each version's start, and its end if that was a delete.
-- An end sorts just after its version's start, which keeps the order of each key's changes.
-- The uuid is derived from the position, so that a row's uuid is the same in every query.
SELECT {{columns}}
  STRUCT(CONCAT(SUBSTR(TO_HEX(MD5(t._wal2bq_order)), 1, 8), '-', SUBSTR(TO_HEX(MD5(t._wal2bq_order)), 9, 4),
      '-', SUBSTR(TO_HEX(MD5(t._wal2bq_order)), 13, 4), '-', SUBSTR(TO_HEX(MD5(t._wal2bq_order)), 17, 4),
      '-', SUBSTR(TO_HEX(MD5(t._wal2bq_order)), 21, 12)) AS uuid,
    t._wal2bq_time AS source_timestamp, t._wal2bq_order AS change_sequence_number,
    t._wal2bq_type AS change_type, [CAST(t._wal2bq_time AS STRING), t._wal2bq_order] AS sort_keys) AS datastream_metadata
FROM (
  SELECT h.*, CONCAT(h._pos, IF(_wal2bq_end, '1', '0')) AS _wal2bq_order,
    UNIX_MILLIS(IF(_wal2bq_end, h._valid_to, h._valid_from)) AS _wal2bq_time,
    IF(_wal2bq_end, IF(key_change._old_key IS NULL, 'DELETE', 'UPDATE-DELETE'),
      IF(h._op = 'update', 'UPDATE-INSERT', 'INSERT')) AS _wal2bq_type
  FROM {{base}} AS h
  LEFT JOIN (SELECT DISTINCT _old_key, _commit_time FROM {{log}} WHERE _old_key IS NOT NULL) AS key_change
    ON key_change._old_key = h._key AND key_change._commit_time = h._valid_to
  CROSS JOIN UNNEST([FALSE, TRUE]) AS _wal2bq_end
  WHERE h._is_deleted OR NOT _wal2bq_end) AS t
