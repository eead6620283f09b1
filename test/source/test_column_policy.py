import hmac
import json
import subprocess

import pytest
from harness.shipper import get_shipper_path

from source.client import SourceError, filter_rows, get_oid, get_operations

KEY = "a key that is long enough to be accepted"


def compute_hash(text):
    return hmac.digest(KEY.encode(), text if isinstance(text, bytes) else text.encode(), "sha256").hex()


def build_rule_settings(table, **columns):
    return {"hash_key": KEY, "rules": [{"table": table, **columns}]}


def test_no_cleartext_is_returned(database, open_source, decoder):
    database.execute("""
        CREATE TABLE people (email text PRIMARY KEY, born date, tags text[], note text, until date);
        ALTER TABLE people ADD pet text DEFAULT 'SECRET "pet"';
        CREATE TABLE visits (email text, n int); ALTER TABLE visits REPLICA IDENTITY FULL""")
    settings = build_rule_settings("public.*", hash_columns=["email", "born", "tags", "pet"], exclude_columns=["note"])
    source = open_source(decoder=decoder, **settings).start()
    database.run_script(r"""
        INSERT INTO people VALUES (E'SECRET\n1', 'infinity', '{SECRET,NULL}', 'SECRET', 'infinity');
        UPDATE people SET email = 'SECRET 2', tags = NULL;
        INSERT INTO visits VALUES ('SECRET', 1), ('SECRET', 1); UPDATE visits SET n = 2; DELETE FROM visits""")
    lines = source.catch_up()
    insert, update, *visits = filter_rows(lines)
    assert insert.members == {
        "_key": compute_hash("SECRET\n1"),
        "email": compute_hash("SECRET\n1"),
        "born": compute_hash("infinity"),
        "tags": compute_hash("{SECRET,NULL}"),
        "until": "9999-12-31",
        "pet": compute_hash('SECRET "pet"'),
        "_exact": {"until": "infinity"},
    }
    assert (update["_old_key"], update["_old"], update.get("tags")) == (
        insert["_key"],
        {"email": insert["email"]},
        None,
    )
    assert visits[0]["_key"] == visits[2]["_old_key"] != visits[2]["_key"] == visits[4]["_key"]
    assert len(visits[0]["_key"]) == 64

    copied = source.copy(get_oid(database, "people"))
    assert copied.rows[0].members == {k: v for k, v in update.members.items() if not k.startswith("_old")}
    assert json.loads(copied.begin["schema"]["columns"][-1]["missing_value"]) == insert["pet"]
    assert source.parse_schema(lines[0])["columns"] == source.read_tables()["people"]["columns"]
    peek = subprocess.run(
        [get_shipper_path(), "peek", "--config", source.config], capture_output=True, text=True, check=True
    )
    assert insert.raw in peek.stdout
    assert "SECRET" not in json.dumps(
        [lines, copied.begin, source.read_tables(with_estimates=True), source.read_log(), peek.stdout]
    )
    assert KEY not in database.cluster.read_log()


def test_invalid_utf8_is_hashed_as_raw_bytes(cluster, open_source, decoder):
    database = cluster.create_database(encoding="SQL_ASCII")
    database.execute(r"CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ADD w text DEFAULT E'\xfe'")
    source = open_source(database, decoder=decoder, **build_rule_settings("public.t", hash_columns=["v", "w"])).start()
    database.execute(r"INSERT INTO t VALUES (1, E'a\xff')")
    schema_line, row = source.catch_up()
    assert row.members == {"_key": "1", "id": 1, "v": compute_hash(b"a\xff"), "w": compute_hash(b"\xfe")}
    assert {k: v for k, v in schema_line["shape"]["columns"][2].items() if "fill" in k} == {"fill": f'"{row["w"]}"'}


