"""The catalog, the copy and both decoders must agree on every table and value."""

import pytest

from source.client import filter_rows, get_oid, get_operations

CUSTOM_TYPES = r"""
CREATE EXTENSION hstore;
CREATE DOMAIN cents AS numeric(9,2);
CREATE DOMAIN debt AS cents;
CREATE DOMAIN words AS varchar(9)[];
CREATE TYPE mood AS ENUM ('calm', 'so, "so"');
CREATE TYPE moods AS RANGE (subtype = mood);
CREATE TYPE pair AS (gone int, feeling mood, owed debt);
ALTER TYPE pair DROP ATTRIBUTE gone;
"""

SCHEMA = r"""
CREATE TABLE odd (id int8, part text, dropped int, owed debt, owing debt[], said words, sayings words[], two pair[],
    span moods_multirange, extra hstore, frames box[], vec int2vector, "Odd ""name" char(4), "_key" money, bytes bytea,
    at timestamptz, lasts interval, ratio float8, doc jsonb, raw json, kind regclass,
    PRIMARY KEY (part, id) INCLUDE (at));
ALTER TABLE odd DROP dropped;
CREATE TABLE heap (n int, body text);
ALTER TABLE heap REPLICA IDENTITY FULL;
CREATE TABLE indexed (id int PRIMARY KEY, code text NOT NULL);
CREATE UNIQUE INDEX by_code ON indexed (code);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_code;
CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
ALTER TABLE deferred REPLICA IDENTITY FULL;
CREATE TABLE nothing ();
ALTER TABLE nothing REPLICA IDENTITY FULL;
CREATE TABLE child (more int, PRIMARY KEY (id)) INHERITS (indexed);
CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE low (note text, id int NOT NULL);
ALTER TABLE tree ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF tree FOR VALUES FROM (10) TO (99) PARTITION BY HASH (id);
CREATE TABLE even PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE uneven PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE bare (id int PRIMARY KEY) PARTITION BY LIST (id);
ALTER TABLE odd ADD filled int[] DEFAULT '{1,NULL}', ADD since date DEFAULT 'infinity', ADD tag text DEFAULT 'a"b';
ALTER TABLE tree ADD filled int DEFAULT 7;
CREATE TABLE late PARTITION OF tree DEFAULT;
"""

ROWS = r"""
INSERT INTO odd VALUES (1, E'a,\\b', 1.5, '{2,NULL}', '{x,"y z"}', ARRAY['{p}'::words], ARRAY[('calm', 3)::pair],
    '{[calm,)}', 'k=>v', '{(1,1),(0,0);(2,2),(1,1)}', '1 2', 'ab', -1234.5, '\x00ff', '2031-02-03 04:05:06.7+05:45',
    '1 day -2 hours', 0.1 + 0.2::float8, '{"n": 1e400}', E'{"a":\n1}', 'odd');
INSERT INTO odd (id, part, at, ratio) VALUES (2, '', '-infinity', 'NaN');
INSERT INTO heap VALUES (1, (SELECT string_agg(chr(g), '') FROM generate_series(1, 300) g)), (2, '\N'), (NULL, NULL);
INSERT INTO indexed VALUES (1, 'a');
INSERT INTO deferred VALUES (1);
INSERT INTO nothing DEFAULT VALUES;
INSERT INTO child VALUES (2, 'b', 3);
INSERT INTO tree SELECT g, 'n' || g FROM generate_series(5, 105, 5) g;
"""

NONDEFAULT_SETTINGS = """
ALTER DATABASE {0} SET DateStyle = 'German'; ALTER DATABASE {0} SET IntervalStyle = sql_standard;
ALTER DATABASE {0} SET TimeZone = 'Asia/Tehran'; ALTER DATABASE {0} SET bytea_output = escape;
ALTER DATABASE {0} SET extra_float_digits = -9; ALTER DATABASE {0} SET quote_all_identifiers = on;
ALTER DATABASE {0} SET standard_conforming_strings = off; ALTER DATABASE {0} SET idle_session_timeout = '10s';
"""


def test_catalog_and_plugin_give_the_same_schemas(database, open_source):
    source = open_source().start()
    database.execute(CUSTOM_TYPES + SCHEMA)
    sent = {line["shape"]["name"]: source.parse_schema(line) for line in source.catch_up() if "shape" in line}
    described = source.read_tables()
    assert set(described) == {"odd", "heap", "indexed", "deferred", "nothing", "child", "tree", "bare"}
    assert described == sent
    assert [table["key"] for table in map(described.get, ("odd", "indexed", "deferred"))] == [[1, 2], [2], []]


