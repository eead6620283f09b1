"""sql/postgres/setup.sql, run by an administrator who is not a superuser."""

from harness import ROOT


def test_a_role_that_already_has_replication_is_not_altered(database):
    """As on Neon, where only the console can give a role that attribute."""
    owner, role = database.cluster.create_role(), database.cluster.create_role("REPLICATION")
    database.execute(f"ALTER DATABASE {database.name} OWNER TO {owner}; ALTER SCHEMA public OWNER TO {owner}")
    database.run_script("CREATE TABLE item (id int PRIMARY KEY)", user=owner)

    database.run_script(f"\\set role {role}\n" + (ROOT / "sql/postgres/setup.sql").read_text(), user=owner)

    assert database.fetch_value("SELECT has_table_privilege(%s, 'item', 'SELECT')", [role])
