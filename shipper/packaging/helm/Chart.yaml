apiVersion: v2
name: wal2bq
description: Change data capture from PostgreSQL to BigQuery. This chart is validated offline, and has never been deployed.
type: application
version: 0.1.0
appVersion: 0.1.0
