"""Fault injection, and the supervisor that restarts the shipper."""

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from harness.pipeline import Pipeline
from harness.proxy import Proxy
from harness.shipper import EXIT_REPAIR, EXIT_RETRY, Shipper, ShipperError
from localbq.client import Fault

from torture import workload
from torture.tokens import TokenServer

REST_ERRORS = ["backendError", "internalError", "rateLimitExceeded", "authError", "408", "429", "503"]
JOB_ERRORS = ["jobBackendError", "jobInternalError", "jobRateLimitExceeded"]
QUERY_ERRORS = ["concurrentUpdate", "transactionAborted", "tooManyDml", "streamingBuffer"]
STREAM_ERRORS = [
    *["CANCELLED", "UNKNOWN", "DEADLINE_EXCEEDED", "ABORTED", "INTERNAL", "UNAVAILABLE", "RESOURCE_EXHAUSTED"],
    *["UNAUTHENTICATED", "NOT_FOUND", "PERMISSION_DENIED", "idle", "recreated", "extraFields", "cannotRoute"],
]
# After one of these the shipper may stop, set a table aside or wait for minutes, so an operator restarts it.
PERMANENT_ERRORS = [
    *["quotaExceeded", "accessDenied", "billingNotEnabled", "blocked", "notFound"],
    *["invalid", "invalidQuery", "resourcesExceeded", "timeout"],
]
REPLY_FAULTS = ["lose_reply", "error_after", "truncate_reply", "garbage_reply", "slow"]
HIT_TIMEOUT_SECONDS = 2.0


@dataclass
class ActiveFault:
    name: str
    id: int
    deadline: float


