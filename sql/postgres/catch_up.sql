-- Whether a catch-up may read the slot named $1. A temporary slot does not wait for synchronized_standby_slots, and so
-- could deliver a commit that a failover loses. One slot and one WAL sender are left for the snapshots of copies.
-- A catch-up keeps the slot's WAL, so it may use only the first half of max_slot_wal_keep_size.
SELECT restart_lsn, pg_current_wal_flush_lsn() AS flush_lsn,
       (SELECT count(*) + 2 FROM pg_replication_slots) <= current_setting('max_replication_slots')::int
       AND (SELECT count(*) + 2 FROM pg_stat_replication) <= current_setting('max_wal_senders')::int AS has_free_slots
FROM pg_replication_slots
WHERE slot_name = $1 AND NOT pg_is_in_recovery()
  AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''
  AND CASE WHEN safe_wal_size IS NULL OR pg_is_in_recovery() THEN true
           ELSE safe_wal_size > pg_current_wal_flush_lsn() - restart_lsn END
