-- about: dates and times outside BigQuery's range or at its very ends, and the days that the Julian calendar skipped
-- setup
CREATE TABLE almanac (id int PRIMARY KEY, day date, local timestamp, instant timestamptz, clock time, zoned timetz, span interval);
INSERT INTO almanac VALUES
  (1, '-infinity', 'infinity', '-infinity', '24:00', '24:00-01', '-178000000 years'),
  (2, 'infinity', '-infinity', 'infinity', '00:00', '01:02:03+09', '1 mon -1 day 00:00:00.000001'),
  (3, '0044-03-15 BC', '0001-12-31 23:59:59 BC', '0001-01-01 00:59:59+01', '23:59:59.999999', '10:00-03:30', '36 hours'),
  (4, '0044-03-15', '0001-01-01', '0001-01-01 01:00+01', '00:00:00.01', '10:00+00:19:32', '0'),
  (5, '9999-12-31', '9999-12-31 23:59:59.999999', '9999-12-31 23:00-01', NULL, NULL, '-1.5 seconds'),
  (6, '10000-01-01', '294276-01-01', '9999-12-31 23:59:59.999999+00', NULL, NULL, NULL),
  (7, '1582-10-05', '1582-10-14 23:00', '1500-03-01 00:00+00', NULL, NULL, NULL),
  (8, '1900-03-01', '1969-12-31 23:59:59.999999', '1999-12-31 23:59:59.5+00', NULL, NULL, NULL);
-- changes
INSERT INTO almanac SELECT id + 10, day, local, instant, clock, zoned, span FROM almanac;
UPDATE almanac SET day = '2030-01-01' WHERE id = 1;
UPDATE almanac SET instant = 'infinity', clock = '24:00' WHERE id = 8;
