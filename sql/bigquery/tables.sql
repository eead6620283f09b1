-- One slot's part of the wal2bq_tables view. A replica with no unmerged changes is as fresh as its log.
SELECT s.* EXCEPT (is_behind) REPLACE (
    CASE
      WHEN s.detail IS NOT NULL OR s.state = 'not_followed' THEN s.detail
      WHEN TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), s.reported_at, SECOND) > 2 * s.load_interval_seconds + {{grace_seconds}}
        THEN CONCAT('no shipper has written the journal since ', FORMAT_TIMESTAMP('%Y-%m-%dT%H:%M:%SZ', s.reported_at))
      WHEN TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), s.log_time, SECOND) > 2 * s.load_interval_seconds + {{grace_seconds}}
        THEN CONCAT('the checkpoint has not advanced past ', FORMAT_TIMESTAMP('%Y-%m-%dT%H:%M:%SZ', s.log_time))
    END AS detail),
  IFNULL(s.is_behind AND s.state != 'not_followed'
    AND TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), s.replica_time, SECOND) > s.freshness_seconds + 2 * s.load_interval_seconds,
    FALSE) AS late,
  s.state IN ('frozen', 'set_aside', 'blocked') OR (s.state != 'not_followed'
    AND TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), IFNULL(s.replica_time, IFNULL(s.log_time, s.reported_at)), SECOND)
      > IF(s.replica_time IS NULL, 0, s.freshness_seconds) + 2 * s.load_interval_seconds + {{grace_seconds}}) AS overdue
FROM (
  SELECT {{slot}} AS slot, t.source_schema, t.source_table, t.mode, t.state, t.detail,
    t.replica, t.log_table, t.live_view, t.history_view, c.columns,
    t.copies, t.rows_copied, t.changes, t.dead_letters, t.bytes_billed,
    TIMESTAMP_MICROS(CAST(JSON_VALUE(t.record, '$.verified_at') AS INT64)) AS verified_at,
    IFNULL(CAST(JSON_VALUE(t.record, '$.rows_repaired') AS INT64), 0) AS rows_repaired,
    IFNULL(CAST(JSON_VALUE(t.record, '$.rows_unexplained') AS INT64), 0) AS unexplained_repairs,
    IF(t.held_at < m.landed, t.reached, m.reached) AS log_time,
    IF(t.replica IS NULL, NULL, IFNULL(t.replica_time, IF(t.held_at < m.landed, t.reached, m.reached))) AS replica_time,
    m.written_at AS reported_at, m.landed_lsn, t.freshness_seconds, t.freshness_reason, m.load_interval_seconds,
    t.replica_time IS NOT NULL AS is_behind
  FROM (
    SELECT * FROM {{journal}} WHERE stem IS NOT NULL
    QUALIFY ROW_NUMBER() OVER (PARTITION BY stem ORDER BY version DESC) = 1) AS t
  -- A row that omits its record's definition omits the columns too.
  LEFT JOIN (
    SELECT stem, columns FROM {{journal}} WHERE columns IS NOT NULL
    QUALIFY ROW_NUMBER() OVER (PARTITION BY stem ORDER BY version DESC) = 1) AS c ON c.stem = t.stem
  CROSS JOIN (SELECT * FROM {{journal}} WHERE landed IS NOT NULL ORDER BY version DESC LIMIT 1) AS m) AS s
