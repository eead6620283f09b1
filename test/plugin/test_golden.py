"""Each golden/NAME.sql produces golden/NAME.jsonl. After a deliberate change, run with WAL2BQ_REWRITE_GOLDEN=1."""

import os
import re
from pathlib import Path

import pytest

from .slot import record_changes

SCRIPTS = sorted((Path(__file__).parent / "golden").glob("*.sql"))
OIDS = re.compile(r'(?:"(?:_rel|_leaf|oid|typid)":|"[ec]|"(?:leaves|born)":\[)[0-9,]*[0-9]')


def normalize_output(text):
    """Blanks positions and times, and renumbers OIDs in order of appearance."""
    numbers = {}

    def renumber(match):
        return match[0] if int(match[0]) < 16384 else str(numbers.setdefault(match[0], 20001 + len(numbers)))

    # Blank hex strings first, because OIDS would match them as schema dependencies.
    text = re.sub(r'"storage":"[0-9a-f]{16}"', '"storage":""', text)
    position_pattern = r'"_pos":"[0-9a-f]{40}","_lsn":"[0-9A-F]+/[0-9A-F]+","_commit_time":"[-\d]{10} [:\d]{8}\.\d{6}Z"'
    text = re.sub(position_pattern, '"_pos":"","_lsn":"","_commit_time":""', text)
    return OIDS.sub(lambda match: re.sub(r"\d+", renumber, match[0]), text)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_golden(database, script):
    slot = record_changes(database, *script.read_text().split("-- changes"))
    sql_function_output = "".join(text + "\n" for text in slot.peek_raw_lines())
    assert slot.consume_stream().decode() == sql_function_output

    expected = script.with_suffix(".jsonl")
    if os.environ.get("WAL2BQ_REWRITE_GOLDEN"):
        expected.write_text(normalize_output(sql_function_output))
    assert normalize_output(sql_function_output).split("\n") == expected.read_text().split("\n")
