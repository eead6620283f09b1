"""Child processes that cannot outlive the tests."""

import os
import socket


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def build_pdeathsig_prefix(signal: str, *options: str) -> list[str]:
    """A command prefix that delivers `signal` to the child when the thread that started it exits."""
    return ["setpriv", *options, "--pdeathsig", signal, "--"]


def get_cpu_seconds(pid: int) -> float:
    with open(f"/proc/{pid}/stat") as stat:
        user, system = stat.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def get_peak_memory(pid: int) -> int:
    return _read_status_bytes(pid, "VmHWM")


def get_private_memory(pid: int) -> int:
    """Resident bytes, excluding mapped files and shared buffers."""
    return _read_status_bytes(pid, "RssAnon")


def _read_status_bytes(pid: int, field: str) -> int:
    with open(f"/proc/{pid}/status") as status:
        return sum(int(line.split()[1]) * 1024 for line in status if line.startswith(field + ":"))
