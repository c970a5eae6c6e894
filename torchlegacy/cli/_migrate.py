"""`torchlegacy migrate`."""

from __future__ import annotations

import argparse
from pathlib import Path

from torchlegacy._base.messages import counted, printable

SUMMARY = "turn a Lua script or project into Python"
DESCRIPTION = """\
Turns a Lua script or a project into Python: each x.lua gives an x.py, which runs with `python x.py`.
Ends with a list of what is not supported, by file and line.
Exits with 1 if a file was left out, or with --check if the list is not empty, and with 2 for bad input."""
EXAMPLES = """\
example:
  torchlegacy migrate --check char-rnn
  torchlegacy migrate char-rnn"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a Lua file, or a folder of them")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="where the Python goes (beside the Lua)")
    parser.add_argument("--force", action="store_true", help="overwrite Python files that exist")
    parser.add_argument("--check", action="store_true", help="write nothing; only list what is not supported")


def run(options: argparse.Namespace) -> int:
    from torchlegacy import lua, migrate

    migration = migrate.translate(options.path, lua.Library())
    kept = [] if options.check else migration.write(options.output, force=options.force)
    findings = sorted(migration.findings + kept)
    for finding in findings:
        print(printable(str(finding._replace(file=str(migration.root / finding.file)))))
    failures = sum(finding.column > 0 for finding in findings)
    files = counted(len(migration.texts) - len(kept), "file")
    summary = [f"{files} can be migrated" if options.check else f"Wrote {files} to {options.output or migration.root}"]
    if failures:
        summary.append(f"{counted(failures, 'file')} left out")
    if len(findings) > failures:
        summary.append(f"{counted(len(findings) - failures, 'place')} to look at")
    print(printable("; ".join(summary)) + ".")
    return int(bool(findings if options.check else failures))
