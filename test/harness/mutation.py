"""Builds programs from a copy of the sources in which one safeguard is removed."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

SOURCE_DIRECTORIES = ("shipper", "plugin/format", "sql", "test/simulator")
SOURCE_FILES = ("META.json", "toolchain.mk")


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    replacements: dict[str, str]  # each key occurs exactly once in the file
    symptom: str  # a regular expression for the output of the test that catches it


def mutate_text(mutant: Mutant, text: str) -> str:
    for safeguard, replacement in mutant.replacements.items():
        if (count := text.count(safeguard)) != 1:
            sys.exit(f"{mutant.name}: {mutant.file} has {count} occurrences of {safeguard!r}, expected 1")
        text = text.replace(safeguard, replacement)
    return text


def copy_sources(program: str) -> Path:
    tree = ROOT / ".build" / "mutants" / program
    shutil.rmtree(tree, ignore_errors=True)
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, tree / directory)
    for file in SOURCE_FILES:
        shutil.copy(ROOT / file, tree)
    return tree


def build_program(tree: Path, program: str, make_variables: Sequence[str] = ()) -> Path:
    path = tree / "build" / program
    variables = [f"BUILD={path.parent}", "CFLAGS=-O0", "WERROR=", *make_variables]
    command = ["make", f"-j{os.process_cpu_count()}", "-C", str(tree / "shipper"), *variables, str(path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def build_mutants(
    mutants: Sequence[Mutant], names: Sequence[str], program: str, make_variables: Sequence[str] = ()
) -> Iterator[tuple[Mutant, Path]]:
    """Yields each named mutant, or every one if names is empty, with a program that is valid until the next.

    They share one tree, so make compiles only the mutated file and the one that it has just restored.
    """
    if unknown_names := set(names) - {mutant.name for mutant in mutants}:
        sys.exit(f"there is no mutant named {', '.join(sorted(unknown_names))}")
    tree = copy_sources(program)
    for mutant in mutants:
        if names and mutant.name not in names:
            continue
        path = tree / mutant.file
        original_text = path.read_text()
        path.write_text(mutate_text(mutant, original_text))
        yield mutant, build_program(tree, program, make_variables)
        path.write_text(original_text)
