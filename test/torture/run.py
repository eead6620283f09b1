"""Replicates a busy database through random faults, and asserts that no data is lost.

The seed determines the faults and the writes, but not their timing.
"""

import argparse
import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harness import bank
from harness.bigquery import BigQueryFixture
from harness.pipeline import Pipeline
from harness.polling import TIMEOUT_FACTOR, wait_until_passes
from harness.postgres import Cluster
from harness.proxy import Proxy
from harness.shipper import ShipperError
from harness.writers import Writers
from localbq.client import Server

from torture import scenarios, workload
from torture.faults import FaultInjector
from torture.tokens import TokenServer, make_certificate

VARIANTS = [
    "merge-stream-wal2bq",
    "append-load-pgoutput",
    "upsert-stream-wal2bq",
    "merge-load-wal2bq",
    "merge-stream-pgoutput",
    "append-stream-wal2bq",
    "upsert-stream-pgoutput",
    "merge-load-pgoutput",
    "append-load-wal2bq",
    "append-stream-pgoutput",
]
ROUND_SECONDS = 30 * TIMEOUT_FACTOR
FAULTS_BETWEEN_RECOVERIES = 25
FAULTS_DURING_RESUMED_COPY = 10


class DataLossError(Exception):
    """BigQuery shows a state that the source never had, or is missing a committed change."""


class Round:
    """One database and one project, with a proxy on each of the shipper's connections."""

    def __init__(self, stack: ExitStack, cluster: Cluster, server: Server, variant: str, seed: int) -> None:
        mode, transport, decoder = variant.split("-")
        self.seed, self.has_log, self.audit_count = seed, mode != "upsert", 0
        database, bigquery = cluster.create_database(), BigQueryFixture.create_local(server)
        stack.callback(database.drop)
        stack.callback(bigquery.close)
        ports = {"PostgreSQL": cluster.port, "REST": urlsplit(server.url).port, "gRPC": urlsplit(server.grpc_url).port}
        proxies = {service_name: stack.enter_context(Proxy(port or 0)) for service_name, port in ports.items()}
        tokens = stack.enter_context(TokenServer(bigquery.control))
        self.pipeline = stack.enter_context(
            Pipeline(database, bigquery, mode=mode, transport=transport, decoder=decoder)
        )
        self.pipeline.configure(
            source=database.conninfo(port=proxies["PostgreSQL"].port),
            endpoint=f"https://127.0.0.1:{proxies['REST'].port}",
            grpc_endpoint=f"https://127.0.0.1:{proxies['gRPC'].port}",
            freshness="2s",
        )
        self.pipeline.environment["GCE_METADATA_HOST"] = tokens.host
        self.injector = FaultInjector(self.pipeline, proxies, tokens, random.Random(seed))
        self.audit_query = ""

    def run(self, seconds: float) -> None:
        schema, steps = workload.build_workload(self.pipeline.settings["mode"])
        self.pipeline.source.run_script(schema)
        with Writers(self.pipeline.source, *steps, seed=self.seed, delay=0.05), self.auditing():
            self.injector.kill_during_first_copy()
            self.wait_for_recovery()
            deadline = time.monotonic() + seconds
            for number in itertools.count(1):
                self.injector.inject_random_fault()
                time.sleep(0.15)
                if time.monotonic() > deadline:
                    break
                if number % FAULTS_BETWEEN_RECOVERIES == 0:
                    self.wait_for_recovery()
        self.injector.kill_all()
        self.injector.release_expired()
        self.check_final_state()

    def run_scenarios(self) -> None:
        self.pipeline.configure(copy_rate=scenarios.COPY_RATE)
        self.pipeline.source.run_script(scenarios.build_schema(self.pipeline.settings["mode"]))
        round_scenarios = scenarios.Scenarios(self.injector, self.seed)
        with Writers(self.pipeline.source, scenarios.edit_rows, seed=self.seed, delay=0.2):
            round_scenarios.repair_drifted_table()
            round_scenarios.interrupt_copy()
            for _ in range(FAULTS_DURING_RESUMED_COPY):
                self.injector.inject_random_fault()
                time.sleep(0.15)
        self.injector.kill_all()
        self.injector.release_expired()
        self.check_replicas()

    def wait_for_recovery(self) -> None:
        """With no new fault, the shipper must recover without intervention."""
        self.injector.release_expired()
        target_tick = self.pipeline.source.fetch_value("SELECT n FROM ticker")

        def assert_caught_up() -> None:
            self.injector.supervise()
            ticks = self.pipeline.select("public.ticker", "live_view" if self.has_log else "replica", "n")
            assert ticks and ticks[0][0] >= target_tick, f"the ticker is at {ticks}, expected at least {target_tick}"
            assert self.audit_count or not self.has_log, "the bank's tables have never been current"

        wait_until_passes(assert_caught_up, 180)

    @contextmanager
    def auditing(self) -> Iterator[None]:
        done = threading.Event()

        def audit_until_done() -> None:
            while self.has_log and not done.wait(0.3):
                self.audit()

        with ThreadPoolExecutor() as pool:
            auditor = pool.submit(audit_until_done)
            try:
                yield
            finally:
                done.set()
                auditor.result()

    def audit(self) -> None:
        try:
            self.audit_query = self.audit_query or bank.build_audit_query(self.pipeline)
            ((current, checking, savings),) = self.pipeline.bigquery.fetch_rows(self.audit_query)
        except AssertionError:
            if self.audit_count:
                raise
            self.audit_query = ""
            return
        if current == len(bank.TABLES):
            self.audit_count += 1
            if (checking or 0) + (savings or 0) != bank.TOTAL:
                raise DataLossError(f"a read of the live views found {checking} + {savings} instead of {bank.TOTAL}")

    def check_replicas(self) -> None:
        self.pipeline.run_once()
        try:
            self.pipeline.assert_replicated()
        except AssertionError as difference:
            raise DataLossError(str(difference)) from None

    def check_final_state(self) -> None:
        self.check_replicas()
        if self.has_log:
            self.audit()
            self.check_log()

    def check_log(self) -> None:
        """A gap in the ticks is allowed only if a new copy follows it."""
        rows = self.pipeline.select("public.ticker", "log_table", "DISTINCT n, _op", "WHERE n IS NOT NULL")
        copied = {n for n, op in rows if op == "copy"}
        for before, after in itertools.pairwise(sorted({n for n, _ in rows})):
            if after != before + 1 and after not in copied:
                raise DataLossError(f"the log is missing ticks {before + 1} to {after - 1}")


