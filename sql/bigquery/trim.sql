-- Reduces the log below a watermark to its retained rows.
CREATE TEMP TABLE retained AS
{{retained_rows}};
-- An update depends on the versions before it, so it becomes an insert with all its values. One statement is atomic.
-- With soft deletes it gets its values, but stays an update, so that erase can trace its row.
MERGE {{log}} AS l USING retained AS k ON l._pos = k._pos AND l._leaf = k._leaf AND l._pos < {{below}} AND {{is_expired}}
WHEN MATCHED AND {{is_rewritten}} THEN
  UPDATE SET {{insert_assignments}}_unchanged = ARRAY<STRING>[]{{assignments}}
WHEN NOT MATCHED BY SOURCE AND l._pos < {{below}} AND {{is_expired}} THEN DELETE
