import fcntl
import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

from source.client import Source


@pytest.fixture(scope="session")
def driver():
    """WAL2BQ_SOURCE_DRIVER names one that is already built, with a sanitizer for instance."""
    if built := os.environ.get("WAL2BQ_SOURCE_DRIVER"):
        return Path(built)
    target = "../.build/shipper/test/source/driver"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-C", ROOT / "shipper", target], check=True)
    return (ROOT / "shipper" / target).resolve()


@pytest.fixture(params=["wal2bq", "pgoutput"])
def decoder(request):
    return request.param


@pytest.fixture
def open_source(driver, database, tmp_path):
    """Takes the keys of a configuration file, and optionally another database, a user and an environment."""
    numbers = itertools.count()
    opened = []

    def open_one(db=database, user="postgres", environment=None, wait=True, **settings):
        path = tmp_path / f"config{next(numbers)}.json"
        defaults = {"source": db.conninfo(user=user), "slot": db.name, "tables": ["*"]}
        if "publication" in settings:
            del defaults["tables"]
        path.write_text(json.dumps({k: v for k, v in {**defaults, **settings}.items() if v is not None}))
        opened.append(Source(driver, path, environment and {**os.environ, **environment}))
        if wait:
            opened[-1].receive_result()
        return opened[-1]

    yield open_one
    for source in opened:
        source.close()
