"""Progress goes to standard error, and the tables to standard output."""

import argparse
import contextlib
import os
import platform
import re
from pathlib import Path

from benchmarks import baseline, sections
from benchmarks.environment import BenchmarkEnvironment
from benchmarks.report import Report
from benchmarks.sections import BenchmarkContext

SECTIONS = {
    "plugin": sections.run_plugin_section,
    "shipper": sections.run_shipper_section,
    "network": sections.run_network_section,
    "split": sections.run_split_section,
    "copy": sections.run_copy_section,
    "latency": sections.run_latency_section,
    "idle": sections.run_idle_section,
    "functions": sections.run_functions_section,
    "wide": sections.run_wide_section,
    "baseline": baseline.run_baseline_section,
}
DEFAULT_SECTIONS = ["shipper", "network", "split", "copy", "latency", "idle"]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:10}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "test/bench/run", epilog=f"sections:{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: {' '.join(DEFAULT_SECTIONS)}")
    parser.add_argument("--load", action="append", default=[], help="only this load, in the sections that have several")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="run each measurement N times")
    parser.add_argument("--scale", type=float, default=1, metavar="FACTOR", help="multiply the row counts by FACTOR")
    parser.add_argument("--baseline", metavar="REVISION", help="the git revision for the baseline section; adds it")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if arguments.repeat < 1 or arguments.scale <= 0:
        parser.error("--repeat and --scale must be positive")
    if "baseline" in arguments.sections and not arguments.baseline:
        parser.error("the baseline section needs --baseline REVISION")
    arguments.sections = arguments.sections or DEFAULT_SECTIONS
    if arguments.baseline and "baseline" not in arguments.sections:
        arguments.sections = [*arguments.sections, "baseline"]
    return arguments


def describe_machine(environment: BenchmarkEnvironment) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = environment.cluster.admin.fetch_value("SHOW server_version").split()[0]
    return f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), PostgreSQL {version}."


def main() -> None:
    arguments = parse_arguments()
    report = Report()
    with contextlib.ExitStack() as stack:
        environment = BenchmarkEnvironment(stack)
        machine = describe_machine(environment)
        context = BenchmarkContext(
            environment, report, arguments.load, arguments.repeat, arguments.scale, arguments.baseline
        )
        try:
            for name in arguments.sections:
                SECTIONS[name](context)
        finally:
            print(f"{machine}\n\n{report}")


main()
