-- about: the database's own output settings alter no value and no key (needs a database of its own)
-- setup
SELECT format('ALTER DATABASE %I SET %s', current_database(), setting) FROM unnest(ARRAY[
  'DateStyle = German', 'IntervalStyle = postgres_verbose', 'TimeZone = ''Pacific/Chatham''', 'extra_float_digits = -12',
  'bytea_output = escape', 'client_encoding = LATIN9', 'standard_conforming_strings = off', 'statement_timeout = ''20s''',
  'idle_in_transaction_session_timeout = 1', 'default_transaction_isolation = serializable']) setting \gexec
CREATE TABLE bulletin (issued timestamptz PRIMARY KEY, day date, lasts interval, pressure float8, code bytea, window_ daterange,
  times timestamptz[], place text);
INSERT INTO bulletin VALUES
  ('2030-04-05 06:07:08.9+00', '2030-04-05', '1 year -2 days 3.5 seconds', 1013.2500000000001, '\x785c00', '[2030-01-02,2030-02-01)',
    '{"1850-01-01 00:00+00"}', 'Ærø ☂'),
  ('1850-01-01 00:00+00', NULL, NULL, 1.7976931348623157e308, NULL, NULL, NULL, NULL);
-- changes
INSERT INTO bulletin SELECT issued + '1 hour', day, lasts, pressure, code, window_, times, place FROM bulletin;
UPDATE bulletin SET day = '2031-12-01' WHERE issued = '1850-01-01 00:00+00';
