"""A loopback server that simulates Google's hosts, the metadata servers and any other site.

It serves plain HTTP, and is also the client's HTTPS proxy: it terminates each tunnel itself, so that the client's real
addresses are tested and nothing leaves the machine.
"""

from __future__ import annotations

import contextlib
import datetime
import ipaddress
import json
import ssl
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

METADATA = "/computeMetadata/v1/instance/service-accounts/default/token"


def encode_pem(key: Any) -> str:
    options = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return str(key.private_bytes(*options).decode())


def write_certificate(directory: Path) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1 and *.googleapis.com, and its key."""
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=wal2bq tests")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("*.googleapis.com")]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    (directory / "certificate.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    (directory / "key.pem").write_text(encode_pem(key))
    return directory / "certificate.pem", directory / "key.pem"


@dataclass
class Request:
    method: str
    url: str  # without the query; just the path for plain HTTP
    query: dict[str, str]
    headers: Message
    body: bytes
    connection: int

    @property
    def form(self) -> dict[str, str]:
        assert self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        return dict(parse_qsl(self.body.decode(), strict_parsing=True))

    @property
    def json(self) -> Any:
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)


@dataclass
class Reply:
    body: Any = ""  # text, or else JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


Responder = Reply | Callable[[Request], Reply]


class GoogleStub(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, certificate: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.requests: list[Request] = []
        self.failed_checks: list[str] = []
        self._routes: dict[str, list[Responder]] = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def route(self, url: str, *responders: Responder) -> None:
        """The responders are used in order, and the last one for all later requests."""
        self._routes[url] = list(responders)

    def get_requests(self, url: str) -> list[Request]:
        return [request for request in self.requests if request.url == url]

    def dispatch_request(self, request: Request) -> Reply:
        self.requests.append(request)
        responders = self._routes.get(request.url, [Reply("no such page", 404)])
        responder = responders.pop(0) if len(responders) > 1 else responders[0]
        try:
            return responder if isinstance(responder, Reply) else responder(request)
        except Exception:
            self.failed_checks.append(traceback.format_exc())
            return Reply({"error": "invalid_request"}, 400)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        assert not self.failed_checks, self.failed_checks[0]


class Handler(BaseHTTPRequestHandler):
    server: GoogleStub
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    origin = ""

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.origin = "https://" + self.path.removesuffix(":443")
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.request, server_side=True) as self.request:
            self.setup()
            self.handle()
        self.close_connection = True

    def do_GET(self) -> None:
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(target.query))
        request = Request(self.command, self.origin + target.path, query, self.headers, body, self.client_address[1])
        reply = self.server.dispatch_request(request)
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(content)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_: Any) -> None:
        pass