def run_rounds(variants: list[str], seed: int, seconds: float, faults: int, has_scenarios: bool) -> None:
    hit_counts: Counter[str] = Counter()
    with (
        tempfile.TemporaryDirectory() as keys,
        Server(*make_certificate(Path(keys))) as server,
        Cluster(workload.SETTINGS) as cluster,
    ):
        deadline = time.monotonic() + seconds
        for number, variant in enumerate(itertools.cycle(variants)):
            remaining_seconds = deadline - time.monotonic()
            is_complete = (has_scenarios or hit_counts.total() >= faults) and number >= len(variants)
            if is_complete or number > 0 and remaining_seconds < ROUND_SECONDS / 3:
                break
            with ExitStack() as stack:
                current_round = Round(stack, cluster, server, variant, seed + number)
                try:
                    if has_scenarios:
                        current_round.run_scenarios()
                    else:
                        current_round.run(min(remaining_seconds, ROUND_SECONDS))
                except DataLossError, AssertionError, ShipperError:
                    print(
                        current_round.pipeline.describe_shippers(),
                        f"\nFailed: --variant {variant} --seed {seed + number}{' --scenarios' * has_scenarios}",
                        flush=True,
                    )
                    raise
            hit_counts += current_round.injector.hit_counts
            fault_count, audit_count = current_round.injector.hit_counts.total(), current_round.audit_count
            print(f"{variant:24} {fault_count:4} faults, {audit_count:4} audits, nothing lost", flush=True)
    assert hit_counts, "no fault was triggered"
    for name, count in sorted(hit_counts.items()):
        print(f"{count:6}  {name}")
    print(f"{hit_counts.total():6}  faults in total, nothing lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1800, help="start no round after this long")
    parser.add_argument("--faults", type=int, default=1000, help="stop at this many, once each variant has run")
    parser.add_argument("--variant", action="append", choices=VARIANTS)
    parser.add_argument("--scenarios", action="store_true", help="for each variant, one repair and one resumed copy")
    options = parser.parse_args()
    try:
        run_rounds(options.variant or VARIANTS, options.seed, options.seconds, options.faults, options.scenarios)
    except DataLossError as loss:
        sys.exit(f"LOST: {loss}")


if __name__ == "__main__":
    main()
