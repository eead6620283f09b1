"""AppendRows against servers that behave as the local BigQuery never does, such as Google's front end."""

import contextlib
import os
import random
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest
from google.cloud.bigquery_storage_v1.types import AppendRowsRequest, StorageError
from google.rpc import status_pb2
from harness.polling import wait_until

from .client import build_append_request as build_request
from .google_stub import METADATA, Reply, write_certificate

SUCCESS = b"\n\0"
LARGE_VALUE = random.Random(1).randbytes(3 << 20).hex()


@pytest.fixture
def serve(new_client, google, certificate):
    """A signed-in client of a TLS server that runs the handler. A host other than 127.0.0.1 is left to the proxy."""
    servers = []

    def start(handler, options=(), host="127.0.0.1", proxy=google.url, **settings):
        server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", 1 << 25), *options])
        servers.append(server)
        methods = {"AppendRows": grpc.stream_stream_rpc_method_handler(handler, AppendRowsRequest.deserialize)}
        service = "google.cloud.bigquery.storage.v1.BigQueryWrite"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
        identity = grpc.ssl_server_credentials([(certificate[1].read_bytes(), certificate[0].read_bytes())])
        port = server.add_secure_port("127.0.0.1:0", identity)
        server.start()
        google.route(METADATA, *(Reply({"access_token": f"token-{n}", "expires_in": 3600}) for n in (1, 2)))
        environment = {"GOOGLE_CLOUD_QUOTA_PROJECT": "payer", "https_proxy": proxy}
        client = new_client(environment, grpc_endpoint=f"https://{host}:{port}", **settings)
        client.call("open")
        return client

    yield start
    for server in servers:
        server.stop(0).wait()


