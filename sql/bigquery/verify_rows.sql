-- The key and hash of each row, stored so that every later step sees the replica at one instant. The side of a row is
-- 'replica'; 'source', once the shipper has loaded those; 'skip' for a key that is skipped; or 'merged' for that watermark.
{{with}}SELECT {{side}} AS side, e._key AS k,
  CAST(CONCAT('0x', SUBSTR(TO_HEX(SHA256({{text}})), 1, 15)) AS INT64) AS h
FROM result AS e
WHERE {{filter}}{{more}}
