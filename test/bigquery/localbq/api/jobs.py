"""The REST methods of jobs. Each job runs in a thread of its own."""

import re
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..data import rules, values
from ..data.project import Project, get_project
from ..data.rules import Resource
from ..data.types import Type, array_of, scalar_type
from ..errors import ApiError, invalid, invalid_query, unsupported
from ..sql.binding import Names
from ..sql.script import Script
from ..sql.session import Options, Outcome, Session
from .admission import Admission, admit_request
from .http import Reply, Request, Route, internal_error, read_json
from .loads import Load
from .resources import PAGE_ROWS, format_rest_rows, get_page_bounds, listing, requests_int64_timestamps

MAX_QUERY_CHARACTERS = 1024 * 1024
UPLOAD_CHUNK = 256 * 1024
REQUEST_ID_MILLIS = 15 * 60 * 1000
# The query methods distinguish a failed job from a failed request.
_JOB_REASONS = {
    "backendError": "jobBackendError",
    "internalError": "jobInternalError",
    "rateLimitExceeded": "jobRateLimitExceeded",
}
# How long jobs.insert waits for a job to finish, so that a short job is DONE at the client's first poll.
_INSERT_WAIT_SECONDS = 0.5


class Job:
    def __init__(self, project: Project, resource: Resource, admission: Admission, observer: bool) -> None:
        reference = resource.get("jobReference", {})
        self.project, self.configuration, self.observer = project, resource["configuration"], observer
        self.entry, self._fault = admission
        self.id: str = reference.get("jobId") or f"job_{uuid.uuid4().hex}"
        self.location: str | None = reference.get("location")
        self.created = project.clock.millis()
        self.statistics: Resource = {}
        self.outcome = Outcome()
        self.error: ApiError | None = None
        self.done = threading.Event()
        self.cancelled = False
        self.entry.job_id, self.entry.labels = self.id, self.configuration.get("labels", {})
        self.entry.reservation = self.configuration.get("reservation", "")
        if not re.fullmatch(r"[\w-]{1,1024}", self.id, re.ASCII):
            raise invalid(f'Invalid job ID "{self.id}". Job IDs must be alphanumeric (plus underscores and dashes).')
        rules.check_labels(self.entry.labels)

    @property
    def is_held(self) -> bool:
        return self._fault is not None and self._fault.spec.action == "hold_job"

    def wait(self, seconds: float) -> None:
        """BigQuery may respond before the timeout, and does so here for a job that is held."""
        self.done.wait(min(seconds, 0.1 if self.is_held else 200))

    def start(self, run_job: Callable[[Job], None]) -> None:
        if self.configuration.get("dryRun"):
            run_job(self)
            self.done.set()
            return
        if self.project.jobs.setdefault(self.id, self) is not self:
            raise ApiError("duplicate", f"Already Exists: Job {self.project.name}:{self.location or 'US'}.{self.id}")
        threading.Thread(target=self._run, args=[run_job], daemon=True).start()

    def _run(self, run_job: Callable[[Job], None]) -> None:
        try:
            self.checkpoint(None)
            run_job(self)
        except Exception as exception:
            self.error = exception if isinstance(exception, ApiError) else internal_error()
            self.entry.error = self.error.reason
        self.statistics["endTime"] = str(self.project.clock.millis())
        self.done.set()

    def checkpoint(self, statement: str | None) -> None:
        """Where a job can be held, failed or cancelled: at its start, and before each statement."""
        fault = self._fault
        if fault and (re.search(fault.spec.at, statement) if fault.spec.at and statement else not fault.spec.at):
            if self.is_held:
                fault.hold(lambda: self.cancelled)
            elif fault.spec.action == "fail_job":
                raise fault.error(self.entry.tables)
        if self.cancelled:
            raise ApiError("stopped", "Job execution was cancelled: User requested cancellation")

    def reference(self) -> Resource:
        return {"projectId": self.project.name, "jobId": self.id, "location": self.location or "US"}

    def resource(self, done: bool) -> Resource:
        status: Resource = {"state": "DONE" if done else "RUNNING"}
        if done and self.error:
            status |= {"errorResult": self.error.detail(), "errors": [self.error.detail()]}
        times = {"creationTime": str(self.created), "startTime": str(self.created)}
        return {
            "kind": "bigquery#job",
            "id": f"{self.project.name}:{self.location or 'US'}.{self.id}",
            "jobReference": self.reference(),
            "configuration": self.configuration | {"jobType": "LOAD" if "load" in self.configuration else "QUERY"},
            "status": status,
            "statistics": times | (self.statistics if done else {}),
        }


