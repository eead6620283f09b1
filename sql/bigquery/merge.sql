-- Advances a replica from one watermark to another.
{{temp_tables}}BEGIN TRANSACTION;
-- A compare-and-swap. Of two merges from one watermark, such as a dead shipper's and its successor's, one commits.
UPDATE {{watermark_table}} SET merged = IF(merged = {{from}}, {{to}}, ERROR('wal2bq: {{moved_message}}')) WHERE TRUE;
{{statements}}COMMIT TRANSACTION;