def test_every_column_type_has_the_same_schema(database, open_source):
    source = open_source().start()
    types = database.fetch_rows("""
        SELECT t.oid::regtype::text FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem
        WHERE t.typtype IN ('b', 'd', 'r', 'm') AND coalesce(e.typtype, 'b') NOT IN ('p', 'c')""")
    database.execute(f"CREATE TABLE every ({', '.join(f'c{i} {name}' for i, (name,) in enumerate(types))})")
    assert source.read_tables()["every"] == source.parse_schema(source.catch_up()[-1])


def test_copy_and_stream_give_the_same_bytes(database, open_source, decoder):
    database.execute(CUSTOM_TYPES + SCHEMA)
    writer = database.connect()
    database.execute(NONDEFAULT_SETTINGS.format(database.name))
    source = open_source(decoder=decoder).start()
    with writer:
        writer.execute(ROWS)
    streamed = filter_rows(source.catch_up())
    assert len(streamed) == 30
    for table in source.read_tables().values():
        copied = source.copy(table["oid"])
        assert copied.failure is None
        assert sorted(row.body for row in copied.rows) == sorted(r.body for r in streamed if r["_rel"] == table["oid"])
    assert streamed[0]["at"] == "2031-02-02 22:20:06.700000Z"
    assert streamed[0]["ratio"] == 0.1 + 0.2


def test_pgoutput_gives_the_lines_of_the_plugin(database, open_source):
    database.execute(CUSTOM_TYPES + SCHEMA)
    sources = [open_source(decoder=name, slot=f"{database.name}_{name}").start() for name in ("pgoutput", "wal2bq")]
    database.run_script(
        ROWS
        + r"""
        ALTER TABLE odd ALTER raw SET STORAGE EXTERNAL; ALTER TABLE heap ALTER body SET STORAGE EXTERNAL;
        UPDATE odd SET raw = to_json(repeat('x', 9000)); UPDATE odd SET ratio = 2; UPDATE odd SET id = id + 10;
        UPDATE heap SET body = repeat('y', 9000) WHERE n = 2; UPDATE heap SET n = 3 WHERE n = 2; DELETE FROM heap;
        UPDATE indexed SET id = id + 5; UPDATE indexed SET code = code || 'z'; DELETE FROM odd;
        UPDATE deferred SET id = 2; UPDATE tree SET id = 11 WHERE id = 5; TRUNCATE child, tree;
        COPY deferred FROM STDIN;
5
6
\.
"""
    )
    from_pgoutput, from_plugin = (
        [{k: v for k, v in line.items() if k != "_leaf"} for line in source.catch_up() if line["_op"] != "shape"]
        for source in sources
    )
    assert [line["_table"] for line in from_pgoutput if line["_op"] == "truncate"] == ["public.child", "public.tree"]
    assert any("_unchanged" in line and "_old" in line for line in from_pgoutput)
    assert [line for line in from_pgoutput if "_key" in line] == [line for line in from_plugin if "_key" in line]


@pytest.mark.parametrize(("encoding", "text"), [("LATIN1", "größe"), ("EUC_JP", "表示"), ("SQL_ASCII", "größe")])
def test_encodings(cluster, open_source, decoder, encoding, text):
    database = cluster.create_database(encoding=encoding)
    database.run_script(f'CREATE TABLE "{text}" ("{text}" text PRIMARY KEY, other text)')
    source = open_source(database, decoder=decoder, tables=[f"public.{text}"]).start()
    database.run_script(f"INSERT INTO \"{text}\" VALUES ('{text}')")
    [row] = filter_rows(source.catch_up())
    table = source.read_tables()[text]
    assert (row["_key"], row[table["columns"][0]["field"]], table["columns"][0]["name"]) == (text, text, text)
    assert [copied.body for copied in source.copy(table["oid"]).rows] == [row.body]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
