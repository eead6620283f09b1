-- about: a constant default reaches rows that no change touches, and survives a later default and a VACUUM FULL
-- setup
CREATE TABLE vessel (imo int PRIMARY KEY, name text);
INSERT INTO vessel VALUES (1, 'Aurora'), (2, 'Borealis'), (3, 'Corona');
CREATE TABLE signal (flag text);
ALTER TABLE signal REPLICA IDENTITY FULL;
INSERT INTO signal VALUES ('alfa'), ('bravo'), ('bravo'), ('kilo');
CREATE TABLE idle (id int PRIMARY KEY);
INSERT INTO idle VALUES (1), (2);
-- changes
INSERT INTO vessel VALUES (4, 'Delta');
ALTER TABLE vessel ADD draught numeric(4,1) DEFAULT 6.5, ADD owner text, ADD ports text[];
ALTER TABLE vessel ALTER draught SET DEFAULT 9;
INSERT INTO vessel (imo) VALUES (5);
INSERT INTO vessel VALUES (6, 'Foxtrot', NULL, 'co-op', '{Oslo}');
UPDATE vessel SET name = 'Borealis II' WHERE imo = 2;
VACUUM FULL vessel;
ALTER TABLE signal ADD hoisted int NOT NULL DEFAULT 3;
DELETE FROM signal WHERE flag = 'alfa';
UPDATE signal SET hoisted = 4 WHERE flag = 'kilo';
ALTER TABLE idle ADD until date DEFAULT 'infinity', ADD note text DEFAULT E'it''s `a` "b" \\ \n', ADD doc jsonb DEFAULT '{"a": [1]}',
  ADD raw bytea DEFAULT '\x00ff', ADD ratio float8 DEFAULT 'NaN', ADD sizes int[] DEFAULT '{1,2}';
