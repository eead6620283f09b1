"""Secrets from each provider, against a server that requires a password and TLS."""

import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness.postgres import Cluster
from harness.shipper import EXIT_USAGE

PASSWORD = "p@ss 'word\\ zebra"
VERSION = "projects/acme/secrets/db/versions/latest"


def make_certificate(directory, name):
    key, certificate = directory / f"{name}.key", directory / f"{name}.crt"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


@pytest.fixture(scope="module")
def secured_cluster():
    with Cluster(start=False) as cluster:
        key, certificate = make_certificate(cluster.directory, "server")
        cluster.chown(key)
        cluster.chown(certificate)
        rules = "host all postgres 127.0.0.1/32 trust\nhost all cdc_role 127.0.0.1/32 scram-sha-256\n"
        (cluster.data / "pg_hba.conf").write_text(rules)
        cluster.configure(ssl="on", ssl_key_file=key, ssl_cert_file=certificate)
        cluster.start()
        cluster.admin.execute(f"CREATE ROLE cdc_role LOGIN REPLICATION PASSWORD $${PASSWORD}$$")
        yield cluster


@pytest.fixture
def secret_manager():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps({"payload": {"data": base64.b64encode(f"{PASSWORD}\n".encode()).decode()}}).encode()
            self.send_response(200 if self.path == f"/v1/{VERSION}:access" else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def get_slot_status(new_pipeline, secured_cluster):
    """Returns the slot's part of `status --json`, which shows whether authentication succeeded, and all the output."""
    pipeline = new_pipeline(secured_cluster.admin)

    def get_slot_status(source, environment=None, **settings):
        pipeline.configure(**settings)
        pipeline.settings["source"] = source
        pipeline.environment.update(environment or {})
        shipper = pipeline.run_command("status", "--json", "--verbose", expected_exit_code=None)
        return json.loads(shipper.stdout)["slot"], shipper.output

    return get_slot_status


@pytest.mark.emulated
@pytest.mark.parametrize("provider", ["text", "env", "file", "secret_manager"])
def test_password_from_each_provider(get_slot_status, secured_cluster, secret_manager, tmp_path, provider):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    references = {"env": "DB_PASSWORD", "file": str(tmp_path / "password"), "secret_manager": VERSION}
    source = {
        "connection": secured_cluster.admin.conninfo(user="cdc_role", password="outdated"),
        "password": PASSWORD if provider == "text" else {provider: references[provider]},
    }

    slot, output = get_slot_status(source, {"DB_PASSWORD": PASSWORD}, secret_manager_endpoint=secret_manager)

    assert slot["exists"] is False
    assert "zebra" not in output


def test_connection_string_from_the_environment(get_slot_status, secured_cluster):
    slot, _ = get_slot_status({"env": "DB"}, {"DB": secured_cluster.admin.conninfo(user="cdc_role", password=PASSWORD)})
    assert slot["exists"] is False


def test_a_secret_in_a_server_error_is_masked(get_slot_status, secured_cluster):
    source = {"connection": secured_cluster.admin.conninfo(password="wrong-zebra"), "user": {"env": "DB_USER"}}
    slot, output = get_slot_status(source, {"DB_USER": "cdc_role"})
    assert 'password authentication failed for user "***"' in slot["error"]
    assert "cdc_role" not in output and "zebra" not in output


def test_ca_certificate_is_verified(get_slot_status, secured_cluster, tmp_path):
    connection = secured_cluster.admin.conninfo()
    _, untrusted = make_certificate(tmp_path, "untrusted")

    trusted, _ = get_slot_status(
        {"connection": connection, "ca_certificate": (secured_cluster.directory / "server.crt").read_text()}
    )
    assert trusted["exists"] is False

    # The server accepts unencrypted connections, so this also shows that there is no fallback to one.
    rejected, _ = get_slot_status({"connection": connection, "ca_certificate": {"file": str(untrusted)}})
    assert "certificate verify failed" in rejected["error"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--source", "password=top 4711"],
        ["--source", "postgresql://u:top@4711@127.0.0.1/d"],
        ["--source", "postgresql://localhost:top4711/x@127.0.0.1/d"],
        ["--source", "postgresql://u:4711%zz@127.0.0.1/d"],
        ["--source", "dbname=d", "password=4711"],
        ["--sauce=password=4711"],
        ["--endpoint", "http://u:4711@127.0.0.1"],
    ],
)
def test_a_mistyped_password_is_not_shown(wal2bq, arguments):
    assert "4711" not in wal2bq("peek", *arguments, expected_exit_code=EXIT_USAGE).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": {"env": "UNSET"}}, "source: the environment variable UNSET is not set"),
        ({"source": {"password": {"file": "none"}}}, "source: password: could not read none"),
        ({"hash_key": {"file": "empty"}}, "hash_key: empty is empty"),
        ({"source": {"ca_certificate": "ca.pem"}}, '"ca_certificate": {"file": PATH}'),
    ],
)
def test_missing_secret(wal2bq, settings, message):
    wal2bq.write_file("empty", "\n")
    assert (
        message
        in wal2bq("peek", "--config", wal2bq.write_file("c.json", settings), expected_exit_code=EXIT_USAGE).stderr
    )


def test_an_emulator_endpoint_never_uses_googles_secret_manager(wal2bq, closed_port):
    config = wal2bq.write_file(
        "c.json", {"endpoint": f"http://127.0.0.1:{closed_port}", "hash_key": {"secret_manager": VERSION}}
    )
    assert (
        "--secret-manager-endpoint"
        in wal2bq("import-datastream", "none", "--config", config, expected_exit_code=EXIT_USAGE).stderr
    )
