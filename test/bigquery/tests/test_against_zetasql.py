"""Each expression must give on DuckDB what ZetaSQL's own evaluator gives, or fail where that fails."""

import itertools

import pytest
from localbq.data import values
from localbq.data.project import get_project
from localbq.errors import ApiError
from localbq.sql import analyzer, computed
from localbq.sql.binding import Names
from localbq.sql.script import Script
from localbq.sql.session import Options, Session

SAMPLES = {
    "INT64": ["0", "-7", "3", "9223372036854775807"],
    "FLOAT64": ["0", "-0", "0.1", "1e15", "1e300", "5e-324", "123456789.12345678", "nan", "-inf"],
    "STRING": ["", "a", "b'é😀\\\\", "a\\x00b", "12", "0x1f", " 1.50", "-1e3", "9e99"],
    "BYTES": ["", "a", "\\x00é"],
    "NUMERIC": ["0", "-1.5", "100", "99999999999999999999999999999.999999999"],
    "BIGNUMERIC": ["0", "-1e-38", "100", "-5e38", "12345678901234567890123456789012345678.5"],
    "DATE": ["0001-01-01", "1969-12-31", "9999-12-31"],
    "TIME": ["00:00:00", "00:00:00.01", "23:59:59.999999"],
    "DATETIME": ["0001-01-01 00:00:00", "1969-12-31 23:59:59.5", "9999-12-31 23:59:59.999999"],
    "TIMESTAMP": ["0001-01-01 00:00:00Z", "1969-12-31 23:59:59.5+02", "9999-12-31 23:59:59.999999Z"],
    "BOOL": ["true", "false"],
}
JSON_TEXTS = [
    "null",
    '"s\\\\u0000é"',
    '{"b":[1,1.0,-0,-0.0,1e2,1e15,1.5e15,1e16,1e-5,0.0001],"a":null,"a":2}',
    '{"a":"é\\\\n\\\\u0001\\\\u007f/","é":1,"z":{"y":18446744073709551615,"x":18446744073709551616}}',
    '{"a":1.50}',
    '{"a":{"b":null}}',
    "1e999",
    "{",
]
COLUMNS = {
    kind: [f"CAST('''{text}''' AS {kind})" for text in texts] + [f"CAST(NULL AS {kind})"]
    for kind, texts in SAMPLES.items()
}
COLUMNS["TEXT"] = [f"'{text}'" for text in JSON_TEXTS]
COLUMNS["JSON"] = [f"PARSE_JSON('{t}', wide_number_mode => 'round')" for t in JSON_TEXTS[:6]] + ["CAST(NULL AS JSON)"]
COLUMNS["MOMENT"] = [
    f"'2020-2-{rest}'"
    for rest in (
        "3",
        "30",
        "3t1:2:3.5",
        "3 01:02:03 UTC",
        "3 01:02:03UTC",
        "3T01:02:03 Z",
        "3 1:2:3-0230",
        "3 1:2:3 +02:00",
        "3 1:2:3+14:30",
    )
]
COLUMNS["LIST"] = ["['a', '', 'b']", "['a', NULL]", "ARRAY<STRING>[]", "CAST(NULL AS ARRAY<STRING>)"]

