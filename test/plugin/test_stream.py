"""Messages, positions, TOAST values and size limits."""

import re
import subprocess

import psycopg
import pytest
from harness.polling import wait_until

from .slot import parse_line, record_changes

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;"


def parse_lsn(text):
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def test_messages_are_batched_and_only_the_last_passes_the_commit(database):
    insert = "INSERT INTO t SELECT g, 'row' FROM generate_series({}, {}) g;"
    slot = record_changes(database, TABLE, insert.format(1, 4000) + insert.format(4001, 4002))
    messages = [
        (parse_lsn(position), text, {parse_line(line)["_lsn"] for line in text.split("\n")})
        for position, text in slot.peek_messages()
    ]
    assert all(len(commits) == 1 for _, _, commits in messages)
    assert all(131072 <= len(text) + 1 < 131500 for _, text, _ in messages[:-2])
    is_past_commit = [position > parse_lsn(min(commits)) for position, _, commits in messages]
    assert is_past_commit == [False] * (len(messages) - 2) + [True, True]
    assert len(messages) > 5


def test_positions_increase_and_ignore_the_selection(database):
    slot = record_changes(database, TABLE + "CREATE TABLE other (n int);", "")
    with database.connect() as first, first.transaction():
        with first.cursor().copy("COPY t (id) FROM STDIN") as copy:
            copy.write("".join(f"{number}\n" for number in range(500)))
        database.execute("INSERT INTO t VALUES (-1); INSERT INTO other VALUES (1)")
        first.execute("TRUNCATE other, t")

    def list_positions(**options):
        return [
            line["_pos"]
            for line in slot.peek_lines(**options)
            if line["_table"] == "public.t" and line["_op"] != "shape"
        ]

    assert len(list_positions()) == 502
    assert list_positions() == sorted(set(list_positions())) == list_positions(include_tables="t")


def test_an_unchanged_value_is_never_fetched(database):
    setup = TABLE + "INSERT INTO t VALUES (1, repeat('x', 9000));"
    changes = (
        "UPDATE t SET id = 1; ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET id = 1; DELETE FROM t; VACUUM FULL t;"
    )
    default, full, deleted = record_changes(database, setup, changes).peek_rows()
    assert default == {"_key": "1", "id": 1, "_unchanged": ["v"]}
    assert full == {"_key": "1", "id": 1, "v": "x" * 9000}
    assert deleted == {"_key": "1", "id": 1}


def test_an_out_of_line_key_comes_from_the_old_key(database):
    setup = """
        CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (repeat('k', 2300), 1);
    """
    assert record_changes(database, setup, "UPDATE t SET n = 2;").peek_rows() == [
        {"_key": "k" * 2300, "k": "k" * 2300, "n": 2}
    ]


def test_a_short_column_that_went_out_of_line_makes_the_table_stale(database):
    setup = """
        CREATE TABLE t (id int PRIMARY KEY, short varchar(60), long text) WITH (toast_tuple_target = 128);
        ALTER TABLE t ALTER short SET STORAGE EXTERNAL, ALTER long SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, repeat('é', 60), repeat('x', 9000));
    """
    assert record_changes(database, setup, "UPDATE t SET id = 1;").peek_events() == ["stale public.t"]


def test_the_widest_table(database):
    names = [f"{number:011b}".replace("0", ".").replace("1", "$") for number in range(1600)]  # All become underscores.
    columns = ", ".join(f'"{name}" int DEFAULT {number}' for number, name in enumerate(names))
    (row,) = record_changes(database, f"CREATE TABLE t ({columns});", "INSERT INTO t DEFAULT VALUES;").peek_rows()
    assert list(row.values())[1:] == list(range(1600))


def test_a_row_above_the_size_limit_is_rejected(database):
    changes = "INSERT INTO t VALUES (1, repeat(chr(1), 17000000)), (2, 'next'); DELETE FROM t WHERE id = 1;"
    lines = record_changes(database, "CREATE TABLE t (id int PRIMARY KEY, v text);", changes).peek_lines()[1:]
    assert [(line["_op"], line["_key"]) for line in lines] == [("refused", "1"), ("insert", "2"), ("delete", "1")]
    assert "100 MB" in lines[0]["reason"]


