-- about: column names that are keywords, case-insensitive duplicates, metadata column names, invalid in BigQuery, in other scripts or full of quotes
-- setup
CREATE TABLE "group" ("from" int PRIMARY KEY, "FROM" int, "group" int, "net weight" int, "net.weight" int, "net$weight" int,
  net_weight int, net_weight_2 int, "2nd" int, "_2nd" int, "höhe" int, "HÖHE" int, "船" int, "港" int, "🚢" int, "⚓" int,
  _key int, _pos int, _op int, _exact int, _old_key int, _valid_from int, src_key int, "_PARTITIONDATE" int, _table_suffix int,
  "_CHANGE_TYPE" int, "a`b" int, "a""b" int, "a'b" int, "a\b" int, "a
b" int, "%s" int, "{{x}}" int, " " int);
INSERT INTO "group" VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
  28, 29, 30, 31, 32, 33, 34);
-- changes
INSERT INTO "group" VALUES (-1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15, -16, -17, -18, -19, -20, -21, -22,
  -23, -24, -25, -26, -27, -28, -29, -30, -31, -32, -33, -34);
UPDATE "group" SET "FROM" = 0, "net.weight" = 0, _key = 0, "a`b" = 0 WHERE "from" = 1;
ALTER TABLE "group" ADD "From" date DEFAULT 'infinity';
INSERT INTO "group" ("from", "From") VALUES (5, '2030-01-01'), (6, NULL);
DELETE FROM "group" WHERE "from" = 6;
