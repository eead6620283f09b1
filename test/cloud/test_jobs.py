"""Load jobs and queries: each takes effect once, whatever happens to the replies."""

import gzip
import json
import random
import signal

import pytest
from harness.polling import wait_until
from localbq.client import Fault

from .client import FIELDS
from .google_stub import Reply

INSERT = {"sql": "INSERT d.t (id) VALUES (1)", "purpose": "merge"}
REPLY_FAULTS = ["lose_reply", "truncate_reply", "garbage_reply", "error_after", "error"]
TRANSIENT_JOB_ERRORS = [
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
    "backendError",
    "rateLimitExceeded",
]
CONFLICTS = ["concurrentUpdate", "transactionAborted", "tooManyDml"]


@pytest.fixture
def build_load(tmp_path):
    """The arguments of a load of these rows."""

    def build_arguments(*rows):
        path = tmp_path / "rows.gz"
        path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), 1))
        file = {"path": str(path), "size": path.stat().st_size}
        return {"dataset": "d", "table": "t", "fields": json.dumps(FIELDS), **file}

    return build_arguments


def test_load(client, project, build_load, read_ids):
    for n in (1, 2):
        client.call("load", **build_load({"id": n}))
    assert read_ids() == [1, 2]
    first, second = project.requests("jobs.load")
    assert first.job_id != second.job_id
    assert first.labels == {"wal2bq_slot": "shop", "wal2bq_purpose": "load"}


@pytest.mark.parametrize("action", REPLY_FAULTS)
def test_a_load_with_a_corrupt_reply_is_committed_once(client, project, build_load, read_ids, action):
    fault = project.inject(Fault(action, op="jobs.load"))
    project.inject(Fault(action, op="jobs.get"))
    client.call("load", **build_load({"id": 1}))
    assert (project.hits(fault), read_ids()) == (1, [1])


def test_a_large_load_is_a_resumable_upload(client, project, build_load, read_ids):
    arguments = build_load(*({"id": n, "note": random.Random(n).randbytes(1 << 20).hex()} for n in range(5)))
    assert arguments["size"] > 5 << 20
    fault = project.inject(Fault("lose_reply", op="jobs.load"))
    client.call("load", **arguments)
    assert (project.hits(fault), read_ids()) == (1, list(range(5)))


def test_a_load_that_arrives_late_is_committed_once(client, project, build_load, read_ids):
    fault = project.inject(Fault("stall", op="jobs.load"))
    client.start("load", **build_load({"id": 1}))
    wait_until(lambda: project.hits(fault), "the stall")
    client.process.send_signal(signal.SIGUSR1)
    client.finish()
    project.release(fault)
    wait_until(lambda: any(entry.error == "duplicate" for entry in project.requests("jobs.load")), "the first upload")
    assert read_ids() == [1]


def test_a_failed_load_is_tried_under_a_new_id(client, project, build_load, read_ids):
    for n, reason in enumerate(TRANSIENT_JOB_ERRORS):
        project.inject(Fault("fail_job", op="jobs.load", reason=reason))
        client.call("load", **build_load({"id": n}))
    assert read_ids() == list(range(len(TRANSIENT_JOB_ERRORS)))
    assert len({entry.job_id for entry in project.requests("jobs.load")}) == 2 * len(TRANSIENT_JOB_ERRORS)


def test_a_load_whose_result_is_unknown_is_not_repeated(client, project, build_load):
    project.inject(Fault("hold_job", op="jobs.load"))
    project.inject(Fault("error", op="jobs.get", count=None))
    assert client.call_expecting_error("load", **build_load({"id": 1})).kind == "RETRY"
    assert len(project.requests("jobs.load")) == 1


def test_permanent_load_errors(client, project, build_load, read_ids):
    error = client.call_expecting_error("load", **build_load({"id": 1}, {"id": "streaming buffer"}))
    assert error.kind == "INVALID"
    assert f"could not load table {project.name}.d.t: " in error.message and "streaming buffer" in error.message

    assert client.call_expecting_error("load", **{**build_load({"id": 1}), "table": "missing"}).kind == "NOT_FOUND"
    assert "unreadable" in client.call_expecting_error("load", **{**build_load({"id": 1}), "size": 1000}).message
    project.inject(Fault("fail_job", op="jobs.load", reason="quotaExceeded"))
    assert client.call_expecting_error("load", **build_load({"id": 1})).kind == "QUOTA"
    project.inject(Fault("deny", op="jobs.load"))
    assert "roles/bigquery.jobUser" in client.call_expecting_error("load", **build_load({"id": 1})).hint
    assert (client.call("get_retry_count"), read_ids()) == (0, [])


def test_a_running_job_is_awaited_past_the_retry_timeout(client, project, build_load, read_ids):
    fault = project.inject(Fault("hold_job", op="jobs.load"))
    client.start("load", **build_load({"id": 1}))
    wait_until(lambda: client.read_log().count("still waiting") >= 3, "three minutes to be skipped")
    project.release(fault)
    client.finish()
    assert (len(project.requests("jobs.load")), read_ids()) == (1, [1])


