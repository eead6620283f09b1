"""A strict local emulator of BigQuery."""
