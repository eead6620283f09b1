"""--source-auth, through a gateway that checks each token. Every endpoint is a loopback stub."""

import base64
import contextlib
import datetime
import json
import subprocess
import threading
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import botocore.auth
import botocore.config
import botocore.session
import pytest
from cloud.google_stub import METADATA, GoogleStub, Reply
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from harness.postgres import quote
from harness.shipper import EXIT_REPAIR, EXIT_USAGE
from harness.token_gateway import TokenGateway

pytestmark = pytest.mark.emulated
slow = pytest.mark.slow

# Only signed and compared with the certificate: hostaddr is always loopback.
RDS_HOST = "shop.abc123.eu-west-1.rds.amazonaws.com"
USER = "cdc user+1@acme.iam"
LOGIN_SCOPE = "https://www.googleapis.com/auth/sqlservice.login"
PLATFORM_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"
STATIC_KEYS = {"AccessKeyId": "AKIDSTATIC", "SecretAccessKey": "static/secret+key"}
ENVIRONMENT_KEYS = {"AWS_ACCESS_KEY_ID": "AKIDSTATIC", "AWS_SECRET_ACCESS_KEY": "static/secret+key"}

# The gateway's threads all patch botocore's clock.
CLOCK_LOCK = threading.Lock()


def build_role_keys(number=1, lifetime_seconds=3600):
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=lifetime_seconds)
    return {
        "AccessKeyId": f"ASIAROLE{number}",
        "SecretAccessKey": f"role/secret+key{number}",
        "Token": f"session/token+{number}" + "x" * 1200 + "==",
        "Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def parse_token(token):
    url = urlsplit(f"https://{token}")
    return url.netloc, url.path, dict(parse_qsl(url.query, strict_parsing=True))


class RdsVerifier:
    """Accepts a token if botocore generates the same one from the same keys at the same time."""

    def __init__(self, keys, port, region="eu-west-1", host=RDS_HOST):
        self.port, self.host = port, host
        self.client = botocore.session.Session().create_client(
            "rds",
            region_name=region,
            config=botocore.config.Config(defaults_mode="legacy"),  # "auto" would query the metadata server
            aws_access_key_id=keys["AccessKeyId"],
            aws_secret_access_key=keys["SecretAccessKey"],
            aws_session_token=keys.get("Token"),
        )

    def __call__(self, login):
        actual = parse_token(login.token)
        sign_time = datetime.datetime.strptime(actual[2]["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
        with CLOCK_LOCK, mock.patch.object(botocore.auth, "get_current_datetime", return_value=sign_time):
            expected = parse_token(self.client.generate_db_auth_token(self.host, self.port, login.user))
        return login.is_encrypted and actual == expected


@pytest.fixture(scope="module")
def tls_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    certificate, key = directory / "server.crt", directory / "server.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=gateway"]
    names = f"subjectAltName=DNS:{RDS_HOST},DNS:db.invalid"
    subprocess.run([*command, "-addext", names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


@pytest.fixture
def stub(tls_files):
    with contextlib.closing(GoogleStub(*tls_files)) as server:
        yield server


@pytest.fixture
def gateway(database, tls_files):
    if not database.fetch_value("SELECT true FROM pg_roles WHERE rolname = %s", [USER]):
        database.execute(f"CREATE ROLE {quote(USER)} LOGIN REPLICATION IN ROLE pg_read_all_data")
    database.execute("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item SELECT generate_series(1, 50)")
    with contextlib.closing(TokenGateway(database.cluster.port, *tls_files, lambda _: False)) as server:
        yield server


@pytest.fixture
def pipeline(new_pipeline, database, gateway, stub, tls_files):
    address = {"host": RDS_HOST, "hostaddr": "127.0.0.1", "port": gateway.port}
    pipeline = new_pipeline(source_auth="rds-iam")
    pipeline.configure(source=database.conninfo(user=USER, sslrootcert=str(tls_files[0]), **address))
    pipeline.environment |= {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": stub.url,
        "AWS_ENDPOINT_URL_STS": f"{stub.url}/sts",
        "GCE_METADATA_HOST": stub.host,
    }
    return pipeline


def route_instance_role(stub, get_keys):
    def create_session(request):
        assert request.method == "PUT" and int(request.headers["X-aws-ec2-metadata-token-ttl-seconds"]) > 0
        return Reply("imds-session")

    def reply_in_session(request, body):
        return Reply(body) if request.headers["X-aws-ec2-metadata-token"] == "imds-session" else Reply("", 401)

    stub.route("/latest/api/token", create_session)
    stub.route(ROLES_PATH, lambda request: reply_in_session(request, "shipper"))
    stub.route(f"{ROLES_PATH}shipper", lambda request: reply_in_session(request, get_keys()))


def get_login_error(pipeline):
    """None if `status` could log in to the source."""
    shipper = pipeline.run_command("status", "--json", "--verbose", expected_exit_code=None)
    return json.loads(shipper.stdout)["slot"].get("error")


def terminate_backends(database):
    database.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [USER])


def assert_no_token_in_output(pipeline, gateway):
    output = "".join(shipper.output for shipper in pipeline.shippers)
    for login in gateway.accepted_logins + gateway.rejected_logins:
        assert login.token[-20:] not in output
    assert "secret+key" not in output and "x" * 20 not in output


@slow
def test_the_copy_source_logs_in_with_a_token_too(pipeline, gateway):
    pipeline.environment |= ENVIRONMENT_KEYS
    gateway.is_valid = RdsVerifier(STATIC_KEYS, gateway.port)
    pipeline.configure(copy_source=pipeline.settings["source"])
    assert "--copy-source: it is not a standby" in pipeline.run_command("check").output
    assert not gateway.rejected_logins
    assert_no_token_in_output(pipeline, gateway)


def test_rds_tokens_serve_every_connection_across_a_key_rotation(pipeline, database, gateway, stub):
    keys = build_role_keys(1)
    route_instance_role(stub, lambda: keys)
    gateway.is_valid = RdsVerifier(keys, gateway.port)
    pipeline.start("--verbose")
    pipeline.await_replicated()
    assert not gateway.rejected_logins
    assert len(stub.get_requests(f"{ROLES_PATH}shipper")) == 1
    assert {login.is_replication for login in gateway.accepted_logins} == {False, True}

    next_keys = build_role_keys(2)
    gateway.is_valid = RdsVerifier(next_keys, gateway.port)
    terminate_backends(database)
    pipeline.service.wait_for_log("authentication failed")
    keys = next_keys
    database.execute("DELETE FROM item WHERE id < 10")
    pipeline.await_replicated()
    pipeline.stop()
    pipeline.run_command("verify")
    assert_no_token_in_output(pipeline, gateway)


@slow
def test_each_connection_signs_a_new_token_and_expiring_keys_are_replaced(pipeline, database, gateway, stub):
    keys = build_role_keys(lifetime_seconds=200)
    route_instance_role(stub, lambda: keys)
    gateway.is_valid = RdsVerifier(keys, gateway.port)
    pipeline.start()
    pipeline.wait_until(lambda: len(stub.get_requests(f"{ROLES_PATH}shipper")) > 1, "the keys to be fetched again")

    stub.route("/latest/api/token", Reply("", 503))
    pipeline.service.wait_for_log("the old keys are still valid")
    database.execute("DELETE FROM item WHERE id < 10")
    pipeline.await_replicated()
    assert len({parse_token(login.token)[2]["X-Amz-Date"] for login in gateway.accepted_logins}) > 1
    assert not gateway.rejected_logins


@slow
def test_a_stalled_token_service_does_not_block_the_stream(pipeline, database, gateway, stub):
    keys = build_role_keys(lifetime_seconds=200)
    route_instance_role(stub, lambda: keys)
    gateway.is_valid = RdsVerifier(keys, gateway.port)
    pipeline.start()
    pipeline.await_replicated()
    is_stalled, is_released = threading.Event(), threading.Event()

    def stall_request(_):
        is_stalled.set()
        is_released.wait()
        return Reply("imds-session")

    stub.route("/latest/api/token", stall_request)
    try:
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE usename = %s AND backend_type = 'client backend'",
            [USER],
        )
        pipeline.wait_until(is_stalled.is_set, "a request for new keys")
        database.execute("DELETE FROM item WHERE id < 10")
        pipeline.wait_until(
            lambda: pipeline.select("public.item", "log_table", "id", "WHERE _op = 'delete'"), "the deletes", timeout=20
        )
    finally:
        is_released.set()


def test_keys_from_the_environment(pipeline, gateway, stub):
    pipeline.environment |= {**ENVIRONMENT_KEYS, "AWS_REGION": "us-east-2", "PGPASSWORD": "unused"}
    gateway.is_valid = RdsVerifier(STATIC_KEYS, gateway.port)
    assert get_login_error(pipeline) is None
    assert not stub.requests


@slow
def test_a_custom_host_name_needs_a_region(pipeline, gateway):
    pipeline.configure(source=pipeline.settings["source"].replace(RDS_HOST, "db.invalid"))
    pipeline.environment |= ENVIRONMENT_KEYS
    assert "AWS_REGION" in pipeline.run_command("peek", expected_exit_code=EXIT_USAGE).log

    pipeline.environment["AWS_REGION"] = "us-east-2"
    gateway.is_valid = RdsVerifier(STATIC_KEYS, gateway.port, "us-east-2", "db.invalid")
    assert get_login_error(pipeline) is None


@slow
@pytest.mark.parametrize("variable", ["AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"])
def test_keys_from_the_container_agent(pipeline, gateway, stub, tmp_path, variable):
    keys = build_role_keys()
    (tmp_path / "token").write_text("pod-token\n")
    stub.route("/keys", lambda request: Reply(keys, 200 if request.headers["Authorization"] == "pod-token" else 401))
    pipeline.environment["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{stub.url}/keys"
    pipeline.environment[variable] = str(tmp_path / "token") if variable.endswith("FILE") else "pod-token"
    gateway.is_valid = RdsVerifier(keys, gateway.port)
    assert get_login_error(pipeline) is None


@slow
def test_keys_from_a_web_identity(pipeline, gateway, stub, tmp_path):
    keys = build_role_keys()
    role = "arn:aws:iam::123456789012:role/shipper"
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items()).replace("Token>", "SessionToken>")
    stub.route(
        "/sts",
        Reply(
            "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No trust</Message></Error></ErrorResponse>", 403
        ),
        Reply(
            f"<AssumeRoleWithWebIdentityResult><Credentials>{elements}</Credentials></AssumeRoleWithWebIdentityResult>"
        ),
    )
    (tmp_path / "token").write_text("header.claims.signature\n")
    pipeline.environment |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"), "AWS_ROLE_ARN": role}
    gateway.is_valid = RdsVerifier(keys, gateway.port)

    assert "AccessDenied: No trust" in get_login_error(pipeline)
    assert get_login_error(pipeline) is None
    assert {request.url for request in stub.requests} == {"/sts"}
    assert stub.requests[-1].form == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": role,
        "RoleSessionName": "wal2bq",
        "WebIdentityToken": "header.claims.signature",
    }


@slow
def test_check_names_the_missing_setup_step(pipeline, gateway, stub):
    pipeline.environment["AWS_EC2_METADATA_DISABLED"] = "true"
    assert "could not get AWS credentials" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout
    assert not stub.requests

    pipeline.environment |= ENVIRONMENT_KEYS
    assert "rds-db:connect" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout

    is_signed = RdsVerifier(STATIC_KEYS, gateway.port)
    gateway.is_valid = lambda login: is_signed(login) and not login.is_replication
    assert "rds.iam_auth_for_replication" in pipeline.run_command("check", expected_exit_code=EXIT_REPAIR).stdout

    gateway.is_valid = is_signed
    pipeline.run_command("check")
    assert_no_token_in_output(pipeline, gateway)


@slow
def test_no_token_is_sent_to_an_unverified_server(pipeline, gateway):
    pipeline.environment |= {**ENVIRONMENT_KEYS, "AWS_REGION": "eu-west-1"}
    source = pipeline.settings["source"]
    pipeline.configure(source=source.replace(RDS_HOST, "other.invalid"))
    assert "does not match host name" in get_login_error(pipeline)

    gateway.tls = None
    pipeline.configure(source=source)
    assert "does not support SSL" in get_login_error(pipeline)
    assert not gateway.rejected_logins


def test_a_revoked_cloud_sql_token_is_replaced(pipeline, database, gateway, stub):
    valid_token = "ya29.first-login-token-of-the-machine"

    def issue_token(request):
        assert request.headers["Metadata-Flavor"] == "Google" and request.query == {"scopes": LOGIN_SCOPE}
        return Reply({"access_token": valid_token, "expires_in": 3600})

    stub.route(METADATA, issue_token)
    gateway.is_valid = lambda login: login.is_encrypted and login.token == valid_token
    pipeline.start("--source-auth", "cloudsql-iam", "--verbose")
    pipeline.await_replicated()
    assert len(stub.requests) == 1

    valid_token = "ya29.second-login-token-for-this-host"
    terminate_backends(database)
    database.execute("DELETE FROM item WHERE id < 10")
    pipeline.await_replicated()
    pipeline.stop()
    assert gateway.rejected_logins
    assert_no_token_in_output(pipeline, gateway)


def decode_base64url(text):
    return base64.urlsafe_b64decode(text + "==")


@slow
@pytest.mark.parametrize("kind", ["service_account", "authorized_user", "external_account", "impersonated"])
def test_a_cloud_sql_token_has_only_the_login_scope(pipeline, gateway, stub, tls_files, tmp_path, kind):
    """Each stub returns the scope that was requested as the token."""
    pem = tls_files[1].read_text()

    def issue_token(request):
        scope = request.form.get("scope", PLATFORM_SCOPE)
        if "assertion" in request.form:
            signed_text, _, signature = request.form["assertion"].rpartition(".")
            public_key = serialization.load_pem_private_key(pem.encode(), None).public_key()
            public_key.verify(decode_base64url(signature), signed_text.encode(), padding.PKCS1v15(), hashes.SHA256())
            scope = json.loads(decode_base64url(signed_text.split(".")[1]))["scope"]
        return Reply({"access_token": scope, "expires_in": 3600})

    def impersonate_account(request):
        assert request.headers["Authorization"] == f"Bearer {PLATFORM_SCOPE}"
        return Reply({"accessToken": " ".join(request.json["scope"])})

    stub.route("/token", issue_token)
    stub.route("/impersonate", impersonate_account)
    (tmp_path / "subject").write_text("subject-token")
    members = {
        **dict.fromkeys(["client_email", "client_id", "client_secret", "refresh_token"], "placeholder"),
        **dict.fromkeys(["audience", "subject_token_type"], "placeholder"),
        **dict.fromkeys(["token_uri", "token_url"], f"{stub.url}/token"),
        "private_key": pem,
        "credential_source": {"file": str(tmp_path / "subject")},
        "type": kind,
    }
    if kind == "impersonated":
        members = {
            "type": "impersonated_service_account",
            "source_credentials": {**members, "type": "service_account"},
            "service_account_impersonation_url": f"{stub.url}/impersonate",
        }
    (tmp_path / "credentials.json").write_text(json.dumps(members))
    pipeline.configure(source_auth="cloudsql-iam", credentials=str(tmp_path / "credentials.json"))
    gateway.is_valid = lambda login: login.token == LOGIN_SCOPE
    assert get_login_error(pipeline) is None
