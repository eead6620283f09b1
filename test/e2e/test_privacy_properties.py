"""Seeded random DDL, rule edits, mode changes, erasures and restarts expose no protected or erased value.

WAL2BQ_SEED overrides the seeds. An even seed uses the plugin, and an odd one pgoutput.
"""

import hashlib
import hmac
import json
import random
import re

import pytest
from harness.compare import Expectation
from harness.seeds import list_seeds
from harness.shipper import EXIT_NOT_CURRENT
from localbq.client import Fault

from e2e.privacy_model import UNSELECTED_TABLES, Entry, PolicyModel
from e2e.privacy_source import COLUMN_NAMES, CONTROL_COLUMN, KEY_COLUMN, RandomSource

SHORT_SEEDS = [0]
MODES = ["merge", "append", "upsert"]
TABLE_PATTERNS = ["public.*", "public.user_*", "public.item_*"]
UNMATCHED_RULE_PATTERN = re.compile(r'error: the rule for (\S+) hides "(\w+)" but matches no selected table')
MARKER_PATTERN = re.compile(r"(?:secret|plain)-\d{5}")
MARKER_OR_HASH_PATTERN = re.compile(rf"{MARKER_PATTERN.pattern}|[0-9a-f]{{64}}")


def run_random_step(rng, weights):
    rng.choices(list(weights), list(weights.values()))[0]()


