-- about: an unchanged TOAST value survives key changes; a key may itself be a TOAST value
-- setup
CREATE TABLE deed (id int PRIMARY KEY, wording text);
ALTER TABLE deed ALTER wording SET STORAGE EXTERNAL;
INSERT INTO deed SELECT n, repeat('clause ' || n, 500) FROM generate_series(1, 5) n;
CREATE TABLE long_key (k text PRIMARY KEY, v int);
ALTER TABLE long_key ALTER k SET STORAGE EXTERNAL;
INSERT INTO long_key SELECT repeat(n::text, 2300), n FROM generate_series(1, 3) n;
-- changes
UPDATE deed SET id = 11 WHERE id = 1;
BEGIN;
UPDATE deed SET id = 21 WHERE id = 11;
UPDATE deed SET id = 1 WHERE id = 21;
UPDATE deed SET id = -2 WHERE id = 2;
UPDATE deed SET id = 2 WHERE id = 3;
UPDATE deed SET id = 3 WHERE id = -2;
DELETE FROM deed WHERE id = 4;
UPDATE deed SET id = 4 WHERE id = 5;
INSERT INTO deed VALUES (5, repeat('rider', 900));
UPDATE deed SET id = 6 WHERE id = 5;
COMMIT;
UPDATE long_key SET v = 0 WHERE v = 1;
DELETE FROM long_key WHERE v = 2;
