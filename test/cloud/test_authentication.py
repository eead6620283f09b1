"""Each authentication method, against token services that check signatures and fields; and Secret Manager."""

import base64
import datetime
import json
import time
from urllib.parse import unquote

import google_crc32c
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from google.auth import aws, jwt

from .client import CallError
from .google_stub import METADATA, Reply, encode_pem

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
OAUTH = "https://oauth2.googleapis.com/token"
STS = "https://sts.googleapis.com/v1/token"
IAM = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{}:generateAccessToken"
DATASET = "https://bigquery.googleapis.com/bigquery/v2/projects/p/datasets/d"
ACCOUNT_EMAIL = "robot@p.iam.gserviceaccount.com"
AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/provider"
CALLER_IDENTITY = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"

KEY = rsa.generate_private_key(65537, 2048)
SERVICE_ACCOUNT = {
    "type": "service_account",
    "client_email": ACCOUNT_EMAIL,
    "private_key_id": "k1",
    "private_key": encode_pem(KEY),
}
USER = {"type": "authorized_user", "client_id": "id", "client_secret": "s&e=c", "refresh_token": "1//refresh+token"}


def build_token_reply(name, seconds=3600):
    return Reply({"access_token": name, "expires_in": seconds})


def build_federated_file(source, token_type="urn:ietf:params:oauth:token-type:jwt", **members):
    account = {"type": "external_account", "audience": AUDIENCE, "subject_token_type": token_type, "token_url": STS}
    return {**account, "credential_source": source, **members}


def handle_oauth(request):
    form = request.form
    if form["grant_type"] == "refresh_token":
        assert form == {"grant_type": "refresh_token"} | {name: USER[name] for name in USER if name != "type"}
        return build_token_reply("user-token")
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    public_key = KEY.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    claims = jwt.decode(form["assertion"], {"k1": public_key}, audience=OAUTH, clock_skew_in_seconds=5)
    assert jwt.decode_header(form["assertion"]) == {"alg": "RS256", "typ": "JWT", "kid": "k1"}
    assert (claims["iss"], claims["scope"], claims["exp"] - claims["iat"]) == (ACCOUNT_EMAIL, SCOPE, 3600)
    return build_token_reply("key-token")


def handle_metadata(request):
    assert request.headers["Metadata-Flavor"] == "Google"
    return build_token_reply("machine-token")


def handle_sts(request):
    form = request.form
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
    assert form["requested_token_type"] == "urn:ietf:params:oauth:token-type:access_token"
    assert (form["audience"], form["scope"]) == (AUDIENCE, SCOPE)
    return build_token_reply("federated-token")


def handle_iam(request):
    assert request.json["scope"] == [SCOPE]
    lifetime = datetime.timedelta(seconds=int(request.json["lifetime"].removesuffix("s")))
    expiry = (datetime.datetime.now(datetime.UTC) + lifetime).strftime("%Y-%m-%dT%H:%M:%SZ")
    return Reply(
        {"accessToken": "impersonated-by-" + request.headers["Authorization"].split()[1], "expireTime": expiry}
    )


def echo_credentials(request):
    credentials = {
        "token": request.headers["Authorization"].split()[1],
        "quota_project": request.headers["x-goog-user-project"],
    }
    return Reply({"datasetReference": credentials})


@pytest.fixture(autouse=True)
def services(google):
    for url, responder in {
        OAUTH: handle_oauth,
        METADATA: handle_metadata,
        STS: handle_sts,
        DATASET: echo_credentials,
    }.items():
        google.route(url, responder)
    for account in (ACCOUNT_EMAIL, ACCOUNT_EMAIL.replace("@", "%40")):
        google.route(IAM.format(account), handle_iam)


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="credentials.json"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return str(path)

    return write_content


@pytest.fixture
def sign_in(new_client):
    def open_client(environment=None, **settings):
        client = new_client(environment, **settings)
        client.call("open")
        return client

    return open_client


def get_sent_credential(client, key="token"):
    return client.call("get_dataset", dataset="d")["datasetReference"][key]


def test_search_order(sign_in, write_file, tmp_path):
    assert get_sent_credential(sign_in()) == "machine-token"
    write_file(USER, ".config/gcloud/application_default_credentials.json")
    assert get_sent_credential(sign_in()) == "user-token"
    write_file(SERVICE_ACCOUNT, "moved/application_default_credentials.json")
    assert get_sent_credential(sign_in({"CLOUDSDK_CONFIG": str(tmp_path / "moved")})) == "key-token"
    named = {"GOOGLE_APPLICATION_CREDENTIALS": write_file(SERVICE_ACCOUNT)}
    assert get_sent_credential(sign_in(named)) == "key-token"
    assert get_sent_credential(sign_in(named, credentials=write_file(USER, "flag.json"))) == "user-token"