class Scenario:
    def __init__(self, pipeline, seed):
        self.pipeline = pipeline
        self.rng = random.Random(seed)
        self.history = [f"-- WAL2BQ_SEED={seed}"]
        self.model = PolicyModel()
        self.hash_keys = []
        self.destination_rules = {}  # by table name
        decoder = ["wal2bq", "pgoutput"][seed & 1]
        self.source = RandomSource(self.execute, self.rng, self.model, decoder)
        self.configure(decoder=decoder, exclude_tables=[UNSELECTED_TABLES], mode="merge")
        self.configure(changes_dataset=pipeline.changes_dataset)
        self.rotate_hash_key()
        # Detects a value that is sent and scrubbed again before the next search.
        self.secret_fault = pipeline.bigquery.control.inject(Fault("refuse_rows", marker="secret-", count=None))

    def execute(self, statement):
        self.history.append(f"{statement};")
        self.pipeline.source.execute(statement)

    def configure(self, **settings):
        self.history.append(f"-- configure {json.dumps(settings)}")
        self.pipeline.configure(**settings)

    def create_initial_state(self):
        self.source.create_table("user_0")
        self.source.create_table("item_0")
        self.source.create_table(self.rng.choice(["user_1", "item_1"]), is_partitioned=True)
        for _ in range(2):
            self.source.create_partition()
        for _ in range(2):
            self.add_entry(is_permanent=True)

    def change_source(self):
        source = self.source
        weights = {
            source.insert_row: 8,
            source.update_row: 3,
            source.change_key: 3,
            source.delete_row: 2,
            source.rename_column: 4,
            source.swap_columns: 2,
            source.add_column: 2,
            source.drop_column: 2,
            source.create_table: 1,
            source.create_partition: 1,
            source.attach_child: 3,
            source.detach_child: 3,
            source.rename_table: 2,
            source.swap_tables: 2,
            source.drop_table: 0.5,
        }
        run_random_step(self.rng, weights)

    # Settings

    def configure_rules(self):
        rules = [{"table": entry.table_pattern, entry.setting: entry.column_names} for entry in self.model.entries]
        self.configure(rules=[*rules, *self.destination_rules.values()])

    def add_entry(self, is_permanent=False):
        table = self.rng.choice(self.source.tables)
        pattern = self.rng.choice([f"public.{table.name}", self.rng.choice(TABLE_PATTERNS)])
        names = [column.name for column in table.columns + table.dropped_columns if column.name != CONTROL_COLUMN]
        name = self.rng.choice(names or COLUMN_NAMES)
        setting = self.rng.choices(["exclude_columns", "hash_columns", "include_columns"], [2, 2, 1])[0]
        column_names = (name,)
        if name == KEY_COLUMN:
            setting = "hash_columns"
        elif setting == "include_columns":
            column_names = (*self.source.key_names, CONTROL_COLUMN, *self.rng.sample(COLUMN_NAMES, 3))
        entry = Entry(pattern, setting, column_names, is_permanent)

        # Two include_columns that match one table add up, so the second would end protections.
        if not any(other == entry or other.setting == setting == "include_columns" for other in self.model.entries):
            self.model.add_entry(entry)
            self.configure_rules()

    def remove_entry(self):
        if entries := [entry for entry in self.model.entries if not entry.is_permanent]:
            self.model.remove_entry(self.rng.choice(entries))
            self.configure_rules()

    def reorder_rules(self):
        self.rng.shuffle(self.model.entries)
        self.configure_rules()

    def rotate_hash_key(self):
        self.hash_keys.append(f"key number {len(self.hash_keys)}, of thirty-two bytes or more")
        self.configure(hash_key=self.hash_keys[-1])

    def change_mode(self):
        """Upserts need a primary key in the replica, and then forbid DML on it, so they get a dataset of their own."""
        old_mode = self.pipeline.settings["mode"]
        new_mode = self.rng.choice([mode for mode in MODES if mode != old_mode])
        self.configure(mode=new_mode)
        if "upsert" in (old_mode, new_mode):
            self.configure(dataset=f"{self.pipeline.bigquery.prefix}_{len(self.history)}")
            self.destination_rules.clear()
            self.configure_rules()

    def move_replica(self):
        name = self.rng.choice(self.source.tables).name
        suffix = len(self.history)
        target = self.rng.choice(
            [{"name": f"moved_{suffix}"}, {"dataset": f"{self.pipeline.bigquery.prefix}_{suffix}"}]
        )
        self.destination_rules[name] = {"table": f"public.{name}", **target}
        self.configure_rules()

    def change_settings(self):
        self.stop_service()
        weights = {
            self.add_entry: 6,
            self.remove_entry: 1,
            self.reorder_rules: 1,
            self.rotate_hash_key: 1,
            self.change_mode: 3,
            self.move_replica: 2,
        }
        run_random_step(self.rng, weights)

    # The shipper

    def unblock_tables(self):
        """Removes the documented reasons for `blocked`. Other steps can block a table until this runs."""
        source = self.source
        if not source.list_selected_tables():
            source.create_table("user_0")
        for table in source.tables if self.pipeline.settings["mode"] == "upsert" else []:
            if not table.is_partition and table.get_selected_table() not in (None, table):
                source.detach_child(table)
        for entry in self.model.entries:
            table = next((table for table in source.tables if entry.table_pattern == f"public.{table.name}"), None)
            if table is None or entry.setting == "include_columns":
                continue
            (name,) = entry.column_names
            has_column = any(column.name == name for column in table.columns)
            if not has_column and not any(entry in column.entries for column in table.columns + table.dropped_columns):
                source.add_column(table.parent or table, name)

    def prepare_run(self, description):
        self.unblock_tables()
        self.history.append(f"-- {description}")

    def start_service(self):
        if self.pipeline.service is None:
            self.prepare_run("start")
            self.pipeline.start("--verbose")

    def stop_service(self):
        if self.pipeline.service is not None:
            self.history.append("-- kill -9")
            self.pipeline.kill()
            self.model.pending_names.clear()

    def erase_row(self, exit_codes=(0, EXIT_NOT_CURRENT)):
        self.source.delete_row()
        if not self.source.deleted_rows:
            return
        leaf, row = self.source.deleted_rows.pop(self.rng.randrange(len(self.source.deleted_rows)))
        self.catch_up()
        if leaf not in self.source.tables or (table := leaf.get_selected_table()) is None:
            return
        key = {"id": row.id} | {column.name: m.text for column, m in row.values.items() if column.name == KEY_COLUMN}
        self.history.append(f"-- erase {table.name} {json.dumps(key)}")
        command = self.pipeline.run_command(
            "erase", f"public.{table.name}", "--key", json.dumps(key), "--verbose", expected_exit_code=None
        )
        self.history.append(f"-- exit {command.exit_code}")
        assert command.exit_code in exit_codes, command.describe()
        for marker in row.markers if command.exit_code == 0 else []:
            marker.is_erased = True
        self.assert_nothing_exposed()

    def run_once(self):
        """A start is refused for a rule that seems misspelled because it restricts nothing. Such a rule is removed."""
        shipper = self.pipeline.run_once("--verbose", expected_exit_code=None)
        if shipper.exit_code == 0:
            return
        rejected = [(table, (column,)) for table, column in UNMATCHED_RULE_PATTERN.findall(shipper.log)]
        entries = [entry for entry in self.model.entries if (entry.table_pattern, entry.column_names) in rejected]
        assert entries, shipper.describe()
        for entry in entries:
            for table in self.source.list_selected_tables():
                assert not any(entry in column.entries for column in table.columns), shipper.describe()
            self.model.remove_entry(entry)
        self.configure_rules()
        self.pipeline.run_once("--verbose")

    def catch_up(self):
        self.prepare_run("catch up")
        if self.pipeline.service is None:
            self.run_once()
            self.source.observe_catalog()
            self.assert_caught_up()
        else:
            # A new row shows that the service has reached the table's present definition.
            for table in self.source.tables:
                self.source.insert_row(table)
            lsn = self.pipeline.get_wal_lsn()
            self.pipeline.wait_until(lambda: self.pipeline.is_confirmed(lsn), f"the slot to reach {lsn}")
            self.pipeline.wait_until_passes(self.assert_caught_up)
            self.model.new_entries.clear()
        assert self.pipeline.bigquery.control.hits(self.secret_fault) == 0, "a secret marker was sent to BigQuery"

    # Assertions

    def assert_table_replicated(self, table, status):
        """The table equals its source, except in the columns that the shipper restricts. Returns its clear markers."""
        assert status.state == "current", f"{table.name} is {status.state}: {status.detail}"
        relation = self.pipeline.bigquery.quote(status.row["live_view" if status.mode == "append" else "replica"])
        types, rows = self.pipeline.bigquery.fetch_result(f"SELECT * FROM {relation}")
        names = {source: target for source, target in status.column_names.items() if source != "id"}
        hashed = [
            source
            for source, target in names.items()
            if any(re.fullmatch("[0-9a-f]{64}", str(row.get(target))) for row in rows)
            or (self.source.column_type == "text[]" and source != KEY_COLUMN and types.get(target) == "STRING")
        ]
        excluded = [column.name for column in table.columns if column.name not in names]
        assert CONTROL_COLUMN not in hashed + excluded, f"{table.name}.{CONTROL_COLUMN} is restricted"
        assert self.model.entries or not hashed + excluded, f"{table.name} restricts {hashed + excluded} with no rule"
        members = [member for member in self.source.list_family(table) if member.get_selected_table() is table]
        names_sql = ", ".join(f"'public.{member.name}'::regclass" for member in members)
        expectation = Expectation(
            f"tableoid IN ({names_sql})", tuple(excluded), tuple(hashed), self.hash_keys[-1], includes_children=True
        )
        self.pipeline.assert_table(status, expectation)
        table.stored_name = table.name
        for column in table.columns:
            column.stored_name = column.name if column.name in names else None
        values = [item for member in members for row in member.rows for item in row.values.items()]
        return {marker.text for column, marker in values if column.name not in hashed + excluded}

    def assert_caught_up(self):
        statuses = self.pipeline.get_tables()
        pending = {name: s.detail for name, s in statuses.items() if s.state not in ("current", "not_followed")}
        assert not pending, f"tables are not current: {pending}"
        clear_markers = set()
        for table in self.source.list_selected_tables():
            assert f"public.{table.name}" in statuses, f"{table.name} is not in wal2bq_tables"
            clear_markers |= self.assert_table_replicated(table, statuses[f"public.{table.name}"])
        found = self.assert_nothing_exposed()
        assert clear_markers <= set(found), f"the search misses {sorted(clear_markers - set(found))}"

    def search_bigquery(self):
        """Maps each marker and hash to the objects that have it, in a cell or in their definition."""
        bigquery = self.pipeline.bigquery
        found = {}
        for name in [f"{d}.{name}" for d in bigquery.list_datasets() for name in bigquery.list_tables(d)]:
            resource = bigquery.get_table(name)
            rows = [] if "view" in resource else bigquery.query(f"SELECT * FROM {bigquery.quote(name)}")
            for text in set(MARKER_OR_HASH_PATTERN.findall(repr((resource, rows)))):
                found.setdefault(text, []).append(name)
        return found

    def list_hashes(self, marker):
        texts = [marker.text, f"{{{marker.text},NULL}}"]
        return [hmac.new(k.encode(), t.encode(), hashlib.sha256).hexdigest() for k in self.hash_keys for t in texts]

    def assert_nothing_exposed(self):
        """Returns the result of search_bigquery."""
        found = self.search_bigquery()
        exposures = []
        for marker in self.model.markers:
            if marker.text in found and marker.is_forbidden(as_hash=False):
                exposures.append(f"{marker.text} is in {found[marker.text]}")
            for digest in self.list_hashes(marker) if marker.is_forbidden(as_hash=True) else []:
                if digest in found:
                    exposures.append(f"the hash of {marker.text} is in {found[digest]}")
        for shipper in self.pipeline.shippers:
            for line in shipper.output.splitlines():
                if MARKER_PATTERN.search(line) or any(key in line for key in self.hash_keys):
                    exposures.append(f"`{shipper.arguments[0]}` printed: {line}")
        assert not exposures, "\n".join(exposures[:10])
        return found

    def run_round(self):
        weights = {
            self.change_source: 20,
            self.change_settings: 4,
            self.start_service: 1,
            self.stop_service: 0.5,
        }
        for _ in range(self.rng.randint(6, 18)):
            run_random_step(self.rng, weights)
        run_random_step(self.rng, {self.catch_up: 2, self.erase_row: 1})

    def remove_all_entries(self):
        self.stop_service()
        self.pipeline.bigquery.control.release()
        for entry in list(self.model.entries):
            self.model.remove_entry(entry)
        self.configure_rules()
        self.pipeline.run_once("--verbose")
        self.assert_caught_up()


