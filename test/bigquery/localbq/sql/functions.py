"""Scalar functions and casts. DuckDB runs those where it agrees with BigQuery; computed.py runs the rest."""

import re

from ..data.types import Type
from ..errors import unsupported
from .computed import Call, call_sql
from .protos import Node

COMPARISONS = {
    "$equal": "=",
    "$not_equal": "<>",
    "$less": "<",
    "$less_or_equal": "<=",
    "$greater": ">",
    "$greater_or_equal": ">=",
}

# By name alone, or else by name and argument types.
NATIVE = {
    "$not": "(NOT {0})",
    "$is_null": "({0} IS NULL)",
    "$is_true": "({0} IS TRUE)",
    "$is_false": "({0} IS FALSE)",
    "$is_distinct_from": "({0} IS DISTINCT FROM {1})",
    "$is_not_distinct_from": "({0} IS NOT DISTINCT FROM {1})",
    "if": "(CASE WHEN {0} THEN {1} ELSE {2} END)",
    "ifnull": "coalesce({0}, {1})",
    "array_length": "len({0})",
    "array_reverse": "list_reverse({0})",
    "$safe_array_at_offset": "(CASE WHEN {1} >= 0 AND {1} < len({0}) THEN ({0})[{1} + 1] END)",
    "$safe_array_at_ordinal": "(CASE WHEN {1} > 0 THEN ({0})[{1}] END)",
    "$array_at_offset": "(CASE WHEN {1} < 0 OR {1} >= len({0}) THEN error('Array index is out of bounds')"
    " ELSE ({0})[{1} + 1] END)",
    "$array_at_ordinal": "(CASE WHEN {1} < 1 OR {1} > len({0}) THEN error('Array index is out of bounds')"
    " ELSE ({0})[{1}] END)",
    "error": "error({0})",
    "range_bucket STRING ARRAY<STRING>": "(CASE WHEN {0} IS NOT NULL THEN"
    " len(list_filter({1}, lambda e: e <= {0})) END)",
    "generate_uuid": "uuid()::VARCHAR",
    "rand": "random()",
    "md5": "unhex(md5({0}))",
    "sha1": "unhex(sha1({0}))",
    "sha256": "unhex(sha256({0}))",
    "to_hex": "lower(hex({0}))",
    "to_base64": "to_base64({0})",
    "is_nan": "isnan({0})",
    "is_inf": "isinf({0})",
    "unix_micros": "epoch_us({0})",
    "unix_date": "({0} - DATE '1970-01-01')",
    "$add INT64 INT64": "({0} + {1})",
    "$subtract INT64 INT64": "({0} - {1})",
    "$multiply INT64 INT64": "({0} * {1})",
    "$unary_minus INT64": "(- {0})",
    "$bitwise_and INT64 INT64": "({0} & {1})",
    "$bitwise_or INT64 INT64": "({0} | {1})",
    "$bitwise_xor INT64 INT64": "xor({0}, {1})",
    "trunc FLOAT64": "trunc({0})",
    "abs INT64": "abs({0})",
    "mod INT64 INT64": "(CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN error('division by zero') ELSE {0} % {1} END)",
    "div INT64 INT64": "(CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN error('division by zero') ELSE {0} // {1} END)",
    "byte_length STRING": "strlen({0})",
    "byte_length BYTES": "octet_length({0})",
    "length STRING": "length({0})",
    "char_length STRING": "length({0})",
    "length BYTES": "octet_length({0})",
    "strpos STRING STRING": "strpos({0}, {1})",
    "starts_with STRING STRING": "starts_with({0}, {1})",
    "ends_with STRING STRING": "ends_with({0}, {1})",
    "replace STRING STRING STRING": "replace({0}, {1}, {2})",
    "to_json_string JSON": "coalesce({0}, 'null')",
    "st_astext GEOGRAPHY": "{0}",
    "date TIMESTAMP": "({0})::DATE",
    "date DATETIME": "({0})::DATE",
    "timestamp DATETIME": "{0}",
    "datetime TIMESTAMP": "{0}",
    "generate_array INT64 INT64": "generate_series({0}, {1})",
}
NATIVE_CASTS = {
    *(("INT64", target) for target in ("STRING", "FLOAT64", "BOOL", "NUMERIC")),
    *(("BOOL", target) for target in ("STRING", "INT64")),
    *(("DATE", target) for target in ("DATETIME", "TIMESTAMP")),
    *((source, target) for source in ("DATETIME", "TIMESTAMP") for target in ("DATE", "DATETIME", "TIMESTAMP")),
}

OPERATORS = {
    "$add": "{0} + {1}",
    "$subtract": "{0} - {1}",
    "$multiply": "{0} * {1}",
    "$divide": "{0} / {1}",
    "$unary_minus": "-{0}",
    "$like": "{0} LIKE {1}",
    "$subscript": "{0}[{1}]",
    "$bitwise_not": "~{0}",
    "$bitwise_and": "{0} & {1}",
    "$bitwise_or": "{0} | {1}",
    "$bitwise_xor": "{0} ^ {1}",
    "$bitwise_left_shift": "{0} << {1}",
    "$bitwise_right_shift": "{0} >> {1}",
    "$extract": "EXTRACT({1} FROM {0})",
    "$extract_date": "EXTRACT(DATE FROM {0})",
    "$extract_time": "EXTRACT(TIME FROM {0})",
    **{
        f"{kind}_{verb}": f"{kind}_{verb}({{0}}, INTERVAL {{1}} {{2}})"
        for kind in ("date", "datetime", "time", "timestamp")
        for verb in ("add", "sub")
    },
}

