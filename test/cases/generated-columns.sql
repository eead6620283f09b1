-- about: stored generated columns, one of them a key, agree between the copy and the stream
-- setup
CREATE TABLE tank (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, litres int, gallons float8 GENERATED ALWAYS AS (litres / 4.5) STORED, fuel text);
INSERT INTO tank (litres, fuel) VALUES (90, 'diesel'), (NULL, 'none');
CREATE TABLE call_sign (typed text, sign text GENERATED ALWAYS AS (upper(typed)) STORED PRIMARY KEY);
INSERT INTO call_sign VALUES ('ab1'), ('cd2'), ('ef3');
-- changes
INSERT INTO tank (litres) VALUES (9);
UPDATE tank SET litres = 45 WHERE id = 2;
UPDATE call_sign SET typed = 'zz9' WHERE sign = 'AB1';
DELETE FROM call_sign WHERE sign = 'CD2';
