-- about: columns are identified by attribute number, through renames, a swap of names, a drop and a reuse of the name
-- setup
CREATE TABLE voyage (id int PRIMARY KEY, sails_from text, sails_to text, miles int, eta date, master text);
INSERT INTO voyage VALUES (1, 'Cork', 'Vigo', 560, 'infinity', 'first'), (2, 'Hull', 'Riga', 980, '2030-01-01', 'second'),
  (3, 'Bari', 'Split', 120, '-infinity', 'third');
-- changes
INSERT INTO voyage VALUES (4, 'Kiel', 'Oslo', 350, 'infinity', 'fourth');
ALTER TABLE voyage RENAME id TO voyage_id;
ALTER TABLE voyage RENAME eta TO due;
BEGIN;
ALTER TABLE voyage RENAME sails_from TO swap;
UPDATE voyage SET swap = 'Cobh' WHERE voyage_id = 1;
ALTER TABLE voyage RENAME sails_to TO sails_from;
ALTER TABLE voyage RENAME swap TO sails_to;
COMMIT;
ALTER TABLE voyage DROP master, DROP miles;
ALTER TABLE voyage ADD master text, ADD miles text;
UPDATE voyage SET master = 'new', miles = 'far' WHERE voyage_id = 2;