def test_a_new_key_changes_a_dependency(database, open_source):
    settings = build_rule_settings("*", hash_columns=["id"])
    source = open_source(**settings).start()
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    table = source.read_tables()["t"]
    assert source.parse_schema(source.catch_up()[-1]) == table
    assert set(table["facts"]) - set(open_source(**{**settings, "hash_key": KEY + "2"}).read_tables()["t"]["facts"])


@pytest.mark.parametrize(("table", "rule"), [("public.t", "exclude_columns"), ("t", "hash_columns")])
def test_a_restricted_column_that_never_existed_stops_its_table(database, open_source, decoder, table, rule):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, number text); CREATE PUBLICATION every FOR ALL TABLES")
    source = open_source(decoder=decoder, publication="every", **build_rule_settings(table, **{rule: ["ssn"]})).start()
    database.execute("INSERT INTO t VALUES (1, 'SECRET')")
    assert set(get_operations(source.catch_up())) == {"gone"}
    assert "ssn" in source.read_tables()["t"]["skip_reason"]
    assert source.copy(get_oid(database, "t")).failure["kind"] == "not_found"
    assert "ssn" in source.check()[0][0]["message"]


def test_a_misspelled_table_in_a_rule_is_a_problem(database, open_source):
    database.execute("CREATE TABLE people (id int PRIMARY KEY, ssn text)")
    [problem], _ = open_source(**build_rule_settings("public.peeple", exclude_columns=["ssn"])).check()
    assert (problem["kind"], "public.people" in problem["message"]) == ("repair", True)


def test_included_columns_never_grow(database, open_source, decoder):
    database.execute('CREATE TABLE t (id int PRIMARY KEY, "a,*" int, "a,b" int)')
    source = open_source(decoder=decoder, rules=[{"table": "public.t", "include_columns": ["id", "a,*"]}]).start()
    database.run_script("ALTER TABLE t ADD later int; INSERT INTO t VALUES (1, 2, 3, 4)")
    assert [list(row.members.values()) for row in filter_rows(source.catch_up())] == [["1", 1, 2]]


@pytest.mark.parametrize("hash_columns", [[], ["code"]])
@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (code, price, at, path, mood)", "REPLICA IDENTITY FULL"])
def test_row_key_is_the_key_of_the_stream(database, open_source, identity, hash_columns):
    database.execute(f"""CREATE EXTENSION ltree; CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE t (at timestamptz, code char(5), price numeric(6,2), path ltree, mood mood);
        ALTER TABLE t {identity}""")
    source = open_source(**build_rule_settings("public.t", hash_columns=hash_columns)).start()
    database.execute("INSERT INTO t VALUES ('2030-01-01 00:00Z', 'a,b', 1.5, 'x.y', 'calm')")
    [row] = filter_rows(source.catch_up())
    key = {"code": "a,b", "price": 1.5, "at": "2030-01-01T02:00+02", "path": "x.y", "mood": "calm"}
    assert source.call("get_row_key", row["_rel"], json.dumps(key)) == {"key": row["_key"], "exists": True}
    database.execute("DELETE FROM t")
    assert source.call("get_row_key", row["_rel"], json.dumps(key)) == {"key": row["_key"], "exists": False}
    with pytest.raises(SourceError, match=r"^usage"):
        source.call("get_row_key", row["_rel"], '{"code": "a,b"}')
    with pytest.raises(SourceError, match="too long"):
        source.call("get_row_key", row["_rel"], json.dumps({**key, "code": "a,b  x"}))


def test_include_columns_of_several_rules_add_up(database, open_source, decoder):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    rules = [{"table": "public.*", "include_columns": ["id"]}, {"table": "public.t", "include_columns": ["a"]}]
    source = open_source(decoder=decoder, rules=rules).start()
    database.execute("INSERT INTO t VALUES (1, 2, 3)")
    [row] = filter_rows(source.catch_up())
    assert row.members == source.copy(row["_rel"]).rows[0].members == {"_key": "1", "id": 1, "a": 2}
