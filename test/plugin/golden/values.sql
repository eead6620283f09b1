CREATE TABLE number (id int PRIMARY KEY, big int8, f float8, cents numeric(12, 2), wide numeric, cash money);
CREATE TABLE moment (id int PRIMARY KEY, d date, t time, ts timestamp, tz timestamptz, span interval);
CREATE TABLE document (id int PRIMARY KEY, raw json, doc jsonb, bytes bytea);
CREATE TABLE list (id int PRIMARY KEY, ints int[], texts text[]);
-- changes
INSERT INTO number VALUES
  (1, 9007199254740993, 0.1, 19.9, 2.500, -1234.5),
  (2, NULL, 'NaN', 'NaN', 'Infinity', NULL),
  (3, NULL, '-0', NULL, 2.0 / 3e30, NULL);
INSERT INTO moment VALUES
  (1, '2030-01-02', '03:04:05.6', '2030-01-02 03:04:05', '2030-01-02 03:04:05.678+05:30', '1 year -2 days 3.5 s'),
  (2, '0044-03-15 BC', '24:00', '12000-01-01', '-infinity', NULL);
INSERT INTO document VALUES
  (1, E'{\n\t"a": [1, 2.50]\n}', '{"b": "line\nbreak", "a": null}', '\x00ff10'),
  (2, '{"a": 1, "\u0061": 2}', '{"n": 18446744073709551616}', ''),
  (3, '"\u0000"', 'null', NULL);
INSERT INTO list VALUES
  (1, '{1,2}', ARRAY['a "b"', 'NULL', '']),
  (2, '{}', NULL),
  (3, '{{1,2},{3,4}}', '{a,NULL}'),
  (4, '[0:1]={7,8}', '{}');
