"""A small schema that many tests start from."""

ITEMS = """
    CREATE TABLE item (id int PRIMARY KEY, name text, price numeric(8,2));
    INSERT INTO item VALUES (1, 'kettle', 24.50), (2, 'teapot', 18), (3, 'mug', 4.25);
"""
ITEM_CHANGES = """
    INSERT INTO item VALUES (4, 'tray', 9.99);
    UPDATE item SET price = 22 WHERE id = 1;
    UPDATE item SET id = 20 WHERE id = 2;
    DELETE FROM item WHERE id = 3;
"""
VISITS = """
    CREATE TABLE visit (id int PRIMARY KEY, page text);
    INSERT INTO visit VALUES (1, '/'), (2, '/basket');
"""
ITEM = "public.item"
VISIT = "public.visit"
