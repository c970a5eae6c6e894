"""Lua's patterns. They become regular expressions, but for those with a balanced match, `%b`, which is not regular."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

from torchlegacy._base.errors import TorchValueError

_CLASSES = {
    "a": "[A-Za-z]",
    "c": r"[\x00-\x1f\x7f]",
    "d": "[0-9]",
    "g": "[!-~]",
    "l": "[a-z]",
    "p": r"[!-/:-@\[-`{-~]",
    "s": r"[\t-\r ]",
    "u": "[A-Z]",
    "w": "[0-9A-Za-z]",
    "x": "[0-9A-Fa-f]",
    "z": r"\x00",
}
_SET = r"\[\^?+(?:%.|[^%])(?:%.|[^%\]])*+\]"
_ITEM = (
    rf"(?P<open>\()|(?P<close>\))|%(?P<again>[0-9])|%b(?P<balanced>..)|%f(?P<frontier>{_SET})|(?P<end>\$\Z)"
    rf"|(?P<single>{_SET}|%[^bf]|[^%\[])(?P<repeat>[*+?-])?"
)
_MOST_CAPTURES = 32


class Match(Protocol):
    """The part of `re.Match` that every match has."""

    def span(self, group: int = 0, /) -> tuple[int, int]: ...
    def groups(self) -> tuple[str, ...]: ...
    def __getitem__(self, group: int, /) -> str: ...


class _Item(NamedTuple):
    kind: str
    expression: str
    #: The number of the capture that the item opens, closes or repeats.
    capture: int = 0
    repeat: str = ""


class Pattern:
    """A compiled pattern. Offsets count from 0."""

    def __init__(self, pattern: str) -> None:
        self.anchored = pattern.startswith("^")
        items = _parse(pattern[self.anchored :])
        opening = [index for index, item in enumerate(items) if item.kind == "open"]
        self.captures = len(opening)
        #: The captures written `()`, which stand for a position.
        self.positions = frozenset(items[index].capture for index in opening if items[index + 1].kind == "close")
        engine: re.Pattern[str] | _Backtracker
        if any(item.kind == "balanced" for item in items):
            engine = _Backtracker(items, self.captures)
        else:
            engine = re.compile("".join(item.expression + item.repeat for item in items), re.DOTALL)
        #: `search(text, start)` gives the first match from there on, or None.
        self.search = engine.match if self.anchored else engine.search
        # After an empty match, `re` tries a longer one at the same place and Lua does not. Only `-` leaves one to try.
        alike = not self.anchored and all(item.repeat != "*?" for item in items)
        #: A regular expression whose successive matches are Lua's, if there is one.
        self.regular = engine if alike and isinstance(engine, re.Pattern) else None

    def matches(self, text: str) -> Iterator[Match]:
        return self.regular.finditer(text) if self.regular else self._step_through(text)

    def _step_through(self, text: str) -> Iterator[Match]:
        position = 0
        while position <= len(text) and (match := self.search(text, position)):
            yield match
            if self.anchored:
                return
            start, end = match.span()
            position = end + (start == end)

    def values(self, match: Match) -> tuple[str | int, ...]:
        """What the captures hold: their text, or a position counted from 1."""
        if not self.positions:
            return match.groups()
        return tuple(match.span(n)[0] + 1 if n in self.positions else match[n] for n in range(1, self.captures + 1))


compiled = lru_cache(maxsize=512)(Pattern)


def search(text: str, pattern: str) -> Match | None:
    """The first match of a Lua pattern."""
    return compiled(pattern).search(text, 0)


def _parse(pattern: str) -> list[_Item]:
    items: list[_Item] = []
    unfinished: list[int] = []
    position = captures = 0
    syntax = re.compile(_ITEM, re.DOTALL)
    while position < len(pattern):
        token = syntax.match(pattern, position)
        if token is None:
            raise TorchValueError(_complaint(pattern[position:]))
        position = token.end()
        if token["single"]:
            repeat = token["repeat"] or ""
            items.append(_Item("single", _one_character(token["single"]), repeat="*?" if repeat == "-" else repeat))
        elif token["open"]:
            captures += 1
            if captures > _MOST_CAPTURES:
                raise TorchValueError("too many captures")
            unfinished.append(captures)
            items.append(_Item("open", "(", captures))
        elif token["close"]:
            if not unfinished:
                raise TorchValueError("invalid pattern capture")
            items.append(_Item("close", ")", unfinished.pop()))
        elif token["again"]:
            number = int(token["again"])
            if not 1 <= number <= captures or number in unfinished:
                raise TorchValueError("invalid capture index")
            is_position = items[items.index(_Item("open", "(", number)) + 1].kind == "close"
            items.append(_Item("test", "(?!)") if is_position else _Item("again", rf"(?:\{number})", number))
        elif token["balanced"]:
            items.append(_Item("balanced", token["balanced"]))
        else:
            items.append(_Item("test", r"\Z" if token["end"] else _frontier(_one_character(token["frontier"]))))
    if unfinished:
        raise TorchValueError("unfinished capture")
    return items


def _complaint(rest: str) -> str:
    if rest == "%":
        return "malformed pattern (ends with '%')"
    if rest.startswith("%b"):
        return "malformed pattern (missing arguments to '%b')"
    if rest.startswith(("[", "%f[")):
        return "malformed pattern (missing ']')"
    return "malformed pattern (missing '[' after '%f')"


def _frontier(inside: str) -> str:
    # For a frontier, the text begins and ends with a zero byte.
    return rf"(?<!\A)(?<!{inside})(?={inside}|\Z)" if re.match(inside, "\0") else f"(?<!{inside})(?={inside})"


def _one_character(single: str) -> str:
    if not single.startswith("["):
        return "." if single == "." else _member(single)
    negated = single.startswith("[^")
    members = [_member(text) for text in re.findall(r"%.|.-.|.", single[1 + negated : -1], re.DOTALL)]
    if any(member.startswith(("[^", "(")) for member in members):
        any_member = "|".join(members)
        return f"(?:(?!{any_member}).)" if negated else f"(?>{any_member})"
    return f"[{'^' * negated}{''.join(member[1:-1] if member[0] == '[' else member for member in members)}]"


def _member(text: str) -> str:
    if len(text) == 3:
        return f"[{re.escape(text[0])}-{re.escape(text[2])}]" if text[0] <= text[2] else "(?!)"
    if len(text) == 2 and text.isascii() and (members := _CLASSES.get(text[1].lower())):
        return f"[^{members.removeprefix('[').removesuffix(']')}]" if text[1].isupper() else members
    return re.escape(text[-1])


class _Spans:
    def __init__(self, text: str, spans: list[tuple[int, int]]) -> None:
        self._text, self._spans = text, spans

    def span(self, group: int = 0, /) -> tuple[int, int]:
        return self._spans[group]

    def groups(self) -> tuple[str, ...]:
        return tuple(self._text[start:end] for start, end in self._spans[1:])

    def __getitem__(self, group: int, /) -> str:
        return self._text[slice(*self._spans[group])]


class _Backtracker:
    """Tries the items one by one, each possible end of an item in Lua's order of preference."""

    def __init__(self, items: list[_Item], captures: int) -> None:
        self._items, self._captures = items, captures
        self._expressions = [self._compile(item) for item in items]

    @staticmethod
    def _compile(item: _Item) -> re.Pattern[str]:
        if item.kind == "balanced":
            return re.compile(f"[{re.escape(item.expression)}]")
        longest = item.expression + item.repeat[:1] if item.kind in ("single", "test") else ""
        return re.compile(longest, re.DOTALL)

    def search(self, text: str, start: int) -> Match | None:
        return next(filter(None, (self.match(text, place) for place in range(start, len(text) + 1))), None)

    def match(self, text: str, start: int) -> Match | None:
        spans = [(start, start)] * (self._captures + 1)
        choices = [iter((start,))]
        while choices:
            position = next(choices[-1], None)
            if position is None:
                choices.pop()
            elif len(choices) > len(self._items):
                spans[0] = start, position
                return _Spans(text, spans)
            else:
                choices.append(iter(self._ends(len(choices) - 1, text, position, spans)))
        return None

    def _ends(self, index: int, text: str, position: int, spans: list[tuple[int, int]]) -> range | list[int]:
        item, expression = self._items[index], self._expressions[index]
        if item.kind in ("open", "close"):
            spans[item.capture] = position if item.kind == "open" else spans[item.capture][0], position
            return [position]
        if item.kind == "again":
            captured = text[slice(*spans[item.capture])]
            return [position + len(captured)] if text.startswith(captured, position) else []
        if item.kind == "balanced":
            depth = 1
            if text.startswith(item.expression[0], position):
                for bracket in expression.finditer(text, position + 1):
                    depth += -1 if bracket[0] == item.expression[1] else 1
                    if depth == 0:
                        return [bracket.end()]
            return []
        longest = expression.match(text, position)
        if longest is None or not item.repeat:
            return [longest.end()] if longest else []
        ends = range(position + (item.repeat == "+"), longest.end() + 1)
        return ends if item.repeat == "*?" else ends[::-1]
