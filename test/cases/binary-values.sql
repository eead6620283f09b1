-- about: bytes of every value and length, and bit strings whose leading zeros and order matter
-- setup
CREATE TABLE packet (id int PRIMARY KEY, payload bytea, header bit(10), trailer varbit, kind "char");
INSERT INTO packet SELECT n, substring(every_byte FROM 1 FOR n), n::bit(10), repeat('001', n)::varbit, 'k'
FROM (SELECT string_agg(set_byte('\x00', 0, b), '' ORDER BY b) FROM generate_series(0, 255) b) AS t (every_byte),
  unnest('{0,1,2,3,4,256}'::int[]) n;
INSERT INTO packet VALUES (300, '\x5c783030', NULL, NULL, ''), (301, NULL, NULL, NULL, NULL);
-- changes
INSERT INTO packet SELECT id + 1000, payload, header, trailer, kind FROM packet;
UPDATE packet SET payload = '\x0000', trailer = B'0' WHERE id = 301;
