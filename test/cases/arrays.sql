-- about: NULL and empty arrays, NULL elements, more dimensions, other bounds, and elements that need quotes or do not fit
-- setup
CREATE TABLE hold (id int PRIMARY KEY, bays int8[], marks text[], seals bytea[], areas box[], due date[], docs jsonb[],
  fees numeric(6,2)[], checks bool[], ids uuid[]);
INSERT INTO hold (id) VALUES (1);
INSERT INTO hold VALUES
  (2, '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}'),
  (3, '{7,NULL}', '{NULL,x}', '{NULL}', '{NULL}', '{NULL}', '{NULL}', '{NULL}', '{t,NULL}', '{NULL}'),
  (4, '{-9223372036854775808,0}', ARRAY['NULL', '', ' pad ', 'a,b', '}{', '"', '\', 'null'], ARRAY['\x', '\x005c']::bytea[],
    '{(3,3),(1,1);(9,9),(8,8)}', '{2030-01-31,0001-01-01}', ARRAY['{"a": "b,c"}', '[1]', '"s"']::jsonb[], '{1.5,-0.01}', '{f,t}',
    '{ffffffff-0000-0000-0000-000000000001}'),
  (5, '{{1,2},{3,4}}', '[0:1]={a,b}', NULL, NULL, '{infinity,2030-01-01}', ARRAY['null', '1e999']::jsonb[], '{NaN}', '[-3:-3]={t}', NULL);
-- changes
INSERT INTO hold SELECT id + 10, bays, marks, seals, areas, due, docs, fees, checks, ids FROM hold;
UPDATE hold SET bays = '{}' WHERE id = 1;
UPDATE hold SET marks = NULL WHERE id = 2;
UPDATE hold SET bays[2] = 8 WHERE id = 3;
