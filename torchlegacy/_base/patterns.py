"""Lua's patterns, as regular expressions."""

from __future__ import annotations

import re
from functools import lru_cache

from torchlegacy._base.errors import TorchValueError

_CLASSES = {
    "a": "A-Za-z",
    "c": r"\x00-\x1f\x7f",
    "d": "0-9",
    "g": "!-~",
    "l": "a-z",
    "p": r"!-/:-@\[-`{-~",
    "s": r"\t-\r ",
    "u": "A-Z",
    "w": "0-9A-Za-z",
    "x": "0-9A-Fa-f",
    "z": r"\x00",
}
_SET = r"\[\^?+(?:%.|[^%])(?:%.|[^%\]])*+\]"
_ITEM = rf"([()])|%([1-9])|%f({_SET})|(\$\Z)|({_SET}|%[^bf0]|[^%\[])([*+?-]?)"
_REPEATS = {"-": "*?"}


def search(text: str, pattern: str) -> re.Match[str] | None:
    """The first match of a Lua pattern. Balanced matches, `%b`, are not regular and are refused."""
    return _compile(pattern).search(text)


@lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    parts, position = ([r"\A"], 1) if pattern.startswith("^") else ([], 0)
    items = re.compile(_ITEM, re.DOTALL)
    try:
        while position < len(pattern):
            item = items.match(pattern, position)
            if item is None:
                raise re.error(f"cannot read {pattern[position:]!r}")
            parts.append(_translate(*item.groups()))
            position = item.end()
        return re.compile("".join(parts), re.DOTALL)
    except re.error as error:
        raise TorchValueError(f"the Lua pattern {pattern!r} is malformed: {error.msg}") from None


def _translate(bracket: str, capture: str, frontier: str, end: str, single: str, repeat: str) -> str:
    if bracket:
        return bracket
    if capture:
        return rf"(?:\{capture})"
    if frontier:
        inside = _one_character(frontier)
        # For a frontier, the text begins and ends with a zero byte.
        return rf"(?<!\A)(?<!{inside})(?={inside}|\Z)" if re.match(inside, "\0") else f"(?<!{inside})(?={inside})"
    return r"\Z" if end else _one_character(single) + _REPEATS.get(repeat, repeat)


def _one_character(single: str) -> str:
    if not single.startswith("["):
        return "." if single == "." else _member(single)
    negated = single.startswith("[^")
    members = re.findall(r"%.|.-.|.", single[1 + negated : -1], re.DOTALL)
    any_member = "|".join(map(_member, members))
    return f"(?:(?!{any_member}).)" if negated else f"(?:{any_member})"


def _member(text: str) -> str:
    if len(text) == 3:
        return f"[{re.escape(text[0])}-{re.escape(text[2])}]" if text[0] <= text[2] else "(?!)"
    if len(text) == 2 and text[1].lower() in _CLASSES:
        return f"[{'^' * text[1].isupper()}{_CLASSES[text[1].lower()]}]"
    return re.escape(text[-1])
