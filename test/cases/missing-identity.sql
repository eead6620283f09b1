-- about: updates and deletes that log no old key, so that only a new copy can repair the replica
-- setup
CREATE TABLE bare (n int, v text);
INSERT INTO bare VALUES (1, 'one'), (2, 'two'), (3, 'three');
CREATE TABLE declined (LIKE bare, PRIMARY KEY (n));
ALTER TABLE declined REPLICA IDENTITY NOTHING;
CREATE TABLE deferred (LIKE bare, PRIMARY KEY (n) DEFERRABLE);
CREATE TABLE orphaned (n int NOT NULL CONSTRAINT once UNIQUE, v text);
ALTER TABLE orphaned REPLICA IDENTITY USING INDEX once;
INSERT INTO declined TABLE bare;
INSERT INTO deferred TABLE bare;
INSERT INTO orphaned TABLE bare;
-- changes
BEGIN;
ALTER TABLE orphaned DROP CONSTRAINT once;
UPDATE bare SET n = 7 WHERE n = 1;
UPDATE declined SET n = 7 WHERE n = 1;
DELETE FROM deferred WHERE n = 2;
DELETE FROM orphaned WHERE n = 3;
COMMIT;
INSERT INTO bare VALUES (8, 'eight');
