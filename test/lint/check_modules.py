"""Checks the dependency rules of the C sources. Needs only the standard library.

Usage: python3 test/lint/check_modules.py [ROOT]

A module is a directory, and may depend only on the modules before it. A unit is x.c together with x.h. It depends on
each unit whose header it includes, and on each unit that defines an external function that it calls or refers to.
The units of a module must not form a cycle.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SHIPPER_DIRECTORIES = (
    *(
        "common",
        "config",
        "model",
        "state",
        "rows",
        "conversion",
        "google",
        "login",
        "postgres",
        "bigquery",
        "destination",
    ),
    *("monitor", "runtime", "verify", "interop", "commands"),
)

# Macros for the differences between PostgreSQL versions. This header is a module by itself.
COMPATIBILITY_HEADER = "plugin/compat.h"

# Declares the allocation functions that each program must define. Calling them is not a dependency on the program.
ALLOCATOR_HEADER = "plugin/format/buffer.h"

# Each program's modules in dependency order. The last holds the files at the top level, such as main.c.
PROGRAM_MODULES = {
    "shipper": ("plugin/format", *(f"shipper/{name}" for name in SHIPPER_DIRECTORIES), "shipper"),
    "plugin": ("plugin/format", COMPATIBILITY_HEADER, "plugin/values", "plugin/tables", "plugin/stream", "plugin"),
}
INCLUDE_DIRECTORIES = ("shipper", "plugin")

# These modules are deterministic: no clock, log, cancellation, thread or system call, even through another header.
PURE_MODULES = ("shipper/model", "shipper/state")
IMPURE_HEADER = re.compile(
    r"shipper/common/(clock|log|cancel\w*)\.h|<(pthread|threads|unistd|time|sys/time|syslog)\.h>"
)

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|(?<![0-9])'(?:\\.|[^'\\\n])*'""", re.DOTALL)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"]+)"|<([^>]+)>)', re.MULTILINE)
MACRO_DEFINITION = re.compile(r"^#[ \t]*define(?:\\\n|[^\n])*", re.MULTILINE)

# clang-format puts the name of a function definition in column 0, below its return type.
FUNCTION_DEFINITION = re.compile(r"^([^\n]*)\n(\w+)\((?:[^;{}\n]|\n[ \t])*\)\s*\{", re.MULTILINE)
FUNCTION_DECLARATION = re.compile(r"\b(\w+)\s*\(")
IDENTIFIER = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")


@dataclass(frozen=True)
class SourceFile:
    """Paths are relative to the root. An include that is not a file of the tree is spelled "<name>"."""

    path: str
    includes: tuple[str, ...]
    external_functions: frozenset[str]
    declared_functions: frozenset[str]
    identifiers: frozenset[str]


@dataclass(frozen=True)
class Dependency:
    source_path: str
    target_path: str
    description: str


def get_module(path: str) -> str:
    return path if path == COMPATIBILITY_HEADER else "/".join(path.split("/")[:-1][:2])


def get_unit(path: str) -> str:
    return path.rpartition(".")[0]


def resolve_include(root: Path, including_file: Path, name: str) -> str:
    for directory in (including_file.parent, *(root / directory for directory in INCLUDE_DIRECTORIES)):
        candidate = (directory / name).resolve()
        if candidate.is_file() and candidate.is_relative_to(root):
            return candidate.relative_to(root).as_posix()
    return f"<{name}>"


def split_code(code: str) -> tuple[str, str]:
    """Returns the top-level declarations, and the bodies of functions, initializers and macros."""
    declarations, bodies, depth = [], MACRO_DEFINITION.findall(code), 0
    for fragment in re.split(r"([{}])", MACRO_DEFINITION.sub(" ", code)):
        depth += (fragment == "{") - (fragment == "}")
        if depth > 0:
            bodies.append(fragment)
        else:
            declarations.append(fragment)
    return " ".join(declarations), " ".join(bodies)


def parse_file(root: Path, file: Path) -> SourceFile:
    text = file.read_text()
    without_comments = COMMENT_OR_LITERAL.sub(lambda match: " " if match[0][0] == "/" else match[0], text)
    code = COMMENT_OR_LITERAL.sub(" ", text)
    includes = [
        resolve_include(root, file, quoted) if quoted else f"<{bracketed}>"
        for quoted, bracketed in INCLUDE.findall(without_comments)
    ]
    definitions = FUNCTION_DEFINITION.findall(code)
    static_functions = frozenset(name for return_type, name in definitions if "static" in return_type.split())
    declarations, bodies = split_code(code)
    return SourceFile(
        path=file.relative_to(root).as_posix(),
        includes=tuple(includes),
        external_functions=frozenset(name for _, name in definitions) - static_functions,
        declared_functions=frozenset(FUNCTION_DECLARATION.findall(declarations)) - static_functions,
        identifiers=frozenset(IDENTIFIER.findall(bodies)) - static_functions,
    )


