-- What a trim keeps with soft deletes, as k: each key's last version, and whatever has deleted it or hides it.
-- erase must still find a row under its former keys, so key changes and moves between partitions are kept too.
{{compaction}}SELECT {{columns}}
FROM (
  SELECT _pos, _leaf FROM truncations
  UNION DISTINCT
  SELECT _pos, _leaf FROM log_events
  WHERE _op = 'refused' OR _pos IN (SELECT pos FROM result AS r, UNNEST([r._pos, IFNULL(r._end_pos, r._pos)]) AS pos)
    OR ((_op != 'update' OR _old_key IS NOT NULL) AND _key IN (SELECT _key FROM log_events WHERE _old_key IS NOT NULL))
    OR ({{is_partitioned}} AND _op = 'insert'
      AND SUBSTR(_pos, 1, 20) IN (SELECT SUBSTR(_end_pos, 1, 20) FROM result WHERE _end_pos IS NOT NULL))) AS k
LEFT JOIN result AS e ON e._pos = k._pos AND e._leaf = k._leaf
