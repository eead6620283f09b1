-- Whether a truncation in bounds, b, has deleted a row.
({{row}}._pos <= b.table_truncation OR EXISTS (SELECT 1 FROM UNNEST(b.leaf_truncations) AS c
  WHERE c._leaf = {{row}}._leaf AND {{row}}._pos <= c._pos))
