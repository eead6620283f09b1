"""A running service picks up a rotated password, whichever of the server and the secret changes first."""

import base64
import contextlib

import pytest
from cloud.google_stub import GoogleStub, Reply, write_certificate
from harness.postgres import Cluster
from harness.shipper import EXIT_REPAIR

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow

VERSION = "projects/acme/secrets/db/versions/latest"


@pytest.fixture(scope="module")
def password_cluster():
    with Cluster(start=False) as cluster:
        rules = "host all postgres 127.0.0.1/32 trust\nhost all cdc_role 127.0.0.1/32 scram-sha-256\n"
        (cluster.data / "pg_hba.conf").write_text(rules)
        cluster.start()
        cluster.admin.execute("CREATE ROLE cdc_role LOGIN REPLICATION IN ROLE pg_read_all_data")
        yield cluster


@pytest.fixture
def database(password_cluster):
    database = password_cluster.create_database()
    database.execute("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1), (2)")
    set_server_password(database, "first-zebra")
    yield database
    database.drop()


@pytest.fixture
def store_password(request, pipeline, database, tmp_path):
    """Configures the pipeline for the provider in request.param, and returns the function that stores a password."""
    provider = request.param
    path = tmp_path / "secret"
    path.touch(0o600)
    connection = database.conninfo(user="cdc_role")
    source, prefix = {
        "file": ({"connection": connection, "password": {"file": str(path)}}, ""),
        "connection_file": ({"file": str(path)}, f"{connection} password="),
        "passfile": ({"connection": connection, "passfile": str(path)}, "*:*:*:cdc_role:"),
        "secret_manager": ({"connection": connection, "password": {"secret_manager": VERSION}}, ""),
    }[provider]
    with contextlib.closing(GoogleStub(*write_certificate(tmp_path))) as stub:
        stub.route(
            f"/v1/{VERSION}:access",
            lambda _: Reply({"payload": {"data": base64.b64encode(path.read_bytes()).decode()}}),
        )
        pipeline.configure(source=source, secret_manager_endpoint=stub.url)
        yield lambda password: path.write_text(f"{prefix}{password}\n")


def set_server_password(database, password):
    """Also ends the role's sessions, so that it must log in again."""
    database.execute(f"ALTER ROLE cdc_role PASSWORD '{password}'")
    database.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cdc_role'")


@pytest.mark.parametrize(
    "store_password",
    ["file", *(pytest.param(name, marks=slow) for name in ["connection_file", "passfile", "secret_manager"])],
    indirect=True,
)
def test_a_rotated_password_needs_no_restart(pipeline, database, store_password):
    store_password("first-zebra")
    service = pipeline.start("--verbose")
    pipeline.await_replicated()

    store_password("second-zebra")
    set_server_password(database, "second-zebra")
    database.execute("INSERT INTO item VALUES (3)")
    pipeline.await_replicated()
    assert "authentication failed" not in service.log

    set_server_password(database, "third-zebra")
    service.wait_for_log("authentication failed")
    store_password("third-zebra")
    database.execute("CREATE TABLE page (id int PRIMARY KEY); INSERT INTO page VALUES (1); DELETE FROM item")
    pipeline.await_replicated()
    pipeline.stop()
    assert "zebra" not in service.output


@slow
@pytest.mark.parametrize("store_password", ["file"], indirect=True)
def test_a_password_that_never_worked_is_a_permanent_error(pipeline, store_password):
    store_password("wrong-zebra")
    assert "authentication failed" in pipeline.run_command("run", expected_exit_code=EXIT_REPAIR).log


@slow
def test_a_literal_password_that_stops_working_is_a_permanent_error(pipeline, database):
    pipeline.configure(source=database.conninfo(user="cdc_role", password="first-zebra"))
    service = pipeline.start()
    pipeline.await_replicated()
    set_server_password(database, "second-zebra")
    assert service.wait() == EXIT_REPAIR
