-- about: types with no counterpart keep their text; domains, composites and enums are resolved at any depth
-- setup
CREATE DOMAIN knots AS numeric(5,2);
CREATE DOMAIN headway AS knots CHECK (VALUE >= 0);
CREATE DOMAIN roster AS varchar(9)[];
CREATE TYPE sky AS ENUM ('', 'NULL', 'fair, "mostly"');
CREATE TYPE fix AS (taken timestamptz, speed knots, sky sky, remark text);
CREATE TABLE logbook (id int PRIMARY KEY, speed headway, speeds knots[], crew roster, sky sky, skies sky[], fix fix, fixes fix[],
  watch tstzrange, depths nummultirange, words tsvector, wanted tsquery, host inet, net cidr, card macaddr, course lseg,
  extra public.hstore, title public.citext, position pg_lsn, page xml);
INSERT INTO logbook (id) VALUES (1);
INSERT INTO logbook VALUES
  (2, 7.25, '{1,2.5}', '{"a b",c}', 'fair, "mostly"', '{"","NULL"}', ('2030-01-01 00:00+03', 1, 'NULL', 'a "(b)"'),
    ARRAY[(NULL, NULL, '', '')::fix], '(2030-01-01 00:00-08,infinity]', '{[1.0,2),(5,)}', 'gale:2B sea', 'gale <-> !sea', '192.0.2.1',
    '2001:db8::/32', '02:00:00:00:00:01', '[(0,0),(0.1,1e30)]', '"a\"b"=>"=>", none=>NULL, ""=>""', 'MiXed', '1/2', '<a b="c"/>'),
  (3, 0, '{NULL}', '{}', '', '{NULL}', (NULL, NULL, NULL, NULL), '{NULL}', 'empty', '{}', '', 'a', '::1/64', NULL, NULL, NULL, '', '', '0/0', '');
-- changes
INSERT INTO logbook SELECT id + 10, speed, speeds, crew, sky, skies, fix, fixes, watch, depths, words, wanted, host, net, card, course,
  extra, title, position, page FROM logbook;
UPDATE logbook SET fix.speed = 2.5, watch = '(,)' WHERE id = 2;