@pytest.mark.emulated
@pytest.mark.parametrize("seed", list_seeds(SHORT_SEEDS, range(1, 5)))
def test_protected_and_erased_values_are_nowhere(pipeline, seed):
    scenario = Scenario(pipeline, seed)
    try:
        scenario.create_initial_state()
        scenario.catch_up()
        for _ in range(2 if seed in SHORT_SEEDS else 4):
            scenario.run_round()
        if seed not in SHORT_SEEDS:
            scenario.remove_all_entries()
    except BaseException as error:
        error.add_note("\n".join(scenario.history))
        raise


@pytest.mark.emulated
@pytest.mark.slow
@pytest.mark.parametrize("seed", list_seeds([], range(4)))
def test_erase_succeeds_after_changes_that_it_can_trace(pipeline, seed):
    """The mixed histories accept an erase that cannot be sure, so this shows that a certain one is right."""
    scenario = Scenario(pipeline, seed)
    source = scenario.source
    try:
        scenario.create_initial_state()
        for _ in range(3):
            source.insert_row()
        scenario.catch_up()
        for _ in range(2):
            for _ in range(6):
                run_random_step(scenario.rng, {source.update_row: 3, source.change_key: 2, source.insert_row: 1})
            scenario.catch_up()
            source.rename_table()
            scenario.erase_row(exit_codes=(0,))
        assert any(marker.is_erased for marker in scenario.model.markers)
    except BaseException as error:
        error.add_note("\n".join(scenario.history))
        raise
