-- In a table with a key, the last event of each key determines its row.
, latest AS (
  SELECT * FROM (SELECT * FROM {{from}} WHERE NOT _is_truncated
    QUALIFY ROW_NUMBER() OVER (PARTITION BY _key ORDER BY _pos DESC) = 1)
  WHERE _op NOT IN ('delete', 'old_key_delete', 'refused') AND {{is_unmerged}})
