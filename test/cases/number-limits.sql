-- about: integers that a double would merge, and floats at their limits, in keys, cells and arrays
-- setup
CREATE TABLE sounding (id int8 PRIMARY KEY, tiny int2, object oid, single float4, double float8, trace float8[], ok bool);
INSERT INTO sounding VALUES
  (2 ^ 53, -32768, 4294967295, '-3.4028235e38', '-1.7976931348623157e308', '{Infinity,NaN}', true),
  (9007199254740993, 32767, 0, '1.4e-45', '4.9e-324', '{-0,0}', false),
  (-9223372036854775808, 0, 1, '-Infinity', 'Infinity', '{1e22,1e-5}', NULL),
  (9223372036854775807, NULL, NULL, 'NaN', 'NaN', '{}', NULL),
  (0, 0, 0, '-0', '-0', NULL, false),
  (1, 1, 1, 16777217, 0.1::float8 + 0.7, '{123456789012345680}', true);
-- changes
INSERT INTO sounding SELECT id / 3 + 7 * row_number() OVER (), tiny, object, single, double, trace, ok FROM sounding;
DELETE FROM sounding WHERE id = 9007199254740993;
UPDATE sounding SET single = 0.3 WHERE id IN (9007199254740992, -9223372036854775808);
