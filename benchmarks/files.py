"""Times loading files: `python -m benchmarks.files`. Each way runs in a new process, on a file in the page cache."""

from __future__ import annotations

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from torchlegacy import Table, torch

# The peak is Linux's own count: `ru_maxrss` would start at that of the process that started this one.
_PROGRAM = """\
import re, sys, time
{imports}
path = sys.argv[1]
start = time.perf_counter()
kept = {statement}
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""

_WAYS = {
    "read into bytes": ("", "open(path, 'rb').read()"),
    "numpy.fromfile": ("import numpy", "numpy.fromfile(path, 'u1')"),
    "torchfile.load": ("import torchfile", "torchfile.load(path)"),
    "torch.load": ("from torchlegacy import torch", "torch.load(path)"),
    "inspect": ("from torchlegacy.inspection import inspect", "inspect(path, depth=4, entries=30)"),
}


def _measure(way: str, path: Path) -> tuple[float, float]:
    """Seconds, and the peak of the whole process in MiB."""
    imports, statement = _WAYS[way]
    command = [sys.executable, "-c", _PROGRAM.format(imports=imports, statement=statement), str(path)]
    seconds, kibibytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return float(seconds), int(kibibytes) / 1024


def _report(title: str, path: Path, ways: list[str], rounds: int) -> None:
    turns = [[_measure(way, path) for way in ways] for _ in range(rounds)]
    best = [min(results) for results in zip(*turns, strict=True)]
    print(f"{title}, {path.stat().st_size / 2**20:,.0f} MiB")
    for way, (seconds, peak) in zip(ways, best, strict=True):
        print(f"  {way:16} {seconds:6.3f} s ({seconds / best[0][0]:.2f}) {peak:7,.0f} MiB ({peak / best[0][1]:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["tensors", "tables"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "timed.t7"
        if options.only != "tables":
            torch.save(path, Table(*[torch.FloatTensor(2**22).fill(index) for index in range(64)]))
            _report("64 tensors", path, ["read into bytes", "numpy.fromfile", "torch.load", "inspect"], options.rounds)
        if options.only != "tensors":
            if not importlib.util.find_spec("torchfile"):
                print("To time torchfile as well: pip install torchfile")
            ways = ["torchfile.load"] * bool(importlib.util.find_spec("torchfile")) + ["torch.load"]
            torch.save(path, Table(*[index / 3 for index in range(10**6)]))
            _report("A list of a million numbers", path, ways, options.rounds)
            torch.save(path, {f"word{index}": index for index in range(10**6)})
            _report("A vocabulary of a million words", path, ways, options.rounds)


if __name__ == "__main__":
    main()
