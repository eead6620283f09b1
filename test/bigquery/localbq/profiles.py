"""Named sets of project settings. README.md describes each setting."""

import os

# A small DML statement takes seconds, and a connection is only sure to carry 1 MB/s. The propagation delay stands
# for BigQuery's half minute.
PROFILES: dict[str, dict[str, float]] = {
    "instant": {},
    "realistic": {
        "statement_seconds": 1.5,
        "load_seconds": 3,
        "load_rate": 5_000_000,
        "connection_rate": 1_000_000,
        "propagation_seconds": 5,
        "estimates_ignore_clustering": True,
        "bills_each_reference": True,
    },
}


def get_profile_name() -> str:
    name = os.environ.get("WAL2BQ_BIGQUERY_PROFILE") or "instant"
    if name not in PROFILES:
        raise ValueError(f"WAL2BQ_BIGQUERY_PROFILE is {name!r}; expected one of {sorted(PROFILES)}")
    return name
