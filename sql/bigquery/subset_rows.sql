-- One side of a subset copy's comparison. Equal rows are numbered, so that each pairs with one of the other side.
{{with}}SELECT r.*, ROW_NUMBER() OVER (PARTITION BY r.h ORDER BY r._pos) AS duplicate_index
FROM (
  SELECT e._pos, e._key, e._leaf, SHA256({{text}}) AS h{{key_values}}
  FROM result AS e
  WHERE {{key}} IN (SELECT d.k FROM {{keys}} AS d)) AS r
