"""Values that store an OID and print a name, such as regclass."""

import pytest

DECODERS = ["wal2bq", "pgoutput"]

# The type, a statement that creates an object named {0}, its text, and a statement that renames {0} to {1}.
TYPES = {
    "regclass": ("CREATE TABLE other.{} ()", "other.{}", "ALTER TABLE other.{} RENAME TO {}"),
    "regtype": ("CREATE DOMAIN other.{} AS int", "other.{}", "ALTER DOMAIN other.{} RENAME TO {}"),
    "regproc": ("CREATE FUNCTION other.{}() RETURNS int RETURN 1", "other.{}", "ALTER FUNCTION other.{} RENAME TO {}"),
    "regprocedure": (
        "CREATE DOMAIN other.{0} AS int; CREATE FUNCTION other.f(other.{0}) RETURNS int RETURN 1",
        "other.f(other.{})",
        "ALTER DOMAIN other.{} RENAME TO {}",
    ),
    "regoper": (
        "CREATE SCHEMA {0}; CREATE OPERATOR {0}.=== (LEFTARG = int, RIGHTARG = int, FUNCTION = int4eq)",
        "{}.===",
        "ALTER SCHEMA {} RENAME TO {}",
    ),
    "regcollation": ('CREATE COLLATION other.{} FROM "C"', "other.{}", "ALTER COLLATION other.{} RENAME TO {}"),
    "regconfig": (
        "CREATE TEXT SEARCH CONFIGURATION other.{} (COPY = simple)",
        "other.{}",
        "ALTER TEXT SEARCH CONFIGURATION other.{} RENAME TO {}",
    ),
    "regdictionary": (
        "CREATE TEXT SEARCH DICTIONARY other.{} (TEMPLATE = simple)",
        "other.{}",
        "ALTER TEXT SEARCH DICTIONARY other.{} RENAME TO {}",
    ),
    "regnamespace": ("CREATE SCHEMA {}", "{}", "ALTER SCHEMA {} RENAME TO {}"),
    "regrole": ("CREATE ROLE {}", "{}", "ALTER ROLE {} RENAME TO {}"),
}

JOBS = """
    CREATE SCHEMA other; CREATE TABLE other.a (); CREATE TABLE other.b (); CREATE TABLE other.c ();
    CREATE TABLE jobs (target regclass PRIMARY KEY, run_count int);
    INSERT INTO jobs VALUES ('other.a', 1), ('other.b', 1), ('other.c', 1);
    CREATE TABLE unrelated (id int PRIMARY KEY);
"""


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_regclass_key_survives_a_rename_and_a_drop(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(JOBS)
    pipeline.run_once()
    pipeline.source.run_script("""
        ALTER TABLE other.a RENAME TO renamed; UPDATE jobs SET run_count = 2 WHERE target = 'other.renamed'::regclass;
        DROP TABLE other.b; DELETE FROM jobs WHERE target NOT IN (SELECT oid FROM pg_class);
    """)
    log = pipeline.catch_up("public.jobs").log
    assert "copied public.jobs" in log
    assert "copied public.unrelated" not in log


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_only_a_change_of_names_starts_a_copy(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script(JOBS)
    pipeline.run_once()
    pipeline.source.run_script("""
        CREATE TEMP TABLE scratch (v text); TRUNCATE other.a; GRANT SELECT ON other.a TO PUBLIC;
        UPDATE jobs SET run_count = 2;
    """)
    assert "copied" not in pipeline.catch_up("public.jobs").log
    pipeline.source.run_script("""
        ALTER TABLE other.a RENAME TO d; DELETE FROM jobs WHERE target = 'other.d'::regclass;
        ALTER TABLE other.d RENAME TO a;
    """)
    pipeline.catch_up("public.jobs")
    pipeline.run_command("verify")


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_the_service_refreshes_names_in_containers_and_outside_the_key(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    pipeline.source.run_script("""
        CREATE SCHEMA other; CREATE SEQUENCE other.a; CREATE DOMAIN target AS regclass;
        CREATE TABLE keyless (v target[]); ALTER TABLE keyless REPLICA IDENTITY FULL;
        INSERT INTO keyless VALUES ('{other.a}'), ('{other.a,pg_class}');
        CREATE TABLE keyed (id int PRIMARY KEY, v regclass); INSERT INTO keyed VALUES (1, 'other.a');
    """)
    pipeline.start()
    pipeline.await_replicated()
    pipeline.source.run_script("ALTER SEQUENCE other.a RENAME TO b; DELETE FROM keyless WHERE cardinality(v) = 1")
    pipeline.await_replicated()


@pytest.mark.slow
def test_every_type_survives_a_rename(pipeline):
    def get_name(type_name, version):
        return f"{pipeline.slot}_{type_name}_{version}"  # Roles are shared with other tests.

    pipeline.source.execute("CREATE SCHEMA other")
    for type_name, (create, text, _) in TYPES.items():
        name = get_name(type_name, 1)
        pipeline.source.run_script(f"""
            {create.format(name)};
            CREATE TABLE t_{type_name} (v {type_name} PRIMARY KEY);
            INSERT INTO t_{type_name} VALUES ('{text.format(name)}');
        """)
    pipeline.catch_up(*(f"public.t_{type_name}" for type_name in TYPES))

    # One rename for each run, since a schema's name is in the digest of several types.
    for type_name, (_, _, rename) in TYPES.items():
        pipeline.source.execute(rename.format(get_name(type_name, 1), get_name(type_name, 2)))
        pipeline.catch_up(f"public.t_{type_name}")


@pytest.mark.slow
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_large_table_is_copied_for_a_rename_or_a_drop_but_not_for_a_new_object(pipeline, decoder):
    def is_copied_after(script):
        pipeline.source.run_script(script + "; UPDATE pg_class SET relpages = 10000 WHERE relname = 'audit'")
        return "copied public.audit" in pipeline.catch_up("public.audit").log

    pipeline.configure(decoder=decoder)
    assert is_copied_after("""
        CREATE SCHEMA other; CREATE TABLE other.a ();
        CREATE TABLE audit (id int PRIMARY KEY, target regclass, row_type regtype);
        INSERT INTO audit VALUES (1, 'other.a', 'other.a')
    """)
    assert not is_copied_after(
        "CREATE TABLE other.b (id serial PRIMARY KEY, v text); INSERT INTO audit VALUES (2, 'other.b')"
    )
    assert is_copied_after("ALTER TABLE other.a RENAME TO renamed")
    assert is_copied_after("DROP TABLE other.b")
    assert is_copied_after(
        "CREATE TABLE other.c (); INSERT INTO audit VALUES (3, 'other.c'); ALTER TABLE other.c RENAME TO d"
    )


@pytest.mark.slow
def test_an_object_is_created_stored_and_renamed_between_two_polls(pipeline):
    """The catalog shows only an added object, so additions cannot be ignored."""
    pipeline.source.run_script(JOBS)
    pipeline.run_once()
    pipeline.source.run_script("""
        CREATE TABLE other.d (); INSERT INTO jobs VALUES ('other.d', 1);
        ALTER TABLE other.d RENAME TO e; UPDATE jobs SET run_count = 2;
    """)
    pipeline.catch_up("public.jobs")