def test_workforce_user(sign_in, write_file, google):
    token_url = "https://sts.googleapis.com/v1/oauthtoken"

    def handle_refresh(request):
        assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"id:s&e=c").decode()
        assert request.form == {"grant_type": "refresh_token", "refresh_token": USER["refresh_token"]}
        return build_token_reply("workforce-token")

    google.route(token_url, handle_refresh)
    path = write_file(USER | {"type": "external_account_authorized_user", "token_url": token_url})
    assert get_sent_credential(sign_in(credentials=path)) == "workforce-token"


def test_another_universe_is_rejected(sign_in, write_file):
    path = write_file(USER | {"universe_domain": "googleapis.com"})
    assert get_sent_credential(sign_in(credentials=path)) == "user-token"
    with pytest.raises(CallError, match='"universe_domain" is other.example'):
        sign_in(credentials=write_file(USER | {"universe_domain": "other.example"}))


def test_quota_project(sign_in, write_file):
    assert get_sent_credential(sign_in(), "quota_project") is None
    path = write_file({**USER, "quota_project_id": "of-the-file\r\nX-Other: 1"})
    assert get_sent_credential(sign_in(credentials=path), "quota_project") == "of-the-file"
    assert (
        get_sent_credential(sign_in({"GOOGLE_CLOUD_QUOTA_PROJECT": "of-the-shell"}, credentials=path), "quota_project")
        == "of-the-shell"
    )


def test_the_metadata_server_is_never_queried_through_a_proxy(sign_in, closed_port):
    assert (
        get_sent_credential(sign_in({"no_proxy": "", "http_proxy": f"http://127.0.0.1:{closed_port}"}))
        == "machine-token"
    )


def test_impersonation(sign_in, write_file, google):
    assert get_sent_credential(sign_in(impersonate=ACCOUNT_EMAIL)) == "impersonated-by-machine-token"
    assert (
        get_sent_credential(sign_in(impersonate=ACCOUNT_EMAIL, credentials=write_file(SERVICE_ACCOUNT)))
        == "impersonated-by-key-token"
    )

    file = {"type": "impersonated_service_account", "service_account_impersonation_url": IAM.format(ACCOUNT_EMAIL)}
    file |= {"source_credentials": USER, "delegates": ["projects/-/serviceAccounts/middle"]}
    assert get_sent_credential(sign_in(credentials=write_file(file))) == "impersonated-by-user-token"
    assert google.get_requests(IAM.format(ACCOUNT_EMAIL))[0].json["delegates"] == file["delegates"]


def test_federation_rereads_its_file(sign_in, write_file, google):
    client = sign_in(credentials=write_file(build_federated_file({"file": write_file("first.jwt\n", "subject")})))
    write_file("second.jwt", "subject")
    client.call("advance_clock", seconds=3500)
    assert get_sent_credential(client) == "federated-token"
    assert [request.form["subject_token"] for request in google.get_requests(STS)] == ["first.jwt", "second.jwt"]


def test_federation_from_a_url_then_impersonation(sign_in, write_file, google):
    google.route("/identity", Reply("busy", 503), Reply({"value": "the.jwt"}))
    source = {"url": f"{google.url}/identity", "headers": {"Metadata": "True"}}
    source["format"] = {"type": "json", "subject_token_field_name": "value"}
    file = build_federated_file(
        source, service_account_impersonation_url=IAM.format(ACCOUNT_EMAIL), workforce_pool_user_project="7"
    )
    client = sign_in(credentials=write_file({**file, "service_account_impersonation": {"token_lifetime_seconds": 900}}))
    assert get_sent_credential(client) == "impersonated-by-federated-token"
    assert google.get_requests("/identity")[0].headers["Metadata"] == "True"
    form = google.get_requests(STS)[0].form
    assert (form["subject_token"], json.loads(form["options"])) == ("the.jwt", {"userProject": "7"})

    for seconds, request_count in [(600, 1), (100, 2)]:
        client.call("advance_clock", seconds=seconds)
        get_sent_credential(client)
        assert len(google.get_requests(IAM.format(ACCOUNT_EMAIL))) == request_count


def assert_signed_as_googles_library_signs(form, monkeypatch, region, *keys):
    request = json.loads(unquote(form["subject_token"]))
    headers = {header["key"]: header["value"] for header in request["headers"]}
    timestamp = datetime.datetime.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
    assert abs(timestamp.timestamp() - time.time()) < 60
    monkeypatch.setattr("google.auth._helpers.utcnow", lambda: timestamp)
    url, target = CALLER_IDENTITY.format(region=region), {"x-goog-cloud-target-resource": AUDIENCE}
    expected = aws.RequestSigner(region).get_request_options(aws.AwsSecurityCredentials(*keys), url, "POST", "", target)
    assert {**request, "headers": headers} == expected
    assert form["subject_token_type"] == AWS_TOKEN_TYPE


