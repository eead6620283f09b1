"""Errors raised by the output function of an extension type, and by built-in functions in a row filter."""

import subprocess
from pathlib import Path

import psycopg
import pytest

from .slot import parse_line, record_changes

# Each column type, with a format string that wraps a value of the type "failing" in it.
CONTAINERS = {
    "failing": "{}",
    "failing[]": "{{{}}}",
    "failing_domain": "{}",
    "failing_range": "[{},)",
    "failing_multirange": "{{[{},)}}",
    "failing_record": "({})",
}


@pytest.fixture(scope="session")
def failing_library(cluster, tmp_path_factory):
    include_directory = tmp_path_factory.mktemp("include")
    (include_directory / "xlocale.h").write_text("#include <locale.h>\n")  # conda-forge's headers need it.
    server_includes = subprocess.check_output([cluster.pg_config, "--includedir-server"], text=True).strip()
    library = cluster.directory / "failing_type.so"
    flags = ["-std=gnu23", "-D_GNU_SOURCE", "-shared", "-fPIC", "-I", server_includes, "-I", include_directory]
    subprocess.run(["cc", *flags, Path(__file__).with_name("failing_type.c"), "-o", library], check=True)
    cluster.chown(library)
    return library


@pytest.fixture
def type_definitions(failing_library):
    return f"""
        CREATE TYPE failing;
        CREATE FUNCTION failing_in(cstring) RETURNS failing LANGUAGE internal STRICT IMMUTABLE AS 'textin';
        CREATE FUNCTION failing_out(failing) RETURNS cstring LANGUAGE c STRICT IMMUTABLE AS '{failing_library}';
        CREATE TYPE failing (INPUT = failing_in, OUTPUT = failing_out, LIKE = text, COLLATABLE = true);
        CREATE CAST (failing AS text) WITHOUT FUNCTION AS IMPLICIT;
        CREATE DOMAIN failing_domain AS failing;
        CREATE TYPE failing_range AS RANGE (subtype = failing, subtype_opclass = text_ops);
        CREATE TYPE failing_record AS (v failing);
    """


@pytest.mark.parametrize(("type_name", "template"), CONTAINERS.items(), ids=CONTAINERS)
def test_a_data_error_rejects_the_row_and_releases_locks(database, type_definitions, type_name, template):
    values = [template.format(value) for value in ("22000", "ok", "XX000", "ok")]
    slot = record_changes(
        database,
        type_definitions + f"CREATE TABLE t (id serial PRIMARY KEY, v {type_name});",
        "INSERT INTO t (v) VALUES " + ", ".join(f"('{value}')" for value in values) + ";",
    )
    lines = slot.peek_lines()
    reason = "PostgreSQL cannot print one of the row's values (SQLSTATE {})"
    expected_value = ["ok"] if type_name == "failing[]" else template.format("ok")
    assert [(line["_op"], line["_key"], line.get("reason", line.get("v"))) for line in lines[1:]] == [
        ("refused", "1", reason.format("22000")),
        ("insert", "2", expected_value),
        ("refused", "3", reason.format("XX000")),
        ("insert", "4", expected_value),
    ]
    assert [parse_line(line) for line in slot.consume_stream().decode().splitlines()] == lines


def test_a_data_error_in_a_key_makes_the_table_stale(database, type_definitions):
    slot = record_changes(
        database, type_definitions + "CREATE TABLE t (v failing);", "INSERT INTO t VALUES ('a'), ('22000'), ('b');"
    )
    assert slot.peek_events() == ["insert public.t", "stale public.t", "insert public.t"]
    assert [row["v"] for row in slot.peek_rows()] == ["a", "b"]


def test_a_transient_error_is_rethrown_and_the_backend_stays_usable(database, type_definitions):
    slot = record_changes(database, type_definitions + "CREATE TABLE t (v failing);", "INSERT INTO t VALUES ('53200');")
    peek = "SELECT count(*) FROM pg_logical_slot_peek_changes(%s, NULL, NULL, 'exclude-tables', %s)"
    with database.connect() as connection:
        for _ in range(2):
            with pytest.raises(psycopg.errors.OutOfMemory, match="failing_out raised 53200"):
                connection.execute(peek, [slot.name, "other"])
            assert connection.execute(peek, [slot.name, "t"]).fetchone() == (0,)


def test_an_allocation_error_in_a_row_filter_makes_the_table_stale(database):
    """134217727 elements pass array_fill's own check but exceed MaxAllocSize, which is SQLSTATE XX000."""
    if database.cluster.major < 15:
        pytest.skip("needs PostgreSQL 15")
    setup = """
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE PUBLICATION pub FOR TABLE t WHERE (cardinality(array_fill(0::int8, ARRAY[id])) > 0);
    """
    slot = record_changes(database, setup, "INSERT INTO t VALUES (134217727), (1);")
    assert slot.peek_events(publication="pub") == ["stale public.t", "insert public.t"]
