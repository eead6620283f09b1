-- The hashes of each bucket, in the order of their IDs. The rows with no ID form one more group.
SELECT MOD(id, {{bucket_count}}) AS bucket, COUNTIF(h < 0) AS foreign_count,
  STRING_AGG(IF(id IS NULL, NULL, CAST(h AS STRING)), ',' ORDER BY id) AS hashes
FROM {{hashes}}
GROUP BY bucket