def _parse_parameter_type(declared: Resource) -> Type:
    if declared["type"] == "ARRAY":
        return array_of(_parse_parameter_type(declared["arrayType"]))
    if declared["type"] == "STRUCT":
        raise unsupported("STRUCT parameters")
    return scalar_type(declared["type"])


def _parse_parameter_value(type_: Type, provided: Resource) -> Any:
    if type_.kind == "ARRAY":
        return [_parse_parameter_value(type_.element, item) for item in provided.get("arrayValues", [])]
    try:
        return None if provided.get("value") is None else values.READERS[type_.kind](str(provided["value"]))
    except ValueError as error:
        raise invalid_query(f"Invalid value for a query parameter: {error}") from None


def _make_name_context(job: Job, query: Resource) -> Names:
    dataset = query.get("defaultDataset", {}).get("datasetId")
    names = Names(job.project.name, job.project.clock.now(), dataset, job.location)
    for parameter in query.get("queryParameters", []):
        if not parameter.get("name"):
            raise unsupported("positional parameters")
        type_ = _parse_parameter_type(parameter["parameterType"])
        value = _parse_parameter_value(type_, parameter.get("parameterValue") or {})
        names.parameters[parameter["name"].lower()] = (type_, value)
    return names


def _format_dml_statistics(outcome: Outcome) -> Resource:
    if not (counts := outcome.counts):
        return {}
    rows = {"insertedRowCount": counts.inserted, "updatedRowCount": counts.updated, "deletedRowCount": counts.deleted}
    return {"numDmlAffectedRows": str(counts.total), "dmlStats": {key: str(n) for key, n in rows.items() if n}}


def _run_query(job: Job, script: Script) -> None:
    query = job.configuration["query"]
    if query.get("useLegacySql", True):
        raise unsupported("legacy SQL, which is the default: set useLegacySql to false")
    if query.get("destinationTable") or query.get("createSession"):
        raise unsupported("destination tables or sessions")
    if len(query["query"]) > MAX_QUERY_CHARACTERS:
        raise invalid("The query is too large. The maximum standard SQL query length is 1024.00K characters.")
    limit = int(query["maximumBytesBilled"]) if query.get("maximumBytesBilled") else None
    names = _make_name_context(job, query)
    options = Options(bool(job.configuration.get("dryRun")), job.observer, limit, job.checkpoint)
    session = Session(job.project, script, names, options)
    try:
        session.run()
        key, is_script = query.get("destinationEncryptionConfiguration"), session.outcome.statement_type == "SCRIPT"
        if key and is_script:
            raise invalid("destinationEncryptionConfiguration cannot be set for scripts")
        if session.outcome.fields and not (job.observer or options.dry_run):
            job.project.check_key(key, "The query's result table")
        if any(type_.holds("ARRAY") for type_ in session.outcome.types):
            format_rest_rows(session.outcome.types, session.outcome.rows, True)  # A NULL element fails the job.
    finally:
        outcome = job.outcome = session.outcome
        job.location = names.location
        job.entry.bytes_billed, job.entry.table_scan_count = outcome.billed, outcome.table_scan_count
        job.entry.rows = outcome.counts.total if outcome.counts else len(outcome.rows)
        processed = {"totalBytesProcessed": str(outcome.processed)}
        details = {"totalBytesBilled": str(outcome.billed), "statementType": outcome.statement_type, "cacheHit": False}
        schema = {"schema": {"fields": outcome.fields}} if options.dry_run and outcome.fields else {}
        job.statistics |= processed | {"query": processed | details | schema | _format_dml_statistics(outcome)}
        if session.has_row_policy:
            job.statistics["rowLevelSecurityStatistics"] = {"rowLevelSecurityApplied": True}
            del job.statistics["totalBytesProcessed"]
            del job.statistics["query"]["totalBytesProcessed"], job.statistics["query"]["totalBytesBilled"]


def _find_earlier_attempt(project: Project, query: Resource) -> Job | None:
    """A requestId is retained for REQUEST_ID_MILLIS, and only if its query could have changed something."""
    job = project.jobs_by_request.get(query.get("requestId", ""))
    if not job or job.created + REQUEST_ID_MILLIS < project.clock.millis() or job.outcome.statement_type == "SELECT":
        return None
    if job.configuration["query"]["query"] != query["query"]:
        raise ApiError("duplicate", "Already Exists: this requestId was used for another query")
    return job


