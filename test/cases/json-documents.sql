-- about: JSON null against NULL, bare scalars, and documents that BigQuery would round, deduplicate or reject
-- setup
CREATE TABLE telegram (id serial PRIMARY KEY, verbatim json, parsed jsonb);
INSERT INTO telegram (verbatim, parsed) SELECT t::json, t::jsonb FROM unnest(ARRAY[
  NULL, 'null', '"null"', '""', 'true', '0', '-0.50', '{}', '[[], {}, null]', '"[1]"', E'{ "line":\n\t"a\\nb" }', '"\ud83d\udea2"',
  '18446744073709551615', '18446744073709551616', '[-9223372036854775809]', '{"pi": 3.14159265358979323846264}', '[1e309]',
  '[1e-400]', '67.174118', '{"twice": 1, "twice": 2}', repeat('[', 600) || repeat(']', 600)]) t;
INSERT INTO telegram (verbatim) VALUES ('"\u0000"'), ('"\ud800"');
-- changes
INSERT INTO telegram (verbatim, parsed) SELECT verbatim, parsed FROM telegram;
UPDATE telegram SET parsed = 'null' WHERE id = 1;
UPDATE telegram SET parsed = NULL, verbatim = '1' WHERE id = 2;
