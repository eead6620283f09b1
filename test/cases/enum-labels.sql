-- about: a new label changes no row; a renamed one changes rows that no event mentions
-- setup
CREATE TYPE tide AS ENUM ('ebb', 'flood');
CREATE TABLE gauge (id int PRIMARY KEY, latest tide, earlier tide[]);
INSERT INTO gauge VALUES (1, 'ebb', '{flood,ebb}'), (2, 'flood', '{}');
-- changes
ALTER TYPE tide ADD VALUE 'slack' BEFORE 'flood';
INSERT INTO gauge VALUES (3, 'slack', '{ebb}');
ALTER TYPE tide RENAME VALUE 'ebb' TO 'falling';
