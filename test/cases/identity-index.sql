-- about: the identity is an index other than the primary key, then changes, and the primary key is replaced
-- setup
CREATE TABLE licence (id int PRIMARY KEY, number text NOT NULL UNIQUE, class int);
ALTER TABLE licence REPLICA IDENTITY USING INDEX licence_number_key;
INSERT INTO licence SELECT n, 'L' || n, n FROM generate_series(1, 6) n;
CREATE TABLE permit (LIKE licence INCLUDING ALL);
ALTER TABLE permit REPLICA IDENTITY USING INDEX permit_number_key;
INSERT INTO permit TABLE licence;
-- changes
UPDATE licence SET id = -id WHERE id < 3;
UPDATE licence SET number = 'M3' WHERE id = 3;
DELETE FROM licence WHERE id = 4;
UPDATE permit SET number = 'P1' WHERE id = 1;
ALTER TABLE permit REPLICA IDENTITY DEFAULT;
UPDATE permit SET number = 'P2' WHERE id = 2;
ALTER TABLE permit DROP CONSTRAINT permit_pkey, ADD PRIMARY KEY (class, id);
DELETE FROM permit WHERE id = 3;
