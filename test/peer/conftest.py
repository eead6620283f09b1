import socket
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from harness.bigquery import BigQueryFixture
from harness.polling import wait_until
from harness.processes import build_pdeathsig_prefix, find_free_port
from harness.shipper import build_isolated_environment

PYTHON = ROOT / ".build/peer/bin/python"


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """The REST and gRPC addresses of a running local-bigquery."""
    if not PYTHON.exists():
        pytest.skip('"make test-peer" installs local-bigquery')
    home, port, grpc_port = tmp_path_factory.mktemp("peer"), find_free_port(), find_free_port()
    options = ["--host=127.0.0.1", f"--port={port}", f"--grpc-port={grpc_port}", f"--data-dir={home / 'data'}"]
    command = [*build_pdeathsig_prefix("KILL"), PYTHON, Path(__file__).with_name("launch.py"), *options]

    def is_listening():
        assert process.poll() is None, (home / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with open(home / "log", "w") as log:
        process = subprocess.Popen(command, cwd=home, env=build_isolated_environment(home), stdout=log, stderr=log)
    try:
        wait_until(is_listening, "local-bigquery to start")
        yield f"http://127.0.0.1:{port}", f"http://127.0.0.1:{grpc_port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def bigquery(peer, monkeypatch):
    """Overrides the standard fixture, so that `pipeline` and the others use local-bigquery."""
    for name, value in {"PROJECT": "peer", "LOCATION": "US", "ENDPOINT": peer[0], "GRPC_ENDPOINT": peer[1]}.items():
        monkeypatch.setenv(f"WAL2BQ_LIVE_{name}", value)
    return BigQueryFixture.create_live()
