CREATE TABLE pair (a text, b date, note text, PRIMARY KEY (b, a) INCLUDE (note));
CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE);
ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key;
CREATE TABLE bag (n int, tag text);
ALTER TABLE bag REPLICA IDENTITY FULL;
CREATE TABLE bare (n int PRIMARY KEY DEFERRABLE);
-- changes
INSERT INTO pair VALUES ('x,y\"', '2030-01-02', 'a'), ('', 'infinity', 'b');
UPDATE pair SET b = '9999-12-31' WHERE a = '';
INSERT INTO coded VALUES (1, 'k');
UPDATE coded SET id = 2;
DELETE FROM coded;
INSERT INTO bag VALUES (1, NULL), (1, NULL), (NULL, '1');
UPDATE bag SET n = n WHERE tag = '1';
UPDATE bag SET n = 2 WHERE tag = '1';
DELETE FROM bag WHERE n = 1;
INSERT INTO bare VALUES (1), (2);
DELETE FROM bare;
