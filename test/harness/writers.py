"""Threads that keep changing a database while a test does something else."""

import random
import threading
from collections.abc import Callable
from typing import Any

import psycopg

from harness.polling import wait_until
from harness.postgres import Database

Connection = psycopg.Connection[Any]
Step = Callable[[Connection, random.Random], None]


class Writers:
    """Runs each step in a loop, one transaction per call, retrying after deadlocks and server restarts."""

    def __init__(self, database: Database, *steps: Step, seed: int = 1, delay: float = 0.01) -> None:
        self.commit_count = 0
        self._database = database
        self._delay = delay
        self._stopping = threading.Event()
        self._failures: list[Exception] = []
        self._threads = [
            threading.Thread(target=self._run, args=(step, random.Random(f"{seed}/{index}")))
            for index, step in enumerate(steps)
        ]

    def __enter__(self) -> Writers:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if self._failures:
            raise self._failures[0]

    def await_commits(self, count: int) -> None:
        target_count = self.commit_count + count
        wait_until(lambda: self.commit_count >= target_count or self._failures, f"{count} more commits")

    def _run(self, step: Step, rng: random.Random) -> None:
        while not self._stopping.wait(self._delay):
            try:
                with self._database.connect() as connection:
                    connection.prepare_threshold = None
                    while not self._stopping.wait(self._delay):
                        with connection.transaction():
                            step(connection, rng)
                        self.commit_count += 1
            except psycopg.OperationalError:
                continue
            except Exception as failure:
                self._failures.append(failure)
                return
