-- The replica's rows that pass a test of their key, with the columns of an event.
SELECT t._pos, {{operation}} AS _op, t._key, CAST(NULL AS STRING) AS _old_key, t._commit_time, t._leaf,
  FALSE AS _has_unchanged_toast, {{is_truncated}} AS _is_truncated{{columns}}
FROM {{replica}} AS t{{bounds}}
WHERE t._key IS NOT NULL AND {{filter}} AND t._key {{operator}} ({{modified_keys}})
