CREATE TABLE item (id int PRIMARY KEY, name text, notes text);
ALTER TABLE item ALTER notes SET STORAGE EXTERNAL;
INSERT INTO item VALUES (1, 'lamp', repeat('x', 5000));
-- changes
INSERT INTO item VALUES (2, 'desk', NULL);
UPDATE item SET name = 'floor lamp' WHERE id = 1;
UPDATE item SET id = 3 WHERE id = 1;
DELETE FROM item WHERE id = 2;
BEGIN;
INSERT INTO item VALUES (4, 'rolled back', NULL);
ROLLBACK;
TRUNCATE item;
