"""Random writes, DDL and faults in PostgreSQL and in BigQuery, for a pipeline that connects as an unprivileged role."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

from harness.bigquery import BigQueryError
from harness.compare import Expectation
from harness.pipeline import Pipeline
from localbq.client import Fault
from psycopg import errors

DAY = 86400
CLOCK_OFFSET_DAYS = 4000
REJECTED_LABEL = "poison"
COLUMNS = "id int PRIMARY KEY, label text, body text"

# account is the only table that upsert mode accepts, and reading is an inheritance parent.
INITIAL_TABLES = ("account", "orders", "keyless", "reading")
SETUP_SQL = f"""
    CREATE SCHEMA chunks;
    CREATE TABLE account ({COLUMNS});
    CREATE TABLE orders ({COLUMNS});
    CREATE TABLE keyless (id int, label text, body text);
    CREATE TABLE reading ({COLUMNS});
    CREATE TABLE heartbeat (id int PRIMARY KEY);
    ALTER TABLE account REPLICA IDENTITY FULL;
    ALTER TABLE keyless REPLICA IDENTITY FULL;
"""
SELECTED_TABLES_SQL = """
    SELECT 'public.' || relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1
"""
UNSELECTED_TREE_SQL = """
    WITH RECURSIVE tree(oid) AS (
        SELECT %s::regclass::oid
        UNION SELECT c.oid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
        WHERE c.relnamespace <> 'public'::regnamespace)
    SELECT string_agg(oid::text, ', ') FROM tree
