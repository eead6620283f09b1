"""Splits a script into statements.

Analysis is slow, so its results are cached by text. To let statements that differ only in table names and in
literals share one analysis, those are first replaced by placeholders and parameters.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..data import values
from ..data.types import INT64, STRING, Type
from ..errors import ApiError, invalid_query, unsupported
from . import analyzer, protos

Path = tuple[str, ...]
Value = tuple[Type, Any]

_COMMENT = r"--[^\n]*|#[^\n]*|/\*.*?\*/"
_STRING = r"""[rRbB]{0,2}(?:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")"""
_QUOTED = r"`(?:\\.|[^\\`])*`"
_NAME = rf"(?:{_QUOTED}|[A-Za-z_]\w*)"
_TOKEN = re.compile(
    rf"{_COMMENT}"
    r"|(?P<kind>TIMESTAMP|DATETIME|DATE)\s*'(?P<moment>[^'\\]+)'"
    r"|(?<!AS )'(?P<text>[^'\\\n$%][^'\\\n]{3,})'"
    rf"|(?:(?i:JSON|NUMERIC|BIGNUMERIC|TIME|TIMESTAMP|DATETIME|DATE)\s*)?{_STRING}"
    rf"|(?P<path>(?:[A-Za-z][\w-]*(?=\.{_NAME}\.)|{_NAME})(?:\.{_NAME})*)"
    r"|(?<![.@])(?P<integer>[1-9]\d{2,17})(?![\w.])"
    r"|@*[\w.]+(?:(?<=\d[eE])[+-]\d+)?",
    re.DOTALL | re.ASCII,
)
_PART = re.compile(rf"{_QUOTED}|[^.`]+")
_ESCAPE = re.compile(r"\\(?:u(\w{4})|U(\w{8})|x(\w\w)|(.))")
_LITERAL_PARAMETER = re.compile(r"@(_literal\d+)")
_PLACEHOLDER = re.compile(r"`?(_table\d+)`?\.(?:`[^`]*`|\w+)")


def _unquote(part: str) -> str:
    if not part.startswith("`"):
        return part
    return _ESCAPE.sub(lambda m: m[4] or chr(int(m[1] or m[2] or m[3], 16)), part[1:-1])


@lru_cache(maxsize=4096)
def find_paths(text: str) -> tuple[Path, ...]:
    """Every name and dotted path in the text: whatever might be a table or a variable."""
    tokens = dict.fromkeys(match["path"] for match in _TOKEN.finditer(text) if match["path"])
    return tuple(tuple(_unquote(part) for part in _PART.findall(token)) for token in tokens)


@dataclass(frozen=True)
class Statement:
    """`kind` is SQL, VIEW, DECLARE, SET, SET_STRUCT, IF, RAISE or RETURN. An ELSEIF is an IF inside `otherwise`."""

    kind: str
    text: str = ""
    names: tuple[str, ...] = ()
    header: str = ""  # A variable's type, or what comes before a view's query.
    then: tuple[Statement, ...] = ()
    otherwise: tuple[Statement, ...] = ()


class Script:
    def __init__(self, source: str) -> None:
        self.literals: dict[str, Value] = {}
        self._original_texts: dict[str, str] = {}
        self._tables: dict[str, str] = {}
        self._bare_names = {path[0].lower() for path in find_paths(source)}
        self.text = _TOKEN.sub(self._abstract, source)

    def _abstract(self, match: re.Match[str]) -> str:
        if match["integer"]:
            return self._parameter(match[0], INT64, int(match[0]))
        if match["text"]:
            return self._parameter(match[0], STRING, match["text"])
        if match["kind"]:
            try:
                return self._parameter(match[0], Type(match["kind"]), values.READERS[match["kind"]](match["moment"]))
            except ValueError:
                return match[0]
        if re.fullmatch(r"`[^`\\]+\.[^`\\]+`", match["path"] or ""):
            placeholder = self._tables.setdefault(match[0], f"_table{len(self._tables)}")
            name = match[0][1:-1].rpartition(".")[2]
            # The last part is the table's implicit alias, so it stays if the text might use it.
            return f"{placeholder}.`{name if name.lower() in self._bare_names else '_alias' + placeholder}`"
        return match[0]

    def _parameter(self, original_text: str, type_: Type, value: Any) -> str:
        name = f"_literal{len(self.literals)}"
        self.literals[name] = (type_, value)
        self._original_texts[name] = original_text
        return f"@{name}"

    def find_literals(self, text: str) -> dict[str, Value]:
        return {name: self.literals[name] for name in _LITERAL_PARAMETER.findall(text)}

    def with_literals(self, text: str) -> str:
        return _LITERAL_PARAMETER.sub(lambda match: self._original_texts.get(match[1], match[0]), text)

    def original(self, text: str) -> str:
        original_texts = {placeholder: original_text for original_text, placeholder in self._tables.items()}
        return _PLACEHOLDER.sub(lambda match: original_texts.get(match[1], match[0]), self.with_literals(text))

    def resolve_path(self, path: Path) -> Path:
        """The parts of a table's name, with placeholders resolved."""
        if re.fullmatch(r"_table\d+", path[0]):
            path = (list(self._tables)[int(path[0].removeprefix("_table"))][1:-1],)
        return tuple(".".join(path).split("."))

    def table_names(self) -> list[str]:
        """As dataset.table: those quoted whole, and those that follow a keyword."""
        unquoted = re.findall(
            rf"(?i:FROM|JOIN|INTO|INSERT|UPDATE|MERGE|TABLE|VIEW)\s+([\w-]+(?:\.{_NAME})+)", self.text
        )
        names = [*self._tables, *(name for name in unquoted if not name.startswith("_table"))]
        return list(dict.fromkeys(".".join(name.replace("`", "").split(".")[-2:]) for name in names))

    def statements(self) -> tuple[Statement, ...]:
        try:
            return _parse(self.text)
        except ApiError:  # Some contexts accept a literal but no parameter.
            return _parse(self.with_literals(self.text))


@lru_cache(maxsize=2048)
def _parse(text: str) -> tuple[Statement, ...]:
    statements = _Reader(text).block(analyzer.parse_script(text).statement_list_node, top=True)
    if not statements:
        raise invalid_query("Syntax error: Unexpected end of script")
    return statements


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text.encode()

    @staticmethod
    def _range(node: Any) -> Any:
        node = protos.unwrap(node)
        while not hasattr(node, "parse_location_range"):
            node = node.parent
        return node.parse_location_range

    def _slice(self, node: Any) -> str:
        if not node.ListFields():
            return ""
        span = self._range(node)
        return self._text[span.start : span.end].decode()

    def block(self, statement_list: Any, top: bool = False) -> tuple[Statement, ...]:
        statements = tuple(self._statement(protos.unwrap(node)) for node in statement_list.statement_list)
        for index, statement in enumerate(statements):
            if statement.kind == "DECLARE" and not (top and (index == 0 or statements[index - 1].kind == "DECLARE")):
                raise invalid_query("Variable declarations are allowed only at the start of a block or script")
        return statements

    def _statement(self, node: Any) -> Statement:
        match node.DESCRIPTOR.name.removeprefix("AST").removesuffix("Proto"):
            case "VariableDeclaration":
                names = tuple(name.id_string for name in node.variable_list.identifier_list)
                return Statement("DECLARE", self._slice(node.default_value), names, self._slice(node.type))
            case "SingleAssignment":
                return Statement("SET", self._slice(node.expression), (node.variable.id_string,))
            case "AssignmentFromStruct":
                names = tuple(name.id_string for name in node.variables.identifier_list)
                return Statement("SET_STRUCT", self._slice(node.struct_expression), names)
            case "IfStatement":
                return self._if(node)
            case "RaiseStatement":
                return Statement("RAISE", self._slice(node.message))
            case "ReturnStatement":
                return Statement("RETURN")
            case "CreateViewStatement":
                header = self._text[self._range(node).start : self._range(node.parent.query).start]
                return Statement("VIEW", self._slice(node.parent.query), header=header.decode())
            case "BeginEndBlock" | "WhileStatement" | "ForInStatement" | "ExecuteImmediateStatement" as kind:
                raise unsupported(f"the scripting statement {kind}")
        return Statement("SQL", self._slice(node))

    def _if(self, node: Any) -> Statement:
        otherwise = self.block(node.else_list)
        for clause in reversed(node.elseif_clauses.elseif_clauses):
            branch = Statement("IF", self._slice(clause.condition), then=self.block(clause.body), otherwise=otherwise)
            otherwise = (branch,)
        return Statement("IF", self._slice(node.condition), then=self.block(node.then_list), otherwise=otherwise)
