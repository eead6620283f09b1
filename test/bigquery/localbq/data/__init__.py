"""Types, values, tables and quotas: what a project holds, and the rules for it."""
