# Prometheus rules for a job named wal2bq. Fit the thresholds to your disk and your budget.
groups:
  - name: wal2bq
    rules:
      - alert: Wal2bqDown
        expr: up{job="wal2bq"} == 0 or absent(up{job="wal2bq"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The shipper does not answer, and its slot keeps WAL on the source meanwhile.
          action: >-
            Read "journalctl -u wal2bq". After exit code 64 or 78 the last message names the fix; apply it, and start
            the service. If the shipper is gone for good, run "wal2bq drop".

      - alert: Wal2bqDisconnected
        expr: max by (slot) (wal2bq_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No shipper is reading the slot {{ $labels.slot }}.
          action: >-
            Run "wal2bq check". If every shipper is a standby, active_pid in pg_replication_slots shows who holds the
            slot.

      - alert: Wal2bqWalRetained
        expr: wal2bq_wal_retained_bytes > 10 * 2^30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The slot {{ $labels.slot }} keeps {{ $value | humanize1024 }}B of WAL.
          action: >-
            Look in the shipper's log for BigQuery errors, and in pg_stat_activity for a long transaction. If the
            source's disk is about to fill, stop the service and run "wal2bq drop --adopt-slot", which needs no BigQuery;
            "wal2bq resync --all" recovers.

      - alert: Wal2bqTableBlocked
        expr: wal2bq_table_state{state="blocked"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is selected, but cannot be replicated, or lacks a rejected row."
          action: >-
            Run "wal2bq status", which gives the reason and the statement that fixes it; the table is then copied
            without a restart. If it should not be replicated, add it to exclude_tables.

      - alert: Wal2bqTableOverdue
        expr: wal2bq_table_overdue == 1 unless ignoring (state) wal2bq_table_state{state="blocked"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is stale in BigQuery."
          action: Run "wal2bq status", which gives the reason and the fix.

      - alert: Wal2bqDeadLetters
        expr: increase(wal2bq_table_dead_letters_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: BigQuery could not take a row of {{ $labels.table }}.
          action: >-
            Find its key and the reason in wal2bq_dead_letters, in the changes dataset. Shrink the row at the source,
            or exclude the column.

      - alert: Wal2bqUnexplainedRepair
        expr: increase(wal2bq_table_unexplained_repairs_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} differed from its source, and no known gap explains that."
          action: >-
            The rows are repaired. Find them in the table's log, where digits 21 to 28 of their _pos are ffffffff. Look
            in BigQuery's audit log for another writer of the replica; if there is none, report a bug.

      - alert: Wal2bqRetrying
        expr: rate(wal2bq_retries_total[10m]) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Requests for the slot {{ $labels.slot }} keep failing.
          action: Nothing is lost. The log names the error; for a quota, raise it or lengthen --freshness.

      - alert: Wal2bqCostly
        expr: increase(wal2bq_table_billed_bytes_total[1d]) / 2^40 * 6.25 > 5
        labels: {severity: warning}
        annotations:
          summary: Merging {{ $labels.table }} cost about ${{ $value | printf "%.0f" }} in a day.
          action: Lengthen its freshness and read its __live view, partition it by a column that follows its changes, or use append mode.
