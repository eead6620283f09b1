-- In a table with no key, duplicates share a _key. Their count is the number of inserts minus the number of deletes.
, latest AS (
  SELECT * FROM {{from}}
  WHERE NOT _is_truncated AND _op != 'refused' AND (_op != 'update' OR _old_key IS NOT NULL)
  QUALIFY _op NOT IN ('delete', 'old_key_delete')
    AND ROW_NUMBER() OVER (PARTITION BY _key ORDER BY _op IN ('delete', 'old_key_delete'), _pos DESC)
      <= SUM(IF(_op IN ('delete', 'old_key_delete'), -1, 1)) OVER (PARTITION BY _key))
