"""Replication from PostgreSQL to local-bigquery, checked by the same comparison as the end-to-end tests."""

import pytest

TABLES = """
CREATE TABLE item (
    id bigint PRIMARY KEY, name text, price numeric(12, 2), weight float8, sold bool, day date, opens time,
    local timestamp, moment timestamptz, image bytea, details jsonb, sizes int[], story text
);
ALTER TABLE item ALTER story SET STORAGE EXTERNAL;
CREATE TABLE visit (page text, seconds int);
ALTER TABLE visit REPLICA IDENTITY FULL;
"""

ROWS = r"""
INSERT INTO item SELECT n, 'café "' || n || '"', n * 1.25, n / 7.0, n % 2 = 0, date '2020-02-28' + n, '09:30:00.5',
    '2020-01-01 10:00:00.000001', '2020-01-01 10:00:00+02', '\x00ff', jsonb_build_object('n', n), ARRAY[n, 0],
    repeat(md5(n::text), 100)
FROM generate_series({0}, {0} + 9) n;
INSERT INTO item (id) VALUES ({0} + 10);
INSERT INTO visit VALUES ('home', 1), ('home', 1), ('cart', NULL);
"""

CHANGES = """
UPDATE item SET name = NULL, price = 0 WHERE id % 10 = 1;
UPDATE item SET id = -id WHERE id % 10 = 2;
DELETE FROM item WHERE id % 10 = 3;
DELETE FROM visit WHERE ctid = (SELECT min(ctid) FROM visit WHERE page = 'home');
UPDATE visit SET seconds = 5 WHERE page = 'cart';
"""


@pytest.mark.parametrize("mode, transport", [("merge", "stream"), ("merge", "load"), ("append", "stream")])
def test_copy_then_changes(pipeline, mode, transport):
    pipeline.configure(mode=mode, transport=transport)
    pipeline.source.run_script(TABLES + ROWS.format(1))
    pipeline.catch_up()
    pipeline.source.run_script(ROWS.format(101) + CHANGES)
    pipeline.catch_up()


def test_new_column_truncate_and_history(pipeline):
    pipeline.source.run_script("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    pipeline.catch_up()
    pipeline.source.run_script(
        "ALTER TABLE t ADD note text DEFAULT 'old'; UPDATE t SET n = 3, note = 'new' WHERE id = 1"
    )
    pipeline.catch_up()
    pipeline.source.run_script("TRUNCATE t; INSERT INTO t VALUES (4, 4)")
    pipeline.catch_up()
    history = pipeline.select("public.t", "history_view", "id, n, _valid_to IS NULL, _is_deleted", "ORDER BY id, n")
    assert history == [(1, 1, False, False), (1, 3, False, True), (2, 2, False, True), (4, 4, True, False)]
