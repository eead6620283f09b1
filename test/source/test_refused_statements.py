"""The statements that docs/guarantees.md says a publication makes PostgreSQL refuse."""

import psycopg
import pytest

KEYED = "CREATE TABLE t (id int PRIMARY KEY, n int, other int);"
FULL = "ALTER TABLE t REPLICA IDENTITY FULL;"
VIRTUAL = "ALTER TABLE t ADD v int GENERATED ALWAYS AS (n) VIRTUAL;"
STORED = "ALTER TABLE t ADD s int GENERATED ALWAYS AS (n) STORED;"
TREE = "CREATE TABLE tree (LIKE t) PARTITION BY LIST (id);"
EXCEPT = "ALL TABLES EXCEPT (TABLE t)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("major", "setup", "members", "statement"),
    [
        (14, "ALTER TABLE t DROP CONSTRAINT t_pkey;", "TABLE t", "UPDATE t SET n = 1"),
        (14, "ALTER TABLE t REPLICA IDENTITY NOTHING;", "ALL TABLES", "DELETE FROM t"),
        (14, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE;", "TABLE t", "DELETE FROM t"),
        (14, "", "TABLE t", "ALTER TABLE t SET UNLOGGED"),
        (15, "", "TABLE t WHERE (n > 0)", "UPDATE t SET n = 1"),
        (15, "", "TABLE t (n)", "DELETE FROM t"),
        (15, FULL, "TABLE t (id, n, other)", "DELETE FROM t"),
        (15, "", "TABLE t WHERE (n > 0)", "ALTER TABLE t ALTER n TYPE bigint"),
        (15, "", "TABLE t (id, n)", "ALTER TABLE t ALTER n TYPE bigint"),
        (15, "", "TABLE t WHERE (n > 0)", "ALTER TABLE t DROP n"),
        (15, "", "TABLE t (id, n)", "ALTER TABLE t DROP n"),
        (18, FULL + VIRTUAL, "TABLE t WITH (publish_generated_columns = stored)", "UPDATE t SET n = 1"),
        (18, FULL + STORED, "TABLE t", "DELETE FROM t"),
        (18, VIRTUAL, "TABLE t", "ALTER TABLE t ALTER v SET EXPRESSION AS (other)"),
        (19, "", EXCEPT, "ALTER TABLE t SET UNLOGGED"),
        (19, TREE, EXCEPT, "ALTER TABLE tree ATTACH PARTITION t DEFAULT"),
    ],
)
def test_the_statement_fails_only_while_the_publication_exists(cluster, database, major, setup, members, statement):
    if cluster.major < major:
        pytest.skip(f"needs PostgreSQL {major}")
    database.execute(f"{KEYED} {setup} CREATE PUBLICATION p FOR {members}")
    with pytest.raises(psycopg.DatabaseError):
        database.execute(statement)
    database.execute("DROP PUBLICATION p")
    database.execute(statement)
