-- The slot named $1. The columns that give the reason for an invalidation were added in versions 16 and 17.
SELECT plugin, database, database = current_database() AS is_current_database, active, confirmed_flush_lsn,
       (extract(epoch FROM clock_timestamp()) * 1000)::int8 AS clock,
       greatest(0, CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END
                   - restart_lsn) AS retained_bytes,
       CASE coalesce(to_jsonb(slot) ->> 'invalidation_reason',
                     CASE WHEN to_jsonb(slot) ->> 'conflicting' = 'true' AND pg_is_in_recovery() THEN 'rows_removed'
                          WHEN wal_status = 'lost' THEN 'wal_removed' END, '')
           WHEN '' THEN NULL
           WHEN 'wal_removed' THEN 'the WAL that it needs was removed, as max_slot_wal_keep_size allows'
           WHEN 'rows_removed' THEN 'the primary removed catalog rows that it needs; see hot_standby_feedback'
           WHEN 'wal_level_insufficient' THEN 'wal_level on the primary fell below logical'
           WHEN 'idle_timeout' THEN 'it was unused for longer than idle_replication_slot_timeout'
           ELSE to_jsonb(slot) ->> 'invalidation_reason'
       END AS invalidation_reason
FROM pg_replication_slots AS slot
WHERE slot_name = $1