# ZetaSQL also has functions that BigQuery lacks, so those that its evaluator may run are named.
EVALUATED = """
    abs array_concat array_to_string ascii bit_count bool ceil chr code_points_to_bytes code_points_to_string date
    date_diff date_from_unix_date date_trunc datetime datetime_diff datetime_trunc div ends_with exp farm_fingerprint
    float64 floor format format_date format_datetime format_time format_timestamp from_base64 from_hex generate_array
    generate_date_array generate_timestamp_array greatest ieee_divide instr int64 json_array json_array_append
    json_extract json_extract_array json_extract_scalar json_keys json_object json_query json_query_array json_remove
    json_set json_strip_nulls json_type json_value json_value_array last_day lax_bool lax_float64 lax_int64 lax_string
    least left ln log log10 lower lpad ltrim mod parse_bignumeric parse_date parse_datetime parse_json parse_numeric
    parse_time parse_timestamp pow range_bucket regexp_contains regexp_extract regexp_extract_all regexp_replace repeat
    replace reverse right round rpad rtrim safe_add safe_convert_bytes_to_string safe_divide safe_multiply
    safe_subtract sha512 sign split sqrt starts_with string strpos substr time time_diff time_trunc timestamp
    timestamp_diff timestamp_micros timestamp_millis timestamp_seconds timestamp_trunc to_code_points to_json
    to_json_string translate trim trunc unicode unix_millis unix_seconds upper range range_start range_end
"""
_EVALUATED = frozenset(EVALUATED.split())


def _format_type_name(type_: Type) -> str:
    if type_.kind == "ARRAY":
        return f"ARRAY<{_format_type_name(type_.element)}>"
    return f"STRUCT<{', '.join(map(_format_type_name, type_.members))}>" if type_.members else type_.kind


def compare(operator: str, type_: Type, left: str, right: str) -> str:
    """In DuckDB NaN equals itself and is the greatest number, and NULL fields of structs are equal."""
    if type_.kind == "STRUCT":
        fields = [compare("=", m, f"({left}).f{i}", f"({right}).f{i}") for i, m in enumerate(type_.members)]
        return f"({'NOT' * (operator == '<>')} ({' AND '.join(fields)}))"
    if type_.kind == "FLOAT64":
        unordered = f"isnan({left})::INT + isnan({right})::INT > 0"
        return f"(CASE WHEN {unordered} THEN {operator == '<>'} ELSE {left} {operator} {right} END)"
    return f"({left} {operator} {right})"


def has_native_equality(type_: Type) -> bool:
    """Whether DuckDB's own equality is BigQuery's."""
    return type_.kind not in ("FLOAT64", "STRUCT")


def _case(branches: list[str], test: str = "") -> str:
    pairs = zip(branches[:-1:2], branches[1::2], strict=True)
    return f"(CASE {test} {' '.join(f'WHEN {when} THEN {then}' for when, then in pairs)} ELSE {branches[-1]} END)"


def _comparison_sql(name: str, type_: Type, arguments: list[str]) -> str | None:
    first, rest = arguments[0], arguments[1:]
    if name in COMPARISONS:
        return compare(COMPARISONS[name], type_, first, rest[0])
    match name:
        case "$between":
            return f"({compare('>=', type_, first, rest[0])} AND {compare('<=', type_, first, rest[1])})"
        case "$in" if has_native_equality(type_):
            return f"({first} IN ({', '.join(rest)}))"
        case "$in":
            return f"({' OR '.join(compare('=', type_, first, item) for item in rest)})"
        case "$in_array" if has_native_equality(type_):
            return (
                f"(CASE WHEN coalesce(len({rest[0]}), 0) = 0 THEN false WHEN list_contains({rest[0]}, {first})"
                f" THEN true WHEN {first} IS NOT NULL AND list_count({rest[0]}) = len({rest[0]}) THEN false END)"
            )
        case "$case_with_value" if has_native_equality(type_):
            return _case(rest, first)
        case "nullif":
            return _case([compare("=", type_, first, rest[0]), "NULL", first])
        case "greatest" | "least" if has_native_equality(type_):
            any_null = " OR ".join(f"{argument} IS NULL" for argument in arguments)
            return _case([any_null, "NULL", f"{name}({', '.join(arguments)})"])
    return None


def _variadic(node: Node, arguments: list[str]) -> str | None:
    match node.function:
        case "$and" | "$or":
            return "(" + f" {node.function[1:]} ".join(arguments) + ")"
        case "coalesce":
            return f"coalesce({', '.join(arguments)})"
        case "$case_no_value":
            return _case(arguments)
        case "$make_array":
            return f"[{', '.join(arguments)}]"
        case "concat" | "$concat_op" | "array_concat":
            return _concatenate(arguments)
    return None