def test_a_short_query_is_one_round_trip(client, project):
    sql = "SELECT 1 AS a, CAST(NULL AS STRING) AS b, TIMESTAMP '1970-01-01 00:00:01.5' AS c"
    result = client.call("query", sql=sql, purpose="Read Marks", fetch_rows=True)
    assert result["rows"] == [{"a": "1", "b": None, "c": "1500000"}]
    (entry,) = project.requests()
    assert entry.labels == {"wal2bq_slot": "shop", "wal2bq_purpose": "read_marks"}


def test_billed_bytes_and_dry_runs(client, project, read_ids):
    client.call("query", **INSERT, dry_run=True)
    assert read_ids() == []
    assert client.call("query", sql="SELECT id FROM d.t", fetch_rows=True)["rows"] == []
    client.call("query", **INSERT)
    billed = client.call("query", sql="SELECT id FROM d.t")["bytes_billed"]
    assert billed == project.requests("jobs.query")[-1].bytes_billed > 0


@pytest.mark.parametrize("action", REPLY_FAULTS)
def test_a_query_with_a_corrupt_reply_runs_once(client, project, read_ids, action):
    fault = project.inject(Fault(action, op="jobs.query"))
    client.call("query", **INSERT)
    assert (project.hits(fault), read_ids()) == (1, [1])


def test_a_rate_limit_after_a_lost_reply_does_not_start_a_second_job(client, project, read_ids):
    project.inject(Fault("garbage_reply", op="jobs.query"))
    limit = project.inject(Fault("error", op="jobs.query", reason="rateLimitExceeded"))
    client.call("query", **INSERT)
    assert (project.hits(limit), read_ids()) == (1, [1])


@pytest.mark.parametrize("action", ["fail_job", "error"])
def test_failed_queries_are_run_again(client, project, read_ids, action):
    for reason in TRANSIENT_JOB_ERRORS + CONFLICTS:
        fault = project.inject(Fault(action, op="jobs.query", reason=reason))
        client.call("query", **INSERT)
        assert project.hits(fault) == 1
    assert len(read_ids()) == len(TRANSIENT_JOB_ERRORS + CONFLICTS)


def test_permanent_query_errors(client, project):
    expected = dict.fromkeys(["invalid", "invalidQuery", "resourcesExceeded", "timeout"], "INVALID")
    expected |= {"quotaExceeded": "QUOTA", "streamingBuffer": "QUOTA", "accessDenied": "DENIED"}
    for reason, kind in expected.items():
        project.inject(Fault("fail_job", op="jobs.query", reason=reason))
        assert client.call_expecting_error("query", **INSERT).kind == kind, reason
    assert client.call_expecting_error("query", sql="SELECT * FROM d.missing").kind == "NOT_FOUND"
    assert client.call_expecting_error("query", sql="SELEC", purpose="merge").message.startswith(
        "could not run the merge query: "
    )
    assert client.call("get_retry_count") == 0


def test_a_slow_query_is_polled_and_paged(new_client, google):
    base, failed = "/bigquery/v2/projects/p", {"reason": "jobBackendError"}
    started = [Reply({"jobComplete": False, "jobReference": {"jobId": job, "location": "asia"}}) for job in "ab"]
    google.route(f"{base}/queries", *started)
    google.route(f"{base}/queries/a", Reply({"error": {"errors": [failed]}}, 400))
    google.route(f"{base}/jobs/a", Reply({"status": {"state": "DONE", "errorResult": failed}}))
    google.route(
        f"{base}/jobs/b",
        Reply({"error": {"errors": [{"reason": "notFound"}]}}, 404),
        Reply({"status": {"state": "RUNNING"}}),
        Reply({"status": {"state": "DONE"}, "statistics": {"query": {"totalBytesBilled": "77"}}}),
    )
    total = "3"

    def build_page(request):
        assert request.query["location"] == "asia"
        n = int(request.query.get("pageToken", 0))
        result = {"jobComplete": True, "totalRows": total, "schema": {"fields": FIELDS[:1]}}
        return Reply({**result, "rows": [{"f": [{"v": str(n)}]}], **({"pageToken": str(n + 1)} if n < 2 else {})})

    google.route(f"{base}/queries/b", build_page)
    client = new_client(endpoint=google.url)
    client.call("open")
    result = client.call("query", sql="SELECT", fetch_rows=True)
    assert result == {"rows": [{"id": "0"}, {"id": "1"}, {"id": "2"}], "bytes_billed": 77}
    assert len({request.json["requestId"] for request in google.get_requests(f"{base}/queries")}) == 2

    total = "4"
    assert "incomplete" in client.call_expecting_error("query", sql="SELECT", fetch_rows=True).message


def test_wait_for_jobs_waits_for_this_slots_queries_only(connect, project, read_ids):
    fault = project.inject(Fault("hold_job", op="jobs.query"))
    predecessor, other, successor = connect(), connect(slot="other"), connect()
    predecessor.start("query", **INSERT)
    wait_until(lambda: project.holding(fault), "the job")
    predecessor.process.terminate()

    other.call("wait_for_jobs")
    successor.start("wait_for_jobs")
    wait_until(lambda: "still waiting" in successor.read_log(), "a minute to be skipped")
    project.release(fault)
    successor.finish()
    assert read_ids() == [1]
