-- Optional event triggers for the pgoutput decoder. They write DDL to the WAL, so that fewer migrations cost a copy.
--
--     psql -d shop -f ddl_messages.sql                  -- install or replace
--     psql -d shop -c 'DROP SCHEMA wal2bq_ddl CASCADE'  -- remove
--
-- Run it as a role that may create event triggers: a superuser, the master user on Amazon RDS, or postgres on Cloud SQL.
-- It creates no table, so no publication or subscriber is affected.

BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

-- An existing schema is not reused, since any role with CREATE on the database may own it.
DROP SCHEMA IF EXISTS wal2bq_ddl CASCADE;
CREATE SCHEMA wal2bq_ddl;
COMMENT ON SCHEMA wal2bq_ddl IS 'Event triggers of wal2bq. To remove them: DROP SCHEMA wal2bq_ddl CASCADE';

-- Any role can call pg_logical_emit_message, so each message has an HMAC-SHA-256. The padded keys are those of RFC 2104.
CREATE MATERIALIZED VIEW wal2bq_ddl.signing_key AS
WITH random AS MATERIALIZED (SELECT sha512(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())) AS secret)
SELECT secret,
       substr(varbit_send(bits # ('x' || repeat('36', 64))::bit(512)), 5) AS inner_key,
       substr(varbit_send(bits # ('x' || repeat('5c', 64))::bit(512)), 5) AS outer_key
FROM random, LATERAL (SELECT ('x' || encode(secret, 'hex'))::bit(512) AS bits) AS converted;

-- Changes whenever a trigger is enabled or disabled, which invalidates the messages that were signed before. Those of a
-- transaction during which a trigger stopped firing would be incomplete. NULL unless all three always fire.
CREATE FUNCTION wal2bq_ddl.get_trigger_version() RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_event_trigger
            WHERE evtname IN ('wal2bq_ddl_command_end', 'wal2bq_sql_drop', 'wal2bq_table_rewrite') AND evtenabled = 'A'
            HAVING count(*) = 3);
END
$$;

-- Returns a row only to a role that can read the whole WAL anyway.
CREATE FUNCTION wal2bq_ddl.get_signing_key() RETURNS TABLE (secret text, trigger_version text) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT encode(secret, 'hex'), wal2bq_ddl.get_trigger_version()
    FROM wal2bq_ddl.signing_key, pg_roles
    WHERE rolname = session_user
      AND (rolsuper OR rolreplication OR pg_has_role(pg_roles.oid, to_regrole('rds_replication'), 'USAGE'))
$$;

-- The relation and the partitioned tables above it, from the bottom up. No function in this file locks a user's table.
CREATE FUNCTION wal2bq_ddl.list_ancestry(relation oid) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN relation || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(relation) WHERE relid <> relation);
END
$$;

-- Each relation precedes its children.
CREATE FUNCTION wal2bq_ddl.list_tree(root oid) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE tree(oid) AS (
                     SELECT root
                     UNION SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid)) FROM tree)
                 SELECT oid FROM tree);
END
$$;

-- Whether a publication may hold one of the relations. Version 14 has no pg_publication_namespace, hence pg_depend.
CREATE FUNCTION wal2bq_ddl.is_published(relations oid[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_publication WHERE puballtables)
        OR EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = ANY (relations))
        OR EXISTS (SELECT FROM pg_depend
                   WHERE classid = to_regclass('pg_publication_namespace') AND refclassid = 'pg_namespace'::regclass
                     AND refobjid IN (SELECT relnamespace FROM pg_class WHERE oid = ANY (relations)));
END
$$;

-- Changes with any DDL on the relation's columns. shipper/model/ddl_report.c parses it.
CREATE FUNCTION wal2bq_ddl.format_attribute_versions(relation oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT concat(relnatts, (SELECT string_agg(format(' %s:%s', attnum, pg_attribute.xmin), '' ORDER BY attnum)
                                     FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped))
            FROM pg_class WHERE oid = relation);
END
$$;

CREATE FUNCTION wal2bq_ddl.list_partitions(parent oid) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT inhrelid FROM pg_inherits
                 WHERE inhparent = parent AND (SELECT relkind FROM pg_class WHERE oid = parent) = 'p');
END
$$;

-- A STABLE function that the trigger calls sees the catalog as it was before the statement. These VOLATILE ones take a
-- new snapshot, and see it as the statement left it.

CREATE FUNCTION wal2bq_ddl.get_new_state(relation oid, OUT attribute_versions text, OUT partitions oid[])
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    attribute_versions := wal2bq_ddl.format_attribute_versions(relation);
    partitions := wal2bq_ddl.list_partitions(relation);
END
$$;

