-- JSON text, with each string and number in canonical form: BigQuery preserves their value, not their text.
ARRAY_TO_STRING(ARRAY(
  SELECT CASE
    WHEN STARTS_WITH(token, '"') AND STRPOS(token, '\\') > 0
      THEN CONCAT('"', REPLACE(REPLACE(JSON_VALUE(PARSE_JSON(token), '$'), '\\', '\\\\'), '"', '\\"'), '"')
    WHEN STRPOS('-0123456789', SUBSTR(token, 1, 1)) = 0 THEN token
    WHEN REGEXP_CONTAINS(token, r'^-?[1-9][0-9]*$') THEN token
    WHEN CAST(token AS FLOAT64) = 0 THEN '0'
    WHEN CAST(token AS FLOAT64) = TRUNC(CAST(token AS FLOAT64)) THEN FORMAT('%.0f', CAST(token AS FLOAT64))
    ELSE FORMAT('%.16e', CAST(token AS FLOAT64)) END
  FROM UNNEST(REGEXP_EXTRACT_ALL({{text}}, r'"(?:[^"\\]|\\.)*"|[-0-9][-+.eE0-9]*|[^-"0-9]+')) AS token
  WITH OFFSET AS token_index ORDER BY token_index), '')
