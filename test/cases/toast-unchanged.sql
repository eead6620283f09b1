-- about: TOAST values that an update does not change survive, next to ones that it replaces or clears
-- setup
CREATE TABLE survey (id int PRIMARY KEY, pass int, report text, data jsonb, scan bytea, grid int[], huge numeric);
ALTER TABLE survey ALTER report SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL,
  ALTER grid SET STORAGE EXTERNAL, ALTER huge SET STORAGE EXTERNAL;
INSERT INTO survey SELECT n, 0, repeat(n || ' reef', 700), to_jsonb(repeat(n || ' bank', 700)), repeat(n::text, 3000)::bytea,
  array_fill(nullif(n, 2), '{20000}'), repeat(n::text, 6000)::numeric FROM generate_series(1, 4) n;
CREATE TABLE full_survey (LIKE survey INCLUDING ALL);
ALTER TABLE full_survey REPLICA IDENTITY FULL;
INSERT INTO full_survey TABLE survey;
CREATE TABLE compressed (id int PRIMARY KEY, pass int, report text);
INSERT INTO compressed VALUES (1, 0, repeat('calm', 2000)), (2, 0, repeat('swell', 90000));
-- changes
UPDATE survey SET pass = 1;
BEGIN;
UPDATE survey SET report = repeat('shoal', 700) WHERE id = 1;
UPDATE survey SET data = '{}' WHERE id = 1;
UPDATE survey SET report = NULL, grid = NULL, huge = 1 WHERE id = 3;
INSERT INTO survey SELECT 5, pass, report, data, scan, grid, huge FROM survey WHERE id = 2;
UPDATE survey SET pass = 2 WHERE id <> 4;
COMMIT;
UPDATE full_survey SET pass = 1;
UPDATE full_survey SET scan = NULL WHERE id = 1;
UPDATE compressed SET pass = 1;
