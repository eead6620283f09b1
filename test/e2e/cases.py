"""Cases: SQL files with a setup part and a changes part, after which the replica must equal the source.

WAL2BQ_CASES names another directory of cases, and WAL2BQ_CASE filters them by a glob pattern.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT
from harness.postgres import Database

EXTENSIONS = "CREATE EXTENSION citext; CREATE EXTENSION dblink; CREATE EXTENSION hstore;"


@dataclass(frozen=True)
class Case:
    """Each case has its own schema, so that many cases can share one database and one shipper."""

    schema: str
    description: str
    setup: str
    changes: str

    @property
    def alters_database(self) -> bool:
        return "database of its own" in self.description

    def set_up(self, database: Database) -> None:
        self._run(database, f"CREATE SCHEMA {self.schema};\n{self.setup}")

    def apply_changes(self, database: Database) -> None:
        self._run(database, self.changes)

    def _run(self, database: Database, script: str) -> None:
        # search_path is set on the role, so that it also applies to connections that the script opens.
        database.execute(f"ALTER ROLE CURRENT_USER IN DATABASE {database.name} SET search_path = {self.schema}, public")
        database.run_script(script)


def load_cases() -> list[Case]:
    directory = Path(os.environ.get("WAL2BQ_CASES", ROOT / "test" / "cases"))
    cases = []
    for path in sorted(directory.glob(os.environ.get("WAL2BQ_CASE", "*") + ".sql")):
        description, setup, changes = re.split(r"^-- (?:setup|changes)\n", path.read_text(), flags=re.MULTILINE)
        cases.append(Case(path.stem.replace("-", "_"), description, setup, changes))
    assert cases, f"no case in {directory}"
    return cases
