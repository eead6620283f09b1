-- about: keys that BigQuery cannot compare, or that differ in PostgreSQL and would be one value there
-- setup
CREATE TABLE mixed (ratio float8, doc jsonb, path int[], v int, PRIMARY KEY (ratio, doc, path));
INSERT INTO mixed VALUES ('NaN', '1', '{}', 1), ('NaN', 'null', '{}', 2), (0, '{"a": []}', '{2}', 3), (0, '{"a": []}', '{NULL,2}', 4),
  ('-Infinity', '1', '{}', 5);
CREATE TABLE blob (k bytea PRIMARY KEY, v int);
INSERT INTO blob VALUES ('', 1), ('\x00', 2), ('\x0000', 3);
CREATE TABLE clamped (day date, amount numeric, v int, PRIMARY KEY (day, amount));
INSERT INTO clamped VALUES ('infinity', 1, 1), ('9999-12-31', 1, 2), ('20000-01-01', 1, 3), ('2030-01-01', 3e-60, 4),
  ('2030-01-01', 4e-60, 5), ('2030-01-01', 'NaN', 6), ('2030-01-01', 5.0, 7);
-- changes
UPDATE mixed SET v = -v WHERE v < 3;
UPDATE mixed SET ratio = '-0' WHERE v = 4;
DELETE FROM mixed WHERE v = 3;
DELETE FROM blob WHERE v = 2;
UPDATE blob SET v = 0 WHERE v = 1;
DELETE FROM clamped WHERE v IN (1, 4);
UPDATE clamped SET v = -v WHERE v IN (3, 6);
UPDATE clamped SET amount = 5.00 WHERE v = 7;
