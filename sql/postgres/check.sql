-- The settings that replication depends on, and how much of the limited ones is in use.
-- From version 19 on, the first logical slot raises effective_wal_level from replica to logical.
SELECT current_setting('server_version_num') AS version, pg_is_in_recovery() AS is_standby,
       current_setting('wal_level') = 'logical' OR (current_setting('wal_level') = 'replica'
         AND current_setting('effective_wal_level', true) IS NOT NULL) AS is_wal_level_sufficient,
       current_setting('max_replication_slots') AS max_slots,
       (SELECT count(*) FROM pg_replication_slots) AS slot_count,
       current_setting('max_wal_senders') AS max_senders, (SELECT count(*) FROM pg_stat_replication) AS sender_count,
       current_setting('max_slot_wal_keep_size') = '-1' AS is_retention_unlimited,
       NOT pg_is_in_recovery() AND regexp_split_to_array(lower(current_setting('synchronous_standby_names')), '[\s,()"]+')
         && ARRAY['*', lower(current_setting('application_name'))] AS is_synchronous,
       current_setting('hot_standby_feedback')::bool AS hot_standby_feedback,
       current_setting('primary_slot_name') <> '' AS has_primary_slot,
       (SELECT string_agg(slot_name, ', ') FROM pg_replication_slots
        WHERE slot_type = 'physical' AND active AND NOT temporary AND NOT pg_is_in_recovery()
          AND current_setting('synchronized_standby_slots', true) = '') AS unsynchronized_slots,
       (SELECT string_agg(name, ', ')
        FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') AS name
        WHERE name <> '' AND NOT pg_is_in_recovery()
          AND name NOT IN (SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'physical' AND active)
       ) AS inactive_standby_slots
