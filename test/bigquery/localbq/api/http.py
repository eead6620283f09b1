"""HTTP/1.1 with keep-alive, one thread per connection, and fault injection into replies."""

import gzip
import json
import math
import re
import ssl
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from ..errors import ApiError, invalid


@dataclass
class Request:
    method: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes
    origin: str
    observer: bool
    reply_fault: str = ""  # The fault action to inject into the reply.

    def option(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]

    def json(self) -> dict[str, Any]:
        return read_json(self.body or b"{}")


@dataclass
class Reply:
    status: int = 200
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


Handler = Callable[..., Reply | dict[str, Any]]
Route = tuple[str, str, Handler]

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _parse_finite_float(literal: str) -> float:
    value = float(literal)
    if not math.isfinite(value):
        raise ValueError(f"{literal} is not a finite number")
    return value


def read_json(data: bytes) -> dict[str, Any]:
    """Parses RFC 8259 JSON. Rejects what json.loads() alone accepts: NaN, infinities, UTF-16 and lone surrogates."""
    try:
        value = json.loads(data.decode(), parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
        json.dumps(value, ensure_ascii=False).encode()  # Raises UnicodeEncodeError on a lone surrogate.
    except (ValueError, RecursionError) as error:
        raise invalid(f"Invalid JSON payload received: {error}") from None
    if not isinstance(value, dict):
        raise invalid("Invalid JSON payload received: the root must be an object")
    return value


def internal_error() -> ApiError:
    """For a bug in this server. No client retries its reason, so the bug cannot go unnoticed."""
    traceback.print_exc()
    return invalid(f"The local BigQuery could not handle this: {sys.exception()!r}")


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while True:
            if not (line := self.rfile.readline()).endswith(b"\n"):
                raise ConnectionAbortedError
            size = int(line.split(b";")[0], 16)
            chunks.append(self._read_exactly(size))
            self._read_exactly(2)
            if not size:
                return b"".join(chunks)

    def _serve(self) -> None:
        url, body = urlsplit(self.path), self._body()
        path = url.path.removeprefix("/observer")
        origin = f"{self.server.scheme}://{self.headers['Host']}{url.path.removesuffix(path)}"
        request = Request(self.command, parse_qs(url.query), self.headers, body, origin, path != url.path)
        try:
            if self.headers.get("Content-Encoding") == "gzip":
                request.body = gzip.decompress(body)
            result = self.server.dispatch(request, path)
            reply = result if isinstance(result, Reply) else Reply(body=result)
        except Exception as exception:
            error = exception if isinstance(exception, ApiError) else internal_error()
            reply = Reply(error.status, error.body())
        self._send(reply, request.reply_fault)

    def _send(self, reply: Reply, reply_fault: str) -> None:
        body = b"" if reply.body is None else _ENCODER.encode(reply.body).encode()
        content_type = "application/json; charset=UTF-8"
        if reply_fault == "garbage_reply":
            reply, body, content_type = Reply(502), b"<html><body>Bad Gateway</body></html>", "text/html"
        headers = {"Content-Type": content_type, "Content-Length": str(len(body))} | reply.headers
        lines = [f"HTTP/1.1 {reply.status} {self.responses.get(reply.status, ('Error',))[0]}"]
        head = "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()
        if reply_fault in ("lose_reply", "truncate_reply"):
            self.close_connection = True
        if reply_fault != "lose_reply":
            self.wfile.write(head + (body[: len(body) // 2] if reply_fault == "truncate_reply" else body))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port: int, routes: list[Route], tls: ssl.SSLContext | None) -> None:
        """In a route's path, {} matches one segment, which is passed to its handler."""
        super().__init__(("127.0.0.1", port), _Connection)
        self.scheme = "https" if tls else "http"
        self._routes = [
            (method, re.compile(path.replace("{}", "([^/]+)")), handler) for method, path, handler in routes
        ]
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def dispatch(self, request: Request, path: str) -> Reply | dict[str, Any]:
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(path)):
                return handler(request, *map(unquote, match.groups()))
        raise ApiError("notFound", f"The local BigQuery has no method {request.method} {path}")

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Tests often kill a client during a request.
            super().handle_error(request, client_address)
