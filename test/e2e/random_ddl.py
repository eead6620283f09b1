"""Random histories of DDL and writes, as SQL that can be replayed with psql."""

import itertools
import random
from collections.abc import Callable

Step = Callable[[], list[str]]

INITIAL_ROW_COUNT = 12
PARTITION_WIDTH = 1000


class History:
    """One table of the schema public. Its types and partitions are in the schema internal, which is not selected.

    A step is a few DDL statements, with writes between them. The plugin follows a step of list_copy_free_steps with no
    copy. Those of list_copying_steps, which a history has only if it is not is_copy_free, may need one.
    """

    kind = ""
    permanent_columns: tuple[str, ...] = ("a", "e", "p")

    def __init__(self, rng: random.Random, name: str, is_copy_free: bool) -> None:
        self.rng, self.name, self.is_copy_free = rng, name, is_copy_free
        self.table = f"public.{name}"
        self.alter = f"ALTER TABLE {self.table}"
        self.enum = f"internal.{name}_enum"
        self.composite = f"internal.{name}_composite"
        self.counter = itertools.count(1)
        self.columns = {"a": "int", "b": "int", "c": "text", "e": self.enum, "p": self.composite}
        self.labels = ["small", "large"]
        self.ids: list[int] = []
        self.script = ""

    def build_setup(self) -> str:
        definitions = ", ".join(f"{name} {type_name}" for name, type_name in self.columns.items())
        return self.append_statements(
            [
                f"CREATE TYPE {self.enum} AS ENUM ('small', 'large')",
                f"CREATE TYPE {self.composite} AS (x int)",
                *self.build_create(f"id int PRIMARY KEY, {definitions}"),
                *(self.build_insert() for _ in range(INITIAL_ROW_COUNT)),
            ]
        )

    def build_step(self) -> str:
        is_copying = not self.is_copy_free and self.rng.random() < 0.5
        step = self.rng.choice(self.list_copying_steps() if is_copying else self.list_copy_free_steps())
        statements = [*self.build_writes(), *step(), *self.build_writes()]
        needs_autocommit = any(word in text for text in statements for word in ("VACUUM", "CONCURRENTLY", "ADD VALUE"))
        if any("SAVEPOINT" in text for text in statements) or (not needs_autocommit and self.rng.random() < 0.3):
            statements = ["BEGIN", *statements, "COMMIT"]
        return self.append_statements([f"-- {step.__name__}", *statements])

    def append_statements(self, statements: list[str]) -> str:
        text = "".join(f"{statement};\n" for statement in statements)
        self.script += text
        return text

    def build_create(self, definitions: str) -> list[str]:
        return [f"CREATE TABLE {self.table} ({definitions})"]

    def list_copy_free_steps(self) -> list[Step]:
        return [
            self.add_column,
            self.add_column_with_default,
            self.drop_column,
            self.rename_column,
            self.swap_column_names,
            self.replace_column,
            self.add_and_drop_column,
            self.rename_column_and_revert,
            self.roll_back_ddl,
            self.change_default,
            self.add_enum_label,
            self.create_index,
            self.truncate,
            self.vacuum_full,
        ]

    def list_copying_steps(self) -> list[Step]:
        return [
            self.rewrite_values,
            self.change_type_and_revert,
            self.add_volatile_column,
            self.rewrite_and_drop_default,
            self.rename_enum_label,
            self.rename_enum_label_and_revert,
            self.add_attribute_and_revert,
            self.rename_table_and_revert,
            self.move_table_and_revert,
        ]

    def generate_id(self) -> int:
        return next(self.counter)

    def generate_value(self, type_name: str) -> str:
        number = self.rng.randrange(1000)
        if type_name == self.enum:
            return f"'{self.rng.choice(self.labels)}'"
        if type_name == self.composite:
            return f"""json_populate_record(NULL::{self.composite}, '{{"x": {number}}}')"""
        return f"'v{number}'" if type_name == "text" else str(number)

    def build_insert(self, row_id: int | None = None, table: str | None = None) -> str:
        self.ids.append(row_id or self.generate_id())
        values = ", ".join(map(self.generate_value, self.columns.values()))
        return f"INSERT INTO {table or self.table} (id, {', '.join(self.columns)}) VALUES ({self.ids[-1]}, {values})"

    def build_write(self, table: str | None = None) -> str:
        """An UPDATE or DELETE finds no row if a TRUNCATE or a removed partition took it."""
        column, row_id = self.rng.choice(list(self.columns)), self.rng.choice(self.ids[-INITIAL_ROW_COUNT:])
        match self.rng.choice(["insert", "insert", "update", "update", "delete"]):
            case "insert":
                return self.build_insert(table=table)
            case "update":
                value = self.generate_value(self.columns[column])
                return f"UPDATE {table or self.table} SET {column} = {value} WHERE id = {row_id}"
            case _:
                return f"DELETE FROM {table or self.table} WHERE id = {row_id}"

    def build_writes(self) -> list[str]:
        return [self.build_write() for _ in range(self.rng.choice([0, 1, 2]))]

    def generate_column_name(self) -> str:
        return f"c{next(self.counter)}"

    def choose_column(self) -> str:
        """Columns a, e and p are permanent, so that every step has a column of the type that it needs."""
        return self.rng.choice([name for name in self.columns if name not in self.permanent_columns])

    def add_column(self, name: str | None = None, has_default: bool = False) -> list[str]:
        """Uses few types, since columns of one type are the hardest to distinguish in a Relation message."""
        name, type_name = name or self.generate_column_name(), self.rng.choice(["int", "int", "text"])
        self.columns[name] = type_name
        default = f" DEFAULT {self.generate_value(type_name)}" if has_default else ""
        return [f"{self.alter} ADD {name} {type_name}{default}"]

    def add_column_with_default(self) -> list[str]:
        return self.add_column(has_default=True)

    def drop_column(self, name: str | None = None) -> list[str]:
        if name is None and len(self.columns) <= len(self.permanent_columns) + 2:
            return self.add_column()
        name = name or self.choose_column()
        del self.columns[name]
        return [f"{self.alter} DROP {name}"]

    def rename_column(self, old_name: str | None = None, new_name: str | None = None) -> list[str]:
        old_name, new_name = old_name or self.choose_column(), new_name or self.generate_column_name()
        self.columns[new_name] = self.columns.pop(old_name)
        return [f"{self.alter} RENAME {old_name} TO {new_name}"]

    def swap_column_names(self) -> list[str]:
        first, second = self.rng.sample([name for name in self.columns if name not in self.permanent_columns], 2)
        renames = [(first, "swapped"), (second, first), ("swapped", second)]
        return [statement for names in renames for statement in self.rename_column(*names)]

    def replace_column(self) -> list[str]:
        name = self.choose_column()
        return [*self.drop_column(name), *self.build_writes(), *self.add_column(name, self.rng.random() < 0.5)]

    def add_and_drop_column(self) -> list[str]:
        name = self.generate_column_name()
        return [*self.add_column(name), self.build_insert(), *self.drop_column(name)]

    def rename_column_and_revert(self) -> list[str]:
        name = self.choose_column()
        return [*self.rename_column(name, "renamed"), self.build_insert(), *self.rename_column("renamed", name)]

    def roll_back_ddl(self) -> list[str]:
        statement = self.rng.choice(["DROP a", "ADD reverted int DEFAULT 1", "ALTER a TYPE int USING a + 1"])
        return ["SAVEPOINT before_ddl", f"{self.alter} {statement}", "ROLLBACK TO before_ddl"]

    def change_default(self) -> list[str]:
        column = self.choose_column()
        action = self.rng.choice(["DROP DEFAULT", f"SET DEFAULT {self.generate_value(self.columns[column])}"])
        return [f"{self.alter} ALTER {column} {action}"]

    def add_enum_label(self) -> list[str]:
        self.labels.append(f"label{next(self.counter)}")
        return [f"ALTER TYPE {self.enum} ADD VALUE '{self.labels[-1]}'"]

    def create_index(self) -> list[str]:
        return [f"CREATE INDEX ON {self.table} (a)"]

    def truncate(self) -> list[str]:
        return [f"TRUNCATE {self.table}", self.build_insert()]

    def vacuum_full(self) -> list[str]:
        return [f"VACUUM FULL {self.table}"]

    def rewrite_values(self) -> list[str]:
        return [f"{self.alter} ALTER a TYPE int USING a + 1"]

    def change_type_and_revert(self) -> list[str]:
        return [f"{self.alter} ALTER a TYPE int8 USING a + 1", *self.build_writes(), f"{self.alter} ALTER a TYPE int"]

    def add_volatile_column(self, name: str | None = None) -> list[str]:
        name = name or self.generate_column_name()
        self.columns[name] = "int"
        return [f"{self.alter} ADD {name} int DEFAULT (random() * 1000)::int"]

    def rewrite_and_drop_default(self) -> list[str]:
        """Leaves the same catalog as ADD COLUMN and VACUUM FULL."""
        name = self.generate_column_name()
        return [*self.add_volatile_column(name), f"{self.alter} ALTER {name} DROP DEFAULT"]

    def rename_enum_label(self, new_label: str | None = None) -> list[str]:
        old_label, self.labels[0] = self.labels[0], new_label or f"label{next(self.counter)}"
        return [f"ALTER TYPE {self.enum} RENAME VALUE '{old_label}' TO '{self.labels[0]}'"]

    def rename_enum_label_and_revert(self) -> list[str]:
        label = self.labels[0]
        update = f"UPDATE {self.table} SET e = 'renamed' WHERE id % 2 = 0"
        return [*self.rename_enum_label("renamed"), update, *self.rename_enum_label(label)]

    def add_attribute_and_revert(self) -> list[str]:
        alter = f"ALTER TYPE {self.composite}"
        return [f"{alter} ADD ATTRIBUTE y int", self.build_insert(), f"{alter} DROP ATTRIBUTE y"]

    def rename_table_and_revert(self) -> list[str]:
        renamed = f"{self.name}_renamed"
        write = self.build_write(f"public.{renamed}")
        return [f"{self.alter} RENAME TO {renamed}", write, f"ALTER TABLE public.{renamed} RENAME TO {self.name}"]

    def move_table_and_revert(self) -> list[str]:
        moved = f"internal.{self.name}"
        return [f"{self.alter} SET SCHEMA internal", self.build_write(moved), f"ALTER TABLE {moved} SET SCHEMA public"]


