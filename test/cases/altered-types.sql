-- about: rewrites that change values, keys and types, and type changes that rewrite nothing
-- setup
CREATE TABLE tariff (id int PRIMARY KEY, pence int, zone text, factor numeric(7,4));
INSERT INTO tariff VALUES (1, 1250, '03', 0.1251), (2, 5, '11', 19.9999);
CREATE TABLE depth (id int PRIMARY KEY, fathoms int);
INSERT INTO depth VALUES (1, 2), (2, 7);
CREATE TABLE arrival (id int PRIMARY KEY, at timestamp, code varchar(4), fee numeric(10,2));
INSERT INTO arrival VALUES (1, '2030-05-06 07:08:09', 'abcd', 1.25);
-- changes
BEGIN;
INSERT INTO tariff VALUES (3, 99, '7', 1);
ALTER TABLE tariff ALTER pence TYPE numeric(9,2) USING pence * 0.01, ALTER zone TYPE smallint USING zone::smallint,
  ALTER factor TYPE numeric(5,1);
UPDATE tariff SET pence = 0.01 WHERE id = 2;
COMMIT;
ALTER TABLE tariff ALTER id TYPE bigint USING id + 4000000000;
DELETE FROM tariff WHERE id = 4000000001;
ALTER TABLE depth ALTER fathoms TYPE int USING fathoms * 6;
CLUSTER depth USING depth_pkey;
SET TimeZone = UTC;
ALTER TABLE arrival ALTER at TYPE timestamptz, ALTER code TYPE text, ALTER fee TYPE numeric(40,2);
INSERT INTO arrival VALUES (2, '2030-01-01 00:00+05', 'longer than four', 1e35);
