-- It reads no column, so it bills nothing. Unlike numRows, it includes the streaming buffer.
SELECT COUNT(*) AS row_count, COUNTIF(_PARTITIONTIME < TIMESTAMP_MICROS({{previous_end}})) AS previous_row_count,
  UNIX_MICROS(TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), DAY)) AS past_end,
  COUNTIF(_PARTITIONTIME < TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), DAY)) AS past_row_count
FROM {{log}}
