-- about: a wide table, with many combinations of unchanged TOAST values, gains columns faster than BigQuery allows
-- setup
SELECT format('CREATE TABLE census (id int PRIMARY KEY, %s)', string_agg(format('answer_%s text', n), ', '))
FROM generate_series(1, 120) n \gexec
INSERT INTO census (id) SELECT generate_series(0, 31);
SELECT format('ALTER TABLE census ALTER answer_%s SET STORAGE EXTERNAL', n),
  format('UPDATE census SET answer_%s = repeat(id || %L, 1100) WHERE id >> %s & 1 = 1', n, '/' || n, n - 1)
FROM generate_series(1, 5) n \gexec
-- changes
UPDATE census SET answer_120 = 'last';
SELECT format('ALTER TABLE census ADD late_%s int', n), format('UPDATE census SET late_%1$s = id WHERE id = %1$s', n)
FROM generate_series(1, 11) n \gexec
