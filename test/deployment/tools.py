"""The files under test, and the programs that install-tools provides."""

import subprocess
from pathlib import Path

from harness import ROOT

PACKAGING_DIRECTORY = ROOT / "shipper/packaging"
TOOLS_DIRECTORY = ROOT / ".build/deployment-tools"


def run_tool(name: str, *arguments: str | Path, stdin: str | None = None) -> str:
    """Requires exit code 0, and returns the standard output."""
    result = subprocess.run([TOOLS_DIRECTORY / "bin" / name, *arguments], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
