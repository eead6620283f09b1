"""Serves the local BigQuery on 127.0.0.1 until it is signalled."""

import argparse
import gc
import signal
import ssl
import threading
from pathlib import Path

from .api import control, http, jobs, resources, write
from .sql import analyzer, computed


def main() -> None:
    parser = argparse.ArgumentParser(prog="serve", description=__doc__)
    parser.add_argument("--port", type=int, default=9050, help="for REST and the control API; 0 picks a free one")
    parser.add_argument("--grpc-port", type=int, default=9060, help="for the Storage Write API; 0 picks a free one")
    parser.add_argument("--tls-cert", type=Path, help="a PEM certificate, to serve both over TLS")
    parser.add_argument("--tls-key", type=Path, help="its PEM key")
    arguments = parser.parse_args()
    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        parser.error("--tls-cert and --tls-key go together")

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Nothing needs saving, and held requests must not delay the end.
    threading.stack_size(64 * 2**20)  # Deep trees recurse, in Python and in DuckDB.
    analyzer.start()
    computed.install()
    tls, pem = None, None
    if arguments.tls_cert:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(arguments.tls_cert, arguments.tls_key)
        pem = (arguments.tls_key.read_bytes(), arguments.tls_cert.read_bytes())
    rest = http.Server(arguments.port, [*jobs.ROUTES, *resources.ROUTES, *control.ROUTES], tls)
    _grpc_server, grpc_port = write.start(arguments.grpc_port, pem)
    gc.set_threshold(100_000, 50, 1000)  # Full collections would keep walking the cached trees.
    print(f"ready {rest.scheme}://127.0.0.1:{rest.server_port} {rest.scheme}://127.0.0.1:{grpc_port}", flush=True)
    rest.serve_forever()


if __name__ == "__main__":
    main()