def _concatenate(arguments: list[str]) -> str:
    """Builds a balanced tree, to limit the depth. Unlike concat(), the operator gives NULL if any part is NULL."""
    if len(arguments) == 1:
        return arguments[0]
    half = len(arguments) // 2
    return f"({_concatenate(arguments[:half])} || {_concatenate(arguments[half:])})"


def _is_portable_pattern(pattern: str) -> bool:
    """DuckDB treats groups, anchors and empty matches differently."""
    try:
        return not (re.compile(pattern).groups or re.match(pattern, "") or re.search(r"(?<!\[)\^|\$|\\[AbBz]", pattern))
    except re.error:
        return False


def _constant_arguments_sql(node: Node, arguments: list[str]) -> str | None:
    """Forms that agree with BigQuery only for certain literal arguments."""
    constants = [argument.value for argument in node.argument_list[1:] if argument.kind == "Literal"]
    if len(constants) != len(arguments) - 1 or None in constants:
        return None
    kind = node.argument_list[0].type.kind
    if node.function == "substr" and kind == "STRING" and all(0 < constant < 2**31 for constant in constants):
        return f"substr({', '.join(arguments)})"
    if node.function == "array_to_string" and node.type.kind == "STRING" and len(constants) == 1:
        joined = f"coalesce(list_aggregate({arguments[0]}, 'string_agg', {arguments[1]}), '')"
        return f"(CASE WHEN {arguments[0]} IS NOT NULL THEN {joined} END)"
    if (
        node.function in ("timestamp", "datetime", "date")
        and kind in ("DATETIME", "TIMESTAMP")
        and constants == ["UTC"]
    ):
        return arguments[0]
    if node.function == "regexp_contains" and kind == "STRING":  # Both use RE2.
        return f"regexp_matches({', '.join(arguments)})"
    if node.function == "regexp_extract_all" and kind == "STRING" and _is_portable_pattern(constants[0]):
        return f"regexp_extract_all({', '.join(arguments)})"
    if node.function == "st_geogfromtext" and constants[:1] == [True] and not any(constants[1:]):  # Only `oriented`.
        return call_sql(Call(node.function, "", (node.argument_list[0].type,), node.type), arguments[:1])
    units = ("SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "YEAR")
    if node.function.endswith("_trunc") and kind != "TIME" and len(constants) == 1 and constants[0] in units:
        return f"date_trunc('{constants[0]}', {arguments[0]})"
    return None


def _native_sql(node: Node, arguments: list[str]) -> str | None:
    types = [argument.type for argument in node.argument_list]
    if template := NATIVE.get(node.function) or NATIVE.get(" ".join([node.function, *map(_format_type_name, types)])):
        return template.format(*arguments)
    if (sql := _variadic(node, arguments)) or not arguments:
        return sql
    return _comparison_sql(node.function, types[0], arguments) or _constant_arguments_sql(node, arguments)


def _evaluated_sql(node: Node, arguments: list[str]) -> str:
    sql_name: list[str] = []
    passed: list[tuple[Type, str]] = []
    for argument, sql in zip(node.argument_list, arguments, strict=True):
        if argument.type.kind == "DATE_PART":
            sql_name.append(argument.value)
        else:
            sql_name.append(f"@a{len(passed)}")
            passed.append((argument.type, sql))
    formals = [formal for formal in node.signature.argument if formal.num_occurrences]
    for back, formal in enumerate(reversed(formals), 1):
        if formal.options.argument_name_is_mandatory:
            sql_name[-back] = f"{formal.options.argument_name} => {sql_name[-back]}"
    template = OPERATORS.get(node.function)
    if template and template.count("{") == len(sql_name):
        expression = template.format(*sql_name)
    elif node.function in _EVALUATED:
        expression = f"{node.function}({', '.join(sql_name)})"
    else:
        raise unsupported(f"the function {node.function.upper()} with these arguments")
    safe = "SAFE." * (node.error_mode == "SAFE_ERROR_MODE")
    call = Call(node.function, safe + expression, tuple(type_ for type_, _ in passed), node.type)
    return call_sql(call, [sql for _, sql in passed])


def function_sql(node: Node, arguments: list[str]) -> str:
    sql = None if node.error_mode == "SAFE_ERROR_MODE" else _native_sql(node, arguments)
    if sql is None:
        return _evaluated_sql(node, arguments)
    return sql if node.type.kind == "BOOL" else f"({sql})::{node.type.duckdb()}"


def cast_sql(source: Type, target: Type, value: str, safe: bool = False) -> str:
    if _format_type_name(source) == _format_type_name(target):
        return value
    if (source.kind, target.kind) in NATIVE_CASTS:
        return f"({value})::{target.duckdb()}"
    if (source.kind, target.kind) == ("STRING", "BYTES"):
        return f"encode({value})"
    return call_sql(
        Call("cast", f"{'SAFE_' * safe}CAST(@a0 AS {_format_type_name(target)})", (source,), target), [value]
    )
