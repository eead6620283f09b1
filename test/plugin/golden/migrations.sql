CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE diary (id int PRIMARY KEY, felt mood, n int DEFAULT 4, twice int GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO diary VALUES (1, 'low');
-- changes
ALTER TABLE diary ADD due date DEFAULT 'infinity';
UPDATE diary SET felt = 'high';
ALTER TYPE mood RENAME VALUE 'high' TO 'bright';
ALTER TABLE diary DROP felt;
ALTER TABLE diary ALTER id TYPE int8 USING id + 1;
DROP TABLE diary;
