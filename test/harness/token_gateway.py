"""A loopback front end for PostgreSQL that authenticates as RDS and Cloud SQL do: TLS, then a token as the password."""

import contextlib
import select
import socket
import socketserver
import ssl
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SSL_REQUEST = struct.pack("!I", 80877103)
CANCEL_REQUEST = struct.pack("!I", 80877102)
CLEARTEXT_PASSWORD_REQUEST = b"R" + struct.pack("!II", 8, 3)


@dataclass(frozen=True)
class Login:
    user: str
    token: str
    is_replication: bool
    is_encrypted: bool


class TokenGateway(socketserver.ThreadingTCPServer):
    """Forwards the logins that is_valid accepts to server_port, which must trust them. With no TLS if tls is None."""

    daemon_threads = True

    def __init__(self, server_port: int, certificate: Path, key: Path, is_valid: Callable[[Login], bool]) -> None:
        super().__init__(("127.0.0.1", 0), LoginHandler)
        self.port = self.server_address[1]
        self.server_port = server_port
        self.is_valid = is_valid
        self.accepted_logins: list[Login] = []
        self.rejected_logins: list[Login] = []
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.tls: ssl.SSLContext | None = tls
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def encode_packet(body: bytes) -> bytes:
    return struct.pack("!I", len(body) + 4) + body


class LoginHandler(socketserver.BaseRequestHandler):
    server: TokenGateway

    def handle(self) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as stack:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            packet = self.read_packet()
            if packet == SSL_REQUEST:
                self.request.sendall(b"S" if self.server.tls else b"N")
                if self.server.tls:
                    self.request = stack.enter_context(self.server.tls.wrap_socket(self.request, server_side=True))
                packet = self.read_packet()
            if packet.startswith(CANCEL_REQUEST) or self.authenticate_client(packet):
                backend = stack.enter_context(socket.create_connection(("127.0.0.1", self.server.server_port)))
                backend.sendall(encode_packet(packet))
                self.relay_bytes(backend)

    def read_bytes(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            if not (chunk := self.request.recv(length - len(data))):
                raise EOFError
            data += chunk
        return data

    def read_packet(self) -> bytes:
        return self.read_bytes(int.from_bytes(self.read_bytes(4)) - 4)

    def authenticate_client(self, startup_packet: bytes) -> bool:
        strings = startup_packet[4:].decode().split("\0")
        parameters = dict(zip(strings[::2], strings[1::2], strict=False))
        self.request.sendall(CLEARTEXT_PASSWORD_REQUEST)
        assert self.read_bytes(1) == b"p"
        login = Login(
            user=parameters["user"],
            token=self.read_packet()[:-1].decode(),
            is_replication=parameters.get("replication") == "database",
            is_encrypted=isinstance(self.request, ssl.SSLSocket),
        )
        if self.server.is_valid(login):
            self.server.accepted_logins.append(login)
            return True
        self.server.rejected_logins.append(login)

        # The message quotes the token, which the client must then mask.
        message = f'PAM authentication failed for user "{login.user}" with {login.token}'
        self.request.sendall(b"E" + encode_packet(f"SFATAL\0C28000\0M{message}\0\0".encode()))
        return False

    def relay_bytes(self, backend: socket.socket) -> None:
        """One recv returns a whole TLS record, so no decrypted bytes remain that select cannot see."""
        peers = {self.request: backend, backend: self.request}
        while True:
            for sender in select.select(list(peers), [], [])[0]:
                if not (data := sender.recv(65536)):
                    return
                peers[sender].sendall(data)
