-- about: under a deferrable key, two rows share a key for part of a transaction
-- setup
CREATE TABLE convoy (place int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, ship text);
ALTER TABLE convoy REPLICA IDENTITY FULL;
INSERT INTO convoy VALUES (1, 'tug'), (2, 'barge'), (3, 'ferry'), (4, 'yawl');
-- changes
UPDATE convoy SET place = place % 4 + 1;
BEGIN;
INSERT INTO convoy VALUES (2, 'pilot');
UPDATE convoy SET place = 9 WHERE ship = 'tug';
INSERT INTO convoy VALUES (1, 'sloop');
DELETE FROM convoy WHERE ship = 'yawl';
COMMIT;
