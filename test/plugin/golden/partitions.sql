CREATE TABLE reading (id int PRIMARY KEY, value text) PARTITION BY RANGE (id);
CREATE TABLE reading_low PARTITION OF reading FOR VALUES FROM (0) TO (10);
CREATE TABLE reading_high (dropped int, value text, id int NOT NULL);
ALTER TABLE reading_high DROP dropped;
ALTER TABLE reading ATTACH PARTITION reading_high FOR VALUES FROM (10) TO (20);
-- changes
INSERT INTO reading VALUES (1, 'low'), (11, 'high');
UPDATE reading SET id = 12 WHERE id = 1;
TRUNCATE reading_high;
CREATE TABLE reading_top PARTITION OF reading FOR VALUES FROM (20) TO (30);
TRUNCATE reading;
