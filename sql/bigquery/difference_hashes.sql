-- Each row's key, and the ID and hash by which the shipper matches it; see shipper/model/row_hashes.h.
-- A row with no ID never matches, and so is replaced or deleted: one whose key is not unique, and one that was logged
-- after a gap, which a later merge might read otherwise. h is -1 for a row that wal2bq did not write.
{{with}}SELECT bucket + {{bucket_count}} * (ROW_NUMBER() OVER (PARTITION BY bucket ORDER BY h) - 1) AS id,
  h, _key AS k, _leaf{{key_names}}
FROM (
  SELECT * EXCEPT (_pos, digest), CAST(CONCAT('0x', SUBSTR(digest, 1, 15)) AS INT64) AS h,
    IF(_pos < {{gap}} AND COUNT(*) OVER (PARTITION BY _key) = 1,
      MOD(CAST(CONCAT('0x', SUBSTR(digest, 16, 8)) AS INT64), {{bucket_count}}), NULL) AS bucket
  FROM (
    SELECT e._pos, e._key, IFNULL(e._leaf, 0) AS _leaf, TO_HEX(SHA256({{text}})) AS digest{{key_values}}
    FROM result AS e))
UNION ALL
-- The row with _leaf 4 is no stored row. Its h is the count that difference_commit.sql repeats.
SELECT NULL, {{gap_count}}, NULL, 4{{key_nulls}}{{foreign_rows}}
