"""The workloads that run on the source. Only the tables in the schema public are replicated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.postgres import Database


@dataclass(frozen=True)
class Workload:
    """Each transaction runs the step once, with lo and hi as the first and last of its row numbers."""

    name: str
    setup: str
    step: str
    rows: int
    rows_per_transaction: int = 1000
    changes_per_row: float = 1

    @property
    def changes(self) -> int:
        return round(self.rows * self.changes_per_row)

    def scale_rows(self, factor: float) -> Workload:
        """Multiplies the number of transactions by `factor`, keeping at least one."""
        transaction_count = max(1, round(self.rows * factor / self.rows_per_transaction))
        return replace(self, rows=transaction_count * self.rows_per_transaction)

    def run(self, database: Database) -> None:
        database.execute(f"""
            DO $$ DECLARE hi bigint; BEGIN
                FOR lo IN 1..{self.rows} BY {self.rows_per_transaction} LOOP
                    hi := lo + {self.rows_per_transaction - 1};
                    {self.step};
                    COMMIT;
                END LOOP;
            END $$""")


EACH_ROW = "FROM generate_series(lo, hi) n"


def create_sales(table: str) -> str:
    return f"""
        CREATE TABLE {table} (id bigint PRIMARY KEY, buyer uuid, state text, amount numeric(12,2), units int,
            settled bool, rating float8, placed_at timestamptz, memo text, extras jsonb);"""


def insert_sales(table: str, source: str = EACH_ROW) -> str:
    return f"""
        INSERT INTO {table}
        SELECT n, md5('b' || n)::uuid, CASE n % 3 WHEN 0 THEN 'due' WHEN 1 THEN 'sent' ELSE 'arrived' END,
            n * 7 % 100000 * 0.01, n % 19, n % 2 = 1, n / 7.0, to_timestamp(1780000000 + n * 1.357911),
            'sales memo ' || md5('b' || n), jsonb_build_object('n', n, 'v', 'app')
        {source}"""


BULK = Workload("bulk", create_sales("sales"), insert_sales("sales"), 500_000)

OLTP = Workload(
    "oltp",
    """
    CREATE TABLE branch (id int PRIMARY KEY, total int, pad char(88));
    CREATE TABLE teller (id int PRIMARY KEY, branch int, total int, pad char(84));
    CREATE TABLE account (id int PRIMARY KEY, branch int, total int, pad char(84));
    CREATE TABLE entry (id bigserial PRIMARY KEY, teller int, branch int, account int, amount int, at timestamp);
    INSERT INTO branch SELECT n, 0 FROM generate_series(0, 49) n;
    INSERT INTO teller SELECT n, n % 50, 0 FROM generate_series(0, 499) n;
    INSERT INTO account SELECT n, n % 50, 0, '' FROM generate_series(0, 99999) n
    """,
    """
    DECLARE payer int := hi * 6007 % 100000; change int := hi * 37 % 9999 - 4999; BEGIN
        UPDATE account SET total = total + change WHERE id = payer;
        UPDATE teller SET total = total + change WHERE id = lo % 500;
        UPDATE branch SET total = total + change WHERE id = lo % 50;
        INSERT INTO entry VALUES (DEFAULT, lo % 500, lo % 50, payer, change, clock_timestamp());
    END""",
    80_000,
    rows_per_transaction=1,
    changes_per_row=4,
)

DOCS = Workload(
    "docs",
    "CREATE TABLE article (id bigint PRIMARY KEY, heading text, content text)",
    f"""INSERT INTO article
    SELECT n, 'topic ' || n, repeat(md5('a' || n) || ' is a line of the article ', 25) {EACH_ROW}""",
    200_000,
)

REFERENCE = [BULK, OLTP, DOCS]

TWO_TABLES = Workload(
    "two tables",
    create_sales("east") + create_sales("west"),
    insert_sales("east") + ";" + insert_sales("west"),
    250_000,
    rows_per_transaction=500,
    changes_per_row=2,
)


def create_tables(count: int) -> str:
    return ";".join(f"CREATE TABLE t{i} (id bigint PRIMARY KEY, units int, memo text)" for i in range(count))


def make_insert_workload(
    name: str, rows: int, columns: list[tuple[str, str]], rows_per_transaction: int = 1000
) -> Workload:
    """Inserts into one table, whose columns are given as a type and an expression of n."""
    declared = ", ".join(f"c{i} {type_name}" for i, (type_name, _) in enumerate(columns))
    values = ", ".join(value for _, value in columns)
    setup = f"CREATE TABLE item (id bigint PRIMARY KEY, {declared})"
    return Workload(name, setup, f"INSERT INTO item SELECT n, {values} {EACH_ROW}", rows, rows_per_transaction)


def make_wide_rows(scale: int) -> Workload:
    group = [
        ("int", "n"),
        ("text", "'value ' || n"),
        ("float8", "n / 3.0"),
        ("timestamptz", "to_timestamp(1780000000 + n)"),
        ("bool", "n % 3 = 0"),
    ]
    return make_insert_workload("200 columns", 4000 * scale, (group * 40)[:199])


def make_numerics(scale: int) -> Workload:
    return make_insert_workload(
        "numeric", 15_000 * scale, [("numeric(18,4)", "n * 1.0137"), ("numeric", "n / 13.0")] * 10
    )


def make_documents(scale: int) -> Workload:
    part = "jsonb_build_object('sku', md5(n::text), 'price', n * 0.25, 'gift', n % 2 = 0, 'sizes', ARRAY[n, 2, 3])"
    document = f"jsonb_build_object('order', n, 'lines', jsonb_build_array({', '.join([part] * 8)}))"
    return make_insert_workload("jsonb", 8000 * scale, [("jsonb", document)])


def make_arrays(scale: int) -> Workload:
    columns = [
        ("int[]", "array_fill(n::int, ARRAY[30])"),
        ("float8[]", "array_fill(n / 7.0, ARRAY[16])"),
        ("text[]", "array_fill('tag ' || n, ARRAY[10])"),
    ]
    return make_insert_workload("arrays", 15_000 * scale, columns)


def make_escapes(scale: int) -> Workload:
    text = r"""repeat(E'"quoted"\tC:\\dir\nпривет 你好 مرحبا 🙂 ' || n, 12)"""
    return make_insert_workload("escapes and scripts", 15_000 * scale, [("text", text)])


def make_single_rows(scale: int) -> Workload:
    return make_insert_workload(
        "single-row transactions", 20_000 * scale, [("text", "md5(n::text)")], rows_per_transaction=1
    )


def create_populated_sales(rows: int) -> str:
    return create_sales("sales") + insert_sales("sales", f"FROM generate_series(1, {rows}) n")


def make_full_updates(scale: int) -> Workload:
    setup = create_populated_sales(20_000 * scale) + "; ALTER TABLE sales REPLICA IDENTITY FULL"
    step = "UPDATE sales SET units = units + 1 WHERE id BETWEEN lo AND hi"
    return Workload("updates, identity FULL", setup, step, 20_000 * scale)


def make_deletes(scale: int) -> Workload:
    step = "DELETE FROM sales WHERE id BETWEEN lo AND hi"
    return Workload("deletes", create_populated_sales(40_000 * scale), step, 40_000 * scale)


def make_one_transaction(scale: int) -> Workload:
    return Workload("one transaction", create_sales("sales"), insert_sales("sales"), 60_000 * scale, 60_000 * scale)


def make_active_tables(scale: int) -> Workload:
    step = "EXECUTE format('INSERT INTO t%s SELECT n, 1, md5(n::text) FROM generate_series($1, $2) n', lo / 10 % 500)"
    return Workload("500 tables", create_tables(500), step + " USING lo, hi", 30_000 * scale, rows_per_transaction=10)


def make_filtered(scale: int) -> Workload:
    setup = "CREATE SCHEMA other;" + create_sales("sales") + create_sales("other.sales")
    selected = insert_sales("sales", f"{EACH_ROW} WHERE n % 100 = 0")
    unselected = insert_sales("other.sales", f"{EACH_ROW} WHERE n % 100 <> 0")
    return Workload("99% filtered out", setup, f"{selected}; {unselected}", 60_000 * scale, changes_per_row=0.01)


WIDE: list[Callable[[int], Workload]] = [
    make_wide_rows,
    make_numerics,
    make_documents,
    make_arrays,
    make_escapes,
    make_full_updates,
    make_deletes,
    make_single_rows,
    make_one_transaction,
    make_active_tables,
    make_filtered,
]
