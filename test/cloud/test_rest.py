"""Datasets and tables, and what each REST failure leads to."""

import signal

import pytest
from harness.polling import wait_until
from localbq.client import Fault

from .client import FIELDS, CallError
from .google_stub import Reply

TABLE = {"dataset": "d", "table": "t"}
DATASET_PATH = "/bigquery/v2/projects/p/datasets/d"
DATASET = Reply({"datasetReference": {"datasetId": "d"}})


@pytest.fixture
def stub_client(new_client, google):
    """A client whose emulator is the stub."""
    client = new_client(endpoint=google.url)
    client.call("open")
    return client


def test_table_lifecycle(client, project):
    table = {"dataset": "fresh", "table": "naïve - 表 1"}
    assert client.call_expecting_error("get_dataset", dataset="fresh").kind == "NOT_FOUND"
    client.call("create_dataset", dataset="fresh", resource={"location": "EU"})
    assert client.call("get_dataset", dataset="fresh")["location"] == "EU"
    assert client.call("list_tables", dataset="fresh") == []

    client.call("create_table", **table, resource={"schema": {"fields": FIELDS[:1]}})
    assert (
        client.call_expecting_error("create_table", **table, resource={"schema": {"fields": FIELDS}}).kind == "EXISTS"
    )
    client.call("patch_table", **table, resource={"schema": {"fields": FIELDS}})
    assert [field["name"] for field in client.call("get_table", **table)["schema"]["fields"]] == ["id", "note"]
    assert client.call("list_tables", dataset="fresh") == [table["table"]]

    client.call("delete_table", **table)
    error = client.call_expecting_error("get_table", **table)
    assert error.kind == "NOT_FOUND"
    assert error.message.startswith(f"could not read table {project.name}.fresh.{table['table']}: ")


def test_list_rows(client, project):
    assert client.call("list_rows", **TABLE) == []
    project.bigquery().query_and_wait("INSERT d.t (id, note) VALUES (1, NULL), (2, 'é')")
    assert sorted(client.call("list_rows", **TABLE)) == [["1", None], ["2", "é"]]


def test_listings_follow_their_pages(stub_client, google):
    pages = [{"kind": "k", "tables": [{"tableReference": {"tableId": name}}]} for name in "ab"]
    google.route(f"{DATASET_PATH}/tables", Reply({**pages[0], "nextPageToken": "a+b=&"}), Reply(""), Reply(pages[1]))
    assert stub_client.call("list_tables", dataset="d") == ["a", "b"]
    assert [request.query.get("pageToken") for request in google.requests] == [None, "a+b=&", "a+b=&"]


def test_names_stay_one_segment_of_the_url(stub_client, google):
    stub_client.call_expecting_error("get_table", dataset="d", table="a/b?c#d%")
    assert google.requests[0].url == f"{DATASET_PATH}/tables/a%2Fb%3Fc%23d%25"
    stub_client.call_expecting_error("delete_table", dataset="d", table="..")
    assert google.requests[-1].url == f"{DATASET_PATH}/tables/.."


def test_an_emulator_gets_no_credentials_and_one_connection(new_client, google):
    google.route(DATASET_PATH, DATASET)
    client = new_client({"GOOGLE_APPLICATION_CREDENTIALS": "/no/such/file"}, endpoint=google.url)
    client.call("open")
    for _ in range(3):
        client.call("get_dataset", dataset="d")
    assert [request.headers["Authorization"] for request in google.requests] == [None] * 3
    assert len({request.connection for request in google.requests}) == 1


def test_transient_errors_are_retried(client, project):
    reasons = ["backendError", "internalError", "rateLimitExceeded", "conditionNotMet", "408", "429", "502", "504"]
    for reason in reasons:
        project.inject(Fault("error", op="tables.get", reason=reason, count=2))
        client.call("get_table", **TABLE)
    assert client.call("get_retry_count") == 2 * len(reasons)


@pytest.mark.parametrize("action", ["lose_reply", "truncate_reply", "garbage_reply"])
def test_corrupt_replies(client, project, action):
    for op in ("tables.get", "tables.insert", "tables.delete"):
        project.inject(Fault(action, op=op))
    client.call("get_table", **TABLE)
    resource = {"schema": {"fields": FIELDS}}
    assert client.call_expecting_error("create_table", dataset="d", table="new", resource=resource).kind == "EXISTS"
    client.call("delete_table", **TABLE)
    assert client.call("list_tables", dataset="d") == ["new", "u", "v"]


def test_replies_in_an_unknown_format_are_retried(stub_client, google):
    invalid_replies = [
        Reply("<html>", 404),
        Reply("<html>", 403),
        Reply("<html>"),
        Reply({}),
        Reply([]),
        Reply({}, 409),
    ]
    google.route(DATASET_PATH, *invalid_replies, DATASET)
    assert stub_client.call("get_dataset", dataset="d") == DATASET.body


def test_permanent_errors_fail_immediately_with_a_hint(client, project):
    for reason, kind, hint in [
        ("quotaExceeded", "QUOTA", "quota"),
        ("accessDenied", "DENIED", "roles/bigquery.dataEditor"),
        ("billingNotEnabled", "DENIED", "billing account"),
        ("blocked", "DENIED", "support"),
        ("notFound", "NOT_FOUND", "--location"),
        ("duplicate", "EXISTS", ""),
        ("invalid", "INVALID", ""),
    ]:
        project.inject(Fault("error", op="tables.get", reason=reason, message="as it was said"))
        error = client.call_expecting_error("get_table", **TABLE)
        assert (error.kind, error.message) == (kind, f"could not read table {project.name}.d.t: as it was said")
        assert hint in error.hint
    assert client.call("get_retry_count") == 0


def test_the_front_ends_reasons_select_the_hint(stub_client, google):
    for reason, hint in [("SERVICE_DISABLED", "services enable"), ("USER_PROJECT_DENIED", "serviceUsageConsumer")]:
        error = {"message": "no", "errors": [{"reason": "forbidden"}], "details": [{}, {"reason": reason}]}
        google.route(DATASET_PATH, Reply({"error": error}, 403))
        assert hint in stub_client.call_expecting_error("get_dataset", dataset="d").hint


def test_retries_end_after_a_minute(client, project):
    fault = project.inject(Fault("error", op="tables.get", count=None))
    assert client.call_expecting_error("get_table", **TABLE).kind == "RETRY"
    assert 10 <= project.hits(fault) <= 20
    assert client.read_log().count("warning") == 1


def test_a_stalled_request_is_sent_again(client, project):
    fault = project.inject(Fault("stall", op="tables.get"))
    client.start("get_table", **TABLE)
    wait_until(lambda: project.hits(fault), "the stall")
    client.process.send_signal(signal.SIGUSR1)
    assert client.finish()["tableReference"]["tableId"] == "t"


@pytest.mark.parametrize("action", ["stall", "error"])
def test_cancellation_ends_requests_and_backoff(connect, project, action):
    client = connect(real_sleep=True)
    fault = project.inject(Fault(action, op="tables.get", count=None))
    client.start("get_table", **TABLE)
    wait_until(lambda: project.hits(fault), "the request")
    client.process.terminate()
    with pytest.raises(CallError) as stopped:
        client.finish()
    assert stopped.value.kind == "STOPPED"
    assert client.call_expecting_error("get_dataset", dataset="d").kind == "STOPPED"
    assert not project.requests("datasets.get")