class ColumnHistory(History):
    kind = "plain"


class PartitionHistory(History):
    """Most of its steps change partitions. Partition n holds the IDs from n * PARTITION_WIDTH."""

    kind = "partitioned"

    def __init__(self, rng: random.Random, name: str, is_copy_free: bool) -> None:
        super().__init__(rng, name, is_copy_free)
        self.partitions: list[int] = []

    def build_create(self, definitions: str) -> list[str]:
        create = f"CREATE TABLE {self.table} ({definitions}) PARTITION BY RANGE (id)"
        return [create, *self.create_partition(), *self.create_partition(), *self.create_partition()]

    def list_copy_free_steps(self) -> list[Step]:
        return [
            self.create_partition,
            self.drop_partition,
            self.detach_partition,
            self.truncate_partition,
            self.vacuum_full_partition,
            self.create_and_drop_partition,
            self.create_and_detach_partition,
            *self.rng.sample(super().list_copy_free_steps(), 3),
        ]

    def list_copying_steps(self) -> list[Step]:
        return [
            self.attach_partition,
            self.attach_and_detach_partition,
            self.detach_and_attach_partition,
            *self.rng.sample(super().list_copying_steps(), 2),
        ]

    def generate_id(self, partition: int | None = None) -> int:
        return (partition or self.rng.choice(self.partitions)) * PARTITION_WIDTH + next(self.counter)

    def format_partition(self, partition: int) -> str:
        return f"internal.{self.name}_{partition}"

    def format_bounds(self, partition: int) -> str:
        return f"FOR VALUES FROM ({partition * PARTITION_WIDTH}) TO ({(partition + 1) * PARTITION_WIDTH})"

    def build_attach(self, partition: int) -> str:
        self.partitions.append(partition)
        return f"{self.alter} ATTACH PARTITION {self.format_partition(partition)} {self.format_bounds(partition)}"

    def build_detach(self, partition: int) -> str:
        self.partitions.remove(partition)
        option = self.rng.choice(["", "", " CONCURRENTLY"])
        return f"{self.alter} DETACH PARTITION {self.format_partition(partition)}{option}"

    def create_partition(self) -> list[str]:
        partition = next(self.counter)
        self.partitions.append(partition)
        name, bounds = self.format_partition(partition), self.format_bounds(partition)
        return [
            f"CREATE TABLE {name} PARTITION OF {self.table} {bounds}",
            self.build_insert(self.generate_id(partition)),
        ]

    def drop_partition(self, partition: int | None = None) -> list[str]:
        if len(self.partitions) == 1:
            return self.create_partition()
        partition = partition or self.rng.choice(self.partitions)
        self.partitions.remove(partition)
        return [f"DROP TABLE {self.format_partition(partition)}"]

    def detach_partition(self, partition: int | None = None) -> list[str]:
        if len(self.partitions) == 1:
            return self.create_partition()
        partition = partition or self.rng.choice(self.partitions)
        insert = self.build_insert(self.generate_id(partition), self.format_partition(partition))
        return [self.build_detach(partition), insert]

    def truncate_partition(self) -> list[str]:
        return [f"TRUNCATE {self.format_partition(self.rng.choice(self.partitions))}"]

    def vacuum_full_partition(self) -> list[str]:
        return [f"VACUUM FULL {self.format_partition(self.rng.choice(self.partitions))}"]

    def create_and_drop_partition(self) -> list[str]:
        return [*self.create_partition(), *self.drop_partition(self.partitions[-1])]

    def create_and_detach_partition(self) -> list[str]:
        return [*self.create_partition(), *self.detach_partition(self.partitions[-1])]

    def attach_partition(self) -> list[str]:
        partition = next(self.counter)
        name = self.format_partition(partition)
        return [
            f"CREATE TABLE {name} (LIKE {self.table} INCLUDING INDEXES)",
            self.build_insert(self.generate_id(partition), name),
            self.build_attach(partition),
        ]

    def attach_and_detach_partition(self) -> list[str]:
        statements = self.attach_partition()
        partition = self.partitions[-1]
        return [*statements, self.build_insert(self.generate_id(partition)), self.build_detach(partition)]

    def detach_and_attach_partition(self) -> list[str]:
        partition = self.rng.choice(self.partitions)
        update = f"UPDATE {self.format_partition(partition)} SET a = a + 1"
        return [self.build_detach(partition), update, self.build_attach(partition)]
