"""Random types, values, tables and statements, as SQL."""

import json
import random
import struct
from collections.abc import Callable
from typing import Any

from harness.postgres import Database, quote
from psycopg import errors, sql

ALPHABET = "abcXYZ 019_,{}()\"'`\\\n\t\x01\x7fé船🚢"


def random_text(rng: random.Random) -> str:
    return "".join(rng.choices(ALPHABET, k=rng.choice([0, 1, 5, 20, 70, 4000])))


def make_integer_generator(bits: int) -> Callable[[random.Random], str]:
    limit = 2 ** (bits - 1)
    return lambda rng: str(rng.choice([-limit, limit - 1, rng.randrange(-limit, limit), rng.randrange(9)]))


def make_float_generator(struct_format: str) -> Callable[[random.Random], str]:
    def generate(rng: random.Random) -> str:
        from_random_bits = repr(struct.unpack(struct_format, rng.randbytes(struct.calcsize(struct_format)))[0])
        return rng.choice(
            [from_random_bits, from_random_bits, "-0", "NaN", "Infinity", str(rng.randint(-999, 999) / 8)]
        )

    return generate


def random_decimal(rng: random.Random) -> str:
    digits = "".join(rng.choices("0123456789999", k=rng.randint(1, 60)))
    return rng.choice([f"{rng.choice('+-')}{digits}e{rng.randint(-70, 5)}"] * 5 + ["NaN", "-Infinity"])


def random_date(rng: random.Random) -> str:
    year = rng.choice([1, 9999, rng.randint(1, 9999), rng.randint(1900, 2100), rng.randint(10000, 200000)])
    return f"{year:04}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def random_time(rng: random.Random) -> str:
    return f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.uniform(0, 59):09.6f}"


def random_timestamp(rng: random.Random) -> str:
    in_range = f"{random_date(rng)} {random_time(rng)}{rng.randint(-12, 12):+03}"
    return rng.choice([in_range] * 6 + ["infinity", "-infinity", "0700-02-03 04:05:06+00 BC"])