@pytest.mark.slow
def test_a_value_whose_output_exceeds_the_allocation_limit_is_rejected(database):
    changes = "INSERT INTO t VALUES (1, array_fill(1e131071, '{8300}')), (2, '{1}');"
    rejected, inserted = record_changes(
        database, "CREATE TABLE t (id int PRIMARY KEY, v numeric[]);", changes
    ).peek_lines()[1:]
    assert (rejected["_op"], rejected["_key"], inserted["v"]) == ("refused", "1", ["1"])
    assert "cannot print" in rejected["reason"]


def test_one_backend_can_decode_again_after_an_error(database):
    slot = record_changes(database, TABLE, "INSERT INTO t VALUES (1);")
    peek = "SELECT count(*) FROM pg_logical_slot_peek_changes(%s, NULL, NULL, %s, 't')"
    with database.connect() as connection:
        for number in range(70):
            assert connection.execute(peek, [slot.name, "include-tables"]).fetchone() == (1,)
            with pytest.raises(psycopg.errors.InvalidParameterValue):
                connection.execute(peek, [slot.name, "unknown"])
            connection.execute(f"CREATE TEMP TABLE t{number} ()")


def test_an_option_with_no_value_is_an_error(database, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        record_changes(database, "", "").consume_stream("-o", "publication")
    assert 'option "publication" needs a value' in capfd.readouterr().err


@pytest.mark.slow
def test_keepalives_are_sent_during_filtered_changes(database):
    slot = record_changes(
        database, "CREATE TABLE bulk (n int);", "INSERT INTO bulk SELECT generate_series(1, 2000000);"
    )
    start = len(database.cluster.read_log())
    settings = "-c wal_sender_timeout=400ms -c logical_decoding_work_mem=1MB -c log_min_messages=debug2"
    try:
        assert slot.consume_stream("-o", "exclude-tables=bulk", options=settings) == b""
    except subprocess.CalledProcessError:
        # The server sends no keepalive while it reads or removes its spill files, which can exceed so short a timeout.
        assert "replication timeout" in database.cluster.read_log()[start:]
    assert re.search('sending replication keepalive\n.*output plugin "wal2bq"', database.cluster.read_log()[start:])


def test_memory_does_not_grow_with_rows_or_ddl(database):
    workload = """
        DO $$ BEGIN FOR i IN 1..{} LOOP
            CREATE TABLE transient (id int PRIMARY KEY, v text); INSERT INTO transient SELECT generate_series(1, 50);
            ALTER TABLE t ALTER v SET DEFAULT 'x'; UPDATE t SET v = v; COMMIT; DROP TABLE transient; COMMIT;
        END LOOP; END $$;
    """
    slot = record_changes(database, TABLE + "INSERT INTO t VALUES (1);", "")
    program = str(database.cluster.bindir / "pg_recvlogical")
    command = [program, "-d", database.conninfo(), "-S", slot.name, "--start", "--no-loop", "-f", "-"]
    sizes = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
        try:
            for iteration_count in (20, 200):
                database.run_script(
                    workload.format(iteration_count) + f"INSERT INTO t VALUES ({iteration_count}, 'done');"
                )
                next(line for line in consumer.stdout if f'"id":{iteration_count},"v":"done"'.encode() in line)
                sizes.append(measure_plugin_memory(database, slot))
        finally:
            consumer.kill()
    assert sizes[1] <= sizes[0] + 16384


def measure_plugin_memory(database, slot):
    start = len(database.cluster.read_log())
    database.execute(
        "SELECT pg_log_backend_memory_contexts(active_pid) FROM pg_replication_slots WHERE slot_name = %s", [slot.name]
    )
    wait_until(lambda: "Grand total" in database.cluster.read_log()[start:], "the memory report")
    used = re.findall(r"wal2bq[a-z ]*: .* (\d+) used", database.cluster.read_log()[start:])
    assert used
    return sum(map(int, used))
