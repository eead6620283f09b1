"""ZetaSQL's parser, analyzer and evaluator, which run as WebAssembly in this process."""

import ctypes
import fcntl
import hashlib
import threading
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import wasmtime
from google._upb._message import SetAllowOversizeProtos
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.proto import options_pb2
from zetasql.wasi._pb2.zetasql.public import options_pb2 as public_options

from ..data.types import INT64, Type
from ..errors import ApiError, invalid_query
from . import protos

CACHE_DIRECTORY = Path(__file__).resolve().parents[4] / ".build"
_VERSION = version("zetasql")
_LONG_STATEMENT = 500

# ZetaSQL has more features than BigQuery, so they are enabled individually.
FEATURES = """
    ADDITIONAL_STRING_FUNCTIONS ALLOW_DASHES_IN_TABLE_NAME ALLOW_REGEXP_EXTRACT_OPTIONALS ALTER_COLUMN_SET_DATA_TYPE
    ALTER_TABLE_RENAME_COLUMN ANALYTIC_FUNCTIONS BARE_ARRAY_ACCESS BIGNUMERIC_TYPE CIVIL_TIME COLUMN_DEFAULT_VALUE
    CONCAT_MIXED_TYPES CREATE_TABLE_AS_SELECT_COLUMN_LIST CREATE_TABLE_CLUSTER_BY CREATE_TABLE_FIELD_ANNOTATIONS
    CREATE_TABLE_NOT_NULL CREATE_TABLE_PARTITION_BY DATE_ARITHMETICS DATE_TIME_CONSTRUCTORS DECIMAL_ALIAS
    DML_UPDATE_WITH_JOIN EXTENDED_DATE_TIME_SIGNATURES GROUP_BY_ALL GROUP_BY_ARRAY GROUP_BY_STRUCT HAVING_IN_AGGREGATE
    INTERVAL_TYPE IS_DISTINCT JSON_ARRAY_FUNCTIONS JSON_CONSTRUCTOR_FUNCTIONS JSON_KEYS_FUNCTION
    JSON_LAX_VALUE_EXTRACTION_FUNCTIONS JSON_MUTATOR_FUNCTIONS JSON_TYPE JSON_VALUE_EXTRACTION_FUNCTIONS
    LIMIT_IN_AGGREGATE NAMED_ARGUMENTS NULLS_FIRST_LAST_IN_ORDER_BY NULL_HANDLING_MODIFIER_IN_AGGREGATE
    NULL_HANDLING_MODIFIER_IN_ANALYTIC NUMERIC_TYPE OMIT_INSERT_COLUMN_LIST ORDER_BY_IN_AGGREGATE PARAMETERIZED_TYPES
    QUALIFY SAFE_FUNCTION_CALL SELECT_STAR_EXCEPT_REPLACE UNENFORCED_PRIMARY_KEYS WITH_ON_SUBQUERY WITH_RECURSIVE
    GEOGRAPHY EXTENDED_GEOGRAPHY_PARSERS RANGE_TYPE
"""
LANGUAGE = options_pb2.LanguageOptionsProto(
    product_mode=public_options.PRODUCT_EXTERNAL,
    reserved_keywords=["QUALIFY"],
    enabled_language_features=[public_options.LanguageFeature.Value(f"FEATURE_{name}") for name in FEATURES.split()],
)

SetAllowOversizeProtos(True)  # Resolved trees nest far deeper than the default limit.

Named = tuple[tuple[str, Type], ...]


class TableSchema(NamedTuple):
    path: tuple[str, ...]
    columns: Named
    pseudo_columns: Named


class Scope(NamedTuple):
    """All that an analysis depends on besides the text. A scan's serialization_id is its index in tables."""

    tables: tuple[TableSchema, ...] = ()
    parameters: Named = ()
    variables: Named = ()
    result_type: Type | None = None


def _load_module(engine: wasmtime.Engine, path: str) -> wasmtime.Module:
    """Compiling takes half a minute, so it is done once, by whichever process comes first."""
    compiled = CACHE_DIRECTORY / f"zetasql-{_VERSION}-{version('wasmtime')}.cwasm"
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with compiled.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not compiled.exists():
            temporary_path = compiled.with_suffix(".partial")
            temporary_path.write_bytes(wasmtime.Module.from_file(engine, path).serialize())
            temporary_path.rename(compiled)
    return wasmtime.Module.deserialize_file(engine, str(compiled))


class _Instance(wasm_client.WasmClient):
    """The library's client, but copying by the block where it copies by the byte."""

    def __init__(self) -> None:
        wasm_client.Module = SimpleNamespace(from_file=_load_module)
        super().__init__(get_wasm_path())
        self.prepared: dict[tuple[str, tuple[Type, ...]], int] = {}

    def _address(self, pointer: int) -> int:
        return ctypes.addressof(self.memory.data_ptr().contents) + (pointer & 0xFFFFFFFF)

    def write_bytes(self, ptr: int, data: bytes) -> None:
        ctypes.memmove(self._address(ptr), data, len(data))

    def read_bytes(self, ptr: int, size: int) -> bytes:
        return ctypes.string_at(self._address(ptr), size)