def _submit_query(request: Request, project: Project, resource: Resource, wait: float) -> Job:
    query = resource["configuration"]["query"]
    script = Script(sql := query.get("query", ""))
    with admit_request(request, project, "jobs.query", script.table_names(), sql) as admission:
        if not (job := _find_earlier_attempt(project, query)):
            job = Job(project, resource, admission, request.observer)
            if query.get("requestId") and not query.get("dryRun"):
                project.jobs_by_request[query["requestId"]] = job
            job.start(lambda job: _run_query(job, script))
        job.wait(wait)
    return job


def _submit_load(request: Request, project: Project, resource: Resource, data: bytes) -> Resource:
    configuration = resource.get("configuration", {}).get("load", {})
    destination = configuration.get("destinationTable", {})
    if not all(destination.get(key) for key in ("projectId", "datasetId", "tableId")):
        raise invalid("A load job needs a destinationTable with projectId, datasetId and tableId")

    def run_job(job: Job) -> None:
        job.entry.rows = Load(target, configuration, request.observer).run(data)
        job.statistics["load"] = {"outputRows": str(job.entry.rows), "inputFileBytes": str(len(data))}

    target = get_project(destination["projectId"])
    with admit_request(
        request, project, "jobs.load", [f"{destination['datasetId']}.{destination['tableId']}"]
    ) as admission:
        job = Job(project, resource, admission, request.observer)
        job.entry.bytes = len(data)
        job.entry.source_format = configuration.get("sourceFormat", "")
        names = Names(project.name, project.clock.now(), location=job.location)
        names.check_location(target.name, destination["datasetId"])
        job.location = names.location
        job.start(run_job)
        job.wait(_INSERT_WAIT_SECONDS)
    return job.resource(done=False)


def insert_job(request: Request, project_name: str) -> Resource:
    resource = request.json()
    if "query" not in resource.get("configuration", {}):
        raise unsupported("jobs other than queries and uploaded loads")
    job = _submit_query(request, get_project(project_name), resource, _INSERT_WAIT_SECONDS)
    return job.resource(done=bool(job.configuration.get("dryRun")))


def run_query(request: Request, project_name: str) -> Resource:
    body = request.json()
    configuration = {"query": body, "labels": body.get("labels", {}), "dryRun": body.get("dryRun", False)}
    configuration |= {"reservation": body["reservation"]} if "reservation" in body else {}
    resource = {"jobReference": {"location": body.get("location")}, "configuration": configuration}
    if len(request_id := body.get("requestId", "")) > 36 or not request_id.isascii():
        raise invalid("requestId must be at most 36 ASCII characters")
    job = _submit_query(request, get_project(project_name), resource, int(body.get("timeoutMs", 10_000)) / 1000)
    request.query["maxResults"] = [str(body.get("maxResults", PAGE_ROWS))]
    is_reported = job.done.is_set() and "rowLevelSecurityStatistics" not in job.statistics
    billed = {"totalBytesBilled": str(job.outcome.billed)} if is_reported else {}
    return _format_results(request, job, body.get("formatOptions", {}).get("useInt64Timestamp", False)) | billed


def _format_results(request: Request, job: Job, int64_timestamps: bool) -> Resource:
    body = {"kind": "bigquery#queryResponse", "jobReference": job.reference(), "jobComplete": job.done.is_set()}
    if not body["jobComplete"]:
        return body
    if job.error:
        raise ApiError(_JOB_REASONS.get(job.error.reason, job.error.reason), job.error.message)
    outcome = job.outcome
    body |= {"totalBytesProcessed": str(outcome.processed), "cacheHit": False} | _format_dml_statistics(outcome)
    if outcome.fields:
        start, end = get_page_bounds(request, len(outcome.rows), PAGE_ROWS)
        body |= {"schema": {"fields": outcome.fields}, "totalRows": str(len(outcome.rows))}
        body |= format_rest_rows(outcome.types, outcome.rows[start:end], int64_timestamps)
        body |= {"pageToken": str(end)} if end < len(outcome.rows) else {}
    return body


def _make_job_route(method: str, path: str, op: str, handler: Callable[[Request, Job], Resource]) -> Route:
    def serve(request: Request, project_name: str, job_id: str) -> Resource:
        project = get_project(project_name)
        job = project.jobs.get(job_id)
        with admit_request(request, project, op, job.entry.tables if job else [], job.entry.sql if job else ""):
            # Only jobs in the two multi-regions can be found without their location.
            requested = request.option("location").upper()
            if not job or (job.location or "US").upper() not in ([requested] if requested else ["US", "EU"]):
                raise ApiError("notFound", f"Not found: Job {project_name}:{job_id}")
            return handler(request, job)

    return method, f"/bigquery/v2/projects/{{}}{path}", serve


