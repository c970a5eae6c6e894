"""`torchlegacy compare`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from torchlegacy.cli._display import is_narrow, print_json, print_table

if TYPE_CHECKING:
    from torchlegacy.comparison import Comparison, Entry

_DESCRIPTION = """\
Shows where two .t7, .npy or .npz files differ: tensors, tables or whole models.
Numbers match when |new - legacy| <= atol + rtol * |legacy|; NaN matches only NaN.
Exits with 0 for a match, 1 for a difference and 2 for bad input."""

_EXAMPLE = """\
example:
  torchlegacy compare recorded.t7 run.t7 --rtol 1e-6 --ignore '*.gradInput'"""

_COLUMNS = {"path": False, "status": False, "max abs": True, "max rel": True, "differing": True}
_SHOWN_WHOLE, _ROWS_SHOWN = 20, 200


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "compare",
        help="show where two files of results differ",
        description=_DESCRIPTION,
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("legacy", metavar="LEGACY", help="the recorded results")
    add("new", metavar="NEW", help="the results of the port")
    add("--rtol", type=float, help="relative tolerance (Double 1e-9, Float 1e-4, Half 1e-2; never for integer tensors)")
    add("--atol", type=float, help="absolute tolerance (Double 1e-9, Float 1e-5, Half 1e-3, integers 0)")
    add("--exact", action="store_true", help="allow no error at all")
    add("--ignore", metavar="GLOB", action="append", default=[], help="leave out these paths; may be repeated")
    add("--all", action="store_true", help="show every path, even equal options and strings")
    add("--json", action="store_true", help="print every path as JSON")
    return parser


def run(options: argparse.Namespace) -> int:
    from dataclasses import asdict

    from torchlegacy.comparison import compare

    comparison = compare(
        options.legacy, options.new, rtol=options.rtol, atol=options.atol, exact=options.exact, ignore=options.ignore
    )
    if options.json:
        print_json({"matches": comparison.matches, "entries": [asdict(entry) for entry in comparison.entries]})
    else:
        _show(comparison, options.all)
    return 0 if comparison else 1


def _show(comparison: Comparison, everything: bool) -> None:
    shown = list(comparison.entries)
    if not everything and len(shown) > _SHOWN_WHOLE:
        ranks = [_interest(entry) for entry in shown]
        chosen = sorted((row for row, rank in enumerate(ranks) if rank), key=lambda row: -ranks[row])[:_ROWS_SHOWN]
        shown = [shown[row] for row in sorted(chosen)]
    if shown:
        _show_entries(shown)
    hidden = len(comparison.entries) - len(shown)
    print(comparison.summary + (f" --all shows {hidden} more." if hidden else ""))


def _show_entries(entries: list[Entry]) -> None:
    columns = _COLUMNS if is_narrow() else _COLUMNS | {"detail": False}
    rows = [(_cells(entry)[: len(columns)], "" if entry.status == "match" else "red") for entry in entries]
    print_table(columns, rows)
    print()
    if "detail" not in columns:
        for entry in entries:
            if entry.status != "match":
                print(f"{entry.path or '(root)'}: {entry.detail}")


def _interest(entry: Entry) -> int:
    """Differences come first when there is too much to show. Equal options and strings are left out."""
    return 3 if entry.status != "match" else 2 if entry.max_abs else 1 if entry.elements > 1 else 0


def _cells(entry: Entry) -> list[str]:
    errors = ["" if error is None else f"{error:.3g}" for error in (entry.max_abs, entry.max_rel)]
    count = f"{entry.differing}/{entry.elements}" if entry.elements else ""
    return [entry.path or "(root)", entry.status, *errors, count, entry.detail]
