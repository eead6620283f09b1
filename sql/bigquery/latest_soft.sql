-- With soft deletes, each key's last version is its row. The event after that version, if any, has deleted it.
, latest AS (
  SELECT * FROM (
    SELECT *, LEAD(_pos) OVER w AS _end_pos, LEAD(_commit_time) OVER w AS _end_time FROM {{from}}
    WINDOW w AS (PARTITION BY _key ORDER BY _pos))
  WHERE _op NOT IN ('delete', 'old_key_delete')
  QUALIFY ROW_NUMBER() OVER (PARTITION BY _key ORDER BY _pos DESC) = 1),
-- A deleted row has the _op 'deleted', the _pos of its last version, and the time of its first delete or truncation.
result AS (
  SELECT v.* REPLACE (
    IF(v._is_truncated OR v._end_pos IS NOT NULL, 'deleted', v._op) AS _op,
    IF(v._op = 'deleted', v._commit_time, COALESCE(
      IF(v._is_truncated, (SELECT MIN(c._commit_time) FROM UNNEST(a.truncations) AS c
        WHERE c._leaf IN (0, v._leaf) AND c._pos >= v._pos AND c._pos < IFNULL(v._end_pos, 'g')), NULL),
      v._end_time, v._commit_time)) AS _commit_time)
  FROM (SELECT * FROM latest WHERE _op != 'refused'{{unmodified_rows}}) AS v
  CROSS JOIN (SELECT ARRAY_AGG(STRUCT(_pos, _leaf, _commit_time)) AS truncations FROM truncation_rows) AS a)
