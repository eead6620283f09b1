-- about: the transaction that writes first commits last; savepoints and rollbacks leave no trace
-- setup
CREATE TABLE berth (id int PRIMARY KEY, taken_by text);
INSERT INTO berth VALUES (1, NULL), (2, NULL), (3, NULL);
-- changes
BEGIN;
UPDATE berth SET taken_by = 'early writer' WHERE id = 1;
INSERT INTO berth VALUES (4, 'early writer');
SELECT public.dblink_exec(format('host=127.0.0.1 port=%s dbname=%s user=%s', inet_server_port(), current_database(), user),
  format('SET search_path = %I; UPDATE berth SET taken_by = ''late writer'' WHERE id > 1; INSERT INTO berth VALUES (5)', current_schema));
UPDATE berth SET taken_by = 'early writer' WHERE id = 2;
SAVEPOINT doubt;
DELETE FROM berth;
ROLLBACK TO doubt;
DELETE FROM berth WHERE id = 5;
COMMIT;
BEGIN;
INSERT INTO berth VALUES (6, 'prepared');
PREPARE TRANSACTION 'kept';
BEGIN;
INSERT INTO berth VALUES (7, 'never');
ROLLBACK;
UPDATE berth SET taken_by = 'meanwhile' WHERE id = 3;
COMMIT PREPARED 'kept';
