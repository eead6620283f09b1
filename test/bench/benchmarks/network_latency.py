"""A loopback TCP proxy that simulates a round-trip time by delaying each new connection and every response byte."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness.proxy import shutdown_socket

READ_SIZE = 1 << 20


def start_thread(function: Callable[..., None], *arguments: Any) -> None:
    def run_ignoring_os_errors() -> None:
        with contextlib.suppress(OSError):
            function(*arguments)

    threading.Thread(target=run_ignoring_os_errors, daemon=True).start()


def forward_bytes(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(READ_SIZE):
            target.sendall(data)
    shutdown_socket(target)


def enqueue_delayed(
    source: socket.socket, delayed_chunks: queue.SimpleQueue[tuple[float, bytes]], delay_seconds: float
) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(READ_SIZE):
            delayed_chunks.put((time.monotonic() + delay_seconds, data))
    delayed_chunks.put((0, b""))


def relay_connection(client: socket.socket, port: int, delay_seconds: float) -> None:
    delayed_chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    time.sleep(delay_seconds)
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for endpoint in client, server:
            endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        start_thread(forward_bytes, client, server)
        start_thread(enqueue_delayed, server, delayed_chunks, delay_seconds)
        for due_time, data in iter(delayed_chunks.get, (0, b"")):
            time.sleep(max(0, due_time - time.monotonic()))
            client.sendall(data)


@contextlib.contextmanager
def open_delaying_proxy(port: int, delay_seconds: float) -> Iterator[int]:
    """Yields the port of a proxy that forwards to `port`."""

    def accept_connections(listener: socket.socket) -> None:
        while True:
            start_thread(relay_connection, listener.accept()[0], port, delay_seconds)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        start_thread(accept_connections, listener)
        yield listener.getsockname()[1]
        shutdown_socket(listener)
