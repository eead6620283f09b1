"""Compares the plugin's values with PostgreSQL's text output, and with the reference encoding of that text."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path
from random import Random

import psycopg
import pytest
from harness import ROOT

from . import samples
from .slot import Slot, parse_line, record_changes

OUTPUT_SETTINGS = (
    "-c DateStyle=ISO -c IntervalStyle=iso_8601 -c TimeZone=UTC -c extra_float_digits=1 -c bytea_output=hex "
    "-c lc_monetary=C -c search_path=pg_catalog"
)
COLUMN_TYPE_QUERY = """
    SELECT concat_ws(' ', t.oid, a.atttypmod, f.proname, coalesce(nullif(e.typbasetype, 0), t.typelem),
        coalesce(g.proname, '-'), coalesce(e.typdelim, ','))
    FROM pg_attribute a JOIN pg_type d ON d.oid = a.atttypid
    JOIN pg_type t ON t.oid = coalesce(nullif(d.typbasetype, 0), d.oid) JOIN pg_proc f ON f.oid = t.typoutput
    LEFT JOIN pg_type e ON e.oid = t.typelem LEFT JOIN pg_proc g ON g.oid = e.typoutput
    WHERE a.attrelid = %s::regclass AND a.attname = 'v'
"""
# One of these is valid input for nearly every type. The others are read from a catalog, or left NULL.
LITERALS = [
    *["1", "2030-01-02 03:04:05.6+07", "[1,5)", "{[1,5)}", "[2030-01-02,2031-01-01)", "{[2030-01-02,)}", "(1,2)"],
    *[
        "((0,0),(1,1))",
        "<(0,0),1>",
        "192.0.2.0/24",
        "08:00:2b:01:02:03",
        "0" * 32,
        "1/A",
        "10:20:12",
        "postgres=r/postgres",
    ],
]


@pytest.fixture(scope="session")
def reference_encoder(tmp_path_factory):
    program = tmp_path_factory.mktemp("reference") / "reference"
    sources = [Path(__file__).with_name("reference.c"), *(ROOT / "plugin" / "format").glob("*.c")]
    subprocess.run(["cc", "-std=gnu23", "-D_GNU_SOURCE", "-I", ROOT / "plugin", *sources, "-o", program], check=True)
    return program


def assert_tables_match(slot, reference_encoder, tables):
    """Each table is public.NAME (id, v), with inserts only."""
    typed = {(line["_table"], line["id"]): text for text in slot.peek_raw_lines() if "id" in (line := parse_line(text))}
    as_text = {(line["_table"], line["id"]): line["v"] for line in slot.peek_lines(text_columns="v") if "v" in line}
    cases = []
    with slot.database.connect(options=OUTPUT_SETTINGS) as connection:
        for table in tables:
            column = connection.execute(COLUMN_TYPE_QUERY, [table]).fetchone()[0]
            rows = connection.execute(f"SELECT id, format('%s', v) FROM {table} WHERE num_nonnulls(v) = 1")
            cases += [((table, number), column, text) for number, text in rows]
    request = "".join(f"{column} x{text.encode().hex()}\n" for _, column, text in cases)
    responses = subprocess.run([reference_encoder], input=request.encode(), stdout=subprocess.PIPE, check=True).stdout

    assert len(cases) == len(as_text) > 0
    for (row_id, _, text), response in zip(cases, responses.decode().split("\n")[:-1], strict=True):
        result, value = response.split(" ", 1)
        member = "" if result == "unrepresentable" else f',"v":{value}'
        exact = "" if result == "exact" else f',"_exact":{{"v":{json.dumps(text, ensure_ascii=False)}}}'
        assert typed[row_id].endswith(f',"id":{row_id[1]}{member}{exact}}}'), text
        assert as_text[row_id] == text


def load_table(connection, table, type_name, values):
    connection.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, v {type_name})")
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in enumerate(values):
            copy.write_row(row)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_direct_paths_equal_the_reference(database, reference_encoder, seed):
    rng = Random(seed)
    slot = Slot(database)
    tables = []
    with database.connect() as connection:
        for number, (name, sample) in enumerate(samples.SCALARS.items()):
            tables += [f"public.scalar{number}", f"public.array{number}"]
            load_table(connection, tables[-2], name, [sample(rng) for _ in range(500)])
            load_table(connection, tables[-1], name + "[]", [samples.generate_array(rng, sample) for _ in range(100)])
    assert_tables_match(slot, reference_encoder, tables)


def test_a_json_number_is_exact_only_if_it_round_trips_through_a_double_or_an_integer(database):
    rng = Random(1)
    numbers = [samples.generate_json_number(rng) for _ in range(20000)]
    slot = Slot(database)
    with database.connect() as connection:
        load_table(connection, "t", "json", numbers)
    for number, row in zip(numbers, slot.peek_rows(), strict=True):
        nearest = Decimal(repr(max(min(float(number), 1.7976931348623157e308), -1.7976931348623157e308)))
        is_exact = nearest == Decimal(number) or (number.lstrip("-").isdigit() and -(2**63) <= int(number) < 2**64)
        assert (row["v"], row.get("_exact")) == ((Decimal(number), None) if is_exact else (nearest, {"v": number}))


def test_every_built_in_type(database, reference_encoder):
    slot = Slot(database)
    tables, types_without_values = [], set()
    with database.connect() as connection:
        types = connection.execute(
            "SELECT oid, format_type(oid, NULL), typcategory = 'A', typtype = 'c' FROM pg_type WHERE typtype <> 'p'"
        ).fetchall()
        for number, name, is_array, is_row in types:
            table = f"public.t{number}"
            try:
                connection.execute(f"CREATE TABLE {table} (id int, v {name})")
            except psycopg.errors.InvalidTableDefinition:
                continue  # It contains a pseudo-type.
            tables.append(table)
            element = name.removesuffix("[]")
            values = [f"(SELECT r FROM {element} r LIMIT 1)"] if is_row or "pg_" in name or "." in name else []
            values += [f"'{literal}'::{element}" for literal in LITERALS]
            for value in values:
                try:
                    value = f"ARRAY[{value}]" if is_array and element != name else value
                    connection.execute(f"INSERT INTO {table} VALUES (1, {value}), (2, NULL)")
                    break
                except psycopg.Error:
                    continue
            else:
                types_without_values.add(element)
                connection.execute(f"INSERT INTO {table} VALUES (2, NULL)")
    assert len(tables) > 500
    assert all(name.startswith(("pg_", "gts", "xml")) or "yes_or_no" in name for name in types_without_values), (
        types_without_values
    )
    assert_tables_match(slot, reference_encoder, tables)


@pytest.mark.parametrize(
    ("extension", "type_name", "literal", "kind", "expected"),
    [
        ("hstore", "hstore", r'a=>"x\"y", b=>NULL, NULL=>""', "JSON", {"a": 'x"y', "b": None, "NULL": ""}),
        ("hstore", "hstore[]", '{"a=>1",""}', "ARRAY<JSON>", [{"a": "1"}, {}]),
        ("citext", "citext", "MiXed", "STRING", "MiXed"),
        ("vector", "vector(3)", "[1,0,2.5]", "ARRAY<FLOAT64>", [1, 0, Decimal("2.5")]),
        ("vector", "halfvec", "[0.5]", "ARRAY<FLOAT64>", [Decimal("0.5")]),
        ("vector", "vector[]", '{"[1,2]"}', "ARRAY<STRING>", ["[1,2]"]),
        ("postgis", "geometry[]", "{POINT(0 0):POINT(0 0)}", "ARRAY<STRING>", ["0101000000" + "0" * 32] * 2),
    ],
)
def test_extension_types(database, extension, type_name, literal, kind, expected):
    if not database.cluster.has_extension(extension):
        pytest.skip(f"{extension} is not installed")
    database.execute(f"CREATE SCHEMA x; CREATE EXTENSION {extension} SCHEMA x")
    if not database.fetch_value("SELECT to_regtype(%s)", ["x." + type_name]):
        pytest.skip(f"this version of {extension} has no {type_name}")
    setup = f"CREATE TABLE t (id int PRIMARY KEY, v x.{type_name});"
    schema, row = record_changes(database, setup, f"INSERT INTO t VALUES (1, '{literal}');").peek_lines()
    column = schema["shape"]["columns"][1]
    assert (f"ARRAY<{column['kind']}>" if column["array"] else column["kind"]) == kind
    assert row["v"] == expected
    assert "_exact" not in row


def test_domains_map_as_their_base(database):
    setup = """
        CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN fee AS price; CREATE DOMAIN tags AS text[];
        CREATE TABLE t (id int PRIMARY KEY, a fee, b fee[], c tags, d tags[]);
    """
    schema, row = record_changes(
        database, setup, """INSERT INTO t VALUES (1, 1, '{2}', '{x}', '{"{y}"}');"""
    ).peek_lines()
    kinds = [(column["kind"], column["array"]) for column in schema["shape"]["columns"][1:]]
    assert kinds == [("NUMERIC", False), ("NUMERIC", True), ("STRING", True), ("STRING", True)]
    assert [row[name] for name in "abcd"] == ["1.00", ["2.00"], ["x"], ["{y}"]]


def test_deep_json_keeps_its_text(database):
    changes = """
        INSERT INTO t SELECT n, d::json, d::jsonb
        FROM generate_series(498, 499) n, concat(repeat('[', n), repeat(']', n)) d;
    """
    at_limit, too_deep = record_changes(
        database, "CREATE TABLE t (id int PRIMARY KEY, a json, b jsonb);", changes
    ).peek_rows()
    assert set(at_limit) == {"_key", "id", "a", "b"}
    assert too_deep == {"_key": "499", "id": 499, "_exact": dict.fromkeys("ab", "[" * 499 + "]" * 499)}


def test_output_settings_are_overridden_and_restored(database):
    setup = """
        CREATE TYPE mix AS (d date, tz timestamptz, i interval, f float8, b bytea, r regclass); CREATE TABLE t (v mix);
    """
    insert = "INSERT INTO t VALUES (('2030-01-02', '2030-01-02 03:04+00', '1 day', 0.1::float8 + 0.2, 'a', 't'));"
    slot = record_changes(database, setup, insert * 2)
    expected = r'(2030-01-02,"2030-01-02 03:04:00+00",P1D,0.30000000000000004,"\\x61",public.t)'
    non_default_settings = "-c DateStyle=German -c TimeZone=Asia/Tokyo -c extra_float_digits=-9 -c bytea_output=escape"
    non_default_settings += " -c IntervalStyle=sql_standard -c quote_all_identifiers=on"

    with database.connect(options=non_default_settings) as connection, connection.transaction():
        before = connection.execute("SHOW ALL").fetchall()
        messages = connection.execute(
            "SELECT data FROM pg_logical_slot_peek_changes(%s, NULL, NULL)", [slot.name]
        ).fetchall()
        assert connection.execute("SHOW ALL").fetchall() == before
    assert [parse_line(message.split("\n")[-1])["v"] for (message,) in messages] == [expected] * 2
    assert [
        parse_line(text)["v"] for text in slot.consume_stream(options=non_default_settings).decode().splitlines()[1:]
    ] == [expected] * 2


def test_a_replication_connection_restores_its_settings(database):
    with database.connect(replication="database", options="-c TimeZone=Asia/Tokyo -c search_path=a,b") as connection:
        before = connection.execute("SELECT name, setting FROM pg_settings").fetchall()
        connection.execute("CREATE_REPLICATION_SLOT temporary_slot TEMPORARY LOGICAL wal2bq NOEXPORT_SNAPSHOT")
        assert connection.execute("SELECT name, setting FROM pg_settings").fetchall() == before
