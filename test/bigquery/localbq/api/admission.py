"""Admission of every REST request: the token check, the rate limit, fault injection and the request log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..client import LoggedRequest
from ..data import clock
from ..data.faults import ActiveFault
from ..data.project import Project
from ..errors import ApiError
from .http import Request

_UNLIMITED = ("jobs.get", "jobs.getQueryResults", "tabledata.list")


class Admission(NamedTuple):
    entry: LoggedRequest
    fault: ActiveFault | None


@contextmanager
def admit_request(request: Request, project: Project, op: str, tables: list[str], sql: str = "") -> Iterator[Admission]:
    entry = LoggedRequest(op, tables, sql)
    if request.observer:
        yield Admission(entry, None)
        return
    project.log.append(entry)
    try:
        if not project.accepts(request.headers.get("Authorization", "")):
            raise ApiError("authError", "Request had invalid authentication credentials.")
        if op not in _UNLIMITED:
            project.quotas.consume(clock.API_REQUESTS, op)
        with _apply_fault(request, project.faults.find_triggered_fault(op, tables, sql), tables) as fault:
            yield Admission(entry, fault)
    except ApiError as error:
        entry.error = error.reason or str(error.status)
        raise


@contextmanager
def _apply_fault(request: Request, fault: ActiveFault | None, tables: list[str]) -> Iterator[ActiveFault | None]:
    if not fault:
        yield None
        return
    action = request.reply_fault = fault.spec.action
    if action in ("error", "deny"):
        raise fault.error(tables)
    if action == "stall":
        fault.hold()
    yield fault
    if action == "slow":
        time.sleep(fault.spec.seconds)
    if action == "error_after":
        raise fault.error(tables)
