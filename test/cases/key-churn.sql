-- about: only the order of changes within one transaction determines a key's final row
-- setup
CREATE TABLE lamp (id int PRIMARY KEY, flashes int);
INSERT INTO lamp VALUES (1, 0), (2, 0), (3, 0);
-- changes
BEGIN;
DO $$ BEGIN
  FOR turn IN REVERSE 300..1 LOOP
    UPDATE lamp SET flashes = turn WHERE id = 1;
    DELETE FROM lamp WHERE id = 2;
    INSERT INTO lamp VALUES (2, turn);
  END LOOP;
END $$;
UPDATE lamp SET flashes = 1 WHERE id = 3;
INSERT INTO lamp VALUES (4, 1);
DELETE FROM lamp WHERE id > 2;
INSERT INTO lamp VALUES (1, 0), (5, 0) ON CONFLICT (id) DO UPDATE SET flashes = lamp.flashes - 7;
INSERT INTO lamp VALUES (2, 99) ON CONFLICT DO NOTHING;
COMMIT;
