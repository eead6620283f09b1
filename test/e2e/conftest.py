"""Prints the figures that tests record with record_property."""

from collections import defaultdict


def pytest_terminal_summary(terminalreporter):
    results_by_group = defaultdict(list)
    lines = []
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            if name == "ddl_history":
                results_by_group[value[0]].append(value[1])
            elif name == "figure":
                lines.append(value)
    lines += [
        f"{group}: {sum(results)} of {len(results)} histories needed no copy"
        for group, results in sorted(results_by_group.items())
    ]
    if lines:
        terminalreporter.section("figures")
        terminalreporter.write_line("\n".join(lines))
