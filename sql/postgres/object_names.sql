-- For each type that prints a stored OID as a name, a digest of the names that it can print. xmin reveals a rename that
-- was undone; a relation's is that of its row type, which TRUNCATE and GRANT leave alone. Temporary objects do not count.
-- With $1, recent_digests has the shares of the newest objects in that digest, newest first. It omits those that are known
-- to have been altered, since none of their dependencies was written by the same transaction.
WITH namespace AS (SELECT oid, nspname, xmin FROM pg_namespace WHERE nspname !~ '^pg_(toast|temp_)'),
object(catalog, oid, namespace, name, version) AS (
    SELECT 'class', c.oid, relnamespace, relname, t.xmin FROM pg_class AS c LEFT JOIN pg_type AS t ON t.oid = reltype
    UNION ALL SELECT 'type', oid, typnamespace, typname, xmin FROM pg_type
    UNION ALL SELECT 'proc', oid, pronamespace, proname, xmin FROM pg_proc
    UNION ALL SELECT 'operator', oid, oprnamespace, oprname, xmin FROM pg_operator
    UNION ALL SELECT 'collation', oid, collnamespace, collname, xmin FROM pg_collation
    UNION ALL SELECT 'config', oid, cfgnamespace, cfgname, xmin FROM pg_ts_config
    UNION ALL SELECT 'dictionary', oid, dictnamespace, dictname, xmin FROM pg_ts_dict),
name(catalog, oid, version, entry) AS (
    SELECT catalog, object.oid, version, concat_ws(' ', object.oid, nspname, namespace.xmin, name, version)
    FROM object JOIN namespace ON namespace.oid = object.namespace WHERE object.oid >= 16384
    UNION ALL SELECT 'namespace', oid, NULL, concat_ws(' ', oid, nspname, xmin) FROM namespace
    UNION ALL SELECT 'role', oid, NULL, concat_ws(' ', oid, rolname) FROM pg_roles),
catalog_digest AS (SELECT catalog, sum(hashtextextended(entry, 0) >> 32) AS digest FROM name GROUP BY catalog),
recent AS (
    SELECT catalog, oid, hashtextextended(entry, 0) >> 32 AS digest FROM name
    WHERE $1::bool AND (version IS NULL OR (oid, version::text) IN (SELECT objid, xmin::text FROM pg_depend))
    ORDER BY oid DESC LIMIT 1000),
type_digest AS (
    SELECT type::regtype::oid AS type, array_agg(catalog) AS catalogs, coalesce(sum(digest), 0) AS digest
    FROM (VALUES ('regclass', 'class'), ('regtype', 'type'), ('regproc', 'proc'), ('regoper', 'operator'),
                 ('regprocedure', 'proc'), ('regprocedure', 'type'), ('regoperator', 'operator'), ('regoperator', 'type'),
                 ('regcollation', 'collation'), ('regconfig', 'config'), ('regdictionary', 'dictionary'),
                 ('regnamespace', 'namespace'), ('regrole', 'role'), ('aclitem', 'role')) AS printed(type, catalog)
    LEFT JOIN catalog_digest USING (catalog)
    GROUP BY 1)
SELECT type, digest,
       array_to_string(ARRAY(SELECT CASE WHEN catalog = ANY(catalogs) THEN recent.digest ELSE 0 END FROM recent
                             ORDER BY oid DESC, catalog), ' ') AS recent_digests
FROM type_digest
ORDER BY 1
