"""A wildcard does not select the tables of an extension."""

import subprocess

import pytest
from psycopg.conninfo import conninfo_to_dict

DECODERS = ["wal2bq", pytest.param("pgoutput", marks=pytest.mark.slow)]
USERS = "CREATE TABLE users (id int PRIMARY KEY, ssn text); INSERT INTO users VALUES (1, 'SECRET');"
RULES = [{"table": "public.users", "exclude_columns": ["ssn"]}]

# citext is installed in public, next to the user's table.
EXTENSION = """
    CREATE EXTENSION citext; CREATE SCHEMA work; ALTER EXTENSION citext ADD SCHEMA work;
    CREATE TABLE member (id int PRIMARY KEY); ALTER EXTENSION citext ADD TABLE member;
    CREATE TABLE named (id int PRIMARY KEY); ALTER EXTENSION citext ADD TABLE named;
"""
CHANGES = """
    CREATE TABLE work.copy (LIKE users INCLUDING ALL); INSERT INTO work.copy SELECT * FROM users;
    INSERT INTO member VALUES (1); INSERT INTO named VALUES (1);
"""


@pytest.mark.parametrize("decoder", DECODERS)
def test_only_a_literal_name_selects_a_table_of_an_extension(pipeline, decoder):
    pipeline.configure(decoder=decoder, tables=["*", "public.named"])
    pipeline.source.run_script(USERS + EXTENSION)
    pipeline.run_once()
    pipeline.source.run_script(CHANGES)
    pipeline.catch_up("public.users", "public.named")
    assert sorted(pipeline.get_tables()) == ["public.named", "public.users"]


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize(
    ("members", "expected_tables"),
    [("ALL TABLES", ["public.users"]), ("TABLE users, named", ["public.named", "public.users"])],
)
def test_a_publication_selects_only_those_that_it_lists(pipeline, decoder, members, expected_tables):
    pipeline.configure(decoder=decoder, tables=None, publication="pub")
    pipeline.source.run_script(USERS + EXTENSION + f"CREATE PUBLICATION pub FOR {members};")
    pipeline.run_once()
    pipeline.source.run_script(CHANGES)
    pipeline.catch_up(*expected_tables)
    assert sorted(pipeline.get_tables()) == expected_tables


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_pg_repack_discloses_no_excluded_column(pipeline, decoder):
    database = pipeline.source
    if not database.cluster.has_extension("pg_repack"):
        pytest.skip("needs pg_repack")
    pipeline.configure(decoder=decoder, tables=["*"], rules=RULES)
    database.run_script(USERS + "CREATE EXTENSION pg_repack;")
    pipeline.run_once()
    server = conninfo_to_dict(database.conninfo())
    options = [f"--{name}={server[name]}" for name in ("host", "port", "dbname")]
    program = database.cluster.bindir / "pg_repack"
    subprocess.run([program, *options, "--username=postgres", "--table=users"], check=True)
    database.execute("INSERT INTO users VALUES (2, 'SECRET')")
    assert "SECRET" not in pipeline.run_command("peek").output
    pipeline.run_once()
    assert list(pipeline.get_tables()) == ["public.users"]
    assert pipeline.select("public.users", "replica", "id", "ORDER BY id") == [(1,), (2,)]
    assert pipeline.get_table("public.users").copies == 1
