-- about: without a key, a change to one of several equal rows touches just one, and NULL matches NULL
-- setup
CREATE TABLE catch (fish text, kilos float8, notes json, spot point);
ALTER TABLE catch REPLICA IDENTITY FULL;
INSERT INTO catch SELECT 'cod', 2.2, '{"net": 1}', '(1,2)' FROM generate_series(1, 5);
INSERT INTO catch (fish, kilos) VALUES (NULL, NULL), (NULL, NULL), ('', NULL), ('eel', 'NaN');
-- changes
DELETE FROM catch WHERE ctid IN (SELECT ctid FROM catch WHERE fish = 'cod' LIMIT 2);
UPDATE catch SET kilos = 3 WHERE ctid IN (SELECT ctid FROM catch WHERE fish = 'cod' LIMIT 1);
DELETE FROM catch WHERE ctid IN (SELECT ctid FROM catch WHERE fish IS NULL LIMIT 1);
UPDATE catch SET fish = fish WHERE fish = 'eel';
INSERT INTO catch (fish) VALUES ('ray'), ('ray'), ('ray');
UPDATE catch SET fish = '' WHERE ctid IN (SELECT ctid FROM catch WHERE fish = 'ray' LIMIT 1);
