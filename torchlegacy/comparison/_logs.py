"""Compares what two programs printed: the words exactly, and the numbers within the tolerance."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import zip_longest
from typing import NamedTuple

from torchlegacy._base.messages import printable
from torchlegacy.comparison._elements import Tolerance
from torchlegacy.comparison._results import Entry, LogComparison
from torchlegacy.comparison._values import checked_globs

# A log does not say its type, so Float's rtol applies; but not its atol, which would hide a small learning rate.
_RTOL, _ATOL = 1e-4, 1e-9
# Fewer digits than this are more likely a setting, such as 0.01, than a rounded result.
_ROUNDED_DIGITS = 3
_LOOKAHEAD = 30

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([A-Z])")
_PROGRESS_BAR = re.compile(r"\[[=.>][=.> /0-9]*\]\s*(?:ETA|Tot):[ \w.]*(?:\| Step: *[\d.a-z]*)?[ \x08]*")
_NUMBER = re.compile(
    r"""( [-+]? (?: 1\.\#(?:INF|IND|QNAN|SNAN)0*
                  | (?<![a-z]) (?:nan(?:\(ind\))?|inf(?:inity)?) (?![a-z])
                  | (?:[0-9]+\.[0-9]+|[0-9]+|(?<![\w.])\.[0-9]+) (?:e[-+]?[0-9]{1,4})? ) )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}\b")
_PYTHON_WORDS = re.compile(r"\b(?:True|False|None)\b")
_LUA_WORDS = {"True": "true", "False": "false", "None": "nil"}


class Log(NamedTuple):
    text: str

    @classmethod
    def decoded(cls, data: bytes) -> Log:
        return cls(data.decode("utf-16" if is_utf16(data) else "utf-8-sig", "backslashreplace"))


class _Line(NamedTuple):
    number: int
    text: str
    #: The text around the numbers, without its spaces.
    words: tuple[str, ...]
    numbers: list[str]


def is_utf16(head: bytes) -> bool:
    """PowerShell redirects output so."""
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def compare_logs(legacy: Log, new: Log, tolerance: Tolerance, ignore: str | Iterable[str]) -> LogComparison:
    ignored = [_pattern(glob) for glob in checked_globs(ignore)]
    old, fresh = (list(_lines(log, ignored)) for log in (legacy, new))
    return LogComparison(tuple(_compare(*pair, tolerance) for pair in _aligned(old, fresh)))


def _pattern(glob: str) -> re.Pattern[str]:
    """A star takes as little as it can; at an end of the pattern, the rest of the line."""
    inner = re.escape(glob.strip("*")).replace(r"\*", ".*?").replace(r"\?", ".")
    return re.compile("^.*" * glob.startswith("*") + inner + ".*" * glob.endswith("*"))


def _lines(log: Log, ignored: list[re.Pattern[str]]) -> Iterator[_Line]:
    for number, raw in enumerate(log.text.split("\n" if "\n" in log.text else "\r"), 1):
        text = _as_shown(_PROGRESS_BAR.sub("", _ESCAPES.sub("", raw)))
        for pattern in ignored:
            text = pattern.sub("", text)
        if text := " ".join(text.split()):
            plain = _PYTHON_WORDS.sub(lambda word: _LUA_WORDS[word[0]], _ADDRESS.sub("address", text))
            parts = _NUMBER.split(plain.replace("\N{MINUS SIGN}", "-"))
            yield _Line(number, printable(text), tuple(part.replace(" ", "") for part in parts[::2]), parts[1::2])


def _as_shown(line: str) -> str:
    """What is left of a line that was drawn over, after carriage returns or backspaces."""
    line = line.rstrip("\r").rpartition("\r")[2]
    shown, *rest = line.split("\b")
    for part in rest:
        shown = shown[:-1] + part
    return shown


def _aligned(old: list[_Line], new: list[_Line]) -> Iterator[tuple[_Line | None, _Line | None]]:
    """Pairs lines in order. Where the words differ, it goes on from the nearest pair that agrees.

    difflib looks for the longest match instead, which in a log of like lines pairs one epoch with another.
    """
    i = j = 0
    while i < len(old) or j < len(new):
        skips = ((a, total - a) for total in range(_LOOKAHEAD) for a in range(total + 1))
        within = ((a, b) for a, b in skips if i + a < len(old) and j + b < len(new))
        if i < len(old) and j < len(new):
            a, b = next(((a, b) for a, b in within if old[i + a].words == new[j + b].words), (1, 1))
        else:
            a, b = len(old) - i, len(new) - j
        a, b = (a, b) if a or b else (1, 1)
        yield from zip_longest(old[i : i + a], new[j : j + b])
        i, j = i + a, j + b


def _compare(old: _Line | None, new: _Line | None, tolerance: Tolerance) -> Entry:
    if old is None or new is None:
        if old is not None:
            return Entry(f"line {old.number}", "missing", old.text, None)
        assert new is not None
        return Entry(f"new line {new.number}", "extra", None, new.text)
    path = f"line {old.number}" + (f" (new line {new.number})" if new.number != old.number else "")
    if old.words != new.words:
        return Entry(path, "differs", old.text, new.text)
    if not old.numbers:
        return Entry(path, "match", old.text, new.text)
    errors = [_error(a, b, tolerance) for a, b in zip(old.numbers, new.numbers, strict=True)]
    outside, absolute, relative = zip(*errors, strict=True)
    found = len(errors), sum(outside), max(absolute), max(relative)
    if not any(outside):
        return Entry(path, "match", old.text, new.text, *found)
    first = outside.index(True)
    values = _value(old.numbers[first]), _value(new.numbers[first])
    return Entry(path, "differs", old.text, new.text, *found, (first + 1,), values)


def _value(text: str) -> float:
    lower = text.lower()
    if "nan" in lower or "ind" in lower:
        return math.nan
    return float(lower.partition("1.#")[0] + "inf" if "#" in lower else lower)


def _error(old: str, new: str, tolerance: Tolerance) -> tuple[bool, float, float]:
    """Whether two printed numbers are too far apart, and their absolute and relative error."""
    a, b = _value(old), _value(new)
    if not (math.isfinite(a) and math.isfinite(b)):
        same = a == b or (math.isnan(a) and math.isnan(b))
        return (False, 0, 0) if same else (True, math.inf, math.inf)
    error = float(abs(Decimal(new) - Decimal(old)))
    whole = old.lstrip("+-").isdigit() and new.lstrip("+-").isdigit()
    rtol, atol = (0, 0) if whole else (_RTOL, _ATOL)
    rtol, atol = rtol if tolerance.rtol is None else tolerance.rtol, atol if tolerance.atol is None else tolerance.atol
    rounding = 0 if tolerance == (0, 0) else float(_rounding(old) + _rounding(new))
    return error > atol + rtol * abs(a) + rounding, error, error / abs(a) if a else math.inf if error else 0


def _rounding(text: str) -> Decimal:
    """How far printing may have moved the number: half a unit of its last digit."""
    _, digits, exponent = Decimal(text).as_tuple()
    if text.lstrip("+-").isdigit() or len(digits) < _ROUNDED_DIGITS:
        return Decimal(0)
    return Decimal(5).scaleb(int(exponent) - 1)
