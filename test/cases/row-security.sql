-- about: policies that would hide rows from a copy, but never from the stream
-- setup
CREATE TABLE letter (id int PRIMARY KEY, sealed bool);
INSERT INTO letter VALUES (1, false), (2, true), (3, true);
ALTER TABLE letter ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY unsealed ON letter USING (NOT sealed);
-- changes
INSERT INTO letter VALUES (4, true);
UPDATE letter SET sealed = false WHERE id = 3;