# By the types of x and y.
EXPRESSIONS = {
    "INT64": [
        "(CAST(x AS STRING), CAST(x AS FLOAT64), CAST(x AS NUMERIC), CAST(x AS BIGNUMERIC), CAST(x AS BOOL))",
        "(FORMAT('%016x', x), FORMAT('%d', x), -x, ABS(x))",
        "TIMESTAMP_MICROS(x)",
        "['a', 'b'][OFFSET(x)]",
        "(['a', 'b'][SAFE_OFFSET(x)], ['a', 'b', 'c'][SAFE_ORDINAL(x)], SUBSTR('abcé', x), GENERATE_ARRAY(x, 2))",
    ],
    "INT64 INT64": ["x + y", "x * y", "(MOD(x, y), DIV(x, y))", "x / y", "(x ^ y, GREATEST(x, y), NULLIF(x, y))"],
    "FLOAT64": [
        "(CAST(x AS STRING), FORMAT('%.17g', x), FORMAT('%.16e', x), FORMAT('%t', x), IS_NAN(x), TO_JSON(x))",
        "(FORMAT('%.0f', x), TRUNC(x), TRUNC(-x))",
    ],
    "FLOAT64 FLOAT64": ["(x = y, x != y, x < y, x >= y, x IN (y, 1), x IS DISTINCT FROM y, (x, 1) = (y, 1))"],
    "STRING": [
        "(BYTE_LENGTH(x), LENGTH(x), TO_HEX(MD5(x)), TO_BASE64(SHA256(x)), SUBSTR(x, 2, 2), CAST(x AS BYTES))",
        "(SAFE_CAST(x AS INT64), SAFE_CAST(x AS NUMERIC), SAFE_CAST(x AS BIGNUMERIC), TO_JSON_STRING(x))",
        "CAST(x AS INT64)",
        "(SAFE_CAST(x AS FLOAT64), REGEXP_CONTAINS(x, r'^-?[1-9][0-9]*$'), REGEXP_EXTRACT_ALL(x, r'(?:1.)|[^1]+'))",
        "JSON_STRIP_NULLS(JSON_OBJECT('k', x, 'j', 'v', 'k', 'second'))",
    ],
    "STRING STRING": ["(x < y, CONCAT(x, '-', y), STRPOS(x, y), STARTS_WITH(x, y), REPLACE(x, y, '!'), LEAST(x, y))"],
    "BYTES": ["(TO_HEX(x), TO_BASE64(x), MD5(x), LENGTH(x), x || x, CAST(x AS STRING), FROM_HEX(TO_HEX(x)))"],
    "NUMERIC": ["(CAST(x AS STRING), CAST(x AS BIGNUMERIC), CAST(x AS FLOAT64), ROUND(x / 7, 2))"],
    "BIGNUMERIC": ["(CAST(x AS STRING), SAFE_CAST(x AS NUMERIC), x < 1, x = 100, x - 1, TO_JSON_STRING(x))"],
    "DATE": ["(CAST(x AS STRING), UNIX_DATE(x), CAST(x AS TIMESTAMP), DATE_TRUNC(x, MONTH), EXTRACT(YEAR FROM x))"],
    "TIME": ["(CAST(x AS STRING), TIME_DIFF(x, TIME '00:00:01', MICROSECOND), TIME_DIFF(x, TIME '00:00:01', HOUR))"],
    "DATETIME": [
        "(CAST(x AS STRING), UNIX_MICROS(TIMESTAMP(x)), DATE(x), DATETIME_TRUNC(x, HOUR))",
        "TIMESTAMP(x, 'UTC')",
    ],
    "TIMESTAMP": [
        "(CAST(x AS STRING), UNIX_MICROS(x), TIMESTAMP_TRUNC(x, DAY), FORMAT_TIMESTAMP('%F %H:%M:%E6S', x))",
        "TIMESTAMP_SUB(x, INTERVAL 1 DAY)",
        "(UNIX_MILLIS(x), DATE(x, 'UTC'), DATETIME(x, 'UTC'), CAST(CAST(x AS STRING) AS TIMESTAMP))",
    ],
    "BOOL BOOL": ["(x AND y, x OR y, NOT x, x IS TRUE, IF(x, 1, 2), CASE x WHEN y THEN 1 END, CAST(x AS STRING))"],
    "MOMENT": ["(SAFE_CAST(x AS DATE), SAFE_CAST(x AS DATETIME), SAFE_CAST(x AS TIMESTAMP))"],
    "TEXT": ["PARSE_JSON(x, wide_number_mode => 'round')", "PARSE_JSON(x)", "SAFE.PARSE_JSON(x)"],
    "JSON": [
        "(TO_JSON_STRING(x), JSON_QUERY(x, '$.a'), JSON_VALUE(x, '$.a'), JSON_VALUE(x['a']), x.z, JSON_VALUE(x))",
        "(JSON_TYPE(x), JSON_SET(x, '$.n', 1), JSON_REMOVE(x, '$.a'), JSON_STRIP_NULLS(x), x IS NULL)",
    ],
    "LIST": ["(ARRAY_TO_STRING(x, ','), ARRAY_TO_STRING(x, ',', '?'), ARRAY_LENGTH(x), ARRAY_CONCAT(x, ['z']))"],
    "STRING LIST": ["x IN UNNEST(y)"],
}

