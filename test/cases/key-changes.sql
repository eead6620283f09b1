-- about: a changed key leaves no row behind, through chains, rotations and reuse; the parts of a key are never ambiguous
-- setup
CREATE TABLE cabin (number int PRIMARY KEY, guest text);
INSERT INTO cabin SELECT n, 'guest ' || n FROM generate_series(1, 6) n;
CREATE TABLE bunk (deck text, berth text, guest int, PRIMARY KEY (berth, deck));
ALTER TABLE bunk REPLICA IDENTITY FULL;
INSERT INTO bunk VALUES ('a', 'bc', 1), ('ab', 'c', 2), ('a,b', 'c', 3), ('a', 'b,c', 4), ('', 'abc', 5), ('"', '\', 6), ('1:a', '', 7);
-- changes
UPDATE cabin SET number = 101 WHERE number = 1;
UPDATE cabin SET number = 201 WHERE number = 101;
BEGIN;
UPDATE cabin SET number = 0 WHERE number = 2;
UPDATE cabin SET number = 2 WHERE number = 3;
UPDATE cabin SET number = 3 WHERE number = 4;
UPDATE cabin SET number = 4 WHERE number = 0;
INSERT INTO cabin VALUES (1, 'newcomer');
UPDATE cabin SET number = 105 WHERE number = 5;
DELETE FROM cabin WHERE number = 105;
COMMIT;
DELETE FROM bunk WHERE guest IN (1, 3);
UPDATE bunk SET deck = 'z' WHERE guest = 6;
UPDATE bunk SET guest = NULL WHERE guest = 7;
