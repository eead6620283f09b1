"""AppendRows against the local BigQuery, with and without TLS."""

import random
import signal

import pytest
from harness.polling import wait_until
from harness.proxy import Proxy
from localbq.client import Fault

from .client import build_append_request as build_request
from .google_stub import METADATA, Reply

with_and_without_tls = pytest.mark.parametrize("server", ["local", "secure"], indirect=True)


def get_kinds(results):
    return [result.kind for result in results]


def generate_hex(size):
    """Text that gzip can only halve."""
    return random.Random(size).randbytes(size // 2).hex()


@with_and_without_tls
def test_interleaved_tables_share_a_call(client, project, read_ids):
    for first in (0, 10, 20):
        requests = [build_request("tuv"[n % 3], [first + n]) for n in range(6)]
        assert get_kinds(client.append(*requests)) == ["NONE"] * 6
    assert read_ids("u") == [1, 4, 11, 14, 21, 24]
    assert [connection.request_count for connection in project.list_connections()] == [18]
    assert client.call("get_retry_count") == 0


def test_upserts_have_a_connection_of_their_own(client, project):
    for n in range(3):
        requests = [build_request("t", [n]), build_request("u", [n]) | {"is_upsert": True}, build_request("v", [n])]
        assert get_kinds(client.append(*requests)) == ["NONE"] * 3
    assert [connection.request_count for connection in project.list_connections()] == [6, 3]


def test_connections_are_added_under_load_and_closed_when_idle(client, project):
    def count_open_connections():
        return sum(connection.is_open for connection in project.list_connections())

    fault = project.inject(Fault("stall", op="append", count=4))
    for worker in range(4):
        client.start_worker(worker, "append", requests=[build_request("t", [worker])])
    wait_until(lambda: project.holding(fault) == 4, "four concurrent requests")
    project.release(fault)
    assert [client.join_worker(worker)[0]["kind"] for worker in range(4)] == ["NONE"] * 4
    for _ in range(2):
        assert count_open_connections() == 4
        client.call("advance_clock", seconds=100)
        assert get_kinds(client.append(build_request("t", [9]))) == ["NONE"]
    client.call("advance_clock", seconds=150)
    wait_until(lambda: count_open_connections() == 1, "the idle connections to be closed")
    assert get_kinds(client.append(build_request("t", [9]))) == ["NONE"]
    assert sorted(connection.request_count for connection in project.list_connections()) == [1, 1, 1, 4]


def test_a_new_column_is_written_on_a_new_connection(client, project):
    assert get_kinds(client.append(build_request("t", [1]))) == ["NONE"]
    project.bigquery().query_and_wait("ALTER TABLE d.t ADD COLUMN extra STRING")
    assert get_kinds(client.append(build_request("t", [2], column="extra"))) == ["NONE"]
    assert len(project.list_connections()) == 2


def test_tables_use_separate_calls_while_the_location_is_unknown(connect, read_ids):
    assert get_kinds(connect(location=None).append(build_request("t", [1]), build_request("u", [2]))) == ["NONE"] * 2
    assert (read_ids("t"), read_ids("u")) == ([1], [2])


@with_and_without_tls
def test_large_requests(client, read_ids):
    requests = [build_request("t", [2 * n, 2 * n + 1], generate_hex(500_000)) for n in range(4)]
    assert get_kinds(client.append(*requests)) == ["NONE"] * 4
    assert read_ids() == list(range(8))
    assert client.call("get_retry_count") == 0


def test_descriptor_changes_within_a_call(client, project):
    project.bigquery().query_and_wait("ALTER TABLE d.t ADD COLUMN extra STRING")
    assert get_kinds(client.append(build_request("t", [1]), build_request("t", [2], column="extra"))) == ["NONE"] * 2
    rows = project.bigquery().query_and_wait("SELECT note, extra FROM d.t ORDER BY id")
    assert [tuple(row) for row in rows] == [("#1", None), (None, "#2")]


def test_row_errors_fail_only_their_request(client, project, read_ids):
    project.inject(Fault("refuse_rows", op="append", marker="#5", count=None))
    before, rejected, after = client.append(
        build_request("t", [1]), build_request("t", [4, 5, 6, 55]), build_request("t", [7])
    )
    assert (before.kind, rejected.kind, rejected.rows, after.kind) == ("NONE", "INVALID", [1, 3], "NONE")
    assert read_ids() == [1, 7]


TRANSIENT_CODES = [
    "CANCELLED",
    "UNKNOWN",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "INTERNAL",
    "UNAVAILABLE",
    "RESOURCE_EXHAUSTED",
]


@pytest.mark.parametrize("in_band", [False, True])
def test_only_unanswered_requests_are_sent_again(client, project, read_ids, in_band):
    reasons = [*TRANSIENT_CODES, "idle", "cannotRoute", "FAILED_PRECONDITION", "invalid", "notFound"]
    for n, reason in enumerate(reasons):
        fault = project.inject(Fault("error", op="append", skip=1, reason=reason, in_band=in_band))
        assert get_kinds(client.append(*(build_request("t", [3 * n + i]) for i in range(3)))) == ["NONE"] * 3, reason
        assert project.hits(fault) == 1
    assert read_ids() == list(range(3 * len(reasons)))


@pytest.mark.parametrize("in_band", [False, True])
def test_a_status_that_persists_is_reported(client, project, in_band):
    """An unlisted status gets four attempts. A missing table or column gets one, if its connection is new."""
    expected = dict.fromkeys(["invalid", "ALREADY_EXISTS", "FAILED_PRECONDITION", "UNIMPLEMENTED"], ("INVALID", 4))
    expected |= dict.fromkeys(["extraFields", "notFound", "recreated", "accessDenied"], ("NOT_FOUND", 1))
    for reason, (kind, attempt_count) in expected.items():
        fault = project.inject(Fault("error", op="append", reason=reason, in_band=in_band, count=None))
        (result,) = client.append(build_request("t", [1]))
        assert (result.kind, project.hits(fault)) == (kind, attempt_count), reason
        assert f"could not stream to table {project.name}.d.t: " in result.message
        project.release(fault)
    assert "roles/bigquery.dataEditor" in result.hint


def test_a_corrupt_response_is_never_a_success(client, project, read_ids):
    for n, action in enumerate(["lose_reply", "truncate_reply", "garbage_reply"]):
        project.inject(Fault(action, op="append"))
        assert get_kinds(client.append(build_request("t", [n]))) == ["NONE"]
    assert read_ids() == [0, 0, 1, 1, 2, 2]


@with_and_without_tls
def test_missing_tables_do_not_fail_the_others(client, read_ids):
    tables = ["a", "t", "tt", "u", "v", "z", "a"]
    results = client.append(*(build_request(table, [n]) for n, table in enumerate(tables)))
    assert get_kinds(results) == ["NONE" if table in ("t", "u", "v") else "NOT_FOUND" for table in tables]
    assert (read_ids("t"), read_ids("u"), read_ids("v")) == ([1], [3], [4])


def test_a_table_whose_calls_keep_failing_does_not_fail_the_others(client, project, read_ids):
    project.inject(Fault("error", op="append", table="d.t", reason="INTERNAL", count=None))
    assert get_kinds(client.append(build_request("t", [1]), build_request("u", [2]), build_request("v", [3]))) == [
        "RETRY",
        "NONE",
        "NONE",
    ]
    assert (read_ids("u"), read_ids("v")) == ([2], [3])


@with_and_without_tls
def test_rejection_during_a_long_upload(client, read_ids):
    large_value = generate_hex(1_000_000)
    for n in range(3):
        results = client.append(
            build_request("a", [0]), *(build_request("a", [0], large_value) for _ in range(8)), build_request("t", [n])
        )
        assert get_kinds(results) == ["NOT_FOUND"] * 9 + ["NONE"]
    assert read_ids() == [0, 1, 2]


def test_a_new_column_that_has_not_propagated_yet(client, project):
    project.configure(speed=1, schema_delay=600)
    project.bigquery().query_and_wait("ALTER TABLE d.t ADD COLUMN extra STRING")
    assert get_kinds(client.append(build_request("t", [1], column="extra"))) == ["NOT_FOUND"]
    project.advance(601)
    assert get_kinds(client.append(build_request("t", [1], column="extra"))) == ["NONE"]


@with_and_without_tls
def test_a_closed_connection_is_replaced(connect, server, read_ids):
    address, port = server.grpc_url.rsplit(":", 1)
    with Proxy(int(port)) as proxy:
        client = connect(grpc_endpoint=f"{address}:{proxy.port}")
        for n in range(3):
            assert get_kinds(client.append(build_request("t", [n]))) == ["NONE"]
            proxy.disconnect()
        proxy.reject_connections()
        assert get_kinds(client.append(build_request("t", [9]), build_request("u", [9]))) == ["RETRY"] * 2
    assert read_ids() == [0, 1, 2]


@with_and_without_tls
def test_a_stalled_call_times_out(client, project, read_ids):
    fault = project.inject(Fault("stall", op="append"))
    client.start("append", requests=[build_request("t", [1])])
    wait_until(lambda: project.hits(fault), "the stall")
    client.process.send_signal(signal.SIGUSR1)
    assert client.finish()[0]["kind"] == "NONE"
    assert "no data was sent or received for 30 seconds" in client.read_log()
    assert read_ids() == [1]


def test_cancellation_ends_a_stalled_call(client, project):
    fault = project.inject(Fault("stall", op="append", skip=1))
    client.start("append", requests=[build_request("t", [1]), build_request("u", [2]), build_request("v", [3])])
    wait_until(lambda: project.hits(fault), "the stall")
    client.process.terminate()
    assert [result["kind"] for result in client.finish()][1:] == ["STOPPED"] * 2


@pytest.mark.parametrize("server", ["secure"], indirect=True)
def test_a_connection_does_not_outlive_its_token(client, project, google):
    assert get_kinds(client.append(build_request("t", [1]))) == ["NONE"]
    google.route(METADATA, Reply({"access_token": "second", "expires_in": 3600}))
    for _ in range(18):
        client.call("advance_clock", seconds=200)
        assert get_kinds(client.append(build_request("t", [2]))) == ["NONE"]
    project.configure(tokens=["second"])
    assert get_kinds(client.append(build_request("t", [3]))) == ["NONE"]
    assert (len(project.list_connections()), client.call("get_retry_count")) == (2, 0)


@pytest.mark.parametrize("server", ["secure"], indirect=True)
def test_a_rejected_token_is_refreshed_once(client, project, google, read_ids):
    project.configure(tokens=["token-of-the-machine"])
    assert get_kinds(client.append(build_request("t", [1]))) == ["NONE"]

    project.configure(tokens=["second"])
    google.route(METADATA, Reply({"access_token": "second", "expires_in": 3600}))
    assert (
        get_kinds(client.append(*(build_request("t", [n], generate_hex(1_000_000)) for n in (2, 3, 4)))) == ["NONE"] * 3
    )
    assert read_ids() == [1, 2, 3, 4]

    project.configure(tokens=["third"])
    assert get_kinds(client.append(build_request("t", [5]), build_request("u", [5]))) == ["DENIED"] * 2
    assert len(google.get_requests(METADATA)) == 3
