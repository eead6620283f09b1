-- A key interval is the time for which a row has one key. It is identified by its first event in the range, if any.
-- Its sign is + if that is a key change which omitted an unchanged TOAST value.
SELECT *, IFNULL(LAST_VALUE(IF(_op IN ('insert', 'copy') OR (_op = 'update' AND _old_key IS NOT NULL),
      CONCAT(IF(_has_unchanged_toast, '+', '-'), _pos, _key), NULL) IGNORE NULLS)
    OVER (PARTITION BY _key ORDER BY _pos ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW), CONCAT('=', _key))
  AS _key_interval
FROM {{from}}
