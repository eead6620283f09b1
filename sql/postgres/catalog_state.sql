-- What a poll reads whenever a transaction has ended: the catalog rows whose changes invalidate no relation, and the
-- relations with an OID above $1.
-- Every transaction below oldest_xid has ended, and every one that has written anything so far is below next_xid.
SELECT hashtextextended(concat_ws(' ',
           (SELECT string_agg(concat(oid, rolsuper, rolbypassrls, rolinherit), '')
            FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')),
           (SELECT sum(hashoidextended(id, version::text::int8))
            FROM (SELECT roleid, xmin FROM pg_auth_members
                  UNION ALL SELECT oid, xmin FROM pg_publication
                  UNION ALL SELECT objid, xmin FROM pg_depend WHERE classid = to_regclass('pg_publication_namespace')
                 ) AS catalog_row(id, version))), 0) AS global_digest,
       (SELECT hashtextextended(sum(hashoidextended(oid, xmin::text::int8))::text, 0) FROM pg_enum) AS enum_digest,
       array_to_string(ARRAY(SELECT oid FROM pg_class
                             WHERE oid > $1::oid AND relkind IN ('r', 'p', 'f', 'c') AND relpersistence <> 't'
                             ORDER BY oid), ' ') AS recent_relations,
       pg_snapshot_xmin(snapshot) AS oldest_xid,
       pg_snapshot_xmax(snapshot)::text::int8 + age(pg_snapshot_xmax(snapshot)::xid) AS next_xid
FROM pg_current_snapshot() AS snapshot
