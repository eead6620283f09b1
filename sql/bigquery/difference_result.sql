-- What a difference copy has committed, and whether the unmerged log has a truncation.
SELECT COUNT(DISTINCT IF(_is_committed, _pos, NULL)) AS committed_count,
  COUNT(DISTINCT IF(_is_committed AND STARTS_WITH(_pos, {{prefix}}) AND _op != 'replace', _pos, NULL)) AS repaired_count,
  COUNTIF(_op = 'truncate' OR (_op = 'replace' AND _leaf > 4)) AS truncation_count
FROM (
  SELECT l._pos, l._op, l._leaf, SUBSTR(l._pos, 1, 28) IN ({{prefixes}}) AS _is_committed
  FROM {{log}} AS l WHERE {{range}})
