-- about: a name passes to another table by drop and create or by a swap; a new table has rows before it has a key
-- setup
CREATE TABLE forecast (id int PRIMARY KEY, wind int);
INSERT INTO forecast VALUES (1, 4), (2, 8);
CREATE TABLE warning (id int PRIMARY KEY);
INSERT INTO warning VALUES (1);
CREATE TABLE timetable (id int PRIMARY KEY, leaves time);
INSERT INTO timetable VALUES (1, '06:00'), (2, '07:00');
-- changes
INSERT INTO forecast VALUES (3, 12);
DROP TABLE forecast, warning;
CREATE TABLE forecast (area text PRIMARY KEY, wind text);
CREATE TABLE warning (id int PRIMARY KEY);
INSERT INTO forecast VALUES ('2', 'calm');
CREATE TABLE next_timetable AS SELECT n AS id, time '09:00' AS leaves FROM generate_series(2, 5) n;
ALTER TABLE next_timetable ADD PRIMARY KEY (id);
BEGIN;
ALTER TABLE timetable RENAME TO old_timetable;
ALTER TABLE next_timetable RENAME TO timetable;
COMMIT;
DELETE FROM timetable WHERE id = 4;
INSERT INTO old_timetable VALUES (9, '23:00');
