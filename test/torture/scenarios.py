"""The repair of a drifted table, and an interrupted copy, each while its table is written and altered."""

import random
import time
from collections.abc import Callable

from harness.drift import get_writable_table
from harness.polling import wait_until_passes
from harness.shipper import EXIT_NOT_CURRENT, EXIT_RETRY, Shipper, ShipperError
from harness.writers import Connection
from localbq.client import Fault

from torture.faults import FaultInjector

# A copy of archive takes about four seconds at this rate, in chunks of one or two pages.
COPY_RATE = "150kB/s"
ROW_COUNTS = {"ledger": 40, "archive": 260}
MAX_DRIFTED_SERIAL = 8
TIMEOUT_SECONDS = 180
MAX_ATTEMPTS = 8
READERS = """
    FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'wal2bq'
    AND backend_type = 'client backend' AND backend_xmin IS NOT NULL AND query ~ 'archive|SAVEPOINT'
"""
BODY = "(SELECT string_agg(md5(g || '-' || i), '') FROM generate_series(1, 70) i)"
FILL = f"INSERT INTO {{table}} (id, serial, edition, body) SELECT g, g, 0, {BODY} FROM generate_series(1, {{count}}) g"
KEY_CHANGES = "UPDATE {table} SET id = id + 100000 WHERE serial % 3 = 0"
# One of these runs between two passes of the copy, and one between the repair's snapshot and its commit.
DISTURBANCES = {
    "key changes": KEY_CHANGES,
    "TRUNCATE": f"TRUNCATE {{table}}; {FILL} WHERE g % 3 < 2; {KEY_CHANGES}",
    "ADD COLUMN": f"ALTER TABLE {{table}} ADD IF NOT EXISTS added int DEFAULT 7; {KEY_CHANGES}",
    "DROP COLUMN": f"ALTER TABLE {{table}} DROP IF EXISTS spare; {KEY_CHANGES}",
    "CLUSTER": f"{KEY_CHANGES}; CLUSTER {{table}} USING {{table}}_pkey",
}


def build_schema(mode: str) -> str:
    """The fault injector rewrites scratch."""
    statements = ["CREATE TABLE scratch (id int PRIMARY KEY, n int)", "INSERT INTO scratch VALUES (1, 1)"]
    for table, count in ROW_COUNTS.items():
        statements += [
            f"CREATE TABLE {table} (id int PRIMARY KEY, serial int, edition int, spare int, body text)",
            f"ALTER TABLE {table} SET (fillfactor = 10), ALTER body SET STORAGE EXTERNAL",
            f"ALTER TABLE {table} REPLICA IDENTITY {'FULL' if mode == 'upsert' else 'DEFAULT'}",
            FILL.format(table=table, count=count),
        ]
    return ";".join(statements) + ";"


def edit_rows(connection: Connection, rng: random.Random) -> None:
    """No update sends the body, except in upsert mode. There it ends a row's drift, so the odd rows get none."""
    table = rng.choice(list(ROW_COUNTS))
    assignment = "id = id + 1000" if rng.random() < (0.05 if table == "ledger" else 0.5) else "edition = edition + 1"
    connection.execute(f"UPDATE {table} SET {assignment} WHERE serial = %s", [rng.randrange(0, ROW_COUNTS[table], 2)])


