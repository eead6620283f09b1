"""Starts the local BigQuery and drives its control API. README.md describes the faults and settings."""

import json
import subprocess
import urllib.error
import urllib.request
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from google.cloud import bigquery

SERVE = Path(__file__).resolve().parents[1] / "serve"


@dataclass(frozen=True)
class Fault:
    action: str
    op: str = "*"
    table: str = "*"
    sql: str = ""
    skip: int = 0
    count: int | None = 1
    reason: str = "backendError"
    message: str = ""
    seconds: float = 0
    at: str = ""
    marker: str = ""
    in_band: bool = False


@dataclass
class LoggedRequest:
    """A job's entry is filled in when the job ends. `bytes` is the size of an upload or of an append."""

    op: str
    tables: list[str]
    sql: str = ""
    job_id: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    bytes: int = 0
    bytes_billed: int = 0
    reservation: str = ""
    source_format: str = ""  # of a load job
    table_scan_count: int = 0  # in the statement that has the most, with views and CTEs expanded
    error: str = ""


@dataclass
class LoggedConnection:
    """One AppendRows call, which is what Google's quota counts as a connection."""

    is_open: bool = True
    request_count: int = 0


class Project:
    def __init__(self, url: str, name: str, certificate: Path | None = None) -> None:
        self.url, self.name, self.certificate = url, name, certificate
        handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
        if certificate:
            import ssl

            handlers.append(urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate)))
        self._opener = urllib.request.build_opener(*handlers)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        url = f"{self.url}/control/projects/{self.name}{path}"
        request = urllib.request.Request(url, json.dumps(body or {}).encode(), method=method)
        try:
            with self._opener.open(request) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise ValueError(json.load(error)["error"]["message"]) from None

    def configure(self, **settings: float | list[str] | None) -> None:
        self._call("PATCH", "/settings", settings)

    def advance(self, seconds: float) -> None:
        self._call("POST", "/clock", {"seconds": seconds})

    def inject(self, fault: Fault) -> int:
        return self._call("POST", "/faults", asdict(fault))["id"]

    def hits(self, fault_id: int) -> int:
        return self._call("GET", f"/faults/{fault_id}")["hits"]

    def holding(self, fault_id: int) -> int:
        return self._call("GET", f"/faults/{fault_id}")["holding"]

    def release(self, fault_id: int | None = None) -> None:
        self._call("DELETE", "/faults" if fault_id is None else f"/faults/{fault_id}")

    def requests(self, op: str = "*", table: str = "*") -> list[LoggedRequest]:
        entries = [LoggedRequest(**entry) for entry in self._call("GET", "/requests")["requests"]]
        return [
            entry
            for entry in entries
            if fnmatchcase(entry.op, op) and (table == "*" or any(fnmatchcase(name, table) for name in entry.tables))
        ]

    def list_connections(self) -> list[LoggedConnection]:
        return [LoggedConnection(**entry) for entry in self._call("GET", "/connections")["connections"]]

    def scale(self, table: str, factor: float) -> None:
        self._call("POST", "/scale", {"table": table, "factor": factor})

    def drop(self) -> None:
        self._call("DELETE", "")

    def bigquery(self, observer: bool = True) -> bigquery.Client:
        """Google's own client. An observer is exempt from faults, token checks and rate quotas, and is not logged."""
        import requests
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        session = requests.Session()
        session.trust_env = False
        session.verify = str(self.certificate) if self.certificate else True
        session.is_mtls = False  # type: ignore[attr-defined]
        options = {"api_endpoint": self.url + "/observer" * observer}
        return bigquery.Client(self.name, AnonymousCredentials(), _http=session, client_options=options)


class Server:
    """A local BigQuery on free ports, until it is closed."""

    def __init__(self, certificate: Path | None = None, key: Path | None = None) -> None:
        self.certificate = certificate
        tls = ["--tls-cert", str(certificate), "--tls-key", str(key)] if certificate else []
        command = [str(SERVE), "--port", "0", "--grpc-port", "0", *tls]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        with self.process.stdout as output:
            ready = output.readline().split()
        if len(ready) != 3:
            raise RuntimeError(f"the local BigQuery did not start (exit status {self.process.wait()})")
        _, self.url, self.grpc_url = ready

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def project(self, name: str) -> Project:
        return Project(self.url, name, self.certificate)

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
