"""Connecting, source_check, the set-up script, peek and drop."""

import json
import re
import signal
import socket
import subprocess

import pytest
from harness import ROOT
from harness.processes import find_free_port
from harness.shipper import get_shipper_path

from source.client import SourceError, get_operations


def run_statements(database, finding):
    statements = re.findall(r"(?:ALTER|GRANT|SELECT) [^;()]*(?:\(\))?;(?!\))", finding["hint"])
    assert statements, finding
    database.run_script("\n".join(statements))


def run_command(command, source):
    return subprocess.run([get_shipper_path(), command, "--config", source.config], capture_output=True, text=True)


def test_passwords(new_cluster, open_source, tmp_path):
    cluster = new_cluster()
    role = cluster.create_role("REPLICATION PASSWORD 'right horse'")
    rules = cluster.data / "pg_hba.conf"
    rules.write_text(f"host all {role} 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    cluster.configure()
    with pytest.raises(SourceError, match=r"^repair.*authentication failed") as failure:
        open_source(source=cluster.admin.conninfo(user=role, password="wrong horse"))
    assert "horse" not in str(failure.value)

    passfile = tmp_path / "pgpass"
    passfile.write_text(f"127.0.0.1:{cluster.port}:*:{role}:right horse\n")
    passfile.chmod(0o600)
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(cluster.port), "PGUSER": role, "PGDATABASE": "postgres"}
    open_source(source=None, environment={**variables, "PGPASSFILE": str(passfile)}).start().catch_up()


@pytest.mark.parametrize(
    "string",
    [
        "host=127.0.0.1 password=my horse",
        "postgresql://u:my@horse@127.0.0.1/d",
        "postgresql://u:horse/x@127.0.0.1/d",
        "postgresql://u:12/horse@127.0.0.1/d",
        "postgresql://u:horse%zz@127.0.0.1/d",
    ],
)
def test_a_malformed_string_is_not_echoed(open_source, string):
    with pytest.raises(SourceError, match=r"^usage") as failure:
        open_source(source=string)
    assert "horse" not in str(failure.value)


def test_hosts_that_are_down_or_unresponsive(database, open_source):
    with pytest.raises(SourceError, match=r"^retry"):
        open_source(source=database.conninfo(port=find_free_port()))
    with pytest.raises(SourceError, match=r"^repair.*does not exist"):
        open_source(source=database.conninfo(dbname="absent"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        waiting = open_source(source=database.conninfo(port=port, connect_timeout=0), wait=False)
        with silent.accept()[0]:
            waiting.process.send_signal(signal.SIGTERM)
            with pytest.raises(SourceError, match=r"^stopped"):
                waiting.receive_result()
        both = database.conninfo(host="127.0.0.1,127.0.0.1", port=f"{port},{database.cluster.port}", connect_timeout=2)
        open_source(source=both).start().catch_up()


def test_each_hint_fixes_its_finding(new_cluster, open_source):
    cluster = new_cluster({"wal_level": "replica", "max_replication_slots": 1, "max_wal_senders": 1})
    database = cluster.create_database()
    role = cluster.create_role()
    database.execute("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (id int);
        CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY""")
    source = open_source(database, user=role, tables=["public.t", "public.keyless", "public.guarded"])
    assert len(source.check()[0]) == 7
    for _ in range(2):
        found = source.call("check_source")
        for finding in found["problems"] + found["warnings"]:
            run_statements(database, finding)
        cluster.restart()
    assert source.call("check_source") == {"problems": [], "warnings": []}
    assert database.fetch_value("SELECT count(*) FROM pg_replication_slots") == 0


def test_a_missing_plugin_has_two_fixes(new_cluster, open_source):
    cluster = new_cluster(plugin=False)
    source = open_source(cluster.admin)
    if cluster.has_setting("output_plugin_libraries"):
        cluster.configure(output_plugin_libraries="pgoutput, theirs")
        [problem], _ = source.check()
        assert "--decoder pgoutput" in problem["hint"]
        run_statements(cluster.admin, problem)
        cluster.configure()
        assert cluster.admin.fetch_value("SHOW output_plugin_libraries") == "pgoutput, theirs, wal2bq"
    with pytest.raises(SourceError, match=r"^repair.*Install the plugin.*--decoder pgoutput"):
        source.call("create_slot")
    assert open_source(cluster.admin, decoder="pgoutput").check() == ([], [])


def test_the_setup_script_grants_enough_and_no_more(database, open_source, decoder):
    role = f"reader_{database.name}"
    database.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE SCHEMA other; CREATE TABLE other.t2 (id int)")
    database.run_script(f"\\set role {role}\n" + (ROOT / "sql/postgres/setup.sql").read_text())
    database.execute("CREATE TABLE later (id int PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES")
    source = open_source(user=role, decoder=decoder, publication="p").start()
    database.execute("INSERT INTO t VALUES (1); INSERT INTO later VALUES (1)")
    assert get_operations(source.catch_up()) == ["insert", "insert"]
    assert [name for name, table in source.read_tables().items() if "skip_reason" in table] == ["t2"]
    assert not database.fetch_value("SELECT has_table_privilege(%s, 't', 'INSERT, UPDATE, DELETE, TRUNCATE')", [role])


def test_peek_consumes_nothing_and_drop_leaves_nothing(database, open_source, decoder):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    source = open_source(decoder=decoder)
    assert "could not find slot" in run_command("peek", source).stderr
    source.start()
    database.execute("INSERT INTO t VALUES (1), (2)")
    peeked = [json.loads(line) for line in run_command("peek", source).stdout.splitlines()]
    assert get_operations(peeked) == ["insert", "insert"]
    assert peeked == source.catch_up()

    assert "could not find publication" in run_command("peek", open_source(publication="absent")).stderr

    assert "Stop the wal2bq" in run_command("drop", source).stderr
    source.call("close_stream")
    assert run_command("drop", source).returncode == 0
    assert not source.call("get_slot_info")["exists"]
    assert database.fetch_value("SELECT count(*) FROM pg_publication") == 0
    assert run_command("drop", source).returncode == 0
