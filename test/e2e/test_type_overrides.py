"""The rule key "types"."""

import random

import pytest
from harness.compare import Expectation
from harness.managed import DDL_SOURCES, configure_without_superuser
from harness.seeds import list_seeds
from harness.shipper import EXIT_USAGE

from e2e.random_ddl import ColumnHistory, PartitionHistory

slow = pytest.mark.slow
TABLE = "public.sample"
COMPOSITES = """
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE inner_part AS (flag bool, "a ""b" text, ratio float8);
    CREATE TYPE outer_part AS (n positive, amount numeric, parts inner_part[], grid int[], doc json, day date);
    CREATE DOMAIN duration AS interval;
"""
# For each column: its type, its override, and values as SQL. Those that do not fit come last.
COLUMNS = {
    "rounded": ("numeric", "NUMERIC", ["19.90", "-0.000000001", "1.0000000005", "1e29", "'NaN'", "'-Infinity'"]),
    "widened": ("numeric(5,2)", "BIGNUMERIC", ["-123.45"]),
    "ratio": ("numeric", "FLOAT64", ["0.1", "'NaN'", "'-Infinity'", "9007199254740993", "1e400", "-1e-400", "1/3.0"]),
    "digits": ("numeric", "STRING", ["1.500", "1e100", "'NaN'"]),
    "moment": ("timestamp", "TIMESTAMP", ["'2030-01-02 03:04:05.6'", "'0001-01-01'", "'infinity'", "'0044-03-15 BC'"]),
    "zoned": ("timestamptz", "TIMESTAMP", ["'2030-01-02 03:04:05+02'", "'-infinity'"]),
    "document": ("json", "STRING", ["""'{"b": 1,  "b": 2}'""", "'null'"]),
    "list": ("int[]", "STRING", ["'{{1,NULL},{3,4}}'", "'{}'"]),
    "span": (
        "duration",
        "INTERVAL",
        [
            *("'0'", "'-1 year -2 mons 3 days -04:05:06.000007'", "'-0.5 s'", "'-1 mon'", "'1 day'", "'24:00:00.12'"),
            *("'10000 years -3660000 days 87840000 hours'", "'10000 years 1 mon'", "'-2000000000 hours 3660001 days'"),
        ],
    ),
    "days": (
        "daterange",
        "RANGE",
        [
            *("'[2030-01-01,2030-01-05]'", "'(,)'", "'(,1960-01-01)'", "'empty'", "'[2030-01-01,infinity]'"),
            *("'[0044-03-15 BC,0001-01-01)'", "'[2030-01-01,9999-12-31]'", "'[10000-01-01,)'"),
        ],
    ),
    "local hours": (
        "tsrange",
        "RANGE",
        [
            *("'[2030-01-01 08:00,2030-01-01 09:00:00.5)'", "'[1960-01-01,)'", "'(2030-01-01,2030-01-02]'"),
            *("'(2030-01-01,2030-01-01 00:00:00.000001)'", "'[2030-01-01,9999-12-31 23:59:59.999999]'"),
        ],
    ),
    "hours": ("tstzrange", "RANGE", ["'[1969-12-31 23:59:59.5Z,2030-01-01 09:00+02)'", "'[-infinity,2030-01-01)'"]),
    "spans": ("interval[]", "INTERVAL", ["'{1 day,-2 hours}'", "'{}'", "'{1 day,NULL,20000 years}'"]),
    "periods": ("daterange[]", "RANGE", ["ARRAY['[2030-01-01,)', '(,)']::daterange[]", "'{empty}'"]),
    "nested": (
        "outer_part",
        "JSON",
        [
            """ROW(1, 2.50, ARRAY[ROW(true, E'x,"\\\\é\\n', 'NaN'), NULL, ROW(NULL, '', 1e-7)]::inner_part[],
                   '{{1,NULL},{3,4}}', E'{"k":\\n[1]}', '2030-01-02')""",
            "ROW(NULL, NULL, '{}', NULL, NULL, NULL)",
            "ROW(1, 0.12345678901234567890123, NULL, NULL, NULL, NULL)",
            "ROW(1, 1, NULL, '[0:1]={1,2}', NULL, NULL)",
            """ROW(1, 1, NULL, NULL, '{"k": 1, "k": 2}', NULL)""",
        ],
    ),
    "parts": ("inner_part[]", "JSON", ["ARRAY[ROW(false, 'NULL', 1.5)]::inner_part[]", "'{NULL}'"]),
}
TYPES = {name: target for name, (_, target, _) in COLUMNS.items()}
ROW_COUNT = max(len(values) for _, _, values in COLUMNS.values()) + 1


