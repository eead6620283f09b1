-- Counts the erased row's values that another log has under one of that row's keys, and for no other row.
SELECT COUNT(*) AS row_count
FROM (
  SELECT _value_digest FROM {{log}} AS t CROSS JOIN UNNEST({{digests}}) AS _value_digest
  WHERE _value_digest != b'' AND t._key IS NOT NULL AND {{bound}}
    AND ({{is_erased}} OR t._key NOT IN (SELECT _old_key FROM {{log}} WHERE _old_key IS NOT NULL))
  GROUP BY _value_digest
  HAVING LOGICAL_AND({{is_erased}}))
WHERE _value_digest IN (SELECT _value_digest FROM ({{erased_values}}))
