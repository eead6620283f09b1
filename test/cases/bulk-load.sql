-- about: COPY puts many rows at one LSN, and duplicate rows among them are all kept
-- setup
CREATE TABLE manifest (line int PRIMARY KEY, state text DEFAULT 'loaded');
CREATE TABLE counter (mark int);
ALTER TABLE counter REPLICA IDENTITY FULL;
-- changes
BEGIN;
COPY manifest (line) FROM PROGRAM 'seq 900';
DELETE FROM manifest WHERE line % 97 = 0;
UPDATE manifest SET state = 'checked' WHERE line % 101 = 0;
COMMIT;
COPY counter FROM STDIN;
1
1
\N
2
1
\N
\.