def configure_types(pipeline, types, table=TABLE, **settings):
    pipeline.configure(rules=[{"table": table, "types": types, **settings}])
    return Expectation(types=types)


def insert_samples(database, first_id):
    """The last row has only NULLs, and a value that does not fit in the column with no override."""
    for index in range(ROW_COUNT):
        cells = (values[index] if index < len(values) else "NULL" for _, _, values in COLUMNS.values())
        database.execute(f"INSERT INTO sample VALUES ({first_id + index}, {', '.join(cells)}, 'infinity')")


def create_samples(database):
    definitions = ", ".join(f'"{name}" {type_name}' for name, (type_name, _, _) in COLUMNS.items())
    database.run_script(f"{COMPOSITES} CREATE TABLE sample (id int PRIMARY KEY, {definitions}, plain date)")
    insert_samples(database, 100)


def assert_no_dead_letters(pipeline):
    assert pipeline.bigquery.fetch_rows(f"SELECT 1 FROM {pipeline.quote_metadata_table('wal2bq_dead_letters')}") == []


@pytest.mark.parametrize(
    "settings",
    [
        {"decoder": "wal2bq"},
        pytest.param({"decoder": "pgoutput", "transport": "load"}, marks=slow),
        pytest.param({"decoder": "pgoutput", "mode": "upsert"}, marks=slow),
        pytest.param({"decoder": "wal2bq", "mode": "append"}, marks=slow),
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_copies_and_changes_have_the_overridden_types(pipeline, settings):
    pipeline.configure(**settings)
    expectation = configure_types(pipeline, TYPES)
    create_samples(pipeline.source)
    if settings.get("mode") == "upsert":
        pipeline.source.execute("ALTER TABLE sample REPLICA IDENTITY FULL")
    pipeline.run_once()
    insert_samples(pipeline.source, 200)
    pipeline.source.run_script("UPDATE sample SET id = 300 WHERE id = 201; DELETE FROM sample WHERE id = 200")
    pipeline.run_once()
    pipeline.await_replicated(expectation=expectation)
    pipeline.run_command("verify")
    assert pipeline.get_table(TABLE).copies == 1
    assert_no_dead_letters(pipeline)


@slow
@pytest.mark.parametrize(
    ("column", "value"),
    [("span", "INTERVAL '24:0:0' HOUR TO SECOND"), ("days", "RANGE(DATE '2030-01-01', NULL)")],
)
def test_verify_finds_and_repairs_a_changed_value(pipeline, column, value):
    expectation = configure_types(pipeline, {"span": "INTERVAL", "days": "RANGE"})
    pipeline.source.run_script("""
        CREATE TABLE sample (id int PRIMARY KEY, span interval, days daterange);
        INSERT INTO sample VALUES (1, '1 day', '[2030-01-01,2030-01-02)');
    """)
    pipeline.run_once()
    replica = pipeline.bigquery.quote(pipeline.get_table(TABLE).replica)
    pipeline.bigquery.query(f"UPDATE {replica} SET {column} = {value} WHERE TRUE")
    assert "changed" in pipeline.run_command("verify", expected_exit_code=1).output
    pipeline.run_command("verify", "--repair", expected_exit_code=None)
    pipeline.catch_up(expectation=expectation)


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_unchanged_toast_values_and_missing_values_need_no_copy(pipeline, decoder):
    added = {"span": "INTERVAL", "days": "RANGE", "empty": "RANGE", "ratios": "FLOAT64", "late": "TIMESTAMP"}
    pipeline.configure(decoder=decoder)
    expectation = configure_types(pipeline, {"id": "FLOAT64", "note": "JSON", "spans": "INTERVAL", **added})
    pipeline.source.run_script("""
        CREATE TYPE note AS (body text, amount numeric);
        CREATE TABLE sample (id numeric PRIMARY KEY, hits int, note note, spans interval[]);
        ALTER TABLE sample ALTER note SET STORAGE EXTERNAL, ALTER spans SET STORAGE EXTERNAL;
        INSERT INTO sample SELECT g, 0, ROW(repeat('x', 5000), 1 / g::numeric)::note,
            array_fill(interval '1 day', ARRAY[200]) FROM generate_series(1, 3) g;
    """)
    pipeline.run_once()
    pipeline.source.run_script("""
        UPDATE sample SET hits = 1;
        UPDATE sample SET id = 1 / 3.0 WHERE id = 3;
        ALTER TABLE sample ADD span interval DEFAULT '-1 mon 1.5 s', ADD days daterange DEFAULT '[2030-01-01,)',
            ADD empty tsrange DEFAULT 'empty', ADD ratios numeric[], ADD late timestamp DEFAULT 'infinity';
        UPDATE sample SET spans = NULL WHERE id = 1;
    """)
    pipeline.catch_up(expectation=expectation)
    assert pipeline.select(TABLE, "log_table", "COUNTIF('note' IN UNNEST(_unchanged))") == [(5,)]
    assert pipeline.get_table(TABLE).copies == 1


@slow
@pytest.mark.parametrize(("decoder", "mode"), [("wal2bq", "merge"), ("pgoutput", "append"), ("pgoutput", "upsert")])
def test_turning_an_override_on_and_off_copies_only_that_table(pipeline, decoder, mode):
    pipeline.configure(decoder=decoder, mode=mode)
    pipeline.source.run_script("""
        CREATE TABLE sample (id int PRIMARY KEY, span interval, days daterange);
        CREATE TABLE other (id int PRIMARY KEY, span interval);
        ALTER TABLE sample REPLICA IDENTITY FULL;
        INSERT INTO other VALUES (1, '1 day');
    """)
    for index, types in enumerate([{}, {"span": "INTERVAL", "days": "RANGE"}, {"days": "STRING"}]):
        pipeline.source.execute(f"INSERT INTO sample VALUES ({index}, '{index} days', '[2030-01-01,)')")
        expectation = configure_types(pipeline, types)
        pipeline.run_once()
        pipeline.await_replicated(TABLE, expectation=expectation)
        assert pipeline.get_table(TABLE).copies == index + 1
    pipeline.await_replicated("public.other")
    assert pipeline.get_table("public.other").copies == 1


@slow
@pytest.mark.parametrize("ddl_source", DDL_SOURCES)
def test_a_renamed_attribute_is_renamed_in_every_row(pipeline, ddl_source):
    role = configure_without_superuser(pipeline, ddl_source)
    expectation = configure_types(pipeline, {"nested": "JSON"})
    insert = "INSERT INTO sample (nested) VALUES (ROW(1, 1, ARRAY[ROW(true, 'x', 1)]::inner_part[], NULL, NULL, NULL));"
    pipeline.source.run_script(
        f"{COMPOSITES} CREATE TABLE sample (id serial PRIMARY KEY, nested outer_part); {insert}", user=role
    )
    pipeline.start()
    for statements in (
        insert,
        "ALTER TYPE inner_part RENAME ATTRIBUTE flag TO renamed;",
        f"BEGIN; {insert} ALTER TYPE outer_part RENAME ATTRIBUTE n TO m; {insert} COMMIT; {insert}",
        f"ALTER TYPE outer_part RENAME ATTRIBUTE m TO k; {insert} ALTER TYPE outer_part RENAME ATTRIBUTE k TO m;",
    ):
        pipeline.source.run_script(statements, user=role)
        pipeline.await_replicated(expectation=expectation)


@slow
def test_erase_finds_versions_from_before_and_after_an_override_of_the_key(pipeline):
    pipeline.source.run_script("""
        CREATE TABLE sample (id numeric PRIMARY KEY, name text, span interval, days daterange);
        INSERT INTO sample VALUES (1.50, 'forget-me 1', '1 day', '(,)'), (2, 'keep-me', '2 days', '[2030-01-01,)');
    """)
    pipeline.run_once()
    expectation = configure_types(pipeline, {"id": "STRING", "span": "INTERVAL", "days": "RANGE"})
    pipeline.run_once()
    pipeline.source.run_script("UPDATE sample SET name = 'forget-me 2' WHERE id < 2; DELETE FROM sample WHERE id < 2")
    pipeline.run_command("erase", TABLE, "--key", '{"id": "1.50"}')
    assert pipeline.bigquery.find_tables_containing("forget-me") == []
    pipeline.assert_replicated(expectation=expectation)


@slow
def test_a_soft_deleted_row_keeps_its_values_when_overrides_change(pipeline):
    """It has no row to copy, so a value that BigQuery cannot cast moves to _exact."""
    pipeline.source.run_script("""
        CREATE TABLE sample (id int PRIMARY KEY, span interval, days daterange);
        INSERT INTO sample VALUES (1, '1 day', '[2030-01-01,)'), (2, '2 days', '[2030-01-02,)');
    """)
    for row_id, types in enumerate([{"span": "INTERVAL"}, {"days": "RANGE"}, {"span": "INTERVAL"}], 1):
        configure_types(pipeline, types, deletes="soft")
        pipeline.run_once()
        pipeline.source.execute(f"DELETE FROM sample WHERE id = {row_id}")
        pipeline.run_once()
    columns = "_is_deleted, span, JSON_VALUE(_exact.span), days"
    first, second = pipeline.select(TABLE, "replica", columns, "ORDER BY id")
    assert first == (True, (0, 1, 0), None, "[2030-01-01,)")
    assert second[:3] == (True, None, "P2D")
    assert "2030-01-02" in second[3]


@slow
def test_a_later_rule_wins_and_hashing_is_kept(pipeline):
    types = {"at": "TIMESTAMP", "days": "RANGE", "secret": "STRING"}
    pipeline.configure(
        hash_key="0123456789abcdef" * 4,
        rules=[
            {"table": "*", "types": {"at": "TIMESTAMP", "days": "STRING", "secret": "STRING"}},
            {"table": TABLE, "types": {"days": "range"}, "hash_columns": ["secret"], "cluster": ["days"]},
            {"table": TABLE, "partition": {"column": "at"}},
        ],
    )
    expectation = Expectation(types=types, hashed=("secret",), hash_key=pipeline.settings["hash_key"])
    pipeline.source.execute("CREATE TABLE sample (at timestamp, days daterange, secret int)")
    for _ in range(2):
        pipeline.source.execute("INSERT INTO sample VALUES ('2030-01-02', 'empty', 7)")
        pipeline.catch_up(expectation=expectation)


@pytest.mark.parametrize(
    ("rule", "exit_code", "message"),
    [
        ({"types": {"name": "UUID"}}, EXIT_USAGE, 'cannot be given the type "UUID"'),
        ({"types": ["name"]}, EXIT_USAGE, "an object"),
        ({"types": {"span": "INTERVAL"}, "hash_columns": ["span"]}, None, "is hashed to a STRING"),
        ({"types": {"name": "INTERVAL"}}, None, 'no conversion to INTERVAL for the type of the column "name"'),
        ({"types": {"span": "INTERVAL"}, "cluster": ["span"]}, None, "cannot cluster"),
        ({"types": {"spam": "INTERVAL"}}, 0, 'sets the type of "spam", but matches no selected table'),
    ],
)
def test_check_reports_a_wrong_override(pipeline, rule, exit_code, message):
    pipeline.source.execute("CREATE TABLE sample (id int PRIMARY KEY, name text, span interval)")
    pipeline.configure(rules=[{"table": TABLE, **rule}], hash_key="0123456789abcdef" * 4)
    shipper = pipeline.run_command("check", expected_exit_code=exit_code)
    assert message in shipper.output
    assert (shipper.exit_code == 0) == (exit_code == 0)


@slow
@pytest.mark.parametrize("decoder", ["wal2bq", "pgoutput"])
def test_a_type_with_no_conversion_sets_the_table_aside_until_the_rule_is_corrected(pipeline, decoder):
    pipeline.configure(decoder=decoder)
    configure_types(pipeline, {"span": "INTERVAL", "added": "RANGE"})
    pipeline.source.run_script("CREATE TABLE sample (id int PRIMARY KEY, span interval); INSERT INTO sample VALUES (1)")
    pipeline.run_once()
    for statement, types in (
        ("ALTER TABLE sample ADD added int4range", {"span": "INTERVAL"}),
        ("ALTER TABLE sample ALTER span TYPE text", {}),
    ):
        pipeline.source.run_script(f"{statement}; INSERT INTO sample SELECT max(id) + 1 FROM sample")
        assert "there is no conversion" in pipeline.run_expecting_failure()
        assert pipeline.get_table(TABLE).state != "current"
        pipeline.catch_up(expectation=configure_types(pipeline, types))


class OverriddenColumns:
    """A mixin for a History. Every third generated name has an override, so a rename can turn one on or off."""

    permanent_columns = ("a", "e", "p", "span", "days", "ratio")
    types = {name: TYPES[name] for name in permanent_columns[3:]} | {"a": "STRING", "b": "STRING", "p": "JSON"}
    types |= {f"c{number}": "STRING" for number in range(0, 300, 3)}

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.columns |= {"span": "interval", "days": "daterange", "ratio": "numeric"}

    def generate_value(self, type_name):
        name = {"interval": "span", "daterange": "days", "numeric": "ratio"}.get(type_name)
        return self.rng.choice(COLUMNS[name][2]) if name else super().generate_value(type_name)

    def list_copying_steps(self):
        return [*super().list_copying_steps(), self.rename_attribute]

    def rename_attribute(self):
        alter = f"ALTER TYPE {self.composite}"
        name = self.generate_column_name()
        return [f"{alter} ADD ATTRIBUTE added int", self.build_insert(), f"{alter} RENAME ATTRIBUTE added TO {name}"]


class OverriddenColumnHistory(OverriddenColumns, ColumnHistory):
    pass


class OverriddenPartitionHistory(OverriddenColumns, PartitionHistory):
    pass


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", list_seeds([], range(2)))
@pytest.mark.parametrize("ddl_source", DDL_SOURCES)
def test_random_ddl_leaves_no_table_wrong(pipeline, ddl_source, seed):
    """Halfway, a restart turns the overrides off for one round."""
    rng = random.Random(seed)
    role = configure_without_superuser(pipeline, ddl_source)
    pipeline.configure(mode=["merge", "append"][seed & 1])
    histories = [
        history_class(rng, f"{history_class.kind}{index}", is_copy_free=index == 0)
        for history_class in (OverriddenColumnHistory, OverriddenPartitionHistory)
        for index in range(2)
    ]
    setup = "".join(history.build_setup() for history in histories)
    pipeline.source.run_script(f"CREATE SCHEMA internal; {setup}", user=role)
    configure_types(pipeline, OverriddenColumns.types, "public.*")
    pipeline.run_once()
    for types in (OverriddenColumns.types, OverriddenColumns.types, {}, OverriddenColumns.types):
        expectation = configure_types(pipeline, types, "public.*")
        pipeline.source.run_script("".join(history.build_step() for _ in range(3) for history in histories), user=role)
        pipeline.run_once()
        tables = pipeline.get_tables()
        for history in histories:
            history.append_statements([f"-- run --once with {len(types)} overrides"])
            try:
                pipeline.assert_table(tables[history.table], expectation)
            except AssertionError as error:
                error.add_note(history.script)
                raise
