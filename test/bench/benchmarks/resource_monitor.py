"""CPU time and memory of a server and its clients, read from /proc."""

import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.postgres import Cluster
from harness.processes import build_pdeathsig_prefix, get_peak_memory, get_private_memory

SAMPLE_SECONDS = 0.05
TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds, and memory is in bytes."""

    wall_seconds: float
    server_cpu: float
    client_cpu: float
    server_memory: int
    client_memory: int


def read_cpu_seconds(pid: int) -> float:
    """The CPU time of process `pid` and of the children that it has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def list_children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def read_tree_cpu_seconds(pid: int) -> float:
    """Includes running children. Retries if one exits during the read, since its time then moves to the parent."""
    while True:
        before = list_children(pid)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            total = read_cpu_seconds(pid) + sum(map(read_cpu_seconds, before))
            if list_children(pid) == before:
                return total


class ResourceMonitor:
    """Measures from its creation. The server's memory is that of its largest new process, less shared buffers."""

    def __init__(self, cluster: Cluster) -> None:
        assert cluster.process is not None
        self._postmaster = cluster.process.pid
        self._background = set(list_children(self._postmaster))
        self._server_start = read_tree_cpu_seconds(self._postmaster)
        self._server_memory = 0
        self._client_start = 0.0
        self._client_memory = 0
        self._start = time.monotonic()
        self.clients: list[int] = []

    def exclude_startup(self) -> None:
        self._start = time.monotonic()
        self._client_start = sum(map(read_cpu_seconds, self.clients))

    def sample_until(self, finished: Callable[[], bool]) -> None:
        """Samples memory between calls of finished(), which should block for about SAMPLE_SECONDS."""
        while not finished():
            if time.monotonic() - self._start > TIMEOUT_SECONDS:
                raise TimeoutError(f"not finished after {TIMEOUT_SECONDS} s")
            self._client_memory = max(self._client_memory, sum(map(get_peak_memory, self.clients)))
            for pid in set(list_children(self._postmaster)) - self._background:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    self._server_memory = max(self._server_memory, get_private_memory(pid))

    def sample_until_readable(self, descriptor: int) -> None:
        self.sample_until(lambda: bool(select.select([descriptor], [], [], SAMPLE_SECONDS)[0]))

    def sample_until_exit(self, pid: int) -> None:
        """Leaves the process unreaped, so that its CPU time can still be read."""
        exited = threading.Event()

        def wait_for_exit() -> None:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            exited.set()

        threading.Thread(target=wait_for_exit, daemon=True).start()
        self.sample_until(lambda: exited.wait(SAMPLE_SECONDS))

    def read(self) -> Measurement:
        return Measurement(
            time.monotonic() - self._start,
            read_tree_cpu_seconds(self._postmaster) - self._server_start,
            sum(map(read_cpu_seconds, self.clients)) - self._client_start,
            self._server_memory,
            max(self._client_memory, sum(map(get_peak_memory, self.clients))),
        )


@contextlib.contextmanager
def run_process(command: Sequence[str | Path], stdout: int = subprocess.PIPE) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([*build_pdeathsig_prefix("KILL"), *command], stdout=stdout, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def measure_command(cluster: Cluster, command: Sequence[str | Path]) -> Measurement:
    monitor = ResourceMonitor(cluster)
    with run_process(command, subprocess.DEVNULL) as process:
        monitor.clients.append(process.pid)
        monitor.sample_until_exit(process.pid)
        run = monitor.read()
        if process.wait() != 0:
            raise RuntimeError(f"{command[0]} exited with status {process.returncode}")
    return run
