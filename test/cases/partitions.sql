-- about: leaf partitions with their own column order are added, removed, truncated and exchange rows; the root is one table throughout
-- setup
CREATE TABLE haul (week int, id int, tonnes int, PRIMARY KEY (week, id)) PARTITION BY LIST (week);
CREATE TABLE haul_1 PARTITION OF haul FOR VALUES IN (1);
CREATE TABLE haul_2 PARTITION OF haul FOR VALUES IN (2);
CREATE TABLE haul_3 PARTITION OF haul FOR VALUES IN (3);
CREATE TABLE haul_4 PARTITION OF haul FOR VALUES IN (4) PARTITION BY HASH (id);
CREATE TABLE haul_4_all PARTITION OF haul_4 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE haul_5 (tonnes int, gap text, id int, week int, PRIMARY KEY (week, id));
ALTER TABLE haul_5 DROP gap;
INSERT INTO haul SELECT week, id, week * 10 + id FROM generate_series(1, 4) week, generate_series(1, 2) id;
INSERT INTO haul_5 VALUES (51, 1, 5), (52, 2, 5);
-- changes
ALTER TABLE haul ATTACH PARTITION haul_5 FOR VALUES IN (5);
UPDATE haul SET week = 5, id = 3 WHERE (week, id) = (1, 1);
UPDATE haul SET tonnes = 0 WHERE (week, id) = (5, 2);
ALTER TABLE haul DETACH PARTITION haul_1;
INSERT INTO haul_1 VALUES (1, 9, 19);
DROP TABLE haul_2;
TRUNCATE haul_3;
INSERT INTO haul VALUES (3, 7, 37), (4, 7, 47);
CREATE TABLE haul_6 PARTITION OF haul FOR VALUES IN (6);
INSERT INTO haul VALUES (6, 1, 61);
