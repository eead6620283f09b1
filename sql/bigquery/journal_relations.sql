-- The relations that each table's records name, as a JSON object. Its first record has no copy, unless it was trimmed.
SELECT stem,
  CONCAT('{"oid":', COALESCE(JSON_VALUE(record, '$.shape.oid'), '0'),
         ',"leaves":', COALESCE(JSON_QUERY(record, '$.shape.leaves'), '[]'), '}') AS relations,
  MIN(copies) AS copy_count, COUNTIF(record IS NULL) AS cleared_count
FROM {{journal}}
WHERE stem IS NOT NULL AND (record IS NULL OR JSON_QUERY(record, '$.log_columns') IS NOT NULL)
GROUP BY 1, 2
