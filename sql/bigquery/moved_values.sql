-- For each of the copies, whether rows have kept their keys, as far as values show that only one row of a leaf has.
-- moved_count: such values that the copy has under another key than the log before it.
-- kept_count: those that it has under the same key. One that an update wrote may be from after the key changed.
WITH spans AS (
  SELECT _value_digest, _leaf, MIN(_pos) AS first_pos, MAX(_pos) AS last_pos, MIN(CONCAT(_pos, _op)) AS first_change,
    LOGICAL_OR({{is_erased}}) AS is_erased
  FROM ({{values}}) AS t
  GROUP BY _value_digest, _leaf, _key),
ordered_spans AS (
  SELECT *, LEAD(first_pos) OVER w AS next_first_pos, LAG(is_erased) OVER w AS is_previous_erased,
    MAX(last_pos) OVER (PARTITION BY _value_digest, _leaf ORDER BY first_pos
                        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS previous_last_pos
  FROM spans
  WINDOW w AS (PARTITION BY _value_digest, _leaf ORDER BY first_pos)),
evidence AS (
  SELECT prefix, is_erased, is_previous_erased,
    _value_digest != b'' AND STARTS_WITH(first_pos, prefix) AND previous_last_pos < prefix
      AND NOT STARTS_WITH(IFNULL(next_first_pos, ''), prefix) AS is_moved,
    _value_digest != b'' AND first_pos < prefix AND last_pos >= prefix AND NOT ENDS_WITH(first_change, 'update')
      AND previous_last_pos IS NULL AND next_first_pos IS NULL AS is_kept
  FROM ordered_spans CROSS JOIN UNNEST([{{prefixes}}]) AS prefix)
SELECT prefix, COUNTIF(is_moved) AS moved_count, COUNTIF(is_kept) AS kept_count,
  COUNTIF(is_moved AND (is_erased OR is_previous_erased)) AS erased_moved_count,
  COUNTIF(is_kept AND is_erased) AS erased_kept_count
FROM evidence
GROUP BY prefix
