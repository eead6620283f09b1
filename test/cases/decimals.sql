-- about: numerics that are special, over the precision or scale limit, or carry when rounded, and money at its limits
-- setup
CREATE TABLE ledger (id int PRIMARY KEY, open numeric, narrow numeric(9,2), edge numeric(38,9), wide numeric(90,44), cash money);
INSERT INTO ledger VALUES
  (1, 'NaN', 'NaN', (repeat('9', 29) || '.999999999')::numeric, 1e-44, '-92233720368547758.08'),
  (2, '-Infinity', -9999999.99, -1e-9, 1e45, '92233720368547758.07'),
  (3, 'Infinity', 0, 0, 0.25, '-1234.50'),
  (4, ('9.' || repeat('9', 40))::numeric, 0.1, 1.10, NULL, '0.01'),
  (5, -1e120, NULL, NULL, -6e-39, '0'),
  (6, 578960446186580977117854925043439539266.34992332820282019728792003956564819967, NULL, NULL, NULL, NULL),
  (7, 578960446186580977117854925043439539267, NULL, NULL, NULL, NULL),
  (8, 12.3400, 12.30, 1e20, 1e38, '1000000');
-- changes
INSERT INTO ledger SELECT id + 10, open, narrow, edge, wide, cash FROM ledger;
UPDATE ledger SET open = 1, narrow = 1 WHERE id = 1;
UPDATE ledger SET narrow = 'NaN' WHERE id = 15;
