-- _PARTITIONTIME is the start of a row's day, and is NULL for a row that has just been streamed.
-- first_retained_pos has no lower limit, so that every row below it is in an expired partition.
SELECT
  (SELECT MIN(l._pos) FROM {{log}} AS l WHERE l._PARTITIONTIME < {{cutoff}} AND {{from}} AND l._pos < {{to}}) AS first_pos,
  (SELECT MIN(l._pos) FROM {{log}} AS l WHERE (l._PARTITIONTIME >= {{cutoff}} OR l._PARTITIONTIME IS NULL) AND l._pos < {{to}})
    AS first_retained_pos
