"""The control API, which client.py drives."""

from dataclasses import asdict

from ..client import Fault
from ..data.faults import ActiveFault
from ..data.project import delete_project, get_project
from ..data.rules import Resource
from ..errors import BY_TEXT, STATUSES, ApiError, invalid
from .http import Request, Route
from .write_errors import REASONS

_PROJECT_SETTINGS = (
    *("required_kms_key", "masked_tags", "filtered_tables", "row_policy_tables"),
    *("table_delay", "schema_delay", "propagation_seconds", "connection_rate", "tokens"),
    *("statement_seconds", "load_seconds", "load_rate", "estimates_ignore_clustering", "bills_each_reference"),
)


def configure(request: Request, name: str) -> Resource:
    project = get_project(name)
    for setting, value in request.json().items():
        if setting == "speed":
            project.clock.set_speed(value)
        elif setting == "clock_offset":
            project.clock.advance(value)
        elif setting in _PROJECT_SETTINGS:
            setattr(project, setting, value)
        else:
            raise invalid(f"Unknown setting {setting}")
    return {}


def advance(request: Request, name: str) -> Resource:
    seconds = request.json()["seconds"]
    if seconds < 0:
        raise invalid("The clock only moves forward")
    get_project(name).clock.advance(seconds)
    return {}


def inject(request: Request, name: str) -> Resource:
    fault = Fault(**request.json())
    if not (fault.reason.isdigit() or any(fault.reason in known for known in (STATUSES, BY_TEXT, REASONS))):
        raise invalid(f"Unknown reason {fault.reason}")
    return {"id": get_project(name).faults.add(fault)}


def _get_fault(name: str, fault_id: str) -> ActiveFault:
    if not (fault := get_project(name).faults.by_id.get(int(fault_id))):
        raise ApiError("notFound", f"Not found: fault {fault_id}")
    return fault


def get_fault(_: Request, name: str, fault_id: str) -> Resource:
    fault = _get_fault(name, fault_id)
    return {"hits": fault.hits, "holding": len(fault.held)}


def release(_: Request, name: str, fault_id: str) -> Resource:
    _get_fault(name, fault_id).released.set()
    return {}


def release_all(_: Request, name: str) -> Resource:
    get_project(name).faults.release_all()
    return {}


def list_requests(_: Request, name: str) -> Resource:
    return {"requests": [asdict(entry) for entry in list(get_project(name).log)]}


def list_connections(_: Request, name: str) -> Resource:
    return {"connections": [asdict(entry) for entry in list(get_project(name).connections)]}


def scale(request: Request, name: str) -> Resource:
    body = request.json()
    get_project(name).table(*body["table"].split(".")).scale = float(body["factor"])
    return {}


def drop(_: Request, name: str) -> Resource:
    delete_project(name)
    return {}


ROUTES: list[Route] = [
    ("PATCH", "/control/projects/{}/settings", configure),
    ("POST", "/control/projects/{}/clock", advance),
    ("POST", "/control/projects/{}/faults", inject),
    ("DELETE", "/control/projects/{}/faults", release_all),
    ("GET", "/control/projects/{}/faults/{}", get_fault),
    ("DELETE", "/control/projects/{}/faults/{}", release),
    ("GET", "/control/projects/{}/requests", list_requests),
    ("GET", "/control/projects/{}/connections", list_connections),
    ("POST", "/control/projects/{}/scale", scale),
    ("DELETE", "/control/projects/{}", drop),
]
