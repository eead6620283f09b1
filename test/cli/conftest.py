import json
import socket
import subprocess
from pathlib import Path

import pytest
from harness.shipper import build_isolated_environment, get_shipper_path


class CommandLine:
    """Runs the shipper in a temporary directory, where libpq's default server is a socket that does not exist."""

    def __init__(self, directory: Path):
        self.directory = directory
        self.environment = {**build_isolated_environment(directory), "PGHOST": str(directory)}

    def __call__(self, *arguments, expected_exit_code=0):
        result = subprocess.run(
            [get_shipper_path(), *map(str, arguments)],
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
        assert result.returncode == expected_exit_code, result.stdout + result.stderr
        return result

    def write_file(self, name, content):
        """Writes text or bytes as they are, and anything else as JSON."""
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (self.directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name


@pytest.fixture
def wal2bq(tmp_path):
    return CommandLine(tmp_path)


@pytest.fixture
def closed_port():
    """A loopback port that is reserved for the test and refuses connections."""
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]
