"""Prints each row's time in every library, and the fastest peer's time over ours."""

from __future__ import annotations

import argparse
import importlib.util
import re
import shutil
import statistics
from collections import defaultdict

from benchmarks.rows import PEERS, TITLES, Row
from benchmarks.timing import Measurement, measure
from benchmarks.workloads import ROWS

MIB = 2**20

Times = dict[Row, dict[str, Measurement]]


def installed_peers() -> list[str]:
    present = {"torch7": shutil.which("th"), "pytorch": importlib.util.find_spec("torch"), "numpy": True}
    return [peer for peer in PEERS if present[peer]]


def run(rows: list[Row], libraries: list[str], options: argparse.Namespace) -> Times:
    """The libraries take turns for several rounds, so that a slow moment of the machine hits none of them alone."""
    times: Times = {row: {} for row in rows}
    for _ in range(options.rounds):
        for library in libraries:
            own = [row for row in rows if getattr(row, library)]
            for row, result in measure(library, own, options.threads, options.seconds).items():
                times[row][library] = min(result, times[row].get(library, result))
    return times


def microseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def report(times: Times, libraries: list[str]) -> str:
    """Two Markdown tables: the rows in microseconds, and the groups."""
    lines = [f"| Group | Workload | {' | '.join(TITLES[name] for name in libraries)} | Ratio |"]
    lines.append("|---|---|" + "--:|" * (len(libraries) + 1))
    ratios = defaultdict(list)
    for row, results in times.items():
        by_library = {name: result.seconds for name, result in results.items()}
        cells = [row.group, row.name, *(microseconds(by_library.get(name)) for name in libraries), "-"]
        if peers := [by_library[peer] for peer in PEERS if peer in by_library]:
            ratios[row.group].append(min(peers) / by_library["torchlegacy"])
            cells[-1] = f"{ratios[row.group][-1]:.2f}"
        lines.append(f"| {' | '.join(cells)} |")
    if ratios:
        lines += ["", "| Group | Geometric mean | Worst row |", "|---|--:|--:|"]
        lines += [
            f"| {name} | {statistics.geometric_mean(group):.2f} | {min(group):.2f} |" for name, group in ratios.items()
        ]
    return "\n".join(lines)


def memory_report(times: Times) -> str:
    """A Markdown table of the rows that are weighed, in MiB."""
    lines = [
        "| Workload | Library | Time, ms | Peak memory, MiB | Of which after the imports |",
        "|---|---|--:|--:|--:|",
    ]
    lines += [
        f"| {row.name} | {TITLES[name]} | {seconds * 1e3:,.1f} | {peak / MIB:,.0f} | {(peak - at_start) / MIB:,.0f} |"
        for row, results in times.items()
        for name, (seconds, peak, at_start) in results.items()
        if row.is_weighed
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the rows whose 'group/workload' matches")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.25, help="for each row, library and round")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.k, f"{row.group}/{row.name}")]
    if not rows:
        parser.error(f"no row matches {options.k!r}")
    libraries = [*(installed_peers() if options.peers is None else options.peers), "torchlegacy"]
    times = run(rows, libraries, options)
    print(report(times, libraries))
    if any(row.is_weighed for row in rows):
        print(f"\n{memory_report(times)}")


if __name__ == "__main__":
    main()
