-- about: every control character, COPY's own escapes, padding, supplementary-plane text, and NULL where a column has a default
-- setup
CREATE TABLE notice (id serial PRIMARY KEY, body text DEFAULT 'nothing to report', code char(5) DEFAULT 'none', handle name);
INSERT INTO notice (body, code, handle) VALUES
  (NULL, NULL, NULL), ('', '', ''), ('\N', '\.', 'NULL'), ('ends with \', ' x', 'null'), (E'tab\tline\nreturn\r', 'é', '"'),
  (U&'\+01F6A2\2029\FEFF\FFFF\0085n\0303', U&'\+10FFFF', '船'), ('","_op":"delete"}', '''', '`');
INSERT INTO notice (body) SELECT string_agg(repeat('.', c % 19) || chr(c), '') FROM generate_series(1, 255) c;
-- changes
INSERT INTO notice (body, code, handle) SELECT body, code, handle FROM notice;
INSERT INTO notice DEFAULT VALUES;
UPDATE notice SET body = NULL WHERE id = 2;
UPDATE notice SET body = '' WHERE id = 1;
