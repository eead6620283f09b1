-- What the backend $1, which is creating a slot, waits for. A blocker's statement is omitted: it may contain restricted values.
SELECT pg_is_in_recovery() AS is_standby,
       EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = $1 AND confirmed_flush_lsn IS NULL) AS is_in_progress,
       (SELECT CASE WHEN prepared.gid IS NOT NULL
                    THEN format('prepared transaction %L in database %I; end it with COMMIT PREPARED or ROLLBACK PREPARED',
                                prepared.gid, prepared.database)
                    ELSE format('backend %s (user %s, database %s, application %L%s); end it with '
                                'SELECT pg_terminate_backend(%1$s);', held.pid, activity.usename, activity.datname,
                                activity.application_name, ', since ' || date_trunc('second', activity.xact_start))
               END
        FROM pg_locks AS awaited
        JOIN pg_locks AS held ON held.transactionid = awaited.transactionid AND held.granted
        LEFT JOIN pg_stat_activity AS activity ON activity.pid = held.pid
        LEFT JOIN pg_prepared_xacts AS prepared ON prepared.transaction = held.transactionid
        WHERE awaited.pid = $1 AND NOT awaited.granted
        LIMIT 1) AS blocker
