-- The range of the modified rows in each of the replica's partitions. Only literals prune, so the merge lists these.
SELECT CAST(MIN(v) AS STRING) AS low, CAST(MAX(v) AS STRING) AS high
FROM ({{values}})
GROUP BY {{partition}}
LIMIT {{limit}}
