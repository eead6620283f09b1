-- Writes each lost row to the log again, and a delete after a deleted one. A 45th digit keeps their order, and makes
-- them outrank an incomplete version that the log still has.
INSERT INTO {{log}} (_pos, _op, _key, _commit_time, _leaf, _exact{{names}})
SELECT CONCAT(SUBSTR(t._pos, 1, 44), IF(_wal2bq_is_delete, '1', '0')), IF(_wal2bq_is_delete, 'delete', 'update'),
  t._key, t._commit_time, t._leaf, IF(_wal2bq_is_delete, NULL, {{exact}}){{values}}
{{lost_rows}}  AND (NOT _wal2bq_is_delete OR {{is_deleted}})
