"""Results, as Markdown."""

import statistics
import sys

from benchmarks.resource_monitor import Measurement

MEGABYTE = 1 << 20
OUTCOMES = {True: "met", False: "**missed**", None: ""}


def format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


class Report:
    def __init__(self) -> None:
        self._measurements: list[list[str]] = []
        self._results: list[list[str]] = []
        self._comparisons: list[list[str]] = []

    def add_measurement(self, load: str, reader: str, measurement: Measurement) -> Measurement:
        seconds = [
            f"{value:.2f}" for value in (measurement.wall_seconds, measurement.server_cpu, measurement.client_cpu)
        ]
        memory = [
            f"{value / MEGABYTE:.0f}" if value else "-"
            for value in (measurement.server_memory, measurement.client_memory)
        ]
        self._measurements.append([load, reader, *seconds, *memory])
        print(f"{load}, {reader}: {measurement.wall_seconds:.2f} s", file=sys.stderr)
        return measurement

    def add_minimum(self, load: str, metric: str, value: float, bound: float, unit: str = "x") -> None:
        self._add_result(load, metric, value, unit, f"at least {bound:g}{unit}", value >= bound)

    def add_maximum(self, load: str, metric: str, value: float, bound: float, unit: str = "x") -> None:
        self._add_result(load, metric, value, unit, f"at most {bound:g}{unit}", value <= bound)

    def add_figure(self, load: str, metric: str, value: float, unit: str = "x") -> None:
        """Adds a result that has no target."""
        self._add_result(load, metric, value, unit, "", None)

    def add_comparison(
        self, load: str, metric: str, baseline_values: list[float], current_values: list[float], max_ratio: float | None
    ) -> None:
        """The values at one index come from adjacent runs. A pair whose baseline value is zero has no ratio."""
        pairs = zip(baseline_values, current_values, strict=True)
        if not (ratios := [current / baseline for baseline, current in pairs if baseline > 0]):
            return
        ratio = statistics.median(ratios)
        medians = [f"{statistics.median(values):.3g}" for values in (baseline_values, current_values)]
        target = ["", ""] if max_ratio is None else [f"at most {max_ratio:g}x", OUTCOMES[ratio <= max_ratio]]
        ratio_range = f"{min(ratios):.2f} to {max(ratios):.2f}"
        self._comparisons.append([load, metric, *medians, f"{ratio:.2f}x", ratio_range, *target])

    def _add_result(self, load: str, metric: str, value: float, unit: str, target: str, met: bool | None) -> None:
        self._results.append([load, metric, f"{value:.{3 if value < 1000 else 9}g}{unit}", target, OUTCOMES[met]])

    def __str__(self) -> str:
        measurement_header = ["Load", "Reader", "Wall s", "Server CPU s", "Client CPU s", "Server MB", "Client MB"]
        result_header = ["Load", "Measure", "Result", "Target", "Outcome"]
        comparison_header = ["Load", "Measure", "Baseline", "Current", "Median ratio", "Range", "Target", "Outcome"]
        tables = [
            (measurement_header, self._measurements),
            (result_header, self._results),
            (comparison_header, self._comparisons),
        ]
        return "\n".join(format_markdown_table(header, rows) for header, rows in tables if rows)
