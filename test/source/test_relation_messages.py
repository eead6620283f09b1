"""The lines for rows that were written before the catalog's present state, under pgoutput."""


def describe_line(line):
    """The operation; for a shape, its attribute numbers and names."""
    if line["_op"] != "shape":
        return line["_op"]
    return {column["attnum"]: column["name"] for column in line["shape"]["columns"]}


def test_rows_have_the_columns_that_they_were_written_with(database, open_source):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, n int, note text)")
    source = open_source(decoder="pgoutput").start()
    database.run_script("""INSERT INTO t VALUES (1); ALTER TABLE t RENAME note TO memo; INSERT INTO t VALUES (2);
        ALTER TABLE t DROP n, ADD n bigint; INSERT INTO t VALUES (3)""")
    assert [describe_line(line) for line in source.catch_up()] == [
        {1: "id", 2: "n", 3: "note"},
        "insert",
        {1: "id", 2: "n", 3: "memo"},
        "insert",
        {1: "id", 3: "memo", 4: "n"},
        "insert",
    ]


def test_ambiguous_rows_are_stale_once_per_transaction_until_the_catalog_is_read(database, open_source):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE dropped (id int PRIMARY KEY)")
    source = open_source(decoder="pgoutput").start()
    database.run_script("""INSERT INTO t VALUES (1), (2); ALTER TABLE t DROP n, ADD n int; INSERT INTO t VALUES (3);
        INSERT INTO dropped VALUES (1), (2); DROP TABLE dropped""")
    assert [describe_line(line) for line in source.catch_up()] == ["stale", "stale", "gone"]
    database.execute("INSERT INTO t VALUES (4)")
    assert [describe_line(line) for line in source.catch_up()] == [{1: "id", 3: "n"}, "insert"]
