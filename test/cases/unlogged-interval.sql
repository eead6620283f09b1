-- about: what happens to a table while it is unlogged leaves no row events
-- setup
CREATE TABLE staging (id int PRIMARY KEY, v text);
INSERT INTO staging VALUES (1, 'kept'), (2, 'removed'), (3, 'old');
-- changes
ALTER TABLE staging SET UNLOGGED;
DELETE FROM staging WHERE id = 2;
UPDATE staging SET v = 'new' WHERE id = 3;
ALTER TABLE staging SET LOGGED;
INSERT INTO staging VALUES (4, 'later');