-- old_versions is parallel to relations.
CREATE FUNCTION wal2bq_ddl.describe_columns(relations oid[], old_versions text[]) RETURNS json
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN json_build_object('event', 'columns', 'relations', json_agg(json_build_object(
               'oid', c.oid, 'ancestry', wal2bq_ddl.list_ancestry(c.oid), 'kind', c.relkind, 'natts', c.relnatts,
               'filenode', c.relfilenode, 'toast', c.reltoastrelid, 'previous', old_version,
               'is_altered', old_version <> wal2bq_ddl.format_attribute_versions(c.oid),
               'columns', (SELECT json_agg(json_build_object(
                                      'attnum', attnum, 'xmin', a.xmin::text, 'name', attname, 'type', atttypid,
                                      'typmod', atttypmod, 'length', attlen, 'generated', attgenerated,
                                      'missing_value', CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END)
                                      ORDER BY attnum)
                           FROM pg_attribute AS a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
               ORDER BY ordinal))
    FROM unnest(relations, old_versions) WITH ORDINALITY AS altered(oid, old_version, ordinal),
         LATERAL (SELECT * FROM pg_class WHERE oid = altered.oid OFFSET 0) AS c;
END
$$;

-- NULL unless the new table is a leaf partition of a published table. attach_xids is parallel to ancestry.
CREATE FUNCTION wal2bq_ddl.describe_new_partition(relation oid) RETURNS json LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relispartition AND relkind = 'r' AND relpersistence = 'p')
    THEN
        RETURN NULL;
    END IF;
    RETURN json_build_object('event', 'create', 'ancestry', ancestry, 'attach_xids',
                             ARRAY(SELECT (SELECT xmin::text FROM pg_inherits WHERE inhrelid = partition)
                                   FROM unnest(ancestry) AS partition))
    FROM wal2bq_ddl.list_ancestry(relation) AS ancestry WHERE wal2bq_ddl.is_published(ancestry);
END
$$;

-- The MAC covers the transaction ID, so that a message is valid in no other transaction.
CREATE FUNCTION wal2bq_ddl.sign_message(message json) RETURNS bytea LANGUAGE plpgsql VOLATILE STRICT AS $$
DECLARE
    body bytea := convert_to(message::text, 'UTF8');
    context text := pg_current_xact_id()::xid::text || ' ' || wal2bq_ddl.get_trigger_version() || ' ';
BEGIN
    -- The NULL emits nothing, but raises the error that a revoked privilege would raise later.
    PERFORM pg_logical_emit_message(true, 'wal2bq.1', (SELECT NULL::bytea));
    RETURN sha256(outer_key || sha256(inner_key || convert_to(context, 'UTF8') || body)) || body
    FROM wal2bq_ddl.signing_key WHERE length(body) <= 16 * 1024 * 1024;
END
$$;

-- NULL unless the parent is published. partitions need not exist any longer.
CREATE FUNCTION wal2bq_ddl.describe_removal(parent oid, partitions oid[]) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object('event', 'remove', 'ancestry', wal2bq_ddl.list_ancestry(parent), 'oids',
                             ARRAY(SELECT unnest(wal2bq_ddl.list_tree(oid)) FROM unnest(partitions) AS oid))
    WHERE partitions <> '{}' AND wal2bq_ddl.is_published(wal2bq_ddl.list_ancestry(parent) || partitions);
END
$$;

-- The messages for an ALTER TABLE of the relation. Columns are omitted if the tree has over 50,000 of them.
CREATE FUNCTION wal2bq_ddl.describe_alteration(relation oid) RETURNS SETOF json LANGUAGE plpgsql STABLE AS $$
DECLARE
    tree oid[] := wal2bq_ddl.list_tree(relation);
    new_state record;
BEGIN
    IF NOT wal2bq_ddl.is_published(wal2bq_ddl.list_ancestry(relation) || tree) THEN
        RETURN;
    END IF;
    new_state := wal2bq_ddl.get_new_state(relation);
    RETURN NEXT wal2bq_ddl.describe_removal(relation, ARRAY(SELECT unnest(wal2bq_ddl.list_partitions(relation))
                                                            EXCEPT SELECT unnest(new_state.partitions)));
    IF new_state.attribute_versions <> wal2bq_ddl.format_attribute_versions(relation)
       AND (SELECT sum(relnatts) FROM pg_class WHERE oid = ANY (tree)) <= 50000 THEN
        RETURN NEXT wal2bq_ddl.describe_columns(
            tree, ARRAY(SELECT wal2bq_ddl.format_attribute_versions(oid) FROM unnest(tree) AS oid));
    END IF;
END
$$;

CREATE FUNCTION wal2bq_ddl.describe_event(event text, tag text) RETURNS SETOF json LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation oid;
BEGIN
    IF event = 'table_rewrite' THEN
        relation := pg_event_trigger_table_rewrite_oid();
        RETURN QUERY SELECT json_build_object('event', 'rewrite', 'ancestry', ancestry)
                     FROM wal2bq_ddl.list_ancestry(relation) AS ancestry
                     WHERE wal2bq_ddl.is_published(ancestry)
                       AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relpersistence = 't');
    ELSIF event = 'sql_drop' THEN
        RETURN QUERY SELECT wal2bq_ddl.describe_removal(inhparent, array_agg(inhrelid))
                     FROM pg_event_trigger_dropped_objects(),
                          LATERAL (SELECT * FROM pg_inherits WHERE inhrelid = objid OFFSET 0) AS link
                     WHERE object_type = 'table' AND NOT is_temporary
                       AND (SELECT relkind FROM pg_class WHERE oid = inhparent) = 'p'
                     GROUP BY inhparent;
    ELSIF tag = 'CREATE TABLE' THEN
        RETURN QUERY SELECT wal2bq_ddl.describe_new_partition(objid) FROM pg_event_trigger_ddl_commands()
                     WHERE command_tag = tag AND object_type = 'table' AND schema_name <> 'pg_temp';
    ELSE
        RETURN QUERY SELECT wal2bq_ddl.describe_alteration(objid)
                     FROM (SELECT DISTINCT objid FROM pg_event_trigger_ddl_commands()
                           WHERE object_type IN ('table', 'table column') AND schema_name <> 'pg_temp') AS altered;
    END IF;