"""


@dataclass(frozen=True)
class Cause:
    """A standing fault of a table. One that is not blocking may or may not make the table unhealthy."""

    description: str
    repair_sql: str
    is_blocking: bool


class RandomFaults:
    """Applies random steps, records them in `history`, and tracks the causes that stand."""

    def __init__(self, pipeline: Pipeline, rng: random.Random, decoder: str, publication: str | None) -> None:
        self.pipeline, self.rng, self.source, self.bigquery = pipeline, rng, pipeline.source, pipeline.bigquery
        self.user_publication = publication
        self.has_managed_publication = decoder == "pgoutput" and publication is None
        self.role = self.source.cluster.create_role("REPLICATION")
        self.history: list[str] = []
        self.causes: dict[str, Cause] = {}
        self.children: list[str] = []
        self.detached_children: list[str] = []
        self.new_tables: list[str] = []
        self.extra_columns: dict[str, list[str]] = {table: [] for table in INITIAL_TABLES}
        self.modes = {table: rng.choice(["merge", "merge", "append"]) for table in INITIAL_TABLES}
        self.counter = itertools.count(100)
        self.retention_days = 0
        self.has_started_service = False
        self.needs_restart = False
        self._create_source()
        self._configure(decoder)

    def _create_source(self) -> None:
        self.source.execute(f"{SETUP_SQL} GRANT CREATE ON DATABASE {self.source.name} TO {self.role}")
        self.source.execute(f"GRANT USAGE ON SCHEMA chunks TO {self.role}")
        if self.user_publication:
            self.source.execute(f"CREATE PUBLICATION {self.user_publication}")
        for table in (*INITIAL_TABLES, "heartbeat"):
            self.source.execute(f"ALTER TABLE {table} OWNER TO {self.role}; {self._build_publish_sql(table)}")
        for table in INITIAL_TABLES:
            self.source.execute(f"ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL; {self._build_insert(table, 4)}")

    def _configure(self, decoder: str) -> None:
        self.bigquery.control.configure(clock_offset=-CLOCK_OFFSET_DAYS * DAY)
        for pattern in ("*__log", "*public_account"):
            self.bigquery.control.inject(Fault("refuse_rows", table=pattern, marker=REJECTED_LABEL, count=None))
        self.pipeline.configure(
            source=self.source.conninfo(user=self.role),
            decoder=decoder,
            publication=self.user_publication,
            # Under a wildcard alone, a table that leaves the user's publication is deselected instead of blocked.
            tables=["public.*", *(f"public.{table}" for table in INITIAL_TABLES)],
        )
        self._configure_rules()

    def _configure_rules(self) -> None:
        rules = [
            {"table": f"public.{name}", "mode": mode, "log_retention_days": self.retention_days * (mode == "merge")}
            for name, mode in self.modes.items()
        ]
        self.pipeline.configure(rules=rules)

    def execute(self, statement: str) -> None:
        self.history.append(statement)
        self.source.execute(statement)

    def start_service(self) -> None:
        self.history.append("start the service")
        self.has_started_service = True
        self.pipeline.start()

    def kill_service(self) -> None:
        if self.pipeline.service is not None:
            self.history.append("kill -9 the service")
            self.pipeline.kill()

    def list_selected_tables(self) -> list[str]:
        return [name for (name,) in self.source.fetch_rows(SELECTED_TABLES_SQL)]

    def get_expectation(self, table: str) -> Expectation:
        """What SELECT returns, less the children that are selected themselves."""
        oids = self.source.fetch_value(UNSELECTED_TREE_SQL, [table])
        return Expectation(where=f"tableoid IN ({oids})", includes_children=True)

    def list_rejected_tables(self) -> list[str]:
        query = f"SELECT EXISTS (SELECT FROM {{}} WHERE label = '{REJECTED_LABEL}')"
        tables = [table for table in self.list_selected_tables() if table != "public.heartbeat"]
        return [table for table in tables if self.source.fetch_value(query.format(table))]

    def list_blocking_causes(self) -> list[str]:
        causes = [cause.description for cause in self.causes.values() if cause.is_blocking]
        return causes + [f"{table} has a rejected row" for table in self.list_rejected_tables()]

    def get_steps(self) -> dict[Callable[[], None], int]:
        """Each step with its weight."""
        return {
            self.write_rows: 6,
            self.alter_table: 4,
            self.add_cause: 4,
            self.repair_cause: 2,
            self.create_or_drop_table: 1,
            self.change_children: 4,
            self.write_rejected_row: 2,
            self.delete_object: 3,
            self.remove_log_rows: 2,
            self.apply_retention: 1,
            self.change_mode: 2,
        }

    def apply_random_step(self) -> None:
        steps = self.get_steps()
        self.rng.choices(list(steps), list(steps.values()))[0]()

    def _build_publish_sql(self, table: str) -> str:
        return f"ALTER PUBLICATION {self.user_publication} ADD TABLE ONLY {table};" if self.user_publication else ""

    def _build_unpublish_sql(self, table: str) -> str:
        """Covers the managed publication too, which the shipper may not have added the table to yet."""
        return f"""DO $$ DECLARE name name; BEGIN
            FOR name IN SELECT pubname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
                WHERE prrelid = '{table}'::regclass
            LOOP EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY {table}', name); END LOOP; END $$;"""

    def _build_body(self) -> str:
        return f"repeat('{next(self.counter)}', {self.rng.choice([1, 1500, 1500])})"

    def _build_insert(self, table: str, row_count: int = 1) -> str:
        rows = [f"({next(self.counter)}, 'new', {self._build_body()})" for _ in range(row_count)]
        return f"INSERT INTO {table} (id, label, body) VALUES {', '.join(rows)}"

    def _build_row_predicate(self, table: str) -> str:
        offset = f"{self.rng.randrange(100)} % greatest((SELECT count(*) FROM {table}), 1)"
        return f"WHERE id = (SELECT id FROM {table} ORDER BY id OFFSET {offset} LIMIT 1)"

    def _choose_writable_table(self) -> str:
        return self.rng.choice([*INITIAL_TABLES, *self.children, *self.detached_children, *self.new_tables])

    def _write(self, statement: str) -> None:
        try:
            self.execute(statement)
        except errors.ObjectNotInPrerequisiteState:
            self.history.append("-- rejected: the table is published and has no replica identity")

    def write_rows(self) -> None:
        for _ in range(self.rng.randint(1, 5)):
            table = self._choose_writable_table()
            where = self._build_row_predicate(table)
            statements = [
                self._build_insert(table, self.rng.randint(1, 3)),
                f"UPDATE {table} SET label = 'v{next(self.counter)}' {where}",
                f"UPDATE {table} SET id = {next(self.counter)} {where}",
                f"UPDATE {table} SET body = {self._build_body()} {where}",
                f"DELETE FROM {table} {where}",
            ]
            self._write("; ".join(self.rng.choices(statements, [3, 3, 2, 1, 2])))

    def write_rejected_row(self) -> None:
        table = self.rng.choice([*INITIAL_TABLES, *self.children])
        assignments = self.rng.choice(["", f", id = {next(self.counter)}", f", body = {self._build_body()}"])
        self._write(f"UPDATE {table} SET label = '{REJECTED_LABEL}'{assignments} {self._build_row_predicate(table)}")

    def alter_table(self) -> None:
        table = self.rng.choice(INITIAL_TABLES)
        columns, new_column = self.extra_columns[table], f"c{next(self.counter)}"
        # A detached child must keep its parent's columns in order to be attached again.
        if table == "reading":
            while self.detached_children:
                self.execute(f"DROP TABLE {self.detached_children.pop()}")
        kind = self.rng.choice(["add", "add", "vacuum", "truncate", *(["rename", "drop", "retype"] if columns else [])])
        if kind == "add":
            columns.append(new_column)
            default = self.rng.choice(["", "DEFAULT 7", "DEFAULT (random() * 1000)::int"])
            self.execute(f"ALTER TABLE {table} ADD {new_column} int {default}")
        elif kind == "rename":
            self.execute(f"ALTER TABLE {table} RENAME {columns.pop(0)} TO {new_column}")
            columns.append(new_column)
        elif kind == "drop":
            self.execute(f"ALTER TABLE {table} DROP {columns.pop(0)}")
        elif kind == "retype":
            self.execute(f"ALTER TABLE {table} ALTER {columns[0]} TYPE bigint USING {columns[0]} + 1")
        elif kind == "vacuum":
            self.execute(f"VACUUM FULL {table}")
        else:
            self.execute(f"TRUNCATE {self.rng.choice(['', 'ONLY'])} {table}; {self._build_insert(table, 2)}")

    def _list_possible_causes(self, table: str) -> list[tuple[str, str, bool]]:
        """The statement, its repair, and whether it blocks the table."""
        alter, role = f"ALTER TABLE ONLY {table}", self.role
        unpublish, publish = self._build_unpublish_sql(table), self._build_publish_sql(table)
        causes = [
            (f"REVOKE SELECT ON {table} FROM {role}", f"GRANT SELECT ON {table} TO {role}", True),
            (
                f"{alter} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
                f"{alter} DISABLE ROW LEVEL SECURITY",
                True,
            ),
            (f"LOCK {table}; {unpublish} {alter} SET UNLOGGED", f"{alter} SET LOGGED; {publish}", True),
        ]
        if self.user_publication or self.has_managed_publication:
            causes.append((unpublish, publish or "SELECT", bool(self.user_publication)))
        if table != "account":
            identity = "FULL" if table == "keyless" else "DEFAULT"
            repair = f"{alter} REPLICA IDENTITY {identity}"
            causes.append((f"{alter} REPLICA IDENTITY NOTHING", repair, self.has_managed_publication))
        if table in ("orders", "reading"):
            repair = f"{alter} ADD PRIMARY KEY (id)"
            causes.append((f"{alter} DROP CONSTRAINT {table}_pkey", repair, self.has_managed_publication))
        return causes

    def add_cause(self) -> None:
        table = self.rng.choice(INITIAL_TABLES)
        if table in self.causes:
            return
        statement, repair_sql, is_blocking = self.rng.choice(self._list_possible_causes(table))
        self.execute(statement)
        self.causes[table] = Cause(statement, repair_sql, is_blocking)
        self._write(self._build_insert(table))
        self._write(f"DELETE FROM {table} {self._build_row_predicate(table)}")

    def repair_cause(self) -> None:
        if self.causes:
            self.execute(self.causes.pop(self.rng.choice(list(self.causes))).repair_sql)

    def repair_all_causes(self) -> None:
        while self.causes:
            self.repair_cause()
        for table in self.list_rejected_tables():
            statement = self.rng.choice([f"UPDATE {table} SET label = 'valid'", f"DELETE FROM {table}"])
            self.execute(f"{statement} WHERE label = '{REJECTED_LABEL}'")

    def create_or_drop_table(self) -> None:
        if self.new_tables:
            self.causes.pop(self.new_tables[0], None)
            self.execute(f"DROP TABLE {self.new_tables.pop()}")
            return
        self.new_tables.append("extra")
        self.execute(
            f"CREATE TABLE extra ({COLUMNS}); {self._build_insert('extra')}; {self._build_publish_sql('extra')}"
        )
        self.causes["extra"] = Cause("extra is unreadable", f"ALTER TABLE extra OWNER TO {self.role}", True)

    def change_children(self) -> None:
        kinds = ["create"] * 2 * (len(self.children) < 3)
        kinds += ["drop", "detach", "truncate"] * bool(self.children) + ["attach"] * 2 * bool(self.detached_children)
        kind = self.rng.choice(kinds)
        if kind == "create":
            child = f"{self.rng.choice(['chunks', 'chunks', 'public'])}.reading{next(self.counter)}"
            self.children.append(child)
            self.execute(
                f"CREATE TABLE {child} (PRIMARY KEY (id)) INHERITS (reading); ALTER TABLE {child} OWNER TO {self.role};"
                f"{self._build_publish_sql(child)} {self._build_insert(child, 2)}"
            )
        elif kind == "attach":
            self.children.append(self.detached_children.pop())
            self.execute(f"ALTER TABLE {self.children[-1]} INHERIT reading")
        elif kind == "truncate":
            self.execute(f"TRUNCATE {self.rng.choice(self.children)}")
        elif kind == "drop":
            self.execute(f"DROP TABLE {self.children.pop(self.rng.randrange(len(self.children)))}")
        else:
            self.detached_children.append(self.children.pop(self.rng.randrange(len(self.children))))
            self.execute(f"ALTER TABLE {self.detached_children[-1]} NO INHERIT reading")

    def _find_object(self, table: str, suffix: str) -> str | None:
        """The suffix "" is the replica. Returns None if the object does not exist."""
        base_name = f"public_{table}"
        dataset = self.pipeline.changes_dataset if suffix else self.pipeline.settings["dataset"]
        return f"{dataset}.{base_name}{suffix}" if base_name + suffix in self.bigquery.list_tables(dataset) else None

    def delete_object(self) -> None:
        suffix = self.rng.choice(["", "", "__log", "__mark", "__live", "__history"])
        self._delete_object(self.rng.choice(INITIAL_TABLES), suffix)

    def _delete_object(self, table: str, suffix: str) -> None:
        if name := self._find_object(table, suffix):
            self.history.append(f"BigQuery: delete {name}")
            self.bigquery.delete_table(name)
            self.needs_restart = True

    def remove_log_rows(self) -> None:
        table = self.rng.choice(INITIAL_TABLES)
        name = self._find_object(table, "__log")
        condition = self.rng.choice(["TRUE", "_op = 'delete'", "_op = 'update'", "MOD(id, 3) = 0", None, None])
        if name is None:
            return
        # After a crash, duplicates can hide a small loss from append mode until its daily proof.
        if condition is not None and self.modes[table] == "append" and self.has_started_service:
            condition = "TRUE"
        log = self.bigquery.quote(name)
        self.needs_restart = True
        if condition is not None:
            self._query(f"DELETE FROM {log} WHERE {condition}")
            return
        self._query(f"ALTER TABLE {log} SET OPTIONS (partition_expiration_days = 7)")
        self._advance_clock(10)
        self._query(f"ALTER TABLE {log} SET OPTIONS (partition_expiration_days = NULL)")

    def _query(self, statement: str) -> None:
        self.history.append(f"BigQuery: {statement}")
        try:
            self.bigquery.query(statement)
        except BigQueryError as error:
            if "concurrent" not in str(error):
                raise
            self.history.append("-- rejected: it conflicts with one of the shipper's statements")

    def _advance_clock(self, day_count: int) -> None:
        self.history.append(f"BigQuery: advance the clock by {day_count} days")
        self.bigquery.control.advance(day_count * DAY)

    def apply_retention(self) -> None:
        self._advance_clock(40)
        self.history.append("configure log_retention_days = 30")
        self.retention_days = 30
        self._configure_rules()
        self.needs_restart = True

    def change_mode(self) -> None:
        table = self.rng.choice(["account", *INITIAL_TABLES])
        modes = ["merge", "append", *(["upsert"] * 2 if table == "account" else [])]
        self.modes[table] = self.rng.choice([mode for mode in modes if mode != self.modes[table]])
        self.history.append(f"configure the mode of {table} = {self.modes[table]}")
        # Upsert mode rejects a replica that lacks the primary key, and asks for its deletion.
        if self.modes[table] == "upsert":
            self.kill_service()
            self._delete_object(table, "")
        self._configure_rules()
        self.needs_restart = True
