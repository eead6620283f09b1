-- Each delete that an insert into another leaf follows in its transaction, where only one of the two is to be erased.
-- A move between partitions has that form. old_key is set where the insert is the erased one.
-- With pgoutput every _leaf is 0. In a union, all the partitions of a member have one _leaf.
WITH changes AS (
  SELECT DISTINCT t._pos, t._op, t._key, t._leaf, {{filter}} AND {{is_erased}} AS is_erased
  FROM {{log}} AS t
  WHERE t._op IN ('insert', 'update', 'delete') AND SUBSTR(t._pos, 1, 20) IN (
    SELECT SUBSTR(t._pos, 1, 20) FROM {{log}} AS t WHERE t._op IN ('insert', 'delete') AND {{filter}} AND {{is_erased}})),
pairs AS (
  SELECT *, LEAD(_pos) OVER w AS next_pos, LEAD(_op) OVER w AS next_op, LEAD(_leaf) OVER w AS next_leaf,
    LEAD(is_erased) OVER w AS is_next_erased
  FROM changes
  WINDOW w AS (PARTITION BY SUBSTR(_pos, 1, 20) ORDER BY _pos))
SELECT _pos AS delete_pos, next_pos AS insert_pos, IF(is_next_erased, _key, NULL) AS old_key
FROM pairs
WHERE _op = 'delete' AND next_op = 'insert' AND (_leaf != next_leaf OR _leaf = 0{{union_condition}}) AND is_erased != is_next_erased
