-- about: rows over the size limit of one streaming request, as stored or only once escaped, among small ones
-- setup
CREATE TABLE chart (id int PRIMARY KEY, drawing text);
INSERT INTO chart VALUES (1, repeat('~', 10600000)), (2, 'sketch');
-- changes
INSERT INTO chart VALUES (3, 'sketch'), (4, repeat('^', 21000000)), (5, repeat(chr(7), 1900000)), (6, 'sketch');
