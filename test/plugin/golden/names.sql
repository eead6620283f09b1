CREATE SCHEMA "odd.schema";
CREATE TABLE "odd.schema"."a ""table""" (
  "select" int PRIMARY KEY, total int, "Total" int, "unit price" int, "a.b$" int, "été" int, "ÉTÉ" int, "色" int,
  _key int, "_PARTITIONTIME" int, "tab	bed" int[]
);
-- changes
INSERT INTO "odd.schema"."a ""table""" VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, NULL);