def get_job(_: Request, job: Job) -> Resource:
    return job.resource(job.done.is_set())


def cancel_job(request: Request, job: Job) -> Resource:
    job.cancelled = True
    return {"kind": "bigquery#jobCancelResponse", "job": get_job(request, job)}


def get_query_results(request: Request, job: Job) -> Resource:
    if "query" not in job.configuration:
        raise invalid(f"Job {job.id} is not a query")
    job.wait(int(request.option("timeoutMs", "10000")) / 1000)
    return _format_results(request, job, requests_int64_timestamps(request))


def list_jobs(request: Request, project_name: str) -> Resource:
    project = get_project(project_name)
    with admit_request(request, project, "jobs.list", []):
        states = [state.upper() for state in request.query.get("stateFilter", ["done", "running"])]
        oldest, newest = int(request.option("minCreationTime", "0")), int(request.option("maxCreationTime", str(2**63)))
        found = []
        for job in reversed(list(project.jobs.values())):
            resource = get_job(request, job)
            state = resource["status"]["state"]
            if state in states and oldest <= job.created <= newest and (request.observer or not job.observer):
                if request.option("projection").lower() != "full":
                    del resource["configuration"]
                found.append(resource | {"state": state})
        return {"kind": "bigquery#jobList"} | listing(request, "jobs", found)


@dataclass
class _Upload:
    resource: Resource
    data: bytearray = field(default_factory=bytearray)
    job: Resource | None = None


def _parse_multipart(request: Request) -> list[bytes]:
    boundary = request.headers.get_boundary()
    if request.headers.get_content_type() != "multipart/related" or not boundary:
        raise invalid("A multipart upload must have the type multipart/related, with a boundary")
    parts = (b"\r\n" + request.body).split(b"\r\n--" + boundary.encode())
    if len(parts) != 4 or not parts[3].startswith(b"--") or any(b"\r\n\r\n" not in part for part in parts[1:3]):
        raise invalid("Invalid multipart request: it needs two parts, each with headers, and a closing boundary")
    return [part.partition(b"\r\n\r\n")[2] for part in parts[1:3]]


def start_upload(request: Request, project_name: str) -> Resource | Reply:
    project = get_project(project_name)
    if request.option("uploadType") == "multipart":
        metadata, data = _parse_multipart(request)
        return _submit_load(request, project, read_json(metadata), data)
    if request.option("uploadType") != "resumable":
        raise invalid("uploadType must be multipart or resumable")
    project.uploads[upload_id := uuid.uuid4().hex] = _Upload(request.json())
    path = f"/upload/bigquery/v2/projects/{project_name}/jobs?uploadType=resumable&upload_id={upload_id}"
    return Reply(headers={"Location": request.origin + path})


def continue_upload(request: Request, project_name: str) -> Resource | Reply:
    project, upload_id = get_project(project_name), request.option("upload_id")
    if not (upload := project.uploads.get(upload_id)):
        raise ApiError("notFound", "Not found: upload")
    if upload.job:
        return upload.job
    whole = f"bytes 0-0/{len(request.body)}"
    if not (span := re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", request.headers.get("Content-Range", whole))):
        raise invalid("Invalid Content-Range")
    start = int(span[1] or len(upload.data))
    is_last = span[2] == str(start + len(request.body))
    if start > len(upload.data) or (not is_last and len(request.body) % UPLOAD_CHUNK):
        raise invalid(f"Chunks must follow each other, and all but the last be a multiple of {UPLOAD_CHUNK} bytes")
    upload.data[start:] = request.body
    if not is_last:
        return Reply(308, headers={"Range": f"bytes=0-{len(upload.data) - 1}"} if upload.data else {})
    upload.job = _submit_load(request, project, upload.resource, bytes(upload.data))
    upload.data.clear()
    return upload.job


ROUTES: list[Route] = [
    ("POST", "/bigquery/v2/projects/{}/jobs", insert_job),
    ("GET", "/bigquery/v2/projects/{}/jobs", list_jobs),
    ("POST", "/bigquery/v2/projects/{}/queries", run_query),
    _make_job_route("GET", "/jobs/{}", "jobs.get", get_job),
    _make_job_route("POST", "/jobs/{}/cancel", "jobs.cancel", cancel_job),
    _make_job_route("GET", "/queries/{}", "jobs.getQueryResults", get_query_results),
    ("POST", "/upload/bigquery/v2/projects/{}/jobs", start_upload),
    ("PUT", "/upload/bigquery/v2/projects/{}/jobs", continue_upload),
]
