-- about: TRUNCATE is ordered among other changes, cascades, can be rolled back and can come last
-- setup
CREATE TABLE fleet (id int PRIMARY KEY);
CREATE TABLE boat (id int PRIMARY KEY, fleet int REFERENCES fleet);
CREATE TABLE spared (id int PRIMARY KEY);
INSERT INTO fleet VALUES (1), (2);
INSERT INTO boat VALUES (1, 1), (2, 2);
INSERT INTO spared VALUES (1);
-- changes
BEGIN;
INSERT INTO fleet VALUES (3);
INSERT INTO boat VALUES (3, 3);
TRUNCATE fleet CASCADE;
INSERT INTO fleet VALUES (2), (4);
SAVEPOINT before;
TRUNCATE spared;
ROLLBACK TO before;
COMMIT;
INSERT INTO boat VALUES (4, 4);
TRUNCATE boat;