NUMBERS = "UNNEST([2.0, CAST('nan' AS FLOAT64), NULL, CAST('-0' AS FLOAT64), -1]) x WITH OFFSET i"
QUERIES = [
    f"ARRAY(SELECT i FROM {NUMBERS} ORDER BY x)",
    f"ARRAY(SELECT i * 2 FROM {NUMBERS} ORDER BY x DESC LIMIT 3 OFFSET 1)",
    f"(SELECT AS STRUCT MIN(x), MAX(x), COUNT(x), COUNTIF(x > 0), SUM(i), BIT_XOR(i), AVG(i) FROM {NUMBERS})",
    f"(SELECT AS STRUCT COUNTIF(x > 0), SUM(i), ARRAY_AGG(i), LOGICAL_OR(i > 1) FROM {NUMBERS} WHERE i > 9)",
    f"(SELECT ARRAY_AGG(x IGNORE NULLS ORDER BY i DESC LIMIT 3) FROM {NUMBERS})",
    f"(SELECT ANY_VALUE(STRUCT(x, [x]) HAVING MAX MOD(i, 4)) FROM {NUMBERS})",
    f"(SELECT STRING_AGG(CAST(i AS STRING), '|' ORDER BY x) FROM {NUMBERS})",
    f"(SELECT SUM(CAST(i AS BIGNUMERIC) / 3) FROM {NUMBERS})",
    f"""ARRAY(SELECT AS STRUCT LEAD(x) OVER w, LAG(i, 2, -1) OVER w, ROW_NUMBER() OVER w, SUM(i) OVER w,
        LAST_VALUE(IF(x IS NULL OR i = 4, NULL, STRUCT(x, [x])) IGNORE NULLS) OVER w, COUNTIF(x < 1) OVER (),
        MAX(i) OVER (ORDER BY i ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        FROM {NUMBERS} WINDOW w AS (ORDER BY i) ORDER BY i)""",
    f"ARRAY(SELECT x FROM {NUMBERS} QUALIFY ROW_NUMBER() OVER (PARTITION BY MOD(i, 2) ORDER BY i DESC) = 1 ORDER BY i)",
    f"ARRAY(SELECT AS STRUCT i, j FROM {NUMBERS} LEFT JOIN UNNEST(GENERATE_ARRAY(3, i)) j ORDER BY i, j)",
    f"ARRAY(SELECT AS STRUCT ARRAY(SELECT j + i FROM UNNEST([1, 2, 3]) j WHERE j < i ORDER BY -j)"
    f" FROM {NUMBERS} ORDER BY i)",
    f"ARRAY(SELECT i NOT IN (SELECT NULLIF(j, 2) FROM UNNEST([1, 2]) j) FROM {NUMBERS} ORDER BY i)",
    f"ARRAY(SELECT AS STRUCT MOD(i, 2) k, COUNT(DISTINCT i) FROM {NUMBERS} GROUP BY k HAVING k >= 0 ORDER BY k)",
    """ARRAY(WITH a AS (SELECT 1 k, 1 k2, 'a' v UNION ALL SELECT 2, 2, 'b'), b AS (SELECT 2 k UNION DISTINCT SELECT 3)
        SELECT AS STRUCT * EXCEPT (k2) REPLACE (v || '!' AS v) FROM a FULL JOIN b USING (k) ORDER BY k)""",
    f"ARRAY(SELECT x FROM (SELECT x, i FROM {NUMBERS} ORDER BY x DESC LIMIT 3) ORDER BY i)",
    f"(SELECT i FROM {NUMBERS})",
]


@pytest.fixture(scope="module", autouse=True)
def engine():
    computed.install()


def evaluate_locally(sql, **parameters):
    project = get_project("oracle")
    session = Session(project, Script(sql), Names(project.name, project.clock.now(), parameters=parameters), Options())
    session.run()
    return session.outcome.types[0], session.outcome.rows[0][0]


def capture_outcome(function, *arguments, **named):
    try:
        return repr(function(*arguments, **named))
    except ApiError as error:
        assert "local BigQuery" not in error.message
        return "error"


def assert_agree(expression, arguments=()):
    types = tuple(type_ for type_, _ in arguments)
    scope = analyzer.Scope(parameters=tuple((f"a{i}", type_) for i, type_ in enumerate(types)))
    result_type = analyzer.analyze(f"SELECT {expression}", scope).output_column_list[0].column.type
    expected = capture_outcome(analyzer.evaluate, expression, types, [value for _, value in arguments], result_type)
    parameters = {f"a{i}": argument for i, argument in enumerate(arguments)}
    assert capture_outcome(lambda: evaluate_locally(f"SELECT {expression}", **parameters)[1]) == expected, (
        expression,
        arguments,
    )


@pytest.fixture(scope="module")
def samples():
    columns = {
        kind: evaluate_locally(f"SELECT [{', '.join(f'STRUCT({text})' for text in texts)}]")
        for kind, texts in COLUMNS.items()
    }
    return {kind: [(t.element.members[0], row["f0"]) for row in rows] for kind, (t, rows) in columns.items()}


@pytest.mark.parametrize("kinds", EXPRESSIONS)
def test_functions(kinds, samples):
    source = ", ".join(f"@a{i} AS {name}" for i, name in enumerate("xy"[: len(kinds.split())]))
    for expression in EXPRESSIONS[kinds]:
        for arguments in itertools.product(*(samples[kind] for kind in kinds.split())):
            assert_agree(f"(SELECT {expression} FROM (SELECT {source}))", arguments)


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_queries(query):
    assert_agree(query)


def test_literals_survive_duckdb(samples):
    for kind, texts in SAMPLES.items():
        for text, (type_, value) in zip(texts, samples[kind], strict=False):
            assert repr(value) == repr(analyzer.evaluate(f"CAST('''{text}''' AS {kind})", (), (), type_))
    assert values.format_decimal("BIGNUMERIC", samples["BIGNUMERIC"][1][1]) == "-0." + "0" * 37 + "1"
