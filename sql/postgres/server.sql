-- Where the WAL ends. At the start of a page the insert position lies past the page's header, where no record ends.
SELECT is_standby,
       current_database() AS database,
       pg_postmaster_start_time() AS start_time,
       CASE WHEN is_standby THEN lsn ELSE pg_current_wal_flush_lsn() END AS flush_lsn,
       lsn - CASE WHEN is_standby THEN 0
                  WHEN (lsn - '0/0') % pg_size_bytes(current_setting('wal_segment_size')) = 40 THEN 40
                  WHEN (lsn - '0/0') % current_setting('wal_block_size')::int = 24 THEN 24
                  ELSE 0 END AS insert_lsn,
       (extract(epoch FROM current_setting('wal_writer_delay')::interval) * 1000)::int AS writer_delay
FROM pg_is_in_recovery() AS is_standby,
     LATERAL (SELECT CASE WHEN is_standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END AS lsn
              OFFSET 0) AS wal
