"""Per-thread cancellation tokens, and the resources of a thread that exits."""

import os
import threading

import pytest
from harness.polling import wait_until
from localbq.client import Fault

from .client import FIELDS, CallError
from .client import build_append_request as build_request
from .google_stub import METADATA, Reply

DATASET_URL = "https://bigquery.googleapis.com/bigquery/v2/projects/p/datasets/d"


def assert_stopped(client, worker):
    with pytest.raises(CallError) as stopped:
        client.join_worker(worker)
    assert stopped.value.kind == "STOPPED"


def echo_token(request):
    return Reply({"datasetReference": request.headers["Authorization"].removeprefix("Bearer ")})


@pytest.fixture
def blocked_refresh(new_client, google):
    """A client with an expired token, and the event that its worker 0 waits for inside the refresh."""
    release = threading.Event()

    def reply_when_released(_):
        assert release.wait(30)
        return Reply({"access_token": "delayed"})

    first, last = (Reply({"access_token": token}) for token in ("first", "last"))
    google.route(METADATA, first, reply_when_released, last)
    google.route(DATASET_URL, echo_token)
    client = new_client()
    client.call("open")
    client.call("advance_clock", seconds=4000)
    client.start_worker(0, "get_dataset", dataset="d")
    wait_until(lambda: len(google.get_requests(METADATA)) == 2, "the refresh request")
    yield client, release
    release.set()


def test_a_cancelled_thread_starts_no_request(client, project, read_ids):
    calls = {
        "get_table": {"dataset": "d", "table": "t"},
        "create_table": {"dataset": "d", "table": "new", "resource": {"schema": {"fields": FIELDS}}},
        "query": {"sql": "INSERT d.t (id) VALUES (1)"},
        "load": {"dataset": "d", "table": "t", "fields": "[]", "path": __file__, "size": 1},
        "wait_for_jobs": {},
    }
    request_count = len(project.requests())
    for call, arguments in calls.items():
        client.start_worker(0, call, cancelled=True, **arguments)
        assert_stopped(client, 0)
    client.start_worker(0, "append", cancelled=True, requests=[build_request("t", [2]), build_request("u", [2])])
    assert [result["kind"] for result in client.join_worker(0)] == ["STOPPED"] * 2

    assert client.append(build_request("t", [3]))[0].kind == "NONE"
    assert len(project.requests()) == request_count + 1
    assert read_ids() == [3]


def test_cancellation_ends_the_retries_of_one_thread_only(connect, project):
    client = connect(real_sleep=True)
    fault = project.inject(Fault("error", op="tables.get", count=None))
    client.start_worker(0, "get_table", dataset="d", table="t")
    wait_until(lambda: project.hits(fault) >= 2, "a retry")
    client.call("cancel_worker", worker=0)
    assert_stopped(client, 0)
    assert client.call("get_dataset", dataset="d")["location"] == "EU"


def test_another_thread_repeats_a_cancelled_token_refresh(blocked_refresh):
    client, _ = blocked_refresh
    client.start_worker(1, "get_dataset", dataset="d")
    client.call("cancel_worker", worker=0)
    assert_stopped(client, 0)
    assert client.join_worker(1) == {"datasetReference": "last"}
    assert client.call("get_retry_count") == 0


def test_a_cancelled_thread_does_not_wait_for_the_refresh_of_another(blocked_refresh, google):
    client, release = blocked_refresh
    client.start_worker(1, "get_dataset", dataset="d")
    client.call("cancel_worker", worker=1)
    assert_stopped(client, 1)
    release.set()
    assert client.join_worker(0) == {"datasetReference": "delayed"}
    assert len(google.get_requests(DATASET_URL)) == 1


def test_a_thread_closes_its_connections_when_it_exits(client):
    client.call("get_dataset", dataset="d")
    descriptor_directory = f"/proc/{client.process.pid}/fd"
    descriptors = set(os.listdir(descriptor_directory))
    assert len(client.call_concurrently("get_dataset", dataset="d")) == 16
    assert set(os.listdir(descriptor_directory)) == descriptors
