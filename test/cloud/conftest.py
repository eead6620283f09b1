import secrets
import socket
from contextlib import ExitStack

import pytest
from google.cloud import bigquery
from localbq.client import Server

from .client import FIELDS, Client, build_driver
from .google_stub import METADATA, GoogleStub, Reply, write_certificate


@pytest.fixture(scope="session")
def driver():
    return build_driver()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return write_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def secure_bigquery(certificate):
    with Server(*certificate) as server:
        yield server


@pytest.fixture
def google(certificate):
    stub = GoogleStub(*certificate)
    yield stub
    stub.close()


@pytest.fixture
def closed_port():
    """A loopback port that refuses connections: it is bound, so no other process can listen on it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def new_client(driver, google, certificate, tmp_path):
    """The client inherits no environment variable, and sends every non-loopback request to the stub."""
    with ExitStack() as stack:

        def create(environment=None, **settings):
            isolated_environment = {"HOME": str(tmp_path), "GCE_METADATA_HOST": google.host}
            isolated_environment |= {"https_proxy": google.url, "http_proxy": google.url, "no_proxy": "127.0.0.1"}
            client = Client(
                driver, isolated_environment | (environment or {}), tmp_path / f"{secrets.token_hex(4)}.log"
            )
            stack.callback(client.close)
            defaults = {"project": "p", "slot": "shop", "location": "EU", "ca_file": str(certificate[0])}
            client.call("configure", **{**defaults, "endpoint": "https://bigquery.googleapis.com", **settings})
            return client

        yield create


@pytest.fixture
def server(request):
    """Without TLS, unless the test is parametrised with "secure"."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'local')}_bigquery")


@pytest.fixture
def project(server):
    """Contains the dataset d, with the empty tables t, u and v."""
    project = server.project(f"p-{secrets.token_hex(4)}")
    project.configure(speed=10000)
    observer = project.bigquery()
    dataset = bigquery.Dataset(f"{project.name}.d")
    dataset.location = "EU"
    observer.create_dataset(dataset)
    for name in "tuv":
        observer.create_table(bigquery.Table(f"{project.name}.d.{name}", FIELDS))
    yield project
    project.drop()


@pytest.fixture
def connect(new_client, server, project, google):
    """Over TLS the client signs in, through the metadata server."""

    def create(**settings):
        google.route(METADATA, Reply({"access_token": "token-of-the-machine", "expires_in": 3600}))
        endpoints = {"endpoint": server.url, "grpc_endpoint": server.grpc_url}
        client = new_client(**{"project": project.name, **endpoints, **settings})
        client.call("open")
        return client

    return create


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def read_ids(project):
    """The ids in a table of d, as Google's client reads them."""
    return lambda table="t": sorted(row["id"] for row in project.bigquery().list_rows(f"d.{table}"))