@pytest.fixture
def connect_proxy():
    """The URL of a proxy that tunnels each CONNECT to its port on 127.0.0.1, and the list of requested targets."""
    targets = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            targets.append(self.path)
            with contextlib.suppress(OSError), socket.socket() as upstream:
                upstream.connect(("127.0.0.1", int(self.path.rpartition(":")[2])))
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                peers = {self.connection: upstream, upstream: self.connection}
                while data := (source := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                    peers[source].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", targets
        proxy.shutdown()


@pytest.mark.parametrize(
    ("location", "routing"),
    [
        ("EU", "write_location=projects/p/locations/eu"),
        (None, "write_stream=projects/p/datasets/d/tables/%C3%A9%20t/streams/_default"),
    ],
)
def test_headers(serve, location, routing):
    calls = []

    def handler(requests, context):
        calls.append(dict(context.invocation_metadata()))
        return (SUCCESS for _ in requests)

    serve(handler, location=location).append(build_request("é t", [1]))
    (headers,) = calls
    assert headers["x-goog-request-params"] == routing
    assert (headers["authorization"], headers["x-goog-user-project"]) == ("Bearer token-1", "payer")


def test_a_schema_is_sent_for_each_change_of_table(serve):
    calls = []

    def handler(requests, _):
        calls.append(seen := [])
        for message in requests:
            seen.append((message.write_stream.split("/")[5], "writer_schema" in message.proto_rows))
            yield SUCCESS

    client = serve(handler)
    client.append(build_request("u", [1]))
    client.append(build_request("t", [1]), build_request("u", [1]), build_request("t", [2]))
    assert calls == [[("u", True), ("t", True), ("t", False), ("u", True)]]


def test_large_requests_follow_each_other_on_one_call(serve):
    sizes = []

    def handler(requests, _):
        sizes.append(call_sizes := [])
        for message in requests:
            call_sizes.append(len(message.proto_rows.rows.serialized_rows[0]))
            yield SUCCESS

    client = serve(handler)
    for _ in range(3):
        assert client.append(build_request("t", [1], LARGE_VALUE))[0].kind == "NONE"
    assert sizes == [[len(LARGE_VALUE) + 9] * 3]


def count_sockets(client):
    directory = Path(f"/proc/{client.process.pid}/fd")
    return sum(os.path.realpath(path).rpartition("/")[2].startswith("socket:") for path in directory.iterdir())


@pytest.mark.parametrize("ending", ["status", "goaway"])
def test_a_call_that_the_server_ends_while_idle_is_replaced_without_a_retry(serve, ending):
    peers = []

    def handler(requests, context):
        peers.append(context.peer())
        for _ in requests:
            yield SUCCESS
            if ending == "status":
                context.abort(grpc.StatusCode.ABORTED, "Closing the stream because it has been inactive")

    client = serve(handler, [("grpc.max_connection_age_ms", 500)] * (ending == "goaway"))
    socket_count = count_sockets(client)
    for _ in range(2):
        assert client.append(build_request("t", [1]))[0].kind == "NONE"
        wait_until(lambda: count_sockets(client) == socket_count, "the client to close the connection")
    assert (len(set(peers)), client.call("get_retry_count")) == (2, 0)


def test_a_response_after_a_goaway_is_accepted(serve):
    def handler(requests, _):
        for _ in requests:
            time.sleep(1)  # The server sends its GOAWAY meanwhile.
            yield SUCCESS

    client = serve(handler, [("grpc.max_connection_age_ms", 500)])
    assert [client.append(build_request("t", [1]))[0].kind for _ in range(2)] == ["NONE"] * 2
    assert client.call("get_retry_count") == 0


def test_a_response_to_no_request_does_not_acknowledge_the_next(serve):
    is_sent, received = threading.Event(), []

    def handler(requests, _):
        for message in requests:
            received.append(message)
            yield SUCCESS
            if len(received) == 1:
                yield SUCCESS
                is_sent.set()

    client = serve(handler)
    client.append(build_request("t", [1]))
    assert is_sent.wait(30)
    assert (client.append(build_request("t", [2]))[0].kind, len(received)) == ("NONE", 2)


def test_a_call_passes_through_the_https_proxy(serve, connect_proxy):
    proxy_url, targets = connect_proxy
    client = serve(lambda requests, _: (SUCCESS for _ in requests), host="storage.googleapis.com", proxy=proxy_url)
    assert [client.append(build_request("t", [1], LARGE_VALUE))[0].kind for _ in range(2)] == ["NONE"] * 2
    assert [target.partition(":")[0] for target in targets] == ["storage.googleapis.com"]


@pytest.mark.parametrize("fault", ["other host", "unknown authority"])
def test_a_certificate_is_verified(serve, connect_proxy, tmp_path, fault):
    calls = []
    client = serve(
        lambda *_: calls.append("called"),
        host="storage.example.test" if fault == "other host" else "storage.googleapis.com",
        proxy=connect_proxy[0],
        **({"ca_file": str(write_certificate(tmp_path)[0])} if fault == "unknown authority" else {}),
    )
    (result,) = client.append(build_request("t", [1]))
    assert (result.kind, calls) == ("REPAIR", [])
    assert "is not trusted" in result.message and "--ca-file" in result.hint


@pytest.mark.parametrize("code, kind", [("PERMISSION_DENIED", "NOT_FOUND"), ("UNAUTHENTICATED", "DENIED")])
def test_a_rejection_before_the_first_request_is_read(serve, code, kind):
    client = serve(lambda _, context: context.abort(grpc.StatusCode[code], "no"))
    assert [
        result.kind
        for result in client.append(build_request("t", [1], LARGE_VALUE), build_request("u", [1], LARGE_VALUE))
    ] == [kind] * 2


def test_a_token_that_is_rejected_before_the_first_request_is_refreshed(serve):
    def handler(requests, context):
        if dict(context.invocation_metadata())["authorization"] != "Bearer token-2":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "expired")
        return (SUCCESS for _ in requests)

    assert [result.kind for result in serve(handler).append(*[build_request("t", [1], LARGE_VALUE)] * 2)] == [
        "NONE"
    ] * 2


def test_requests_left_unanswered_by_a_successful_call_are_sent_again(serve):
    answered = []

    def handler(requests, _):
        answered.append(next(requests).proto_rows.rows.serialized_rows[0])
        yield SUCCESS

    results = serve(handler).append(*(build_request("t", [n]) for n in range(3)))
    assert [result.kind for result in results] == ["NONE"] * 3
    assert len(set(answered)) == 3


def test_a_server_that_does_not_support_grpc(new_client, google):
    google.route(METADATA, Reply({"access_token": "token"}))
    client = new_client(grpc_endpoint="https://bigquerystorage.googleapis.com")
    client.call("open")
    (result,) = client.append(build_request("t", [1]))
    assert result.kind == "RETRY" and "--transport load" in result.hint


def test_status_details_and_escaped_messages(serve):
    def handler(requests, context):
        next(requests)
        status = status_pb2.Status(code=3)
        status.details.add().Pack(StorageError.pb()(code="SCHEMA_MISMATCH_EXTRA_FIELDS"))
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "100% é")

    (result,) = serve(handler).append(build_request("t", [1]))
    assert result.kind == "NOT_FOUND"
    assert result.message == "could not stream to table p.d.t: 100% é (gRPC status 3)"