@pytest.fixture
def aws_file(write_file, google):
    source = {"environment_id": "aws1", "regional_cred_verification_url": CALLER_IDENTITY}
    source |= {"region_url": f"{google.url}/zone", "url": f"{google.url}/roles"}
    return write_file(
        build_federated_file({**source, "imdsv2_session_token_url": f"{google.url}/session"}, AWS_TOKEN_TYPE)
    )


def test_aws_from_the_environment(sign_in, aws_file, google, monkeypatch):
    keys = {"AWS_DEFAULT_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "se/cr+et"}
    assert get_sent_credential(sign_in(keys, credentials=aws_file)) == "federated-token"
    assert_signed_as_googles_library_signs(
        google.get_requests(STS)[0].form, monkeypatch, "eu-west-1", "AKID", "se/cr+et"
    )
    assert not google.get_requests("/session")


def test_aws_from_its_metadata_server(sign_in, aws_file, google, monkeypatch):
    def handle_session(request):
        assert request.method == "PUT" and int(request.headers["X-aws-ec2-metadata-token-ttl-seconds"]) > 0
        return Reply("pass")

    keys = {"AccessKeyId": "ASIA", "SecretAccessKey": "secret", "Token": "ses/sion=="}
    google.route("/session", handle_session)
    for path, body in {"/zone": "us-east-2b", "/roles": "shipper", "/roles/shipper": keys}.items():
        google.route(path, lambda r, b=body: Reply(b, 200 if r.headers["X-aws-ec2-metadata-token"] == "pass" else 401))
    assert get_sent_credential(sign_in(credentials=aws_file)) == "federated-token"
    assert_signed_as_googles_library_signs(google.get_requests(STS)[0].form, monkeypatch, "us-east-2", *keys.values())


def test_tokens_are_refreshed_before_expiry_by_one_thread(sign_in, google):
    google.route(METADATA, build_token_reply("first"), build_token_reply("second"), build_token_reply("third"))
    client = sign_in()
    client.call("advance_clock", seconds=3300)
    assert get_sent_credential(client) == "first"
    client.call("advance_clock", seconds=100)
    assert len(client.call_concurrently("get_dataset", dataset="d")) == 16
    assert get_sent_credential(client) == "second"


def test_a_failed_refresh_is_ignored_until_the_token_expires(sign_in, google):
    google.route(METADATA, build_token_reply("first"), *[Reply("busy", 503)] * 3, build_token_reply("second"))
    client = sign_in()
    client.call("advance_clock", seconds=3400)
    assert (get_sent_credential(client), get_sent_credential(client), len(google.get_requests(METADATA))) == (
        "first",
        "first",
        2,
    )
    client.call("advance_clock", seconds=300)
    assert get_sent_credential(client) == "second"


def test_a_rejected_token_is_refreshed_once(sign_in, google):
    rejection = Reply({"error": {"message": "expired"}}, 401)
    google.route(METADATA, build_token_reply("first"), build_token_reply("second"), build_token_reply("third"))
    google.route(
        DATASET,
        lambda request: echo_credentials(request) if "second" in request.headers["Authorization"] else rejection,
    )
    client = sign_in()
    assert len(client.call_concurrently("get_dataset", dataset="d")) == 16
    assert len(google.get_requests(METADATA)) == 2

    # The error is transient if the account was accepted before, and permanent otherwise.
    google.route(DATASET, rejection)
    assert client.call_expecting_error("get_dataset", dataset="d").kind == "RETRY"
    before = len(google.get_requests(METADATA))
    assert sign_in().call_expecting_error("get_dataset", dataset="d").kind == "DENIED"
    assert len(google.get_requests(METADATA)) == before + 2


def test_tokens_are_masked(sign_in, google):
    google.route(DATASET, lambda request: Reply({"error": {"message": request.headers["Authorization"]}}, 400))
    assert sign_in().call_expecting_error("get_dataset", dataset="d").message.endswith(": Bearer ***")


@pytest.mark.parametrize(
    "content, cause, hint",
    [
        ("-----BEGIN PRIVATE KEY-----", "not a JSON object", "--credentials"),
        ({"installed": {}}, '"type" is missing', "service_account"),
        ({**SERVICE_ACCOUNT, "private_key": None}, 'no "private_key"', "just as"),
        ({**SERVICE_ACCOUNT, "private_key": encode_pem(KEY)[:900]}, "not an RSA key", "keys create"),
        (
            {**SERVICE_ACCOUNT, "private_key": encode_pem(ec.generate_private_key(ec.SECP256R1()))},
            "not an RSA",
            "keys create",
        ),
        (SERVICE_ACCOUNT, "Invalid grant", "keys create"),
        (USER, "Invalid grant", "application-default login"),
        (build_federated_file({"file": "/no/such/token"}), "/no/such/token: No such file", "credential_source"),
        (build_federated_file({"url": "file:///dev/null"}), "neither https:// nor http://", "credential_source"),
        (
            build_federated_file({"executable": {"command": "true"}}),
            "not a file, a URL or AWS",
            "--credential-source-file",
        ),
        (build_federated_file({"environment_id": "aws1"}), "AWS region and keys", "AWS_REGION"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_credentials_give_one_message_with_a_hint(new_client, write_file, google, content, cause, hint):
    google.route(OAUTH, Reply({"error": "invalid_grant", "error_description": "Invalid grant"}, 400))
    client = new_client(credentials=(path := write_file(content)))
    error = client.call_expecting_error("open")
    assert error.kind == "REPAIR"
    assert error.message.startswith(f'could not sign in with the credentials file "{path}": ')
    assert cause in error.message and hint in error.hint
    assert client.read_log() == ""
    assert not google.get_requests(METADATA)


def test_a_named_file_must_exist_and_a_pasted_key_is_not_repeated(new_client):
    assert (
        "No such file"
        in new_client({"GOOGLE_APPLICATION_CREDENTIALS": "/no/such"}).call_expecting_error("open").message
    )
    error = new_client({"GOOGLE_APPLICATION_CREDENTIALS": json.dumps(SERVICE_ACCOUNT)}).call_expecting_error("open")
    assert "contains JSON" in error.message and "PRIVATE" not in error.message


def test_no_credentials_at_all(new_client, google, closed_port):
    google.route(METADATA, Reply("no service account", 404))
    for host in (google.host, f"127.0.0.1:{closed_port}"):
        client = new_client({"GCE_METADATA_HOST": host})
        error = client.call_expecting_error("open")
        assert error.kind == "REPAIR" and "gcloud auth application-default login" in error.hint
        assert "warning" not in client.read_log()


def test_impersonation_denied(new_client, google):
    google.route(IAM.format(ACCOUNT_EMAIL.replace("@", "%40")), Reply({"error": {"message": "Permission denied"}}, 403))
    assert (
        "roles/iam.serviceAccountTokenCreator"
        in new_client(impersonate=ACCOUNT_EMAIL).call_expecting_error("open").hint
    )


def test_an_untrusted_server_gets_no_token(sign_in, google):
    error = sign_in(ca_file=None).call_expecting_error("get_dataset", dataset="d")
    assert error.kind == "REPAIR" and "--ca-file" in error.hint
    assert not google.get_requests(DATASET)


@pytest.mark.parametrize("server", ["secure"], indirect=True)
def test_jobs_over_tls_with_a_key(connect, write_file, project, read_ids):
    project.configure(tokens=["key-token"])
    assert connect().call_expecting_error("query", sql="SELECT 1").kind == "DENIED"
    connect(credentials=write_file(SERVICE_ACCOUNT)).call("query", sql="INSERT d.t (id) VALUES (1)")
    assert read_ids() == [1]


VERSION = "projects/p/secrets/password/versions/latest"
ACCESS = f"https://secretmanager.googleapis.com/v1/{VERSION}:access"


def build_payload_reply(data, checksum_mask=0):
    checksum = google_crc32c.value(data) ^ checksum_mask
    return Reply({"payload": {"data": base64.b64encode(data).decode(), "dataCrc32c": str(checksum)}})


def test_secret(new_client, google):
    client = new_client()
    for secret in ("pässword-123?", "pässword-1234?", "pässword-12345?\n"):
        google.route(
            ACCESS,
            build_payload_reply(b"damaged", checksum_mask=1),
            Reply("busy", 503),
            build_payload_reply(secret.encode()),
        )
        assert client.call("read_secret", name=VERSION) == secret
    assert google.get_requests(ACCESS)[0].headers["Authorization"] == "Bearer machine-token"
    assert client.read_log().count("the secret is ***") == 3


def test_secrets_that_cannot_be_read(new_client, google):
    client = new_client()
    for name in ("hunter2", "projects/p/secrets/s", "projects/p/secrets/../versions/1", VERSION + ":destroy?"):
        error = client.call_expecting_error("read_secret", name=name)
        assert error.kind == "USAGE" and name not in error.message
    google.route(
        ACCESS, build_payload_reply(b"a\0b"), Reply({"error": {"message": "no"}}, 403), Reply({"error": {}}, 404)
    )
    assert "not text" in client.call_expecting_error("read_secret", name=VERSION).message
    assert "roles/secretmanager.secretAccessor" in client.call_expecting_error("read_secret", name=VERSION).hint
    assert client.call_expecting_error("read_secret", name=VERSION).kind == "NOT_FOUND"