class _Service:
    """One instance, called by one thread at a time, and replaced if it traps."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.instance = _Instance()

    def call(self, method: str, request: Any) -> Any:
        with self.lock:
            try:
                reply_type = getattr(service, f"{method}Response")
                return self.instance.call_grpc_func(f"ZetaSqlLocalService_{method}", request, reply_type)
            except ServerError as error:
                raise invalid_query(error.message) from None
            except wasmtime.Trap, wasmtime.WasmtimeError:
                self.instance = _Instance()
                raise ApiError("resourcesExceeded", "The query is too complex for the analyzer") from None


@cache
def _get_analyzer() -> _Service:
    return _Service()


@cache
def _get_evaluator() -> _Service:
    """Separate from the analyzer, so that a running query never waits for another's analysis."""
    return _Service()


def _call_analyzer(method: str, request: Any) -> Any:
    """A long statement takes up to a second, so its reply is cached on disk, for other servers and runs."""
    if len(request.sql_statement) < _LONG_STATEMENT:
        return _get_analyzer().call(method, request)
    cache_path = CACHE_DIRECTORY / f"zetasql-{_VERSION}" / hashlib.sha256(request.SerializeToString()).hexdigest()
    if cache_path.exists():
        return getattr(service, f"{method}Response").FromString(zlib.decompress(cache_path.read_bytes()))
    reply = _get_analyzer().call(method, request)
    cache_path.parent.mkdir(exist_ok=True)
    temporary_path = cache_path.with_suffix(f".{threading.get_native_id()}")
    temporary_path.write_bytes(zlib.compress(reply.SerializeToString(), 1))
    temporary_path.rename(cache_path)
    return reply


def start() -> None:
    _get_analyzer()
    _get_evaluator()


def parse_script(text: str) -> Any:
    request = service.ParseRequest(sql_statement=text, options=LANGUAGE, allow_script=True)
    return _call_analyzer("Parse", request).parsed_script


def _set_options(request: Any, parameters: Named) -> None:
    request.descriptor_pool_list.definitions.add().builtin.SetInParent()
    request.options.language_options.CopyFrom(LANGUAGE)
    request.simple_catalog.builtin_function_options.language_options.CopyFrom(LANGUAGE)
    request.options.error_message_mode = public_options.ERROR_MESSAGE_ONE_LINE
    request.options.default_timezone = "UTC"
    for name, type_ in parameters:
        protos.write_type(type_, request.options.query_parameters.add(name=name).type)


def _add_table(catalog: Any, index: int, shape: TableSchema) -> None:
    for name in shape.path[:-1]:
        known_tables = [child for child in catalog.catalog if child.name.lower() == name.lower()]
        catalog = known_tables[0] if known_tables else catalog.catalog.add(name=name)
    table = catalog.table.add(name=shape.path[-1], serialization_id=index)
    for name, type_ in shape.columns:
        protos.write_type(type_, table.column.add(name=name, is_writable_column=True).type)
    for name, type_ in shape.pseudo_columns:
        protos.write_type(type_, table.column.add(name=name, is_pseudo_column=True, is_writable_column=False).type)


@lru_cache(maxsize=4096)
def analyze(text: str, scope: Scope) -> protos.Node:
    request = service.AnalyzeRequest(sql_statement=text)
    _set_options(request, scope.parameters)
    options, catalog = request.options, request.simple_catalog
    options.prune_unused_columns = True
    protos.write_type(INT64, options.system_variables.add(name_path=["row_count"]).type)
    for name, type_ in (("_PARTITIONTIME", Type("TIMESTAMP")), ("_PARTITIONDATE", Type("DATE"))):
        protos.write_type(type_, options.ddl_pseudo_columns.add(name=name).type)
    if scope.result_type:
        protos.write_type(scope.result_type, options.target_column_types.add())
    for index, shape in enumerate(scope.tables):
        _add_table(catalog, index, shape)
    for name, type_ in scope.variables:
        constant = catalog.constant.add(name_path=[name])
        protos.write_type(type_, constant.type)
        constant.value.SetInParent()
    return protos.read_node(_call_analyzer("Analyze", request).resolved_statement)


def evaluate(expression: str, types: tuple[Type, ...], arguments: Sequence[Any], result_type: Type) -> Any:
    """The value of an expression over the parameters @a0, @a1 and so on."""
    evaluator = _get_evaluator()
    request = service.EvaluateRequest()
    for i, (type_, argument) in enumerate(zip(types, arguments, strict=True)):
        protos.write_value(type_, argument, request.params.add(name=f"a{i}").value)
    with evaluator.lock:
        prepared = evaluator.instance.prepared
        if (expression, types) not in prepared:
            prepare = service.PrepareRequest(sql=expression)
            _set_options(prepare, tuple((f"a{i}", type_) for i, type_ in enumerate(types)))
            prepared[expression, types] = evaluator.call("Prepare", prepare).prepared.prepared_expression_id
        request.prepared_expression_id = prepared[expression, types]
        reply = evaluator.call("Evaluate", request)
    return protos.read_value(result_type, reply.value)