class Scenarios:
    """Neither checks a table itself: the round ends with a comparison of all."""

    def __init__(self, injector: FaultInjector, seed: int) -> None:
        self.injector, self.pipeline, self.rng = injector, injector.pipeline, injector.rng
        names = list(DISTURBANCES)
        self.disturbances = {"ledger": names[seed % len(names)], "archive": names[(seed + 2) % len(names)]}

    def wait_until(self, condition: Callable[[], object], description: str) -> None:
        def check() -> None:
            self.injector.supervise()
            self.injector.release_expired(time.monotonic())
            assert condition(), f"timed out waiting for {description}"

        wait_until_passes(check, TIMEOUT_SECONDS)

    def wait_until_current(self, table: str) -> None:
        self.wait_until(
            lambda: (
                self.pipeline.get_slot_value("active") and self.pipeline.get_table(f"public.{table}").state == "current"
            ),
            f"{table} to be current",
        )

    def wait_for_exit(self, command: Shipper) -> bool:
        """Returns whether the command has succeeded."""
        self.wait_until(lambda: command.exit_code is not None, f"{command.arguments[0]} to exit")
        if command.exit_code not in (0, EXIT_NOT_CURRENT, EXIT_RETRY):
            raise ShipperError(f"failed on a transient error: {command.describe()}")
        return command.exit_code == 0

    def disturb(self, table: str, phase: str) -> None:
        name = self.disturbances[table]
        self.pipeline.source.run_script(DISTURBANCES[name].format(table=table, count=ROW_COUNTS[table]))
        self.injector.hit_counts[f"{name} {phase}"] += 1
        if self.rng.random() < 0.5:
            self.injector.kill_all()
            self.injector.hit_counts[f"kill -9 {phase}"] += 1

    def corrupt_ledger(self) -> None:
        """It deletes no row, since the shipper would notice that."""
        self.wait_until_current("ledger")
        self.injector.kill_all()
        self.injector.release_expired()
        stored = get_writable_table(self.pipeline, "public.ledger")
        extra = "-1 AS id, '-1' AS _key, CONCAT(_pos, '0') AS _pos"
        self.pipeline.bigquery.query(f"""
            UPDATE {stored} SET body = 'drifted' WHERE body IS NOT NULL AND serial <= {MAX_DRIFTED_SERIAL};
            INSERT INTO {stored} SELECT * REPLACE ({extra}) FROM {stored} WHERE id = 1
        """)
        self.wait_until_current("ledger")

    def spawn_repair(self) -> Shipper:
        if self.rng.random() < 0.5:
            return self.pipeline.spawn("verify", "public.ledger", "--repair")
        return self.pipeline.spawn("resync", "public.ledger", "--where", f"serial <= {MAX_DRIFTED_SERIAL}")

    def interrupt_repair(self) -> bool:
        """Returns whether a repair has reached its commit."""
        control = self.injector.control
        fault_id = control.inject(Fault("stall", op="jobs.query", sql=r"COUNT\(DISTINCT d\.k\)"))
        command = self.spawn_repair()
        self.wait_until(lambda: control.holding(fault_id) or command.exit_code is not None, "the repair's commit")
        is_held = control.holding(fault_id) > 0
        if is_held:
            self.disturb("ledger", "before the commit of a repair")
            self.injector.fail_request()
            self.injector.corrupt_reply()
        control.release(fault_id)
        self.wait_for_exit(command)
        return is_held

    def repair_drifted_table(self) -> None:
        self.corrupt_ledger()
        assert any(self.interrupt_repair() for _ in range(MAX_ATTEMPTS)), "no repair has found the drift"
        for _ in range(MAX_ATTEMPTS):
            self.wait_until_current("ledger")
            if self.wait_for_exit(self.spawn_repair()):
                return
        raise AssertionError(f"ledger still differs after {MAX_ATTEMPTS} repairs")

    def try_interrupt_copy(self) -> bool:
        """Returns whether a pass has ended early, with progress in the journal."""
        source = self.pipeline.source
        self.wait_until_current("archive")
        copy_count = self.pipeline.get_table("public.archive").copies
        command = self.pipeline.spawn("resync", "public.archive")

        def is_copied() -> bool:
            return bool(self.pipeline.get_table("public.archive").copies > copy_count)

        def is_suspended() -> bool:
            return "% copied, waiting for a transaction" in (self.pipeline.get_table("public.archive").detail or "")

        is_midway = rf"SELECT count(*) {READERS} AND query ~ 'ctid >= ''\(([6-9]|\d\d),'"
        self.wait_until(lambda: source.fetch_value(is_midway) or is_copied(), "the copy to read some pages")

        # The next pass waits for this transaction.
        with source.connect() as blocker, blocker.transaction():
            blocker.execute("SELECT pg_current_xact_id()")
            source.execute(f"SELECT pg_terminate_backend(pid) {READERS}")
            self.wait_until(lambda: is_suspended() or is_copied(), "the copy to be suspended")
            self.wait_for_exit(command)
            if is_copied():
                return False
            self.disturb("archive", "between two passes of a copy")
        return True

    def interrupt_copy(self) -> None:
        """The copy continues during the random faults that follow."""
        assert any(self.try_interrupt_copy() for _ in range(MAX_ATTEMPTS)), "every copy ended in its first pass"
