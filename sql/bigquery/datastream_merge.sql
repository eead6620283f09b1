-- The current rows, with the schema of Datastream's merge mode.
-- The uuid is derived from the position, so that a row's uuid is the same in every query.
SELECT {{columns}}
  STRUCT(CONCAT(SUBSTR(TO_HEX(MD5(t._pos)), 1, 8), '-', SUBSTR(TO_HEX(MD5(t._pos)), 9, 4),
      '-', SUBSTR(TO_HEX(MD5(t._pos)), 13, 4), '-', SUBSTR(TO_HEX(MD5(t._pos)), 17, 4),
      '-', SUBSTR(TO_HEX(MD5(t._pos)), 21, 12)) AS uuid,
    UNIX_MILLIS(t._commit_time) AS source_timestamp{{keyless_fields}}) AS datastream_metadata
FROM {{base}} AS t{{filter}}
