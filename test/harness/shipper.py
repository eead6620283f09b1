"""The shipper as a child process. WAL2BQ_SHIPPER chooses the binary."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import ROOT
from harness.polling import TIMEOUT_FACTOR, wait_until
from harness.processes import build_pdeathsig_prefix, find_free_port

EXIT_NOT_CURRENT = 1
EXIT_USAGE = 64
EXIT_RETRY = 75
EXIT_REPAIR = 78

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|runtime error:")
CRASH_EXIT_CODES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL}


class ShipperError(Exception):
    """Not an AssertionError, so that polling fails immediately."""


def get_shipper_path() -> Path:
    return Path(os.environ.get("WAL2BQ_SHIPPER", ROOT / "shipper" / "wal2bq")).resolve()


def build_isolated_environment(home: Path) -> dict[str, str]:
    """An environment with no credentials or PG* variables, whose metadata server is an unused loopback port."""
    inherited = {name: value for name, value in os.environ.items() if re.fullmatch("PATH|G_SLICE|.*SAN_OPTIONS", name)}
    return {**inherited, "HOME": str(home), "TMPDIR": str(home), "GCE_METADATA_HOST": f"127.0.0.1:{find_free_port()}"}


class Shipper:
    """One wal2bq process, started by the constructor."""

    def __init__(self, arguments: Sequence[str], directory: Path, environment: Mapping[str, str]) -> None:
        self.arguments = list(arguments)
        self._output_directory = Path(tempfile.mkdtemp(prefix="run-", dir=directory))
        with (
            open(self._output_directory / "stdout", "wb") as stdout,
            open(self._output_directory / "stderr", "wb") as stderr,
        ):
            self.process = subprocess.Popen(
                [*build_pdeathsig_prefix("KILL"), str(get_shipper_path()), *arguments],
                cwd=self._output_directory,
                env=dict(environment),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        self.pid = self.process.pid

    @property
    def stdout(self) -> str:
        return (self._output_directory / "stdout").read_text(errors="replace")

    @property
    def log(self) -> str:
        return (self._output_directory / "stderr").read_text(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.log

    @property
    def exit_code(self) -> int | None:
        """None while the process is running."""
        return self.process.poll()

    def wait(self, timeout: float = 240) -> int:
        try:
            return self.process.wait(timeout * TIMEOUT_FACTOR)
        except subprocess.TimeoutExpired:
            raise ShipperError(f"still running after {timeout * TIMEOUT_FACTOR} s: {self.describe()}") from None

    def wait_for_log(self, pattern: str, timeout: float = 60) -> None:
        def is_logged() -> bool:
            alive = self.exit_code is None
            found = re.search(pattern, self.log) is not None
            if not found and not alive:
                raise ShipperError(f"exited without logging {pattern!r}: {self.describe()}")
            return found

        wait_until(is_logged, f"{pattern!r} in the log", timeout)

    def require_running(self) -> None:
        if self.exit_code is not None:
            raise ShipperError(f"exited unexpectedly: {self.describe()}")

    def stop(self, timeout: float = 60) -> None:
        """Sends SIGTERM, and requires exit code 0."""
        self.require_running()
        self.process.terminate()
        if self.wait(timeout) != 0:
            raise ShipperError(f"did not stop cleanly: {self.describe()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def require_no_crash(self) -> None:
        if self.exit_code in CRASH_EXIT_CODES or SANITIZER_REPORT.search(self.log):
            raise ShipperError(f"crashed: {self.describe(lines=200)}")

    def describe(self, lines: int = 40) -> str:
        tail = [line[:1500] for line in self.output.splitlines()[-lines:]]
        return "\n".join([f"wal2bq {' '.join(self.arguments)} (exit {self.exit_code})", *tail])
