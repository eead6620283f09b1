-- The lowest value of every nth partition that has one of the values.
SELECT CAST(low AS STRING) AS split
FROM (
  SELECT low, ROW_NUMBER() OVER (ORDER BY low) AS partition_number
  FROM (SELECT MIN(v) AS low FROM ({{values}}) WHERE v IS NOT NULL GROUP BY {{partition}}))
WHERE MOD(partition_number, {{partition_count}}) = 0
ORDER BY low
