"""A loopback metadata server whose tokens can be made to expire, and a certificate, since only TLS carries tokens."""

import json
import secrets
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from localbq.client import Project


def make_certificate(directory: Path) -> tuple[Path, Path]:
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", str(certificate), "-keyout", str(key)], check=True, capture_output=True)
    return certificate, key


class TokenRequest(BaseHTTPRequestHandler):
    server: TokenServer

    def do_GET(self) -> None:
        body = json.dumps({"access_token": self.server.token, "expires_in": 3600, "token_type": "Bearer"}).encode()
        self.send_response(200)
        self.send_header("Metadata-Flavor", "Google")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class TokenServer(ThreadingHTTPServer):
    def __init__(self, project: Project) -> None:
        super().__init__(("127.0.0.1", 0), TokenRequest)
        self.host = f"127.0.0.1:{self.server_port}"
        self.token = ""
        self._project = project
        self.expire()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def expire(self) -> None:
        # BigQuery must accept a token before the metadata server returns it.
        new_token = secrets.token_hex(16)
        self._project.configure(tokens=[self.token or new_token, new_token])
        self.token = new_token
        self._project.configure(tokens=[new_token])

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
