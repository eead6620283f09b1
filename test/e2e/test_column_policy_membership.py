"""A table that joins and leaves a parent while the shipper is down keeps that parent's rule."""

import pytest
from harness.compare import Expectation

from .test_column_policy import EXCLUDE_SSN, PARTITIONED_USERS, USERS
from .test_privacy import assert_not_leaked

slow = pytest.mark.slow
CREATED_CHILD = """
    CREATE TABLE admins (PRIMARY KEY (id)) INHERITS (users);
    INSERT INTO admins VALUES (2, 'b', 'clear-2');
    ALTER TABLE admins NO INHERIT users;
"""
HISTORIES = {
    "created": (CREATED_CHILD, "ssn"),
    "one_transaction": (f"BEGIN; {CREATED_CHILD} COMMIT;", "ssn"),
    "analyzed": (CREATED_CHILD + "ANALYZE users;", "ssn"),
    "renamed": (CREATED_CHILD + "ALTER TABLE admins RENAME ssn TO tax_id; ALTER TABLE admins DROP born;", "tax_id"),
    "parent_altered": (CREATED_CHILD + "ALTER TABLE users ADD level int; ALTER TABLE users RENAME ssn TO tin;", "ssn"),
}


@pytest.mark.parametrize(
    "history", [name if name == "renamed" else pytest.param(name, marks=slow) for name in HISTORIES]
)
def test_transient_child_keeps_its_parents_rule(pipeline, history):
    script, excluded_column = HISTORIES[history]
    pipeline.configure(decoder="pgoutput", rules=[EXCLUDE_SSN])
    pipeline.source.run_script(USERS)
    pipeline.run_once()
    pipeline.source.run_script(script)
    pipeline.catch_up("public.admins", expectation=Expectation(excluded=(excluded_column,)))
    assert_not_leaked(pipeline, "clear-")


@slow
def test_published_table_that_was_a_child_loses_its_earlier_values(pipeline):
    pipeline.configure(decoder="pgoutput", rules=[EXCLUDE_SSN])
    pipeline.source.run_script(
        USERS + "CREATE TABLE admins (LIKE users INCLUDING ALL); INSERT INTO admins VALUES (2, 'b', 'clear-2');"
    )
    pipeline.run_once()
    pipeline.source.run_script("""
        ALTER TABLE admins INHERIT users; UPDATE users SET ssn = 'clear-3'; ALTER TABLE admins NO INHERIT users;
    """)
    pipeline.catch_up(expectation=Expectation(excluded=("ssn",)))
    assert_not_leaked(pipeline, "clear-")


@slow
def test_transient_partition_that_is_published_under_its_own_name_keeps_the_rule(pipeline):
    pipeline.configure(decoder="pgoutput", tables=None, publication="everything", rules=[EXCLUDE_SSN])
    pipeline.source.run_script(PARTITIONED_USERS + "CREATE PUBLICATION everything FOR ALL TABLES;")
    pipeline.run_once()
    pipeline.source.run_script("""
        CREATE TABLE users_1 PARTITION OF users FOR VALUES FROM (10) TO (20);
        INSERT INTO users VALUES (11, 'clear-2');
        ALTER TABLE users DETACH PARTITION users_1;
    """)
    pipeline.catch_up("public.users_0", "public.users_1", expectation=Expectation(excluded=("ssn",)))
    assert_not_leaked(pipeline, "clear-")


@slow
def test_unrelated_table_with_the_same_columns_takes_no_rule(pipeline):
    pipeline.configure(decoder="pgoutput", rules=[EXCLUDE_SSN])
    pipeline.source.run_script(USERS + "CREATE TABLE admins (PRIMARY KEY (id)) INHERITS (users);")
    pipeline.run_once()
    pipeline.source.run_script("""
        CREATE TABLE samples (id serial PRIMARY KEY,
            note text DEFAULT '', ssn text DEFAULT '', born date DEFAULT now());
        INSERT INTO samples (ssn) VALUES ('public');
        ALTER TABLE samples ALTER ssn SET NOT NULL;
    """)
    pipeline.catch_up("public.samples")
