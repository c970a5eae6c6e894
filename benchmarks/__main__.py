"""Prints each row's time in every library, and the fastest peer's time over ours."""

from __future__ import annotations

import argparse
import importlib.util
import re
import shutil
import signal
import sys

from benchmarks import page, report
from benchmarks.rows import PEERS
from benchmarks.timing import measure
from benchmarks.workloads import GEMM, ROWS


def installed_peers() -> list[str]:
    present = {"torch7": shutil.which("th"), "pytorch": importlib.util.find_spec("torch"), "numpy": True}
    return [peer for peer in PEERS if present[peer]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the rows whose 'group/workload' matches")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.12, help="for each row, library and round")
    parser.add_argument("--write", action="store_true", help="also write docs/performance.md and its chart")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.k, f"{row.group}/{row.name}")]
    peers = installed_peers() if options.peers is None else options.peers
    if not rows:
        parser.error(f"no row matches {options.k!r}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if options.write and (options.k or not peers):
        parser.error("--write needs every row and at least one peer")
    # Ending by an exception ends the workers too, which are stopped and would not notice.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    rows += [GEMM] * any(row.flops for row in rows)
    results = measure(rows, [*peers, report.OURS], options.threads, options.rounds, options.seconds)
    print("\n\n".join(filter(None, report.tables(results).values())), flush=True)
    if options.write:
        page.write(results, peers, options.threads)


if __name__ == "__main__":
    main()
