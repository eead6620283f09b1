"""Runs one query job: a statement or a script, with its variables, temporary tables and transaction."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..data import clock
from ..data.database import Connection
from ..data.project import Project, get_project
from ..data.rules import Resource
from ..data.table import Table, tick
from ..data.types import BOOL, STRING, Type
from ..errors import ApiError, invalid, invalid_query, make_named_error, unsupported
from . import ddl, dml
from .billing import Bill, bill_reads
from .binding import Bound, Names, get_output_fields
from .pruning import Reads
from .script import Script, Statement
from .translate import Translator

MAX_TABLES_IN_TRANSACTION = 100
MAX_VARIABLE_BYTES = 2**20


@dataclass
class Outcome:
    """The result of the last statement, and the cost of all."""

    statement_type: str = "SCRIPT"
    fields: list[Resource] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    counts: dml.Counts | None = None
    processed: int = 0
    billed: int = 0
    table_scan_count: int = 0


@dataclass
class Options:
    dry_run: bool = False
    observer: bool = False
    maximum_billed: int | None = None
    before_statement: Callable[[str], None] = lambda text: None


@dataclass
class _Transaction:
    temporary_before: dict[str, Table]
    changed: set[Table] = field(default_factory=set)
    locked_tables: set[Table] = field(default_factory=set)
    mutated: set[Table] = field(default_factory=set)


class Session:
    def __init__(self, project: Project, script: Script, names: Names, options: Options) -> None:
        self._project, self._script, self._names, self._options = project, script, names, options
        self._db = Connection()
        self._transaction: _Transaction | None = None
        self._is_script = False
        self.has_row_policy = False
        self.outcome = Outcome()

    def run(self) -> None:
        with self._db:
            try:
                statements = self._script.statements()
                self._is_script = len(statements) > 1 or statements[0].kind not in ("SQL", "VIEW")
                if not (self._is_script and self._options.dry_run):
                    self._block(statements)
            finally:
                if self._transaction:
                    self._end_transaction(commit=False)
        if self._is_script:
            self.outcome.statement_type, self.outcome.counts = "SCRIPT", None

    def _block(self, statements: tuple[Statement, ...]) -> bool:
        """False once the script has returned."""
        for statement in statements:
            self._options.before_statement(self._script.original(statement.text))
            self._simulate_latency(statement)
            match statement.kind:
                case "RETURN":
                    return False
                case "RAISE":
                    raise invalid_query(self._evaluate(statement.text, STRING)[1])
                case "IF":
                    if not self._block(
                        statement.then if self._evaluate(statement.text, BOOL)[1] else statement.otherwise
                    ):
                        return False
                case "DECLARE":
                    self._declare(statement)
                case "SET" | "SET_STRUCT":
                    self._set(statement)
                case "VIEW":
                    self._execute(f"{statement.header} SELECT 1 AS x", view_query=self._script.original(statement.text))
                case _:
                    self._execute(statement.text)
        return True

    def _simulate_latency(self, statement: Statement) -> None:
        """A procedural statement starts a child job only if it reads a table."""
        is_child_job = statement.kind in ("SQL", "VIEW") or "FROM" in statement.text.upper().split()
        if is_child_job and not (self._options.observer or self._options.dry_run):
            time.sleep(self._project.statement_seconds)

    def _declare(self, statement: Statement) -> None:
        declared = self._evaluate(f"CAST(NULL AS {statement.header})", None) if statement.header else None
        value = (
            declared if declared and not statement.text else self._evaluate(statement.text, declared and declared[0])
        )
        for name in statement.names:
            if name.lower() in self._names.variables:
                raise invalid_query(f"Variable '{name}' redeclaration")
            self._names.variables[name.lower()] = value

    def _set(self, statement: Statement) -> None:
        variables, names = self._names.variables, [name.lower() for name in statement.names]
        if undeclared := [name for name in names if name not in variables]:
            raise invalid_query(f"Undeclared variable: {undeclared[0]}")
        types = tuple(variables[name][0] for name in names)
        if statement.kind == "SET":
            assigned = [self._evaluate(statement.text, types[0])[1]]
        else:
            struct = self._evaluate(statement.text, Type("STRUCT", types, ("",) * len(types)))[1]
            assigned = list(struct.values()) if struct else [None] * len(types)
        if any(len(str(value)) > MAX_VARIABLE_BYTES for value in assigned):
            raise ApiError("resourcesExceeded", f"A variable exceeds the limit of {MAX_VARIABLE_BYTES} bytes")
        variables.update(zip(names, zip(types, assigned, strict=True), strict=True))

    def _evaluate(self, expression: str, type_: Type | None) -> tuple[Type, Any]:
        with self._bind_and_lock(f"SELECT ({expression}\n)", type_) as bound:
            translator = Translator(bound)
            self._charge(self._bill(translator))
            return bound.statement.output_column_list[0].column.type, self._db.run(translator.query())[0][0]

    @contextmanager
    def _bind_and_lock(self, text: str, result_type: Type | None = None) -> Iterator[Bound]:
        """Analysis is slow, so it is done before taking the lock, and again only if a definition has changed."""
        if not self._transaction:
            self._names.now = self._project.clock.now()
        definitions = self._project.definitions
        bound = self._names.bind(self._script, text, result_type)
        with self._project.lock:
            yield (
                bound if definitions == self._project.definitions else self._names.bind(self._script, text, result_type)
            )

    def _bill(self, translator: Translator) -> Bill:
        reads = Reads(translator).statement(translator.bound.statement)
        self.outcome.table_scan_count = max(self.outcome.table_scan_count, len(reads))
        for read in reads:
            columns = [column for index, column in enumerate(read.source.columns) if index in read.columns]
            if not self._options.observer and self._project.is_restricted(read.source.table, columns):
                raise unsupported(f"a masked or filtered read of {read.source.table}")
            self.has_row_policy |= read.source.table.short_name in self._project.row_policy_tables
            if read.source.table.changes:
                read.source.table.changes.apply_if_due()
        if self._project.estimates_ignore_clustering and (self._options.dry_run or self._options.maximum_billed):
            estimate = bill_reads(self._db, reads, ignores_clustering=True)
            self._check_limit(estimate)
            if self._options.dry_run:
                return estimate
        bill = bill_reads(self._db, reads)
        self._check_limit(bill)
        return bill

    def _check_limit(self, bill: Bill) -> None:
        limit = self._options.maximum_billed
        if limit is not None and bill.billed > limit:
            message = f"Query exceeded limit for bytes billed: {limit}. {bill.billed} or higher required."
            raise ApiError("bytesBilledLimitExceeded", message)

    def _charge(self, bill: Bill) -> None:
        self.outcome.processed += bill.processed
        self.outcome.billed += 0 if self._options.dry_run else bill.billed

    def _execute(self, text: str, view_query: str = "") -> None:
        outcome = self.outcome = Outcome(
            processed=self.outcome.processed, billed=self.outcome.billed, table_scan_count=self.outcome.table_scan_count
        )
        with self._bind_and_lock(text) as bound:
            translator = Translator(bound)
            node = translator.bound.statement
            if node.kind in dml.KINDS:
                self._run_dml(translator)
                return
            bill = self._bill(translator)
            if node.kind == "QueryStmt":
                self._run_query(translator)
            elif node.kind in ddl.KINDS:
                self._run_ddl(translator, bill, view_query)
            elif node.kind == "AssertStmt":
                outcome.statement_type = "ASSERT"
                if not self._options.dry_run and not self._db.run(f"SELECT {translator.expr(node.expression)}")[0][0]:
                    raise invalid_query(node.description or "Assertion failed")
            elif node.kind in ("BeginStmt", "CommitStmt", "RollbackStmt"):
                self._control_transaction(node.kind)
            else:
                raise unsupported(f"the statement {node.kind}")
            self._names.row_count = None
            self._charge(bill)

    def _run_query(self, translator: Translator) -> None:
        outcome, node = self.outcome, translator.bound.statement
        outcome.statement_type, outcome.fields = "SELECT", get_output_fields(node)
        if len({field["name"].lower() for field in outcome.fields}) < len(outcome.fields):
            raise invalid_query("Duplicate column names in the result are not supported")
        outcome.types = [output.column.type for output in node.output_column_list]
        query = translator.query()
        outcome.rows = [] if self._options.dry_run else self._db.run(query)

    def _run_ddl(self, translator: Translator, bill: Bill, view_query: str) -> None:
        statement = ddl.Ddl(self._db, translator)
        self.outcome.statement_type = ddl.KINDS[translator.bound.statement.kind]
        if self._transaction and not statement.is_temporary:
            raise invalid_query("DDL statements on permanent entities are not supported in a transaction")
        if statement.is_temporary and not self._is_script:
            raise invalid("Use of CREATE TEMPORARY TABLE requires a script or session")
        if not self._options.dry_run:
            # A temporary table is as large as its smallest input; one-row inputs, being lookups, do not count.
            scales = [table.scale for table in bill.tables]
            if len(set(scales)) > 1:
                scales = [table.scale for table in bill.tables if table.measure(self._db)[0] > 1]
            statement.run(view_query, min(scales, default=1))
            for name, table in self._names.temporary.items():
                self._project.check_key(table.resource.get("encryptionConfiguration"), f"Temporary table {name}")

    def _run_dml(self, translator: Translator) -> None:
        node, statement = translator.bound.statement, dml.Dml(translator)
        table = statement.table
        self.outcome.statement_type = dml.KINDS[node.kind]
        if self._options.dry_run:
            self._charge(self._bill(translator))
            return
        self._admit_dml(table, dml.mutates(node))
        with self._db.atomic():
            bill = self._bill(translator)
            counts = statement.run(self._db, bill, self._transaction is not None)
            self._check_limit(bill)
        if counts.updated or counts.deleted:
            if self._transaction:
                self._transaction.mutated.add(table)
            else:
                table.mutated = tick()
        table.touch()
        self.outcome.counts, self._names.row_count = counts, counts.total
        self._charge(bill)

    def _admit_dml(self, table: Table, mutates: bool) -> None:
        """Checks a DML statement against the quotas and the concurrent transactions."""
        if table.is_temporary:
            return
        project, transaction = get_project(table.project), self._transaction
        if not self._options.observer:
            project.quotas.consume(clock.DML_STATEMENTS, table.short_name)
            project.consume_update_quota(table.dataset, table.name, enforce=False)
        if not transaction:
            columns = table.columns
            if mutates:
                self._project.wait_for_transaction(table)
            if table.columns is not columns:
                raise make_named_error("concurrentUpdate", str(table))
            return
        transaction.changed.add(table)
        if len(transaction.changed) > MAX_TABLES_IN_TRANSACTION:
            raise ApiError("resourcesExceeded", f"A transaction can change {MAX_TABLES_IN_TRANSACTION} tables at most")
        if mutates:
            if table.mutator not in (None, self) or table.mutated > self._names.snapshot:
                raise make_named_error("transactionAborted", str(table))
            table.mutator = self
            transaction.locked_tables.add(table)

    def _control_transaction(self, kind: str) -> None:
        if not self._is_script:
            raise invalid_query("Transaction control statements are supported only in scripts or sessions")
        if (kind == "BeginStmt") == (self._transaction is not None):
            raise invalid_query("Transactions cannot be nested, and COMMIT and ROLLBACK need an active one")
        if kind == "BeginStmt":
            self._db.begin()
            self._names.snapshot = tick()
            self._transaction = _Transaction(dict(self._names.temporary))
        else:
            self._end_transaction(commit=kind == "CommitStmt")

    def _end_transaction(self, commit: bool) -> None:
        assert self._transaction
        transaction, self._transaction = self._transaction, None
        self._names.snapshot = float("inf")
        with self._project.lock:
            for table in transaction.locked_tables:
                table.mutator = None
            self._project.lock.notify_all()
            self._db.end(commit)
            if commit:
                for table in transaction.mutated:
                    table.mutated = tick()
            else:
                self._names.temporary = transaction.temporary_before
