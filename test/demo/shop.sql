CREATE TABLE customers (id serial PRIMARY KEY, name text NOT NULL, preferences jsonb);
CREATE TABLE products (id serial PRIMARY KEY, name text NOT NULL, tags text[], stock int NOT NULL);
CREATE TABLE orders (
  id bigserial PRIMARY KEY,
  customer int NOT NULL REFERENCES customers,
  status text NOT NULL DEFAULT 'new',
  total numeric(10,2) NOT NULL,
  placed_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers (name, preferences)
SELECT 'Customer ' || n, jsonb_build_object('newsletter', n % 3 = 0) FROM generate_series(1, 200) n;
INSERT INTO products (name, tags, stock)
VALUES ('Kettle', '{kitchen,steel}', 9000), ('Teapot', '{kitchen,china}', 9000), ('Tray', '{}', 9000);
INSERT INTO orders (customer, total) SELECT 1 + n * 37 % 200, 5 + n * 731 % 9000 / 100.0 FROM generate_series(1, 5000) n;