def iterate_included_headers(source: SourceFile, files: dict[str, SourceFile]) -> Iterator[tuple[str, str]]:
    """Yields each header that source includes at any depth, with the path of a file that includes it."""
    visited, pending = {source.path}, [source]
    while pending:
        including_file = pending.pop()
        for header in including_file.includes:
            if header not in visited:
                visited.add(header)
                yield header, including_file.path
                if header in files:
                    pending.append(files[header])


def iterate_dependencies(files: dict[str, SourceFile]) -> Iterator[Dependency]:
    """files holds one program, since the plugin and the shipper may define functions of the same name."""
    defining_paths = {name: source.path for source in files.values() for name in source.external_functions}
    if allocator := files.get(ALLOCATOR_HEADER):
        defining_paths = {
            name: path for name, path in defining_paths.items() if name not in allocator.declared_functions
        }
    for source in files.values():
        for header in source.includes:
            if not header.startswith("<"):
                yield Dependency(source.path, header, f"includes {header}")

        # An identifier names another file's function only if a declaration of that function is in scope.
        headers = [files[header] for header, _ in iterate_included_headers(source, files) if header in files]
        visible_functions = source.declared_functions.union(*(header.declared_functions for header in headers))
        for name in sorted(source.identifiers & visible_functions & defining_paths.keys()):
            yield Dependency(source.path, defining_paths[name], f"uses {name}() of {defining_paths[name]}")


def check_module_order(dependencies: list[Dependency], modules: tuple[str, ...]) -> Iterator[str]:
    for dependency in dependencies:
        module, target_module = get_module(dependency.source_path), get_module(dependency.target_path)
        if module in modules and target_module not in modules[: modules.index(module) + 1]:
            yield f"{dependency.source_path}: {dependency.description}, but {module} may not depend on {target_module}"


def check_cycles(dependencies: list[Dependency]) -> Iterator[str]:
    """Reports a cycle, removes its edges and repeats, so that one run lists every independent cycle."""
    edges: defaultdict[str, dict[str, Dependency]] = defaultdict(dict)
    for dependency in dependencies:
        unit, target_unit = get_unit(dependency.source_path), get_unit(dependency.target_path)
        if unit != target_unit and get_module(unit) == get_module(target_unit):
            edges[unit].setdefault(target_unit, dependency)
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
        except graphlib.CycleError as error:
            units = error.args[1][::-1]
            cycle = [edges[units[index]].pop(units[index + 1]) for index in range(len(units) - 1)]
            steps = "".join(f"\n    {step.source_path} {step.description}" for step in cycle)
            yield f"{get_module(units[0])}: dependency cycle:{steps}"
        else:
            return


def check_purity(files: dict[str, SourceFile]) -> Iterator[str]:
    for source in files.values():
        if get_module(source.path) in PURE_MODULES:
            for header, including_path in iterate_included_headers(source, files):
                if IMPURE_HEADER.fullmatch(header):
                    route = "" if including_path == source.path else f" through {including_path}"
                    yield f"{source.path}: includes {header}{route}, but {get_module(source.path)} must be pure"


def check_tree(root: Path) -> list[str]:
    """Returns one message for each violation."""
    root = root.resolve()
    violations = []
    for program, modules in PROGRAM_MODULES.items():
        paths = {*(root / program).rglob("*.[ch]"), *(root / modules[0]).rglob("*.[ch]")}
        files = {source.path: source for source in (parse_file(root, path) for path in sorted(paths))}
        if not any(path.startswith(f"{program}/") for path in files):
            violations.append(f"{program}: no C files under {root / program}")
        for module in sorted({get_module(path) for path in files} - set(modules)):
            violations.append(f"{module}: unknown module; add it to PROGRAM_MODULES in {Path(__file__).name}")
        dependencies = list(iterate_dependencies(files))
        violations += [*check_module_order(dependencies, modules), *check_cycles(dependencies), *check_purity(files)]

    # plugin/format is part of both programs.
    return list(dict.fromkeys(violations))


def main(arguments: list[str]) -> int:
    if len(arguments) > 1:
        print("Usage: check_modules.py [ROOT]", file=sys.stderr)
        return 64
    violations = check_tree(Path(arguments[0]) if arguments else Path(__file__).resolve().parents[2])
    for violation in violations:
        print(violation)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