class FaultInjector:
    """Injects random faults, and counts only those that were triggered."""

    def __init__(self, pipeline: Pipeline, proxies: dict[str, Proxy], tokens: TokenServer, rng: random.Random) -> None:
        self.pipeline, self.proxies, self.tokens, self.rng = pipeline, proxies, tokens, rng
        self.control = pipeline.bigquery.control
        self.hit_counts: Counter[str] = Counter()
        self.shippers: list[Shipper] = []
        self.may_exit_permanently: list[Shipper] = []
        self.active_faults: list[ActiveFault] = []
        self.upload_operation = "append" if pipeline.settings["transport"] == "stream" else "jobs.load"

    def inject_random_fault(self) -> None:
        weights: dict[Callable[[], None], int] = {
            self.fail_request: 20,
            self.corrupt_reply: 20,
            self.kill_during_request: 4,
            self.kill_during_copy: 1,
            self.kill: 1,
            self.kill_before_backlog: 1,
            self.drop_connections: 8,
            self.stall_connections: 3,
            self.expire_token: 3,
            self.restart_postgres: 1,
            self.inject_permanent_error: 1,
            self.start_second_shipper: 1,
        }
        self.supervise()
        self.rng.choices(list(weights), list(weights.values()))[0]()
        self.release_expired(time.monotonic())

    def supervise(self) -> None:
        for shipper in [shipper for shipper in self.shippers if shipper.exit_code is not None]:
            self.shippers.remove(shipper)
            shipper.require_no_crash()
            if shipper.exit_code != EXIT_RETRY and not (
                shipper.exit_code == EXIT_REPAIR and shipper in self.may_exit_permanently
            ):
                raise ShipperError(f"exited on a transient error: {shipper.describe()}")
        if not self.shippers:
            self.shippers.append(self.pipeline.spawn("run"))

    def activate(self, fault: Fault, seconds: float = HIT_TIMEOUT_SECONDS) -> int:
        name = f"{fault.op}: {fault.reason if fault.action in ('error', 'fail_job') else fault.action}"
        self.active_faults.append(ActiveFault(name, self.control.inject(fault), time.monotonic() + seconds))
        return self.active_faults[-1].id

    def release_expired(self, now: float = float("inf")) -> None:
        for active_fault in [active_fault for active_fault in self.active_faults if active_fault.deadline <= now]:
            self.hit_counts[active_fault.name] += self.control.hits(active_fault.id)
            self.control.release(active_fault.id)
            self.active_faults.remove(active_fault)

    def wait_for_hit(self, count: Callable[[int], int], fault: int, seconds: float = HIT_TIMEOUT_SECONDS) -> bool:
        deadline = time.monotonic() + seconds
        while not count(fault) and time.monotonic() < deadline:
            time.sleep(0.05)
        return count(fault) > 0

    def fail_request(self) -> None:
        choice = self.rng.choice
        rest = Fault("error", op=choice(["jobs.*", "jobs.*", "tabledata.list", "tables.*"]), reason=choice(REST_ERRORS))
        job = Fault("fail_job", op=choice(["jobs.load", "jobs.query"]), reason=choice(JOB_ERRORS))
        query = Fault("fail_job", op="jobs.query", reason=choice(QUERY_ERRORS))
        stream = Fault("error", op="append", reason=choice(STREAM_ERRORS), in_band=choice([False, True]))
        self.activate(choice([rest, job, query, *[stream if self.upload_operation == "append" else rest] * 3]))

    def corrupt_reply(self) -> None:
        op = self.rng.choice([self.upload_operation, self.upload_operation, self.upload_operation, "jobs.query", "*"])
        self.activate(Fault(self.rng.choice(REPLY_FAULTS), op=op, seconds=self.rng.uniform(0.1, 2)))

    def kill_all(self) -> None:
        self.supervise()
        while self.shippers:
            self.shippers.pop().kill()

    def kill(self) -> None:
        self.kill_all()
        self.hit_counts["kill -9 at a random time"] += 1

    def kill_before_backlog(self) -> None:
        """Leaves enough WAL for the next shipper to start a catch-up, if its decoder is pgoutput."""
        self.kill_all()
        for _ in range(4):
            self.pipeline.source.run_script("SELECT txid_current(); SELECT pg_switch_wal()")
        self.hit_counts["kill -9, and a backlog of 48 MB"] += 1

    def kill_while_held(self, fault: Fault, phase: str, seconds: float = HIT_TIMEOUT_SECONDS) -> None:
        """Kills the shipper while `fault` holds its request, and releases the request after the next shipper starts."""
        fault_id = self.control.inject(fault)
        if not self.wait_for_hit(self.control.holding, fault_id, seconds):
            self.control.release(fault_id)
            return
        self.kill_all()
        name = f"kill -9 during {phase}, whose request completes late"
        self.active_faults.append(ActiveFault(name, fault_id, time.monotonic() + self.rng.uniform(0, 3)))

    def kill_during_request(self) -> None:
        phases = [
            (Fault("stall", op=self.upload_operation, table="*public_*"), "an upload"),
            (Fault("stall", op=self.upload_operation, table="*wal2bq_slot*"), "a journal write"),
        ]
        if self.pipeline.settings["mode"] == "merge":
            at = self.rng.choice(["", "^COMMIT"])
            phases.append((Fault("hold_job", op="jobs.query", table="*__mark", at=at), "a merge"))
            phases.append((Fault("stall", op="jobs.query", table="*__mark"), "a merge"))
        self.kill_while_held(*self.rng.choice(phases))

    def kill_during_first_copy(self) -> None:
        self.supervise()
        self.kill_while_held(
            Fault("stall", op="*", table="*public_*", skip=self.rng.randrange(40)), "the initial copy", 10
        )

    def kill_during_copy(self) -> None:
        self.pipeline.source.execute(workload.REWRITE)
        self.kill_while_held(Fault("hold_job", op="jobs.load", table="*scratch*"), "a new copy")

    def drop_connections(self) -> None:
        service_name = self.rng.choice(list(self.proxies))
        self.hit_counts[f"{service_name} connections dropped"] += self.proxies[service_name].disconnect() > 0

    def stall_connections(self) -> None:
        service_name = self.rng.choice(list(self.proxies))
        self.proxies[service_name].stall()
        time.sleep(self.rng.uniform(0.2, 1))
        self.proxies[service_name].resume()
        self.hit_counts[f"{service_name} connections stalled"] += 1

    def expire_token(self) -> None:
        self.tokens.expire()
        self.hit_counts["token expired"] += 1

    def restart_postgres(self) -> None:
        cluster = self.pipeline.source.cluster
        restart = self.rng.choice([cluster.crash, cluster.restart])
        restart()
        self.hit_counts[f"PostgreSQL {restart.__name__}"] += 1

    def inject_permanent_error(self) -> None:
        self.may_exit_permanently += self.shippers
        fault = Fault("error", op="jobs.*", reason=self.rng.choice(PERMANENT_ERRORS))
        self.wait_for_hit(self.control.hits, self.activate(fault, seconds=0))
        self.release_expired(time.monotonic())
        time.sleep(0.5)
        self.kill_all()

    def start_second_shipper(self) -> None:
        if len(self.shippers) == 1:
            self.shippers.append(self.pipeline.spawn("run"))
            self.hit_counts["second shipper"] += 1
