-- The least that wal2bq needs: a role that may replicate, and may read the tables of one schema.
--
--     psql -d shop -v role=wal2bq -v schema=public -v owner=app -f setup.sql
--     psql -d shop -c '\password wal2bq'
--
-- Run it as an administrator, once for each schema. "owner" is the role that creates your tables.
-- REPLICATION lets a role read every change in the cluster whatever its grants, so guard the password accordingly.
--
-- The server also needs wal_level = logical and a max_slot_wal_keep_size. This script changes no setting.

\set ON_ERROR_STOP on
\if :{?role} \else \set role wal2bq \endif
\if :{?schema} \else \set schema public \endif
\if :{?owner} \else \set owner :USER \endif

BEGIN;

SELECT format('CREATE ROLE %I LOGIN', :'role') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'role') \gexec

-- Amazon RDS grants a role in place of the attribute. Neon sets the attribute when its console creates the role.
SELECT format(CASE WHEN to_regrole('rds_replication') IS NULL THEN 'ALTER ROLE %I REPLICATION'
                   ELSE 'GRANT rds_replication TO %I' END, :'role')
FROM pg_roles WHERE rolname = :'role' AND NOT rolreplication \gexec

GRANT CONNECT ON DATABASE :"DBNAME" TO :"role";
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";
ALTER DEFAULT PRIVILEGES FOR ROLE :"owner" IN SCHEMA :"schema" GRANT SELECT ON TABLES TO :"role";

COMMIT;

SELECT current_setting('max_slot_wal_keep_size') = '-1' AS is_wal_unlimited \gset
\if :is_wal_unlimited
\warn 'Set max_slot_wal_keep_size to what the disk can spare, such as 50GB. Until then wal2bq creates no slot.'
\endif
