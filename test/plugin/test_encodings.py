import json

import pytest

from .slot import parse_line, record_changes, strip_header


@pytest.fixture
def create_database(cluster):
    databases = []

    def create(encoding):
        databases.append(cluster.create_database(encoding=encoding))
        return databases[-1]

    yield create
    for database in databases:
        database.drop()


@pytest.mark.parametrize(
    ("encoding", "word"), [("LATIN1", "café"), ("WIN1252", "œuvre"), ("EUC_JP", "日本語"), ("SQL_ASCII", "𠮷野")]
)
def test_names_values_and_patterns_become_utf8(create_database, encoding, word):
    long_value = "x" + word * 5000
    slot = record_changes(
        create_database(encoding),
        f'CREATE TABLE "{word}" (k text PRIMARY KEY, a text[], j jsonb, long text, "{word}" int);',
        f"""INSERT INTO "{word}" VALUES ('{word}', '{{{word}}}', '{{"{word}": 1}}', '{long_value}', 1);""",
    )
    schema, row = slot.peek_lines(include_tables=word)
    assert row["_table"] == f"public.{word}"
    assert schema["shape"]["columns"][4]["name"] == word
    field = schema["shape"]["columns"][4]["field"]
    assert strip_header(row) == {"_key": word, "k": word, "a": [word], "j": {word: 1}, "long": long_value, field: 1}
    assert [parse_line(text) for text in slot.consume_stream().decode().splitlines()] == [schema, row]


@pytest.mark.parametrize(("encoding", "invalid_byte"), [("SQL_ASCII", "e9"), ("WIN1252", "81")])
def test_unmappable_bytes_are_preserved_in_exact(create_database, encoding, invalid_byte):
    text = f"convert_from('\\x61{invalid_byte}', '{encoding}')"
    slot = record_changes(
        create_database(encoding),
        "CREATE TABLE t (k text PRIMARY KEY, j jsonb);",
        f"INSERT INTO t VALUES ({text}, to_jsonb({text})), ('a\\x{invalid_byte}', NULL);",
    )
    invalid_row, literal_row = slot.peek_rows()
    assert invalid_row == {
        "_key": f"a\\x{invalid_byte}",
        "k": "a\ufffd",
        "_exact": {"k": f"\\x61{invalid_byte}", "j": f"\\x2261{invalid_byte}22"},
    }
    assert literal_row["_key"] != invalid_row["_key"]


def test_names_with_invalid_bytes_stay_distinct(create_database):
    create = r"DO $$ BEGIN EXECUTE format('CREATE TABLE t (%I int, %I int)', E'a\xe8', E'a\xe9'); END $$;"
    schema, row = (
        record_changes(create_database("SQL_ASCII"), create, "INSERT INTO t VALUES (1, 2);")
        .consume_stream()
        .decode()
        .splitlines()
    )
    columns = json.loads(schema)["shape"]["columns"]
    assert [column["name"] for column in columns] == [r"a\xe8", r"a\xe9"]
    assert [parse_line(row)[column["field"]] for column in columns] == [1, 2]