END
$$;

-- Raises no error but a cancellation. A missing message costs at most a copy, because the shipper still polls the catalog.
-- The settings from DateStyle on are those with which the shipper prints values.
CREATE FUNCTION wal2bq_ddl.emit_messages() RETURNS event_trigger LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET DateStyle = 'ISO,YMD' SET IntervalStyle = iso_8601 SET TimeZone = 'UTC' SET extra_float_digits = 1
SET bytea_output = hex SET lc_monetary = 'C' SET quote_all_identifiers = off AS $$
DECLARE
    messages bytea[];
    message bytea;
BEGIN
    -- At a higher isolation level every query would see the catalog as of the start of the transaction.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    BEGIN
        messages := ARRAY(SELECT wal2bq_ddl.sign_message(body) FROM wal2bq_ddl.describe_event(tg_event, tg_tag) AS body);
    EXCEPTION WHEN OTHERS THEN
        RAISE LOG 'wal2bq_ddl.emit_messages failed: % (SQLSTATE %)', SQLERRM, SQLSTATE;
        RETURN;
    END;

    -- Inside the block above, a message would give its subtransaction a transaction ID.
    FOREACH message IN ARRAY array_remove(messages, NULL) LOOP
        PERFORM pg_logical_emit_message(true, 'wal2bq.1', message);
    END LOOP;
END
$$;

-- ALTER DEFAULT PRIVILEGES may have granted access to the key, or the right to create objects here.
DO $$
DECLARE
    role_name text;
BEGIN
    FOR role_name IN SELECT DISTINCT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                     FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, aclexplode(relacl || nspacl)
                     WHERE pg_class.oid = 'wal2bq_ddl.signing_key'::regclass AND grantee <> relowner
    LOOP
        EXECUTE format('REVOKE ALL ON wal2bq_ddl.signing_key FROM %s; REVOKE ALL ON SCHEMA wal2bq_ddl FROM %1$s', role_name);
    END LOOP;
END
$$;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA wal2bq_ddl FROM PUBLIC;
GRANT USAGE ON SCHEMA wal2bq_ddl TO PUBLIC;
GRANT EXECUTE ON FUNCTION wal2bq_ddl.get_signing_key TO PUBLIC;

CREATE EVENT TRIGGER wal2bq_ddl_command_end ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'CREATE TABLE')
    EXECUTE FUNCTION wal2bq_ddl.emit_messages();
CREATE EVENT TRIGGER wal2bq_sql_drop ON sql_drop WHEN TAG IN ('DROP TABLE', 'DROP SCHEMA', 'DROP OWNED')
    EXECUTE FUNCTION wal2bq_ddl.emit_messages();
CREATE EVENT TRIGGER wal2bq_table_rewrite ON table_rewrite EXECUTE FUNCTION wal2bq_ddl.emit_messages();

-- Also under session_replication_role = replica.
ALTER EVENT TRIGGER wal2bq_ddl_command_end ENABLE ALWAYS;
ALTER EVENT TRIGGER wal2bq_sql_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER wal2bq_table_rewrite ENABLE ALWAYS;

COMMIT;