def test_bytes_that_unicode_lacks(cluster, open_source, decoder, encoding):
    database = cluster.create_database(encoding=encoding)
    with database.connect(client_encoding=encoding) as connection:
        connection.execute(b'CREATE TABLE invalid_bytes (id text PRIMARY KEY, "b\xe9" text)')
        connection.execute(b'CREATE PUBLICATION "\xe9" FOR TABLE invalid_bytes')
        selection = {} if encoding == "SQL_ASCII" else {"publication": "é"}
        source = open_source(database, decoder=decoder, **selection).start()
        connection.execute(b"INSERT INTO invalid_bytes VALUES ('k\x81', 'a\x81\xe9'), ('\xe9', 'plain')")
    streamed = filter_rows(source.catch_up())
    assert streamed[0]["_exact"]["id"] == "\\x6b81"
    assert [copied.body for copied in source.copy(streamed[0]["_rel"]).rows] == [row.body for row in streamed]


def test_selection_and_skipped_tables(cluster, database, open_source):
    role = cluster.create_role("REPLICATION")
    database.execute(f"""
        CREATE TABLE plain (id int PRIMARY KEY); CREATE TABLE excluded (id int);
        CREATE UNLOGGED TABLE unlogged_table (id int);
        CREATE TABLE guarded (id int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE TABLE keyed (id int PRIMARY KEY, n int); CREATE MATERIALIZED VIEW summary AS SELECT 1;
        CREATE SCHEMA locked; CREATE TABLE locked.inside (id int);
        GRANT SELECT ON ALL TABLES IN SCHEMA public, locked TO {role}; CREATE TABLE private (id int)""")
    rules = [{"table": "public.keyed", "exclude_columns": ["id"]}]
    source = open_source(user=role, exclude_tables=["public.excluded"], rules=rules)
    skipped = {
        name: table["skip_reason"].partition(". ")[2]
        for name, table in source.read_tables().items()
        if "skip_reason" in table
    }
    assert set(source.read_tables()) - set(skipped) == {"plain"}
    assert "hash_columns" in skipped.pop("keyed")
    assert set(skipped) == {"unlogged_table", "guarded", "inside", "private"}
    assert source.copy(get_oid(database, "guarded")).failure["hint"] == skipped["guarded"]

    source.start()
    database.execute("INSERT INTO guarded VALUES (1); INSERT INTO private VALUES (1); INSERT INTO keyed VALUES (1)")
    assert set(get_operations(source.catch_up())) <= {"gone"}
    for hint in skipped.values():
        database.execute(hint)
    assert [name for name, table in source.read_tables().items() if "skip_reason" in table] == ["keyed"]


def test_the_estimates_do_not_wait_for_a_lock(database, open_source):
    database.execute("""
        CREATE TABLE counted AS SELECT g AS id FROM generate_series(-5, 994) g;
        ALTER TABLE counted ADD PRIMARY KEY (id);
        CREATE TABLE busy (id int PRIMARY KEY); COMMENT ON COLUMN busy.id IS 'the key'; ANALYZE counted""")
    with database.connect() as holder, holder.transaction():
        holder.execute("LOCK busy")
        tables = open_source().read_tables(with_estimates=True)
    assert tables["counted"]["row_count"] == 1000
    assert tables["busy"]["columns"][0]["comment"] == "the key"


def test_fingerprint_changes_only_with_ddl(cluster, database, open_source):
    role, group = cluster.create_role("REPLICATION"), cluster.create_role()
    database.execute("""
        CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (a int); CREATE SCHEMA other; CREATE PUBLICATION p;
        CREATE TABLE other.u ();
        CREATE TABLE t (id int NOT NULL, m mood, p pair); CREATE TABLE tree (LIKE t) PARTITION BY LIST (id)""")
    source = open_source(user=role)
    fingerprint = source.call("get_fingerprint")
    database.execute("INSERT INTO t VALUES (1); CREATE TEMP TABLE temporary_table (id int PRIMARY KEY)")
    assert source.call("get_fingerprint") == fingerprint
    for statement in [
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
        "ALTER TYPE pair DROP ATTRIBUTE a",
        "ALTER SCHEMA other RENAME TO another",
        "ALTER PUBLICATION p ADD TABLE t",
        "ALTER TABLE tree ATTACH PARTITION t DEFAULT",
        "ALTER TABLE tree RENAME m TO n",
        "TRUNCATE t",
        f"GRANT SELECT ON t TO {group}",
        f"GRANT {group} TO {role}",
        f"ALTER ROLE {role} BYPASSRLS",
    ]:
        database.execute(statement)
        before, fingerprint = fingerprint, source.call("get_fingerprint")
        assert fingerprint != before, statement