def random_document(rng: random.Random, depth: int = 0) -> Any:
    scalars = [None, True, rng.randint(-(2**70), 2**70) >> rng.randrange(70), rng.random(), random_text(rng)[:30]]
    if depth == 3 or rng.random() < 0.4:
        return rng.choice(scalars)
    members = [random_document(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice([members, {random_text(rng)[:5]: member for member in members}])


VALUE_GENERATORS: dict[str, Callable[[random.Random], str]] = {
    "bool": lambda rng: rng.choice("tf"),
    "int2": make_integer_generator(16),
    "int4": make_integer_generator(32),
    "int8": make_integer_generator(64),
    "float4": make_float_generator("f"),
    "float8": make_float_generator("d"),
    "numeric": random_decimal,
    "numeric(14,4)": lambda rng: str(rng.randint(-(10**13), 10**13) / 10**4),
    "money": lambda rng: str(rng.randint(-(10**12), 10**12) / 100),
    "text": random_text,
    "varchar(12)": lambda rng: random_text(rng)[:12],
    "char(3)": lambda rng: random_text(rng)[:3],
    "bytea": lambda rng: "\\x" + rng.randbytes(rng.choice([0, 1, 2, 3, 50, 3000])).hex(),
    "date": lambda rng: rng.choice([random_date(rng)] * 5 + ["infinity"]),
    "time": lambda rng: rng.choice([random_time(rng)] * 5 + ["24:00"]),
    "timetz": lambda rng: f"{random_time(rng)}-03:30",
    "timestamp": random_timestamp,
    "timestamptz": random_timestamp,
    "interval": lambda rng: f"{rng.randint(-99, 99)} mons {rng.randint(-99, 99)} days {random_time(rng)}",
    "uuid": lambda rng: rng.randbytes(16).hex(),
    "json": lambda rng: json.dumps(random_document(rng), indent=rng.choice([None, 1])),
    "jsonb": lambda rng: json.dumps(random_document(rng)),
    "int4range": lambda rng: rng.choice(["empty", f"[{rng.randint(-9, 9)},)"]),
}
KEY_TYPES = ["int4", "int8", "varchar(12)", "uuid", "date", "float8", "numeric(14,4)", "timestamptz"]


def random_type(rng: random.Random) -> str:
    return rng.choice(list(VALUE_GENERATORS)) + rng.choice(["", "", "", "[]"])


def random_literal(rng: random.Random, type_name: str, nullable: bool = True) -> str:
    if nullable and rng.random() < 0.12:
        return f"NULL::{type_name}"
    if type_name.endswith("[]"):
        elements = [random_literal(rng, type_name[:-2]) for _ in range(rng.randrange(4))]
        return f"ARRAY[{', '.join(elements)}]::{type_name}"
    return f"{sql.quote(VALUE_GENERATORS[type_name](rng))}::{type_name}"


class RandomTable:
    """A table with a random key and replica identity. It tracks its columns, so most of its statements are valid."""

    def __init__(self, database: Database, rng: random.Random, name: str, width: int) -> None:
        self.database, self.rng, self.name = database, rng, name
        self.name_counter = iter(range(10**6))
        self.key = {self.generate_name(): rng.choice(KEY_TYPES) for _ in range(rng.choice([0, 1, 1, 1, 2]))}
        self.non_key_columns = {self.generate_name(): random_type(rng) for _ in range(width)}
        self.create()

    @property
    def columns(self) -> dict[str, str]:
        return {**self.key, **self.non_key_columns}

    def generate_name(self) -> str:
        return quote(self.rng.choice(["c", "C", "_", "c c", "ç$"]) + str(next(self.name_counter)))

    def create(self) -> None:
        definitions = [f"{name} {type_name}" for name, type_name in self.columns.items()]
        definitions += [f"PRIMARY KEY ({', '.join(self.key)})"] if self.key else []
        identity = self.rng.choice(["DEFAULT", "DEFAULT", "FULL"]) if self.key else "FULL"
        self.database.execute(
            f"DROP TABLE IF EXISTS {self.name}; CREATE TABLE {self.name} ({', '.join(definitions)});"
            f"ALTER TABLE {self.name} REPLICA IDENTITY {identity}"
        )

    def random_value(self, column: str) -> str:
        return random_literal(self.rng, self.columns[column], nullable=column not in self.key)

    def build_insert(self) -> str:
        values = ", ".join(map(self.random_value, self.columns))
        return f"INSERT INTO {self.name} ({', '.join(self.columns)}) VALUES ({values})"

    def build_row_predicate(self) -> str:
        offset = f"{self.rng.randrange(1000)} % greatest((SELECT count(*) FROM {self.name}), 1)"
        return f"ctid = (SELECT ctid FROM {self.name} ORDER BY ctid OFFSET {offset} LIMIT 1)"

    def build_change(self) -> str:
        column = self.rng.choice(list(self.columns))
        update = f"UPDATE {self.name} SET {column} = {self.random_value(column)} WHERE {self.build_row_predicate()}"
        delete = f"DELETE FROM {self.name} WHERE {self.build_row_predicate()}"
        return self.rng.choices([self.build_insert(), update, delete, f"TRUNCATE {self.name}"], [45, 45, 10, 0.3])[0]

    def write(self, transactions: int) -> None:
        with self.database.connect() as connection:
            for _ in range(transactions):
                try:
                    connection.execute("; ".join(self.build_change() for _ in range(self.rng.randint(1, 4))))
                except errors.UniqueViolation:
                    continue

    def migrate(self) -> str:
        """Runs one random DDL statement, and returns it."""
        rng, alter = self.rng, f"ALTER TABLE {self.name}"
        column, other = rng.sample(list(self.non_key_columns), 2)
        new, new_type = self.generate_name(), random_type(rng)
        kind = rng.choice(["add", "default", "volatile", "drop", "rename", "swap", "retype", "vacuum", "recreate"])
        if kind in ("add", "default"):
            self.non_key_columns[new] = new_type
            statement = f"{alter} ADD {new} {new_type}" + (
                f" DEFAULT {self.random_value(new)}" if kind == "default" else ""
            )
        elif kind == "volatile":
            self.non_key_columns[new] = "float8"
            statement = f"{alter} ADD {new} float8 DEFAULT random()"
        elif kind == "drop":
            self.non_key_columns[column] = new_type
            statement = f"{alter} DROP {column}; {alter} ADD {column} {new_type}"
        elif kind == "rename":
            self.non_key_columns[new] = self.non_key_columns.pop(column)
            statement = f"{alter} RENAME {column} TO {new}"
        elif kind == "swap":
            self.non_key_columns[column], self.non_key_columns[other] = (
                self.non_key_columns[other],
                self.non_key_columns[column],
            )
            renames = [(column, new), (other, column), (new, other)]
            statement = "; ".join(f"{alter} RENAME {old} TO {name}" for old, name in renames)
        elif kind == "retype":
            self.non_key_columns[column] = "text"
            statement = f"{alter} ALTER {column} DROP DEFAULT, ALTER {column} TYPE text USING {column}::text"
        elif kind == "vacuum":
            statement = f"VACUUM FULL {self.name}"
        else:
            self.create()
            return f"recreate {self.name}"
        self.database.execute(statement)
        return statement
